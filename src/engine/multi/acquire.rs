//! Taking a MultiLock, in rounds. A long wait is spent holding nothing, and a partial set is kept
//! only for a short, random time, so rivals cannot deadlock whatever order they take members in.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::fan_out::{Answers, fan_out};
use super::{Members, MultiEntry, Rule};
use crate::engine::acquire::AfterLoss;
use crate::engine::{Entry, LockSpec, Patience, Seats};
use crate::transport::Backoff;
use crate::{Error, Result};

/// How long members that are not needed for a decision are still waited for.
pub(super) const GRACE: Duration = Duration::from_millis(50);
/// How long a partial set is kept. It grows, for members that are hot or far away.
const WINDOW: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(500));
const BETWEEN_ROUNDS: Backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(50));

impl Members {
    pub(crate) async fn acquire(self: Arc<Self>, patience: &Patience) -> Result<MultiEntry> {
        for spec in &self.specs {
            spec.admit()?;
        }
        let named_owner = self.specs.first().and_then(|spec| spec.owner.clone());
        let seat = named_owner
            .as_ref()
            .map(|owner| owner.at_all(self.specs.iter().map(|spec| &spec.target)));
        if let Some(held) = seat.as_ref().and_then(MultiEntry::held_at) {
            return held.reenter(self.clone()).await;
        }
        // Guards that re-enter must share an owner, or each would refuse the other's re-takes.
        let owner = named_owner.unwrap_or_else(|| Arc::new(Seats::default()));
        let specs = self
            .specs
            .iter()
            .map(|spec| LockSpec {
                owner: Some(owner.clone()),
                ..spec.clone()
            })
            .collect();

        let mut round = Round {
            members: &self,
            specs,
            held: Vec::new(),
            errors: Vec::new(),
        };
        let span = tracing::debug_span!("acquire_multi", lock = ?self.name(), rule = ?self.rule());
        let token = tokio::select! {
            biased;
            token = round.repeat(patience).instrument(span) => token?,
            // The wait may be at another client's member.
            closed = self.closed() => return Err(closed),
        };
        let Round { held, .. } = round;
        MultiEntry::new(self.clone(), owner, held, token, seat)
    }

    /// Returns once the client of any member is closed.
    async fn closed(&self) -> Error {
        let closings = self.specs.iter().map(|LockSpec { target, .. }| {
            Box::pin(async move {
                target.engine.closed.cancelled().await;
                target.engine.closed(target.name())
            })
        });
        // There is at least one member.
        select_all(closings).await.0
    }
}

struct Round<'a> {
    members: &'a Members,
    specs: Vec<LockSpec>,
    held: Vec<Option<Entry>>,
    /// Why each member that is not held is not, where it has answered.
    errors: Vec<Option<Error>>,
}

impl Round<'_> {
    /// Ends with a quorum held, and gives its fencing token.
    async fn repeat(&mut self, patience: &Patience) -> Result<Option<u64>> {
        let (mut window, mut between_rounds) = (WINDOW, BETWEEN_ROUNDS);
        let mut gates = Vec::new();
        self.errors = vec![None; self.specs.len()];
        loop {
            self.held = self.specs.iter().map(|_| None).collect();
            let mut has_waited = !gates.is_empty();
            if has_waited {
                self.wait_for_any(&gates, patience).await?;
            }
            if !has_waited || self.holds_any() {
                self.try_the_rest(patience).await?;
            }
            let keeps_partial_set =
                !self.is_granted() && !patience.has_ended() && self.has_priority(has_waited);
            if keeps_partial_set {
                has_waited = true;
                self.wait_for_the_rest(&Patience::of(
                    window.next_delay().min(patience.remaining()),
                ))
                .await?;
            }
            if self.is_granted() && has_waited {
                self.recheck().await?;
            }
            if self.is_granted() {
                let token = self.agree_on_token().await?;
                if self.is_granted() {
                    return Ok(token);
                }
            }

            gates = self.gates(keeps_partial_set);
            let error = self.error();
            self.release().await;
            if patience.has_ended() {
                return Err(error);
            }
            if has_waited {
                sleep(between_rounds.next_delay().min(patience.remaining())).await;
            }
        }
    }

    async fn wait_for_any(&mut self, gates: &[usize], patience: &Patience) -> Result<()> {
        let passed = CancellationToken::new();
        let any = |_: &Self, answers: &Answers<Entry>| {
            let has_passed = gates.iter().any(|gate| answers.succeeded(*gate));
            has_passed.then(|| passed.cancel()).is_some()
        };
        self.gather(
            |member| gates.contains(&member),
            &patience.or_until(&passed),
            any,
        )
        .await
    }

    async fn try_the_rest(&mut self, patience: &Patience) -> Result<()> {
        // With time for another round, one refusal is reason enough not to wait for slow members.
        let decided = |round: &Self, answers: &Answers<Entry>| {
            round.would_be_granted(answers)
                || !round
                    .members
                    .quorum
                    .grants(|member| answers.error(member).is_none())
                || !patience.has_ended()
                    && answers
                        .errors()
                        .any(|error| matches!(error, Error::Busy { .. }))
        };
        self.gather(|_| true, &Patience::of(Duration::ZERO), decided)
            .await
    }

    async fn wait_for_the_rest(&mut self, window: &Patience) -> Result<()> {
        let enough = CancellationToken::new();
        let decided = |round: &Self, answers: &Answers<Entry>| {
            let is_decided = round.would_be_granted(answers) || window.has_ended();
            is_decided.then(|| enough.cancel()).is_some()
        };
        // Members that are silent give no answer at which to notice that the window has closed.
        let limit = window.remaining() * 2 + GRACE * 4;
        timeout(
            limit,
            self.gather(|_| true, &window.or_until(&enough), decided),
        )
        .await
        .unwrap_or(Ok(()))
    }

    /// Asks for the chosen members that are not held yet.
    async fn gather(
        &mut self,
        chosen: impl Fn(usize) -> bool,
        patience: &Patience,
        is_decided: impl Fn(&Self, &Answers<Entry>) -> bool,
    ) -> Result<()> {
        for entry in &mut self.held {
            entry.take_if(|entry| entry.hold.loss().is_some());
        }
        let wanted = |member: usize| chosen(member) && !self.holds(member);
        let attempts = self
            .specs
            .iter()
            .enumerate()
            .map(|(member, spec)| {
                wanted(member).then(|| spec.acquire_member(AfterLoss::Fail, patience))
            })
            .collect();
        let answers = fan_out(attempts, GRACE, |answers| {
            is_decided(self, answers) || answers.errors().any(is_fatal)
        })
        .await;
        for (member, answer) in answers.0.into_iter().enumerate() {
            match answer {
                Some(Ok(entry)) => (self.held[member], self.errors[member]) = (Some(entry), None),
                Some(Err(error)) => self.errors[member] = Some(error),
                None => {}
            }
        }
        // A wait that ends in an error before its time has met one that will not pass.
        let is_hopeless = !patience.has_ended()
            && !self.members.quorum.grants(|member| {
                !chosen(member) || !matches!(self.errors[member], Some(Error::Redis { .. }))
            });
        match self
            .errors
            .iter()
            .flatten()
            .find(|error| is_fatal(error))
            .cloned()
        {
            Some(error) => Err(error),
            None if is_hopeless => Err(self.error()),
            None => Ok(()),
        }
    }

    /// A member that was won early may have expired or failed over during the wait.
    async fn recheck(&mut self) -> Result<()> {
        let requests = self
            .held
            .iter()
            .map(|entry| entry.as_ref().map(Entry::refresh))
            .collect();
        let answers = fan_out(requests, GRACE, |answers| {
            self.members
                .quorum
                .grants(|member| answers.succeeded(member))
        })
        .await;
        self.keep_confirmed(&answers)
    }

    /// Writes the largest of the members' counters to all of them, so that any later quorum meets it.
    async fn agree_on_token(&mut self) -> Result<Option<u64>> {
        let Some(token) = self.held.iter().flatten().filter_map(Entry::token).max() else {
            return Ok(None);
        };
        let requests = self
            .held
            .iter()
            .map(|entry| entry.as_ref().map(|entry| entry.raise_token(token)))
            .collect();
        let answers = fan_out(requests, GRACE, |answers| {
            self.members
                .quorum
                .grants(|member| answers.succeeded(member))
        })
        .await;
        self.keep_confirmed(&answers).map(|()| Some(token))
    }

    fn keep_confirmed(&mut self, answers: &Answers<()>) -> Result<()> {
        for (member, entry) in self.held.iter_mut().enumerate() {
            if !answers.succeeded(member) && entry.take().is_some() {
                self.errors[member] = answers
                    .error(member)
                    .filter(|error| !matches!(error, Error::Lost { .. }))
                    .cloned();
            }
        }
        answers
            .errors()
            .find(|error| matches!(error, Error::InvalidInput { .. }))
            .cloned()
            .map_or(Ok(()), Err)
    }

    /// Awaited, so that a caller who is refused finds nothing of the attempt left.
    async fn release(&mut self) {
        let releases = self
            .held
            .drain(..)
            .map(|entry| entry.map(Entry::release))
            .collect();
        let _ = timeout(GRACE * 4, fan_out(releases, GRACE, |_| false)).await;
    }

    /// Of rivals that have split the members, the one with the first keeps its share.
    fn has_priority(&self, passed_gate: bool) -> bool {
        let first_contested =
            (0..self.specs.len()).find(|member| self.holds(*member) || self.is_busy(*member));
        first_contested.is_some_and(|member| self.holds(member))
            || passed_gate && self.members.rule() == Rule::All && self.holds_any()
    }

    /// The members to wait for, holding nothing, before the next round.
    fn gates(&self, gave_up_partial_set: bool) -> Vec<usize> {
        let missing: Vec<_> = (0..self.specs.len())
            .filter(|member| !self.holds(*member))
            .collect();
        // Rivals that all wait at the first member do not split the rest. After a failure, chance
        // finds the member at which a rival with another order begins.
        let gate = match self.members.rule() {
            Rule::Majority => return missing,
            Rule::All if gave_up_partial_set => fastrand::choice(missing),
            Rule::All => missing.first().copied(),
        };
        gate.into_iter().collect()
    }

    /// A failure if the failures alone rule out a grant, and otherwise that the lock is busy.
    fn error(&self) -> Error {
        let failure = |member: usize| {
            self.errors[member]
                .as_ref()
                .filter(|_| !self.is_busy(member))
        };
        let is_failure = !self
            .members
            .quorum
            .grants(|member| failure(member).is_none());
        let mut errors = self.errors.iter().flatten();
        let error = errors
            .clone()
            .find(|error| matches!(error, Error::Busy { .. }) != is_failure)
            .or(errors.next());
        error.cloned().unwrap_or_else(|| Error::Redis {
            name: Some(self.members.name()),
            server: self.members.servers(),
            cause: "too few members were confirmed within their lease".into(),
        })
    }

    fn holds(&self, member: usize) -> bool {
        self.held[member]
            .as_ref()
            .is_some_and(|entry| entry.hold.loss().is_none())
    }

    fn holds_any(&self) -> bool {
        (0..self.specs.len()).any(|member| self.holds(member))
    }

    fn is_busy(&self, member: usize) -> bool {
        matches!(self.errors[member], Some(Error::Busy { .. }))
    }

    fn is_granted(&self) -> bool {
        self.members.quorum.grants(|member| self.holds(member))
    }

    fn would_be_granted(&self, answers: &Answers<Entry>) -> bool {
        self.members
            .quorum
            .grants(|member| self.holds(member) || answers.succeeded(member))
    }
}

/// Whether an error of one member is the whole MultiLock's, whatever the others say.
fn is_fatal(error: &Error) -> bool {
    matches!(
        error,
        Error::Closed { .. } | Error::InvalidInput { .. } | Error::Lost { .. }
    )
}

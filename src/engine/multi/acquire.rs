//! Taking a MultiLock, in rounds. Only one waiter of each client takes part at a time.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::select_all;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use super::round::{REFUSAL_LIFE, Round};
use super::tactics::{Gates, Windows};
use super::{Members, MultiEntry};
use crate::engine::patience::when;
use crate::engine::{LockSpec, Patience, Seats};
use crate::{Error, Result};

/// One client's waiters for one MultiLock. Each head leaves the next one the gates to wait at.
pub(in crate::engine) type MultiLine = tokio::sync::Mutex<Gates>;

impl Members {
    pub(crate) async fn acquire(self: Arc<Self>, patience: &Patience) -> Result<MultiEntry> {
        for spec in &self.specs {
            spec.admit()?;
        }
        let named_owner = self.first().owner.clone();
        let seat = named_owner.as_ref().map(|owner| owner.at_all(&self.key));
        while let Some(held) = seat.as_ref().and_then(MultiEntry::held_at) {
            match held.clone().reenter(self.clone()).await {
                Err(Error::Lost { .. }) if held.is_released() => {}
                reentry => return reentry,
            }
        }

        let line = self
            .first()
            .target
            .engine
            .multi_lines
            .get_or_create(self.key.clone());
        let mut head = tokio::select! {
            biased;
            () = when(named_owner.as_ref().map(|owner| self.held_in_part_by(owner))) => None,
            head = line.lock(), if !patience.has_ended() => Some(head),
            () = patience.ended() => None,
            closed = self.closed() => return Err(closed),
        };
        // Guards that re-enter must share an owner, or each would refuse the other's re-takes.
        let owner = named_owner.unwrap_or_default();
        let mut round = Round::new(&self, &owner);
        let span = tracing::debug_span!("acquire_multi", lock = ?self.name(), rule = ?self.rule());
        let mut own_gates = Gates::default();
        let gates = head.as_deref_mut().unwrap_or(&mut own_gates);
        let token = tokio::select! {
            biased;
            token = self.contend(&mut round, gates, patience).instrument(span) => token?,
            // The wait may be at another client's member.
            closed = self.closed() => return Err(closed),
        };
        MultiEntry::new(self.clone(), owner, round.held, token, seat)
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

    /// An owner that has a member must not queue behind a waiter that needs it.
    async fn held_in_part_by(&self, owner: &Seats) {
        let seats = self
            .specs
            .iter()
            .flat_map(|spec| [Some(owner.at(&spec.target)), owner.above(&spec.target)]);
        let seats: Vec<_> = seats.flatten().collect();
        let mut taken = FuturesUnordered::new();
        for seat in &seats {
            taken.push(seat.taken());
        }
        taken.next().await;
    }

    /// Ends with a quorum held, and gives its fencing token.
    async fn contend(
        &self,
        round: &mut Round<'_>,
        gates: &mut Gates,
        patience: &Patience,
    ) -> Result<Option<u64>> {
        let mut windows = Windows::new(self.rule());
        loop {
            let is_gated = !gates.0.is_empty();
            if is_gated {
                round.wait_for_any(&gates.0, patience).await?;
                if round.is_hopeless() || !round.holds_any() && patience.has_ended() {
                    return Err(round.give_up().await);
                }
            }
            let asked = Instant::now();
            round.try_the_rest(patience).await?;

            let window = match round.is_granted() || round.is_hopeless() || patience.has_ended() {
                true => None,
                false => windows.next(round.holds_first_contested(), is_gated, asked.elapsed()),
            };
            if let Some(window) = window {
                let window = Patience::of(window.min(patience.remaining()));
                round.wait_for_the_rest(&window).await?;
            }
            let has_waited = is_gated || window.is_some();
            let had_quorum = round.is_granted();
            if has_waited && had_quorum {
                round.recheck().await?;
            }
            let token = match round.is_granted() {
                true => round.agree_on_token().await?,
                false => None,
            };
            if round.is_granted() {
                gates.move_after_grant(self.rule(), self.specs.len());
                return Ok(token);
            }

            gates.move_after_refusal(self.rule(), round.missing(), window.is_some());
            let error = round.give_up().await;
            if round.is_hopeless() {
                return Err(error);
            }
            let absence = match had_quorum && round.has_refusal() {
                // A member that grants and then refuses would open its gate again at once.
                true => Some(REFUSAL_LIFE),
                // Staying away as long as it stayed gives the winner of a split time to finish.
                false => has_waited.then(|| window.unwrap_or(Duration::from_millis(1))),
            };
            if let Some(absence) = absence {
                sleep(absence.min(patience.remaining())).await;
            }
            if patience.has_ended() {
                return Err(error);
            }
        }
    }
}

//! A MultiLock that has been granted: which members it has, and whether they are still enough.

#[cfg(test)]
mod model;
mod repair;

use std::mem::take;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Members;
use super::fan_out::{Answers, GRACE, gather};
use super::quorum::Standing;
use crate::engine::hold::{Origin, log_in};
use crate::engine::locks::{Entry, OwnerSlotRef, OwnerSlots};
use crate::engine::meter;
use crate::{Error, LossCause, Result};

/// Longer than for a grant: a process may exit as soon as `unlock` returns.
const RELEASE_GRACE: Duration = Duration::from_millis(250);

/// What the guard of a MultiLock owns. Dropping it releases every member in the background.
pub(crate) struct MultiEntry(Arc<MultiHold>);

/// One entry in each member's hold. A guard that re-enters has entries of its own in the same holds.
pub(crate) struct MultiHold {
    members: Arc<Members>,
    owner: Arc<OwnerSlots>,
    token: Option<u64>,
    /// The end of the minimum hold.
    taken_until: Option<Instant>,
    /// Cancelled once the MultiLock is lost or its guard has gone.
    ended: CancellationToken,
    has_listener: AtomicBool,
    /// Tells the supervisor that a member was lost or taken again.
    changed: Notify,
    state: Mutex<State>,
    slot: Option<OwnerSlotRef>,
    origin: Origin,
}

struct State {
    entries: Vec<Option<Entry>>,
    standings: Vec<Standing>,
    loss: Option<Error>,
}

impl MultiEntry {
    pub(super) fn new(
        members: Arc<Members>,
        owner: Arc<OwnerSlots>,
        entries: Vec<Option<Entry>>,
        slot: Option<OwnerSlotRef>,
        origin: Origin,
    ) -> Result<Self> {
        let minimum_hold = members.first().minimum_hold;
        let taken_until = minimum_hold.map(|minimum| Instant::now() + minimum);
        let token = entries.iter().flatten().filter_map(Entry::token).max();
        let standing = |entry: &Option<Entry>| match entry {
            Some(_) => Standing::Counted,
            None => Standing::Vacant,
        };
        let standings = entries.iter().map(standing).collect();
        let state = Mutex::new(State {
            entries,
            standings,
            loss: None,
        });
        let hold = MultiHold {
            members,
            owner,
            token,
            taken_until,
            ended: CancellationToken::new(),
            has_listener: AtomicBool::new(false),
            changed: Notify::new(),
            state,
            slot,
            origin,
        };
        let entry = Self(Arc::new(hold));
        for member in entry.0.assess()?.entries.iter_mut().flatten() {
            member.hold.note_origin(entry.0.origin.clone());
            member.hand_out(taken_until);
        }
        if let Some(slot) = &entry.0.slot {
            slot.parts
                .lock()
                .push(Arc::<MultiHold>::downgrade(&entry.0));
        }
        repair::supervise(&entry.0);
        Ok(entry)
    }

    /// A hold of this slot's owner, lost or not, whose guard is alive.
    pub(super) fn held_at(slot: &OwnerSlotRef) -> Option<Arc<MultiHold>> {
        let part = slot.parts.lock().iter().find_map(Weak::upgrade);
        part?.downcast().ok()
    }

    pub(crate) fn members(&self) -> &Members {
        &self.0.members
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.0.assess().map(drop)
    }

    /// Like [`check`](Self::check), but it records no loss.
    pub(crate) fn looks_held(&self) -> bool {
        let state = self.0.state.lock();
        let held = |member: usize| state.entries[member].iter().any(Entry::looks_held);
        state.loss.is_none() && !state.entries.is_empty() && self.0.keeps(&state.standings, held)
    }

    pub(crate) fn ended(&self) -> CancellationToken {
        if !self.0.has_listener.swap(true, Ordering::Relaxed) {
            repair::signal_loss(&self.0);
        }
        self.0.ended.clone()
    }

    pub(crate) fn token(&self) -> Option<u64> {
        self.0.token
    }

    pub(crate) fn reenter(&self) -> impl Future<Output = Result<Self>> + Send + use<> {
        self.0.clone().reenter(self.0.members.clone())
    }

    pub(crate) fn extend(&self, lease: Duration) -> BoxFuture<'_, Result<()>> {
        let extended = self.0.ask_counted(move |entry| entry.extend(lease));
        Box::pin(extended.map_ok(drop))
    }

    pub(crate) fn release(self) -> BoxFuture<'static, Result<()>> {
        Box::pin(self.release_members())
    }

    async fn release_members(self) -> Result<()> {
        let verdict = self.check();
        let (entries, standings) = self.0.end();
        let releases = entries.into_iter().map(|entry| entry.map(Entry::release));
        let is_decided =
            |answers: &Answers<()>| verdict.is_err() || self.0.is_enough(&standings, answers);
        let answers = gather(releases.collect(), RELEASE_GRACE, is_decided).await;
        verdict?;
        self.0.judge(&standings, &answers)
    }

    pub(crate) fn leave_to_expire(self) {
        for entry in self.0.end().0.into_iter().flatten() {
            entry.leave_to_expire();
        }
    }
}

impl Drop for MultiEntry {
    fn drop(&mut self) {
        drop(self.0.end());
    }
}

impl MultiHold {
    /// Brings the state up to date with the members' holds, and gives it unless the lock is lost.
    fn assess(&self) -> Result<MutexGuard<'_, State>> {
        let mut state = self.state.lock();
        if let Some(loss) = &state.loss {
            return Err(loss.clone());
        }
        if state.entries.is_empty() {
            return Err(self.members.lost(LossCause::Released, LossCause::Released));
        }
        let loss_of = |entry: &Option<Entry>| entry.as_ref()?.hold.loss();
        let losses = Vec::from_iter(state.entries.iter().map(loss_of));
        let mut lost = state.entries.iter().zip(&losses);
        let Some((Some(first), Some(kind))) = lost.find(|(_, loss)| loss.is_some()) else {
            return Ok(state);
        };

        let is_closed = losses.contains(&Some(LossCause::Closed));
        if is_closed || !self.keeps(&state.standings, |member| losses[member].is_none()) {
            let cause = first.hold.error(*kind);
            let (kind, why) = match is_closed {
                true => (LossCause::Closed, "a member's client was closed"),
                false => (*kind, "too few of its masters still have it"),
            };
            let loss = self.members.lost(kind, format_args!("{why} ({cause})"));
            let (Origin { caller, span }, news) = (self.origin.clone(), loss.clone());
            let log = move || tracing::warn!(loss = %news, taken_at = %caller, "lost a MultiLock");
            log_in(Some(span), first.target().ledger(), log);
            meter::count_loss(meter::MULTI_LOCK, "too_few_members");
            // The work may still be running, so the members are kept until the guard goes.
            for entry in state.entries.iter_mut().flatten() {
                entry.set_watched(false);
            }
            self.ended.cancel();
            return Err(state.loss.insert(loss).clone());
        }
        for member in (0..losses.len()).filter(|member| losses[*member].is_some()) {
            (state.entries[member], state.standings[member]) = (None, Standing::Vacant);
        }
        self.changed.notify_waiters();
        Ok(state)
    }

    /// Whether the guard has gone. The hold is then no longer at its owner's slot.
    pub(super) fn is_released(&self) -> bool {
        self.state.lock().entries.is_empty()
    }

    /// `members` are the same locks as this hold's, perhaps with another lease.
    pub(super) async fn reenter(self: Arc<Self>, members: Arc<Members>) -> Result<MultiEntry> {
        let lease = members.first().admit()?;
        let entries = self.ask_counted(|entry| entry.reenter_with(lease)).await?;
        let entries = entries.0.into_iter().map(|answer| answer?.ok()).collect();
        let (owner, slot) = (self.owner.clone(), self.slot.clone());
        MultiEntry::new(members, owner, entries, slot, self.origin.clone())
    }

    /// Asks the members that count, and succeeds if enough of them do.
    async fn ask_counted<T, F>(&self, request: impl Fn(&Entry) -> F) -> Result<Answers<T>>
    where
        F: Future<Output = Result<T>>,
    {
        let (requests, standings) = {
            let state = self.assess()?;
            let ask = |(entry, standing): (&Option<Entry>, &Standing)| match standing {
                Standing::Counted => entry.as_ref().map(&request),
                _ => None,
            };
            let requests = state.entries.iter().zip(&state.standings).map(ask);
            (requests.collect(), state.standings.clone())
        };
        let answers = gather(requests, GRACE, |answers| {
            self.is_enough(&standings, answers)
        })
        .await;
        drop(self.assess()?);
        self.judge(&standings, &answers).map(|()| answers)
    }

    fn is_enough<T>(&self, standings: &[Standing], answers: &Answers<T>) -> bool {
        self.keeps(standings, |member| answers.succeeded(member))
    }

    fn keeps(&self, standings: &[Standing], held: impl Fn(usize) -> bool) -> bool {
        let counts = |member: usize| standings[member] == Standing::Counted && held(member);
        self.members.quorum.keeps(counts)
    }

    /// Too few answers are a loss if the members that are gone are by themselves too many, and otherwise
    /// a failure.
    fn judge<T>(&self, standings: &[Standing], answers: &Answers<T>) -> Result<()> {
        if self.is_enough(standings, answers) {
            return Ok(());
        }
        let is_loss = |error: &Error| matches!(error, Error::Lost { .. });
        if self.keeps(standings, |member| {
            !answers.error(member).is_some_and(is_loss)
        }) && let Some(failure) = answers.errors().find(|error| !is_loss(error))
        {
            return Err(failure.clone());
        }
        let kind = answers.errors().find_map(Error::loss_cause);
        let cause = "too few of its masters still had it";
        Err(self.members.lost(kind.unwrap_or(LossCause::Gone), cause))
    }

    /// Takes the entries out for good.
    fn end(self: &Arc<Self>) -> (Vec<Option<Entry>>, Vec<Standing>) {
        if let Some(slot) = &self.slot {
            let is_other = |part: &Weak<_>| !std::ptr::addr_eq(part.as_ptr(), Arc::as_ptr(self));
            slot.parts.lock().retain(is_other);
        }
        let mut state = self.state.lock();
        let ended = (take(&mut state.entries), take(&mut state.standings));
        drop(state);
        self.ended.cancel();
        ended
    }
}

//! Which code took each hold, for whoever must find out why a lock is busy or was lost.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::replace;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::Span;
use tracing::instrument::WithSubscriber;

use super::{Hold, Holds, Target};
use crate::engine::lifecycle::Ledger;
use crate::protocol::Queueing;
use crate::transport::keeper::current_subscriber;
use crate::{Access, Error, HeldLock};

/// A wait this long behind one hold of the same client may well be a task that waits for itself.
const LONG_WAIT: Duration = Duration::from_secs(10);

/// The code that asked for a lock.
#[derive(Clone)]
pub(in crate::engine) struct Origin {
    pub(in crate::engine) caller: &'static Location<'static>,
    pub(in crate::engine) span: Span,
}

impl Origin {
    /// Must be called from the caller's own future, outside the engine's spans.
    pub(in crate::engine) fn of(caller: &'static Location<'static>) -> Self {
        let span = Span::current();
        Self { caller, span }
    }
}

/// Logs in `span`. A thread that has no subscriber leaves that to a task, which uses the span's. It must not
/// set one for itself: it may be in the middle of a log call, where it looks the same and that would panic.
pub(in crate::engine) fn log_in(
    span: Option<Span>,
    ledger: &Ledger,
    log: impl FnOnce() + Send + 'static,
) {
    let span = span.unwrap_or_else(Span::none);
    let subscriber = Span::with_subscriber(&span, |(_, subscriber)| subscriber.clone());
    match subscriber.filter(|_| current_subscriber().is_none()) {
        None => span.in_scope(log),
        Some(subscriber) => {
            let log = async move { span.in_scope(log) }.with_subscriber(subscriber);
            ledger.transport.keeper().spawn(log);
        }
    }
}

impl Hold {
    /// Notes who has got the hold's first guard. A re-entry changes nothing.
    pub(in crate::engine) fn note_origin(&self, Origin { caller, span }: Origin) {
        let mut state = self.state.lock();
        if state.taken_at.is_none() {
            state.taken_at = Some(caller);
            if !span.is_disabled() {
                state.extras().span = Some(Box::new(span));
            }
        }
    }

    /// `None` unless a caller has the hold and can rely on it.
    fn taken_at(self: &Arc<Self>) -> Option<&'static Location<'static>> {
        let is_held = self.loss().is_none() && self.has_guards();
        self.state.lock().taken_at.filter(|_| is_held)
    }

    /// What the schedule finds it by.
    pub(super) fn label(&self) -> u64 {
        self.target.label(self.target.kind().access == Access::Read)
    }
}

impl Holds {
    pub(crate) fn list(&self) -> Vec<HeldLock> {
        let describe = |hold: &Arc<Hold>| {
            Some(HeldLock {
                taken_at: hold.taken_at()?,
                key: hold.target.name().to_string(),
                kind: hold.target.kind().label,
                owner: format!("{}:{}", self.ledger.id, hold.number),
                count: hold.count().into(),
                age: hold.granted().elapsed(),
            })
        };
        let mut held = Vec::from_iter(self.schedule.all().iter().filter_map(describe));
        held.sort_by(|a, b| a.key.cmp(&b.key).then(b.age.cmp(&a.age)));
        held
    }
}

impl Target {
    /// Adds to `Busy` where this client took the lock, if it is the holder itself.
    pub(in crate::engine) fn name_own_holder(&self, error: Error) -> Error {
        blame(error, || self.own_hold_in_the_way())
    }

    /// The same for an observer, to whom the other side of a read-write lock does not matter.
    pub(in crate::engine) fn name_own_holder_of_this_side(&self, error: Error) -> Error {
        blame(error, || self.own_hold(self.kind().access == Access::Read))
    }

    /// Warns once for each hold, however many wait behind it.
    pub(in crate::engine) fn warn_of_own_holder(&self, refused_since: Instant) {
        if refused_since.elapsed() >= LONG_WAIT
            && let Some(hold) = self.own_hold_in_the_way()
            && hold.granted().elapsed() >= LONG_WAIT
            && let Some(taken_at) = hold.taken_at()
            && !replace(&mut hold.state.lock().extras().has_warned, true)
        {
            tracing::warn!(
                lock = ?self.name(),
                %taken_at,
                "still waiting for a lock that this same client holds. A task that locks a name twice \
                 waits for itself: to re-enter, use an `Owner` or `Guard::reenter`"
            );
        }
    }

    fn own_hold_in_the_way(&self) -> Option<Arc<Hold>> {
        match (self.kind().access, self.kind().queueing) {
            (Access::Read, _) => self.own_hold(false),
            // No one holder of a semaphore's permits is the cause.
            (_, Queueing::Shared) => None,
            _ => self.own_hold(false).or_else(|| self.own_hold(true)),
        }
    }

    fn own_hold(&self, is_read: bool) -> Option<Arc<Hold>> {
        self.holds.schedule.newest_with(self.label(is_read))
    }

    /// The same for all the holds that read one lock, and for all that hold it alone.
    fn label(&self, is_read: bool) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.name(), self.primitive.part(), is_read).hash(&mut hasher);
        hasher.finish()
    }
}

fn blame(mut error: Error, find: impl FnOnce() -> Option<Arc<Hold>>) -> Error {
    if let Error::Busy { taken_at, .. } = &mut error {
        *taken_at = find().and_then(|hold| hold.taken_at());
    }
    error
}

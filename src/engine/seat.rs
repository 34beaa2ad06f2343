//! What an owner holds, so that it can re-enter.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::hold::Hold;
use super::multi::{MultiHold, Rule};
use super::registry::{Registered, Registry};
use super::target::{LockKey, Target};

/// A lock, with the id of its client.
pub(super) type SeatKey = (Arc<str>, LockKey);
/// A MultiLock: its rule and its members.
pub(super) type MultiKey = (Rule, Arc<[SeatKey]>);
pub(super) type SeatRef = Arc<Registered<SeatKey, Seat>>;
pub(super) type MultiSeatRef = Arc<Registered<MultiKey, Mutex<Vec<Weak<MultiHold>>>>>;

/// The state behind an `Owner`.
#[derive(Default)]
pub(crate) struct Seats {
    single: Registry<SeatKey, Seat>,
    multi: Registry<MultiKey, Mutex<Vec<Weak<MultiHold>>>>,
}

/// One owner's place at one lock.
#[derive(Default)]
pub(super) struct Seat {
    /// An owner's attempts go one at a time, or it could be refused by its own grant.
    pub(super) turn: tokio::sync::Mutex<()>,
    hold: Mutex<Weak<Hold>>,
    granted: Notify,
}

impl Seats {
    pub(super) fn at(&self, target: &Target) -> SeatRef {
        self.single.get_or_create(key_of(target))
    }

    /// The owner's seat at the kind of lock under which `target` is granted at once.
    pub(super) fn above(&self, target: &Target) -> Option<SeatRef> {
        let kind = target.kind().admitted_under?.label;
        let (client, key) = key_of(target);
        Some(self.single.get_or_create((client, LockKey { kind, ..key })))
    }

    pub(super) fn at_all(&self, key: &MultiKey) -> MultiSeatRef {
        self.multi.get_or_create(key.clone())
    }
}

pub(super) fn key_of(target: &Target) -> SeatKey {
    (target.engine.id.clone(), target.key())
}

impl Seat {
    /// The owner's hold, lost or not, if it still has a guard.
    pub(super) fn hold(&self) -> Option<Arc<Hold>> {
        let hold = self.hold.lock().upgrade();
        hold.filter(|hold| hold.has_guards())
    }

    pub(super) fn take(&self, hold: &Arc<Hold>) {
        *self.hold.lock() = Arc::downgrade(hold);
        self.granted.notify_waiters();
    }

    pub(super) async fn taken(&self) {
        loop {
            let granted = self.granted.notified();
            if self.hold().is_some() {
                return;
            }
            granted.await;
        }
    }
}

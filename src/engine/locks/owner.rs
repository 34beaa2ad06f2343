//! What an owner holds, so that it can re-enter.

use std::any::Any;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::engine::hold::{Hold, Target};
use crate::engine::registry::{Registered, Registry};
use crate::engine::signal::until;
use crate::engine::wait::LockKey;

/// A lock, with the id of its client.
type SlotKey = (Arc<str>, LockKey);
pub(in crate::engine) type OwnerSlotRef = Arc<Registered<SlotKey, OwnerSlot>>;

/// The state behind an `Owner`.
#[derive(Default)]
pub(crate) struct OwnerSlots(Registry<SlotKey, OwnerSlot>);

/// One owner's place at one lock.
#[derive(Default)]
pub(in crate::engine) struct OwnerSlot {
    /// An owner's attempts go one at a time, or it could be refused by its own grant.
    pub(super) turn: tokio::sync::Mutex<()>,
    hold: Mutex<Weak<Hold>>,
    granted: Notify,
    /// If the lock is a MultiLock, what each of the owner's guards has of it.
    pub(in crate::engine) parts: Mutex<Vec<Weak<dyn Any + Send + Sync>>>,
}

impl OwnerSlots {
    pub(in crate::engine) fn at(&self, target: &Target, key: LockKey) -> OwnerSlotRef {
        self.0.get_or_create((target.ledger().id.clone(), key))
    }

    /// The owner's slot at `target`, and at the kind of lock under which that is granted at once.
    pub(in crate::engine) fn at_and_above(
        &self,
        target: &Target,
    ) -> (OwnerSlotRef, Option<OwnerSlotRef>) {
        let above = target.kind().admitted_under.map(|above| LockKey {
            kind: above.label,
            ..LockKey::of(target)
        });
        let at = |key| self.at(target, key);
        (at(LockKey::of(target)), above.map(at))
    }
}

impl OwnerSlot {
    /// The owner's hold, lost or not, if it still has a guard.
    pub(super) fn hold(&self) -> Option<Arc<Hold>> {
        let hold = self.hold.lock().upgrade();
        hold.filter(|hold| hold.has_guards())
    }

    pub(super) fn fill(&self, hold: &Arc<Hold>) {
        *self.hold.lock() = Arc::downgrade(hold);
        self.granted.notify_waiters();
    }

    pub(in crate::engine) async fn filled(&self) {
        until(&self.granted, || self.hold().is_some()).await;
    }
}

//! Holding and waiting, written once for every kind of lock. Each folder uses only those above it.
//!
//! | Folder | Its job |
//! |---|---|
//! | `lifecycle` | Sends the requests, and keeps the ledger of what `close` must wait for |
//! | `health` | Asks every master whether it would grant a lock |
//! | `hold` | One field in Redis, from the request for it to its end: counts, deadline, renewal, loss |
//! | `wait` | The wait loop, and the queue of a client's waiters for one name |
//! | `counters` | Semaphores and the latch |
//! | `locks` | What a handle and a guard do: acquire, re-enter, release, hand over |
//! | `multi` | One lock over several masters |

mod counters;
pub(crate) mod health;
mod hold;
mod lifecycle;
mod locks;
pub(crate) mod meter;
pub(crate) mod multi;
mod registry;
mod signal;
mod wait;

use std::sync::Arc;

use tokio::runtime::Handle;

pub(crate) use self::counters::{CounterTarget, Permits};
pub(crate) use self::hold::{EngineSettings, lease};
use self::hold::{Holds, Target};
use self::lifecycle::Ledger;
pub(crate) use self::locks::{Entry, LockSpec, OwnerSlots, survey};
use self::wait::Queues;
pub(crate) use self::wait::WaitDeadline;
use crate::protocol::Primitive;
use crate::protocol::counter::Counter;
use crate::transport::Transport;

/// The state of one client. Handles, guards and pending releases keep it alive; its own tasks do not.
#[derive(Clone)]
pub(crate) struct Engine {
    pub(crate) holds: Arc<Holds>,
    queues: Queues,
}

impl Engine {
    pub(crate) fn start(
        id: Arc<str>,
        transport: Transport,
        settings: EngineSettings,
        runtime: Handle,
    ) -> Self {
        Self {
            holds: Holds::start(Ledger::new(id, transport, runtime), settings),
            queues: Queues::default(),
        }
    }

    pub(crate) fn ledger(&self) -> &Arc<Ledger> {
        &self.holds.ledger
    }

    pub(crate) fn lock(&self, primitive: impl Primitive + 'static) -> LockSpec {
        let target = Target {
            holds: self.holds.clone(),
            primitive: Arc::new(primitive),
        };
        LockSpec {
            target,
            queues: self.queues.clone(),
            lease: None,
            minimum_hold: None,
            owner: None,
        }
    }

    pub(crate) fn counter(&self, counter: Counter) -> CounterTarget {
        CounterTarget {
            ledger: self.ledger().clone(),
            queues: self.queues.clone(),
            counter: Arc::new(counter),
        }
    }

    pub(crate) async fn close(&self) {
        self.ledger().close(|| self.holds.schedule.close()).await;
    }
}

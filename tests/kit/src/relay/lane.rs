//! One direction of one connection: bytes in order, on their way through whatever afflicts them.

use super::Trap;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::net::tcp::OwnedWriteHalf;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

#[derive(Clone, Copy, Default)]
pub(super) struct Conditions {
    pub(super) delay: Duration,
    pub(super) held: bool,
    pub(super) swallowed: bool,
}

struct Parcel {
    bytes: Vec<u8>,
    due: Instant,
    held_by: Option<Trap>,
}

/// Dropping it closes the stream, behind everything that was sent.
pub(super) struct Lane {
    queue: mpsc::UnboundedSender<Parcel>,
    conditions: watch::Receiver<Conditions>,
    /// TCP never loses the middle of a stream, so after one loss nothing more gets through.
    broken: bool,
}

impl Lane {
    /// The lane, and the future that delivers its bytes to `socket`.
    pub(super) fn to(
        mut socket: OwnedWriteHalf,
        mut conditions: watch::Receiver<Conditions>,
    ) -> (Self, impl Future<Output = ()>) {
        let (queue, mut parcels) = mpsc::unbounded_channel::<Parcel>();
        let lane = Self {
            queue,
            conditions: conditions.clone(),
            broken: false,
        };
        let delivery = async move {
            while let Some(parcel) = parcels.recv().await {
                if parcel.due > Instant::now() {
                    sleep_until(parcel.due).await;
                }
                if let Some(trap) = parcel.held_by {
                    trap.released().await;
                }
                if conditions.wait_for(|now| !now.held).await.is_err() {
                    return;
                }
                // One side having gone must not stop what is still on its way to the other.
                let _ = socket.write_all(&parcel.bytes).await;
            }
            let _ = conditions.wait_for(|now| !now.held && !now.swallowed).await;
        };
        (lane, delivery)
    }

    pub(super) fn send(&mut self, bytes: Vec<u8>, held_by: Option<Trap>) {
        let conditions = *self.conditions.borrow();
        self.broken |= conditions.swallowed;
        if !self.broken {
            let due = Instant::now() + conditions.delay;
            let _ = self.queue.send(Parcel {
                bytes,
                due,
                held_by,
            });
        }
    }

    pub(super) fn go_silent(&mut self) {
        self.broken = true;
    }
}

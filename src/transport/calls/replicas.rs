use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::wait;
use crate::transport::failover::term::Term;
use crate::transport::failover::{Acks, Cover};
use crate::transport::wire::connection::Connection;
use crate::transport::{Failure, FailureKind};

const WITHOUT_SUPERVISORS: &str = "without sentinels or a cluster, nothing can rule out that a missing \
    replica is promoted: bring it back, or accept that risk with `ReplicaAck::AtLeast(n)` or `ReplicaAck::Off`";

/// How many replicas must have a write before it counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AckRule {
    /// This many, whatever has become of them.
    Fixed(usize),
    /// One, unless the master is known to have none that is alive.
    OneIfAlive,
    /// All that are not known to have failed.
    AllAlive,
    /// The [failover rule](crate::transport::failover). Without sentinels or a cluster, all that were ever seen.
    Auto,
}

/// Who knows of a master's replicas.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::transport) enum Supervision {
    /// Only the master.
    None,
    /// The client, which asks each node.
    #[cfg(feature = "redisson-config")]
    Polled,
    /// The sentinels or the cluster, which also announce the masters.
    Elected,
}

/// The replicas of one master.
pub(in crate::transport) struct Replicas {
    rule: AckRule,
    timeout: Duration,
    supervision: Supervision,
    /// Only the topology may lower this: a master that sees no replica may itself be cut off.
    alive: AtomicUsize,
    recounted: Notify,
    pub(in crate::transport) cover: Option<Cover>,
}

impl Replicas {
    pub(in crate::transport) fn new(
        rule: AckRule,
        timeout: Duration,
        supervision: Supervision,
        cover: impl FnOnce() -> Cover,
    ) -> Self {
        let is_auto = rule == AckRule::Auto;
        Self {
            rule,
            timeout,
            supervision,
            alive: AtomicUsize::new((!is_auto || supervision != Supervision::None).into()),
            recounted: Notify::new(),
            cover: (is_auto && supervision == Supervision::Elected).then(cover),
        }
    }

    pub(in crate::transport) fn set_alive(&self, count: usize) {
        self.alive.store(count, Ordering::Relaxed);
        self.recounted.notify_waiters();
    }

    /// Whether a write must be followed by [`acknowledge`](Self::acknowledge).
    pub(in crate::transport) fn are_awaited(&self) -> bool {
        match &self.cover {
            Some(cover) => cover.listed() > 0,
            None => self.required() > 0 || self.asks_master(),
        }
    }

    pub(in crate::transport) fn required(&self) -> usize {
        let alive = self.alive.load(Ordering::Relaxed);
        match self.rule {
            AckRule::Fixed(count) => count,
            AckRule::OneIfAlive => alive.min(1),
            AckRule::AllAlive | AckRule::Auto => alive,
        }
    }

    fn asks_master(&self) -> bool {
        self.supervision == Supervision::None
            && matches!(self.rule, AckRule::AllAlive | AckRule::Auto)
    }

    /// Runs `scripts` with a WAIT right behind them, which saves a round trip. Also gives its result, unless
    /// a script was sent after it, as one is that the server did not know.
    pub(in crate::transport) async fn wait_behind<T>(
        &self,
        connection: &Connection,
        scripts: impl Future<Output = T>,
        deadline: Instant,
    ) -> (T, Option<Acks>) {
        let wait = async {
            let covered = connection.calls_sent();
            let acks = self
                .cover
                .as_ref()?
                .first_wait(connection, deadline + self.timeout);
            Some((covered, acks.await.ok()?))
        };
        let (output, waited) = join(scripts, wait).await;
        let waited = waited.filter(|(covered, _)| *covered == connection.calls_sent());
        (output, waited.map(|(_, acks)| acks))
    }

    /// Waits until everything that was written on `connection` can be relied on. Gives the tenure
    /// that it depends on, if any.
    pub(in crate::transport) async fn acknowledge(
        &self,
        connection: &Connection,
        first: Option<Acks>,
        deadline: Instant,
    ) -> Result<Option<Arc<Term>>, Failure> {
        let deadline = deadline + self.timeout;
        let acknowledged = match &self.cover {
            Some(cover) => {
                cover
                    .cover(connection, || self.required(), first, deadline)
                    .await
            }
            None => self.count(connection, deadline).await.map(|()| None),
        };
        acknowledged.map_err(
            |failure| match failure.is_transient() && connection.is_usable() {
                true => Failure {
                    kind: FailureKind::Unacknowledged,
                    ..failure
                },
                false => failure.with_effect(true),
            },
        )
    }

    async fn count(&self, connection: &Connection, deadline: Instant) -> Result<(), Failure> {
        if self.asks_master() {
            let connected = wait::connected_replicas(connection, deadline).await?;
            self.alive.fetch_max(connected.len(), Ordering::Relaxed);
        }
        let required = self.required();
        if required == 0 {
            return Ok(());
        }
        let acknowledged = tokio::select! {
            biased;
            count = wait::for_replicas(connection, required, self.timeout, deadline) => count?,
            () = self.none_required() => {
                // The WAIT goes on blocking it.
                connection.close();
                return Ok(());
            }
        };
        if acknowledged >= required.min(self.required()) {
            return Ok(());
        }
        let cause = format!(
            "only {acknowledged} of {required} replicas acknowledged the write within {} ms",
            self.timeout.as_millis()
        );
        let failure = connection.failure(FailureKind::Interrupted, cause);
        Err(match (self.supervision, self.rule) {
            (Supervision::Elected, _) | (_, AckRule::Fixed(_)) => failure,
            _ => failure.with_hint(WITHOUT_SUPERVISORS),
        })
    }

    async fn none_required(&self) {
        loop {
            let recounted = self.recounted.notified();
            if self.required() == 0 {
                return;
            }
            recounted.await;
        }
    }
}

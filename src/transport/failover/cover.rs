//! Waits for the replicas, and then decides what a write can rely on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::try_join;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::pace::Pace;
use super::standing::{Obstacle, list};
use super::{Acks, Standing};
use crate::transport::calls::wait;
use crate::transport::endpoint::Endpoint;
use crate::transport::failover::term::{GRACE, Term};
use crate::transport::timer::{sleep_until, timeout_at};
use crate::transport::wire::connection::Connection;
use crate::transport::{Address, Failure, FailureKind};

/// WAIT is sent in parts of this length, to see in between whether a replica has disconnected.
const SLICE: Duration = Duration::from_millis(100);
/// Once enough members have answered, the others have this long.
const STRAGGLERS: Duration = Duration::from_millis(300);

/// The failover rule at work for one master.
pub(in crate::transport) struct Cover {
    endpoint: Arc<Endpoint>,
    state: watch::Sender<State>,
    /// Has discovery ask every member that it has not asked since this time.
    wanted: watch::Sender<Instant>,
    /// Without a tenure to trust, a replica that is not declared failed holds up locking for this long.
    longest_stall: Duration,
    progress: Mutex<Progress>,
    has_role: AtomicBool,
    has_warned: AtomicBool,
}

#[derive(Default)]
struct State {
    standing: Option<Standing>,
    /// The count of its roster, which every request needs.
    listed: Option<usize>,
    /// The latest tenure, and its start.
    tenure: Option<(Instant, Arc<Term>)>,
    is_deposed: bool,
}

#[derive(Default)]
struct Progress {
    pace: Pace,
    /// The members have been heard out on questions from this time.
    heard_out: Option<Instant>,
    /// Since when fewer replicas have acknowledged than are said to be alive.
    short_since: Option<Instant>,
}

impl Cover {
    pub(in crate::transport) fn new(
        endpoint: &Arc<Endpoint>,
        wanted: &watch::Sender<Instant>,
        longest_stall: Duration,
    ) -> Self {
        Self {
            endpoint: endpoint.clone(),
            state: watch::Sender::default(),
            wanted: wanted.clone(),
            longest_stall,
            progress: Mutex::default(),
            has_role: AtomicBool::new(true),
            has_warned: AtomicBool::new(false),
        }
    }

    pub(in crate::transport) fn update(&self, standing: Standing) {
        let mut is_in_doubt = false;
        self.state.send_modify(|state| {
            let earlier = state.standing.as_ref().map(|earlier| &earlier.roster);
            is_in_doubt = earlier.is_some_and(|earlier| standing.roster.has_newcomers(earlier));
            if let Some(span) = standing.assessment.tenure.filter(|_| !state.is_deposed) {
                let lapsed = state.tenure.take_if(|(since, _)| *since != span.since);
                // A hold that still refers to it may have little else left.
                is_in_doubt |= lapsed.is_some_and(|(_, term)| Arc::strong_count(&term) > 1);
                let (_, term) = state
                    .tenure
                    .get_or_insert_with(|| (span.since, Arc::default()));
                term.end_at(span.until);
            }
            state.listed = Some(standing.roster.count());
            state.standing = Some(standing);
        });
        if is_in_doubt {
            self.endpoint.doubt();
        }
    }

    /// A planned failover does not wait for the tenure to end.
    pub(in crate::transport) fn depose(&self) {
        self.state.send_modify(|state| {
            state.is_deposed = true;
            if let Some((_, term)) = &state.tenure {
                term.end_by(Instant::now() + GRACE);
            }
        });
    }

    #[cfg(feature = "cli")]
    pub(in crate::transport) fn standing(&self) -> Option<Standing> {
        self.state.borrow().standing.clone()
    }

    /// How many replicas can be promoted.
    pub(in crate::transport) fn listed(&self) -> usize {
        self.state.borrow().listed.unwrap_or(1)
    }

    /// Covers everything that was written on `connection`. Gives the tenure that it relies on, or
    /// `None` if every replica has it. `alive` counts the replicas that are not declared failed, and
    /// `first` is from a [first wait](Self::first_wait) that was sent after all of it.
    pub(in crate::transport) async fn cover(
        &self,
        connection: &Connection,
        alive: impl Fn() -> usize,
        first: Option<Acks>,
        deadline: Instant,
    ) -> Result<Option<Arc<Term>>, Failure> {
        let written = Instant::now();
        let give_up = written + self.endpoint.dialer.longest_block;
        let mut acks = match first {
            Some(acks) => acks,
            None => self.first_wait(connection, deadline).await?,
        };
        loop {
            let due = self.progress.lock().pace.due(&acks, self.listed());
            let wanted = due.min(alive()).max(self.required(alive()));
            let time_left = give_up.saturating_duration_since(Instant::now());
            if acks.count >= wanted || time_left.is_zero() {
                break;
            }
            acks = self.wait(connection, wanted, time_left, deadline).await?;
        }
        let (listed, now) = (self.listed(), Instant::now());
        let missed = {
            let mut progress = self.progress.lock();
            progress.short_since =
                (acks.count < alive()).then(|| progress.short_since.unwrap_or(now));
            progress.pace.record(&acks, listed, now)
        };
        let since = match &self.state.borrow().standing {
            Some(standing) => standing.must_ask_since(&acks, written, missed),
            None => Some(missed),
        };
        let Some(since) = since else {
            return Ok(None);
        };
        self.warn_of_other_addresses(&acks);

        let tenure = match acks.count >= self.required(alive()) {
            true => self.await_tenure(connection, since, deadline).await,
            false => {
                Err("no tenure is certain, so a replica counts until it is declared failed".into())
            }
        };
        tenure.map(Some).map_err(|obstacle| {
            let cause = format!("{}, and {obstacle}", self.shortfall(&acks));
            connection.failure(FailureKind::Interrupted, cause)
        })
    }

    pub(in crate::transport) async fn first_wait(
        &self,
        connection: &Connection,
        deadline: Instant,
    ) -> Result<Acks, Failure> {
        let (listed, time) = (self.listed(), self.endpoint.dialer.longest_block);
        let wanted = self.progress.lock().pace.first_wait(listed, Instant::now());
        self.wait(connection, wanted, time, deadline).await
    }

    async fn wait(
        &self,
        connection: &Connection,
        wanted: usize,
        time_left: Duration,
        deadline: Instant,
    ) -> Result<Acks, Failure> {
        let waited = wait::for_replicas(connection, wanted, time_left.min(SLICE), deadline);
        let (count, connected) = try_join(waited, self.connected(connection, deadline)).await?;
        Ok(Acks { count, connected })
    }

    async fn connected(
        &self,
        connection: &Connection,
        deadline: Instant,
    ) -> Result<Option<Vec<Address>>, Failure> {
        if !self.has_role.load(Ordering::Relaxed) {
            return Ok(None);
        }
        match wait::connected_replicas(connection, deadline).await {
            Err(failure) if !failure.is_transient() => {
                tracing::debug!(%failure, "replicas are counted, not told apart");
                self.has_role.store(false, Ordering::Relaxed);
                Ok(None)
            }
            connected => connected.map(Some),
        }
    }

    /// How many replicas must have a write although it relies on the tenure.
    fn required(&self, alive: usize) -> usize {
        if !self
            .state
            .borrow()
            .standing
            .as_ref()
            .is_some_and(Standing::is_uncertain)
        {
            return 0;
        }
        match self.progress.lock().short_since {
            // A replica that answers pings and cannot replicate is never declared failed.
            Some(since) if since.elapsed() > self.longest_stall => alive.min(1),
            _ => alive,
        }
    }

    /// Gives the tenure once the members, asked at `since` or later, have shown no failover.
    async fn await_tenure(
        &self,
        connection: &Connection,
        since: Instant,
        deadline: Instant,
    ) -> Result<Arc<Term>, String> {
        let mut state = self.state.subscribe();
        let heard_out = async {
            // Every member is asked each time, which must not add to the load that has made them slow.
            let (mut ask_from, mut interval) = (since, SLICE);
            loop {
                let is_heard_out = self.progress.lock().heard_out >= Some(since);
                if let Some(term) = state.borrow().tenure(since).ok().filter(|_| is_heard_out) {
                    return term;
                }
                self.wanted.send_if_modified(|wanted| {
                    std::mem::replace(wanted, ask_from.max(*wanted)) < ask_from
                });
                let has_tenure = state.wait_for(|state| state.tenure(since).is_ok());
                if timeout_at(Instant::now() + interval, has_tenure)
                    .await
                    .is_none()
                {
                    (ask_from, interval) = (Instant::now(), interval * 2);
                    continue;
                }
                // Only the leader of a failover shows it.
                let _ = timeout_at(
                    Instant::now() + STRAGGLERS,
                    state.wait_for(|state| state.has_all_answers(since)),
                )
                .await;
                let mut progress = self.progress.lock();
                progress.heard_out = progress.heard_out.max(Some(since));
            }
        };
        let patience = self.endpoint.dialer.longest_block.max(STRAGGLERS * 3);
        tokio::select! {
            biased;
            () = connection.closed() => Err("the connection closed".into()),
            term = heard_out => Ok(term),
            () = sleep_until(deadline.min(Instant::now() + patience)) => {
                let obstacle = self.state.borrow().tenure(since).err();
                Err(obstacle.map_or("the timeout has passed".into(), Obstacle::describe))
            }
        }
    }

    fn shortfall(&self, acks: &Acks) -> String {
        let state = self.state.borrow();
        let roster = state.standing.as_ref().map(|standing| &standing.roster);
        let roster = roster.cloned().unwrap_or_default();
        let count = format!(
            "only {} of {} replicas acknowledged the write",
            acks.count,
            roster.count()
        );
        let listed = || Vec::from_iter(roster.listed.iter().map(|(address, _)| address));
        match roster.lacking(acks) {
            lacking if !lacking.is_empty() => format!("{count} (not {})", list(lacking)),
            _ if roster.listed.is_empty() => count,
            _ => format!("{count} (they are {})", list(listed())),
        }
    }

    fn warn_of_other_addresses(&self, acks: &Acks) {
        let is_enough = acks.count >= self.listed();
        if let Some(connected) = acks.names().filter(|_| is_enough)
            && !self.has_warned.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(
                server = %self.endpoint.address,
                connected = list(connected),
                "the master's replicas are not those that are listed for it, so holds will not outlast a \
                 failover: if they are the same servers, set `replica-announce-ip` and `replica-announce-port`"
            );
        }
    }
}

impl State {
    fn tenure(&self, since: Instant) -> Result<Arc<Term>, Obstacle> {
        let Some(standing) = &self.standing else {
            return Err(Obstacle::Silence(Vec::new()));
        };
        standing.tenure_for(since, Instant::now())?;
        let term = self.tenure.as_ref().map(|(_, term)| term.clone());
        term.ok_or(Obstacle::NoTenure(Vec::new()))
    }

    fn has_all_answers(&self, since: Instant) -> bool {
        self.standing
            .as_ref()
            .is_none_or(|standing| standing.has_all_answers(since))
    }
}

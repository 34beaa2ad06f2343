//! What becomes of the requests that leave a lane together: their script calls, and one WAIT for all.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::{InFlight, Job, Lane};
use crate::transport::calls::replicas::Replicas;
use crate::transport::wire::connection::Connection;
use crate::transport::{Failure, Response};

impl Lane {
    fn awaited_replicas(&self) -> Option<&Replicas> {
        self.replicas
            .as_deref()
            .filter(|replicas| replicas.are_awaited())
    }

    fn deadline_of(&self, jobs: &[Job]) -> Option<Instant> {
        let latest = jobs.iter().map(|job| job.deadline).max()?;
        // Acknowledged writes may have spent that long behind the last WAIT.
        Some(
            latest
                + self
                    .awaited_replicas()
                    .map_or(Duration::ZERO, |_| self.link.dialer.longest_block),
        )
    }

    /// Returns whether the server has answered.
    pub(super) async fn flush(&self, mut jobs: Vec<Job>) -> bool {
        // A renewal that was given up when its client closed must not open the connection again.
        jobs.retain(|job| !job.outcome.is_closed());
        let (_in_flight, _) = InFlight::enter(&self.calls_in_flight);
        let Some(deadline) = self.deadline_of(&jobs) else {
            return true;
        };
        self.is_crowded.store(jobs.len() > 1, Ordering::Relaxed);
        let (connection, delay) = match self.link.connection(deadline).await {
            Ok((connection, later)) => (connection, later - deadline),
            Err(failure) => {
                fail_all(jobs, failure);
                return false;
            }
        };

        // A request that cannot be resent knows that a CLUSTERDOWN was its own only if it was alone.
        let may_wait_ahead = jobs.iter().all(|job| job.request.is_resendable);
        let (scripts, deadline) = (self.run(&connection, jobs, delay), deadline + delay);
        let (writes, first) = match self.awaited_replicas().filter(|_| may_wait_ahead) {
            Some(replicas) => replicas.wait_behind(&connection, scripts, deadline).await,
            None => (scripts.await, None),
        };
        if let Some(replicas) = self.replicas.as_ref().filter(|_| !writes.is_empty()) {
            match replicas.acknowledge(&connection, first, deadline).await {
                Ok(tenure) => {
                    for (job, response) in writes {
                        job.finish(Ok(response.within(tenure.clone())));
                    }
                }
                Err(failure) => {
                    let undo = |(job, _)| self.undo(&connection, job, failure.clone());
                    join_all(writes.into_iter().map(undo)).await;
                }
            }
        }
        connection.is_usable()
    }

    /// Runs the scripts, and answers the jobs but for the writes that replicas must acknowledge. `delay`
    /// is the time that connecting has added to each deadline.
    async fn run(
        &self,
        connection: &Connection,
        jobs: Vec<Job>,
        delay: Duration,
    ) -> Vec<(Job, Response)> {
        let call = |group: Vec<Job>| async move {
            let deadline = self.deadline_of(&group).unwrap_or_else(Instant::now) + delay;
            let outcomes = self.batcher.run(connection, &group, deadline).await;
            let (is_awaited, mut writes) = (self.awaited_replicas().is_some(), Vec::new());
            for (job, outcome) in group.into_iter().zip(outcomes) {
                let wrote = job.request.acknowledged_if.filter(|_| is_awaited);
                match outcome {
                    Ok(response) if wrote.is_some_and(|wrote| wrote(&response.reply)) => {
                        writes.push((job, response));
                    }
                    outcome => job.finish(outcome),
                }
            }
            writes
        };
        // A `FuturesUnordered` would wake its own task, for which tokio rouses another thread.
        let calls = self.batcher.group(connection, jobs).into_iter().map(call);
        join_all(calls).await.into_iter().flatten().collect()
    }

    async fn undo(&self, connection: &Connection, job: Job, failure: Failure) {
        let deadline = Instant::now() + self.link.dialer.timeout;
        let run = |undo| self.batcher.run_one(connection, undo, deadline);
        let failure = job.request.undo_on(connection, failure, run).await;
        job.finish(Err(failure));
    }
}

pub(super) fn fail_all(jobs: impl IntoIterator<Item = Job>, failure: Failure) {
    for job in jobs {
        job.finish(Err(failure.clone()));
    }
}

//! Taking a MultiLock against rivals that may take its members in any order.
//!
//! A long wait is spent at a *gate*, one member, holding nothing. Whoever passes it keeps a partial
//! set only for a short, random time, so nobody deadlocks. Rivals that wait at the same gate never
//! split the members, so the loser of a split moves to a member that the winner had; that is how it
//! finds the member at which Java begins. Only one waiter of each client takes part at a time.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::select_all;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use super::fan_out::GRACE;
use super::round::Round;
use super::{Members, MultiEntry, Rule};
use crate::engine::patience::when;
use crate::engine::{LockSpec, Patience, Seats};
use crate::transport::Backoff;
use crate::{Error, Result};

/// How long a partial set is kept, on top of a few round trips. It grows, for members that are hot.
const WINDOW: Backoff = Backoff::new(Duration::from_millis(8), Duration::from_millis(256));

/// One client's waiters for one MultiLock. Each head leaves the next one the gates to wait at.
pub(in crate::engine) type MultiLine = tokio::sync::Mutex<Vec<usize>>;

impl Members {
    pub(crate) async fn acquire(self: Arc<Self>, patience: &Patience) -> Result<MultiEntry> {
        for spec in &self.specs {
            spec.admit()?;
        }
        let named_owner = self.first().owner.clone();
        let seat = named_owner.as_ref().map(|owner| owner.at_all(&self.key));
        if let Some(held) = seat.as_ref().and_then(MultiEntry::held_at) {
            return held.reenter(self.clone()).await;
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
        };
        // Guards that re-enter must share an owner, or each would refuse the other's re-takes.
        let owner = named_owner.unwrap_or_default();
        let mut round = Round::new(&self, &owner);
        let span = tracing::debug_span!("acquire_multi", lock = ?self.name(), rule = ?self.rule());
        let mut own_gates = Vec::new();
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
        gates: &mut Vec<usize>,
        patience: &Patience,
    ) -> Result<Option<u64>> {
        let mut windows = WINDOW;
        loop {
            let is_gated = !gates.is_empty();
            if is_gated {
                round.wait_for_any(gates, patience).await?;
                if !round.holds_any() && patience.has_ended() {
                    return Err(round.error());
                }
            }
            let asked = Instant::now();
            round.try_the_rest(patience).await?;

            // Of rivals that have split the members, the one with the first stays longest.
            let has_priority = round.holds_first_contested();
            let stays = !round.is_granted()
                && !patience.has_ended()
                && (has_priority || is_gated && self.rule() == Rule::All);
            let mut window = Duration::ZERO;
            if stays {
                window = (windows.next_delay() + asked.elapsed().min(GRACE) * 3)
                    * if has_priority { 2 } else { 1 };
                round
                    .wait_for_the_rest(&Patience::of(window.min(patience.remaining())))
                    .await?;
            }
            if round.is_granted() && (is_gated || stays) {
                round.recheck().await?;
            }
            let token = if round.is_granted() {
                round.agree_on_token().await?
            } else {
                None
            };
            if round.is_granted() {
                match self.rule() {
                    Rule::All if is_gated => {}
                    Rule::All => *gates = vec![0],
                    Rule::Majority => *gates = (0..self.specs.len()).collect(),
                }
                return Ok(token);
            }

            *gates = round.missing();
            if self.rule() == Rule::All {
                let first_missing = gates.first().copied();
                let gate = if stays && first_missing != Some(0) {
                    fastrand::choice(gates.iter().copied())
                } else {
                    first_missing
                };
                *gates = gate.into_iter().collect();
            }
            let error = round.error();
            round.release().await;
            // Staying away as long as it stayed gives the winner of a split time to finish.
            if is_gated || stays {
                sleep(
                    window
                        .max(Duration::from_millis(1))
                        .min(patience.remaining()),
                )
                .await;
            }
            if patience.has_ended() {
                return Err(error);
            }
        }
    }
}

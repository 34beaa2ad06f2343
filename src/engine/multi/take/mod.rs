//! Drives the [machine](machine) that takes a MultiLock. Only one waiter of each client does at a time.

mod machine;
#[cfg(test)]
mod model;

use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::machine::{Moment, Step, Taking, Word};
use super::fan_out::{GRACE, fan_out};
use super::{Members, MultiEntry};
use crate::engine::hold::Origin;
use crate::engine::locks::{AfterLoss, Entry, LockSpec, OwnerSlots};
use crate::engine::wait::{WaitDeadline, when};
use crate::{Error, Result};

pub(crate) async fn take(
    members: Arc<Members>,
    deadline: &WaitDeadline,
    caller: &'static Location<'static>,
) -> Result<MultiEntry> {
    members
        .specs
        .iter()
        .try_for_each(|spec| spec.admit().map(drop))?;
    let first = members.first();
    let slot = first
        .owner
        .as_ref()
        .map(|owner| owner.at(&first.target, members.key.clone()));
    while let Some(held) = slot.as_ref().and_then(MultiEntry::held_at) {
        match held.clone().reenter(members.clone()).await {
            Err(Error::Lost { .. }) if held.is_released() => {}
            reentry => return reentry,
        }
    }

    let place = first.queues.join(members.key.clone(), None);
    // Guards that re-enter must share an owner, or each would refuse the other's re-takes.
    let owner = first.owner.clone().unwrap_or_default();
    let contend = async {
        let mut head = tokio::select! {
            biased;
            () = when(first.owner.as_ref().map(|owner| held_in_part(&members, owner))) => None,
            head = place.head.lock(), if !deadline.has_ended() => Some(head),
            () = deadline.ended() => None,
        };
        let mut own_gates = Vec::new();
        let gates = head
            .as_mut()
            .map_or(&mut own_gates, |state| &mut state.gates);
        let span =
            tracing::debug_span!("acquire_multi", lock = ?members.name(), rule = ?members.rule());
        drive(&members, &owner, gates, deadline)
            .instrument(span)
            .await
    };
    // The wait may be at any client's member.
    let closings = members.specs.iter().map(|LockSpec { target, .. }| {
        Box::pin(async move { target.about().failed(&target.ledger().closing().await) })
    });
    let held = tokio::select! {
        biased;
        held = contend => held?,
        (closed, ..) = async { select_all(closings).await } => return Err(closed),
    };
    MultiEntry::new(members.clone(), owner, held, slot, Origin::of(caller))
}

/// An owner that has a member must not queue behind a waiter that needs it.
async fn held_in_part(members: &Members, owner: &OwnerSlots) {
    let slots = members
        .specs
        .iter()
        .map(|spec| owner.at_and_above(&spec.target));
    let slots: Vec<_> = slots
        .flat_map(|(own, above)| above.into_iter().chain([own]))
        .collect();
    select_all(slots.iter().map(|slot| Box::pin(slot.filled()))).await;
}

/// Ends with a quorum held, or with nothing. Leaves `gates` where the next waiter is to wait.
async fn drive(
    members: &Members,
    owner: &Arc<OwnerSlots>,
    gates: &mut Vec<usize>,
    deadline: &WaitDeadline,
) -> Result<Vec<Option<Entry>>> {
    let specs = members.owned_by(owner);
    let is_fenced = members.first().target.kind().fenced;
    let mut taking = Taking::new(&members.quorum, specs.len(), is_fenced, gates.clone());
    let mut held: Vec<Option<Entry>> = specs.iter().map(|_| None).collect();
    let mut errors = vec![None; specs.len()];
    loop {
        gates.clone_from(&taking.gates);
        let (began, step, awaited, grace) = (
            Instant::now(),
            taking.step,
            taking.awaited.clone(),
            taking.grace,
        );
        let moment = || Moment {
            has_wait_ended: deadline.has_ended(),
            step_took: began.elapsed(),
            dice: fastrand::f64(),
        };
        let mut hear = |member: usize, answer: Result<()>| {
            let word = word_of(&answer, matches!(step, Step::Confirm | Step::RaiseToken));
            errors[member] = answer.err();
            taking.hear(member, word, moment())
        };
        match step {
            Step::Gate | Step::Try | Step::Window(_) => {
                let wait = match step {
                    Step::Gate => deadline.remaining(),
                    Step::Window(window) => window.min(deadline.remaining()),
                    _ => Duration::ZERO,
                };
                let ends_in = matches!(step, Step::Window(_)).then_some(wait);
                let decided = (!wait.is_zero()).then(CancellationToken::new);
                let wait = WaitDeadline::of(wait).or_until(decided.clone());
                let asked = specs.iter().zip(&awaited);
                let attempts = asked.map(|(spec, awaited)| {
                    awaited.then(|| spec.acquire_member(AfterLoss::Fail, &wait))
                });
                let keep = |member: usize, won: Result<Entry>| {
                    hear(member, won.map(|entry| held[member] = Some(entry)))
                };
                fan_out(attempts.collect(), grace, ends_in, decided, keep).await;
            }
            Step::Confirm => {
                let requests = held.iter().map(|entry| entry.as_ref().map(Entry::refresh));
                fan_out(requests.collect(), grace, None, None, hear).await;
            }
            Step::RaiseToken => {
                let token = held
                    .iter()
                    .flatten()
                    .filter_map(Entry::token)
                    .max()
                    .unwrap_or(0);
                let requests = held
                    .iter()
                    .map(|entry| entry.as_ref().map(|entry| entry.raise_token(token)));
                fan_out(requests.collect(), grace, None, None, hear).await;
            }
            // The releases are awaited, so that a caller finds nothing of the attempt left.
            Step::Yield(absence) => {
                let releases = held
                    .iter_mut()
                    .map(|entry| entry.take().map(Entry::release));
                fan_out(releases.collect(), GRACE, Some(GRACE * 2), None, |_, _| {
                    None
                })
                .await;
                if !absence.is_zero() {
                    sleep(absence.min(deadline.remaining())).await;
                }
            }
            Step::Grant => return Ok(held),
            Step::Fail(member) => {
                return Err(member
                    .and_then(|member| errors[member].take())
                    .unwrap_or_else(|| Error::Redis {
                        name: Some(members.name()),
                        server: members.servers(),
                        cause: "too few members were confirmed within their lease".into(),
                        is_transient: true,
                    }));
            }
        }
        for (entry, word) in held.iter().zip(&mut taking.words) {
            if *word == Word::Held
                && entry
                    .as_ref()
                    .is_none_or(|entry| entry.hold.loss().is_some())
            {
                *word = Word::None;
            }
        }
        taking.advance(moment());
        if !matches!(taking.step, Step::Yield(_)) {
            let unconfirmed = held
                .iter_mut()
                .zip(&taking.words)
                .filter(|(_, word)| **word != Word::Held);
            unconfirmed.for_each(|(entry, _)| *entry = None);
        }
    }
}

fn word_of(answer: &Result<()>, was_held: bool) -> Word {
    match answer {
        Ok(()) => Word::Held,
        Err(Error::Busy { .. }) => Word::Busy,
        Err(Error::Redis {
            is_transient: true, ..
        }) => Word::Failed,
        Err(Error::Redis { .. }) => Word::Refused,
        Err(Error::Lost { .. }) if was_held => Word::None,
        Err(_) => Word::Fatal,
    }
}

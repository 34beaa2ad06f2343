//! The end of an entry: a lower count, a release, or a hand-over to the next local waiter.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::Instrument;

use crate::engine::hold::{Claim, Grant, Hold, Target};
use crate::engine::lifecycle::{Answer, Purpose, SeenThrough};
use crate::engine::wait::{HandOver, LockKey, QueueRef, Queues, Release, WaitQueue};
use crate::protocol::{Admission, Effect, Queueing, observers_channel, wrote};
use crate::transport::{Failure, FailureKind};
use crate::{LossCause, Result};

/// Ends the entry here and now, so that renewal stops whatever becomes of the request.
pub(super) fn begin(
    ending: &Arc<Hold>,
    queues: Queues,
    run: Option<QueueRef>,
    is_watched: bool,
) -> SeenThrough<Result<()>> {
    let (ledger, hold) = (ending.target.ledger(), ending.clone());
    // Before the exit: whoever that wakes must find the release pending.
    let duty = ledger.duties.enter_release(hold.target.name());
    let (is_last, loss) = hold.exit(is_watched, false);
    let span = tracing::debug_span!("release", lock = ?hold.target.name());
    let release = async move {
        let (_run, _turn) = (run, hold.turn().await);
        let was_held = match is_last {
            true => end(&hold, &queues, loss.is_none()).await,
            false => write_count(&hold).await,
        };
        tracing::debug!(?was_held, "released");
        match (loss, was_held) {
            (Some(loss), _) => Err(hold.error(loss)),
            (None, Ok(true)) => Ok(()),
            (None, Err(failure)) if failure.kind != FailureKind::WrongType => {
                Err(hold.target.about().failed(&failure))
            }
            (None, _) => {
                match hold.has_guards() {
                    true => hold.lose(LossCause::Gone),
                    false => hold.report(LossCause::Gone),
                }
                Err(hold.error(LossCause::Gone))
            }
        }
    };
    ledger.see_through(duty, release.instrument(span))
}

async fn write_count(hold: &Hold) -> Result<bool, Failure> {
    let request = match hold.count() {
        // The last release has begun meanwhile, and will remove the field.
        0 => return Ok(true),
        count => hold.target.primitive.leave(&hold.field(), count),
    };
    let answer = hold
        .target
        .ledger()
        .send(request, Purpose::Release, Effect::read)
        .await?;
    Ok(answer.value.applied)
}

/// Returns whether the hold lasted until its release.
async fn end(hold: &Hold, queues: &Queues, is_valid: bool) -> Result<bool, Failure> {
    let (target, field) = (&hold.target, hold.field());
    let (ledger, primitive) = (target.ledger(), &target.primitive);
    let (deadline, expiry) = hold.deadline_and_expiry();
    // A renewal that was never answered may have raised the TTL.
    let expiry = expiry.max(Instant::now() + target.watchdog_timeout());
    let queue = queues.get(&LockKey::of(target));
    let time_left = hold.minimum_time_left();

    let mut may_be_handed_over = false;
    let may_hand_over = time_left.is_zero() && is_valid && !ledger.closed.is_cancelled();
    if let Some(queue) = queue.as_ref().filter(|_| may_hand_over)
        && let Some(lease) = queue.lease_for_hand_over()
    {
        match Box::pin(hand_over(target, &field, queue, lease)).await {
            Some(Ok(was_held)) => return Ok(was_held),
            Some(Err(failure)) if failure.is_transient() => {
                ledger.keep_trying(
                    target.name(),
                    Arc::new(primitive.release(&field)),
                    &failure,
                    expiry,
                );
                return Err(failure);
            }
            // A server may refuse a new grant, and still take a release.
            Some(Err(failure)) => may_be_handed_over = failure.may_have_run(),
            None => {}
        }
    }

    let release = match time_left.as_micros().div_ceil(1000) {
        0 => primitive.release(&field),
        time_left_ms => primitive.linger(&field, &target.field(ledger.draw_number()), time_left_ms),
    };
    let wake_ups = ledger.transport.wake_ups(|| primitive.channel(""));
    let released = ledger.release(target.name(), release, expiry).await;
    let release = match &released {
        Ok(answer) if target.kind().queueing == Queueing::Exclusive => Release {
            rivals: rivals(target, queue.as_ref(), answer.value, wake_ups.is_some()),
            wake_ups,
            round_trip: answer.sent.elapsed(),
            held_for: answer.sent.saturating_duration_since(hold.granted()),
        },
        _ => Release::default(),
    };
    match queue {
        _ if release.rivals > 0 => queues
            .remember(ledger, LockKey::of(target))
            .note_release(release),
        Some(queue) => queue.note_release(release),
        None => {}
    }
    // A resend finds no field if the first try got through, or if the lease has ended meanwhile.
    released.map(|released| {
        released.value.applied
            || released.is_repeat
            || may_be_handed_over
            || released.sent >= deadline
    })
}

/// How many other clients may want the lock, going by the subscribers that heard its release.
fn rivals(target: &Target, queue: Option<&QueueRef>, release: Effect, listens: bool) -> u64 {
    let (transport, channel) = (&target.ledger().transport, || target.primitive.channel(""));
    // A cluster reports one subscriber for all its other nodes, and waiters that poll report none.
    let is_guess = transport.is_cluster();
    let may_have_more =
        queue.is_some_and(|queue| queue.has_waiters() && (is_guess || channel().is_none()));
    // The script has left this client out already if it only observes.
    let mark = || channel().as_deref().map(observers_channel);
    let is_counted = listens && transport.wake_ups(mark).is_none();
    let no_rivals = u64::from(is_guess) + u64::from(is_counted);
    let rivals = release.number.unsigned_abs().saturating_sub(no_rivals);
    rivals.max(may_have_more.into())
}

/// `None` if this kind of lock cannot be handed over.
async fn hand_over(
    target: &Target,
    field: &str,
    queue: &WaitQueue,
    lease: Duration,
) -> Option<Result<bool, Failure>> {
    let mut claim = Claim::new(target, lease, Duration::ZERO);
    let request = target.primitive.hand_over(field, claim.acquire(None))?;
    // A resend may find that the first try has already started the lease.
    let sent = Instant::now();
    claim.expect_grant();
    let request = request.acknowledged_if(wrote);
    let ledger = target.ledger();
    let answer = ledger
        .send(request, Purpose::Release, Admission::read)
        .await;
    if let Ok(Answer {
        value: Admission::Granted { token },
        backing,
        ..
    }) = answer
    {
        let grant = Grant {
            sent,
            lease,
            backing,
            token,
        };
        queue.hand_over(HandOver { claim, grant });
        return Some(Ok(true));
    }
    // Before the head is woken, so that it waits for the withdrawal.
    drop(claim);
    queue.note_release(Release::default());
    Some(match answer {
        // The release has happened, and only the grant is void.
        Err(failure) if failure.kind == FailureKind::Unacknowledged => Ok(true),
        answer => answer.map(|refused| refused.is_repeat),
    })
}

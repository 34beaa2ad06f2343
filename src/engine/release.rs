//! The end of an entry: a lower count, a release, or a hand-over to the next local waiter.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::Instrument;

use super::claim::Claim;
use super::detached::Detached;
use super::hold::{Exit, Grant, Hold, Loss};
use super::line::{Gift, Line};
use super::requests::Answered;
use super::{Engine, Target};
use crate::Result;
use crate::protocol::{Admission, Effect};
use crate::transport::{Backoff, Failure, FailureKind, Request};

/// Ends the entry here and now, so that renewal stops whatever becomes of the request.
pub(super) fn begin(hold: Arc<Hold>, watched: bool) -> Detached<Result<()>> {
    let engine = hold.target.engine.clone();
    // Before the exit: whoever that wakes must find the release pending.
    let pending = engine.begin_release(hold.target.name());
    let (exit, loss) = hold.exit(watched, false);
    let span = tracing::debug_span!("release", lock = ?hold.target.name());
    let release = async move {
        let (_pending, _turn) = (pending, hold.turn.lock().await);
        let was_held = match exit {
            Exit::WriteCount => write_count(&hold).await,
            Exit::Release => end(&hold, loss.is_none()).await,
        };
        tracing::debug!(?was_held, "released");
        match (loss, was_held) {
            (Some(loss), _) => Err(hold.error(loss)),
            (None, Ok(true)) => Ok(()),
            (None, Ok(false)) => {
                hold.lose(Loss::Gone);
                Err(hold.error(Loss::Gone))
            }
            (None, Err(failure)) if failure.kind == FailureKind::WrongType => {
                Err(hold.error(Loss::Gone))
            }
            (None, Err(failure)) => Err(hold.target.engine.failed(hold.target.name(), &failure)),
        }
    };
    engine.detached(release.instrument(span))
}

async fn write_count(hold: &Hold) -> Result<bool, Failure> {
    let Target { engine, primitive } = &hold.target;
    match hold.count() {
        // The last release has begun meanwhile, and will remove the field.
        0 => Ok(true),
        count => Ok(engine
            .insist(
                &Arc::new(primitive.leave(&hold.field(), count)),
                Effect::read,
            )
            .await?
            .answer
            .applied),
    }
}

/// Returns whether the hold lasted until its release.
async fn end(hold: &Hold, is_valid: bool) -> Result<bool, Failure> {
    let target = &hold.target;
    let Target { engine, primitive } = target;
    let field = hold.field();
    // A renewal that was never answered may have raised the TTL.
    let expiry = hold
        .deadline()
        .max(Instant::now() + engine.settings.watchdog_timeout);
    let line = engine.lines.get(&target.key());

    if let Some(line) = line
        .as_ref()
        .filter(|_| is_valid && !engine.closed.is_cancelled())
        && let Some(lease) = line.lease_for_hand_over()
        && let successor = Claim::new(target, lease)
        && let Some(request) = primitive.hand_over(&field, successor.acquire())
    {
        let handed_over = hand_over(engine, line, successor, request).await;
        return handed_over.inspect_err(|failure| {
            keep_trying(target, Arc::new(primitive.release(&field)), failure, expiry)
        });
    }

    let released = free(target, &field, expiry).await;
    if let Some(line) = line {
        let rivals_need = released
            .as_ref()
            .ok()
            .filter(|released| has_remote_waiters(target, released.answer.number));
        line.note_release(rivals_need.map(|released| released.sent.elapsed()));
    }
    // A resend finds no field if the first try got through.
    released.map(|released| released.answer.applied || released.is_repeat)
}

async fn hand_over(
    engine: &Engine,
    line: &Line,
    mut successor: Claim,
    request: Request,
) -> Result<bool, Failure> {
    // A resend may find that the first try has already started the lease.
    let sent = Instant::now();
    successor.expect_grant();
    match engine.insist(&Arc::new(request), Admission::read).await {
        Ok(Answered {
            answer: Admission::Granted { token },
            ..
        }) => {
            // Waiting for replicas here would stall a release, so the successor has them confirm.
            let grant = (!engine.transport.awaits_replicas()).then_some(Grant {
                sent,
                lease: successor.lease,
                token,
            });
            line.give(Gift {
                claim: successor,
                grant,
            });
            Ok(true)
        }
        other => {
            line.note_release(None);
            other.map(|refused| refused.is_repeat)
        }
    }
}

fn has_remote_waiters(target: &Target, subscribers: i64) -> bool {
    let listens_too = || {
        target
            .primitive
            .channel("")
            .is_some_and(|channel| target.engine.transport.is_listening(&channel))
    };
    subscribers > 1 || subscribers == 1 && !listens_too()
}

/// Removes `field` from the lock. If that fails, it goes on in the background until `expiry`.
pub(super) async fn free(
    target: &Target,
    field: &str,
    expiry: Instant,
) -> Result<Answered<Effect>, Failure> {
    let request = Arc::new(target.primitive.release(field));
    let released = target.engine.insist(&request, Effect::read).await;
    released.inspect_err(|failure| keep_trying(target, request, failure, expiry))
}

fn keep_trying(target: &Target, release: Arc<Request>, failure: &Failure, expiry: Instant) {
    if failure.kind == FailureKind::WrongType {
        return;
    }
    tracing::warn!(lock = ?target.name(), %failure, "a release failed, and will be retried until the lease ends");
    let engine = target.engine.clone();
    let unfinished = engine.unfinished.token();
    target.engine.runtime.spawn(async move {
        let _unfinished = unfinished;
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
        while Instant::now() < expiry {
            // A client that is closing makes one more try.
            let is_last_try = engine
                .closed
                .run_until_cancelled(sleep(backoff.next_delay()))
                .await
                .is_none();
            if engine
                .ask(release.clone(), engine.transport.deadline(), Effect::read)
                .await
                .is_ok()
                || is_last_try
            {
                return;
            }
        }
    });
}

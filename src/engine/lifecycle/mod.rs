//! The ledger of a client's requests. Cancellation, undo and `close` are these four rules about it.
//!
//! 1. Every request leaves through [`Ledger::send`], but for the watchdog's renewals and the later tries
//!    of a release. After `close`, only a release does.
//! 2. Whatever may yet change Redis has a [`Duty`] in the ledger, and `close` waits until there is
//!    none. Whoever passes a duty on keeps it until the next has one.
//! 3. Work that changes Redis is [seen through](Ledger::see_through) even if its caller goes. What it
//!    has won is then dropped, and so released.
//! 4. An acquire first waits for the releases of its name, so that `drop(guard)` followed by
//!    `try_lock` finds the lock free.

mod duty;
mod errors;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use self::duty::Duties;
pub(super) use self::duty::{Duty, SeenThrough};
pub(super) use self::errors::About;
use self::errors::MAX_NAME_BYTES;
use crate::Result;
use crate::protocol::Effect;
use crate::transport::timer::sleep_until;
use crate::transport::{
    Backing, Backoff, Failure, FailureKind, Outcome, Reply, Request, Transport,
};

/// Turns a script's reply into a type.
pub(super) type Reader<T> = fn(&Reply) -> Option<T>;
pub(super) type Answered<T> = Result<Answer<T>, Failure>;

pub(crate) struct Ledger {
    pub(crate) transport: Transport,
    /// The first half of every field that this client writes.
    pub(crate) id: Arc<str>,
    pub(super) runtime: Handle,
    pub(super) closed: CancellationToken,
    pub(super) duties: Duties,
    next_number: AtomicU64,
    /// What keeps the runtime running until the last release, if it is not the caller's.
    pub(crate) runtime_owner: OnceLock<Arc<dyn Send + Sync>>,
}

/// What a request is for, which decides how often it is sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Sent once, and dropped when the client closes.
    Read(Instant),
    /// Sent once.
    Write(Instant),
    /// Resent for one response timeout while the client is open.
    Confirm,
    /// Resent for one response timeout, and at least once, until the master has run it.
    Release,
}

/// How long one attempt may take.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    /// Until when it waits for room among the acquires in flight. Dropped by then, it needs no undo.
    pub(super) admission: Instant,
    pub(super) answer: Instant,
}

pub(super) struct Answer<T> {
    pub(super) value: T,
    /// When the try that was answered was sent. A lease counts from here.
    pub(super) sent: Instant,
    pub(super) backing: Backing,
    /// Whether an earlier try may have run as well.
    pub(super) is_repeat: bool,
}

impl Ledger {
    pub(super) fn new(id: Arc<str>, transport: Transport, runtime: Handle) -> Arc<Self> {
        Arc::new(Self {
            transport,
            id,
            runtime,
            closed: CancellationToken::new(),
            duties: Duties::default(),
            next_number: AtomicU64::new(1),
            runtime_owner: OnceLock::new(),
        })
    }

    /// No number is drawn twice, so a request that arrives late cannot touch a later hold.
    pub(super) fn draw_number(&self) -> u64 {
        self.next_number.fetch_add(1, Ordering::Relaxed)
    }

    /// For the errors of one lock.
    pub(crate) fn about<'a>(&'a self, name: &'a str) -> About<'a> {
        let server = self.transport.layout();
        About { name, server }
    }

    pub(super) fn failure(&self, kind: FailureKind, cause: &str) -> Failure {
        Failure::new(kind, self.transport.layout(), cause)
    }

    /// Refuses a name that cannot be used, or a client that cannot be, before anything is written.
    /// The `channel` stands for all the names derived from this one, since they share a cluster slot.
    pub(super) fn admit(&self, name: &str, channel: impl FnOnce() -> Option<String>) -> Result<()> {
        let cause = if name.is_empty() {
            "the name is empty".into()
        } else if name.len() > MAX_NAME_BYTES {
            format!(
                "the name has {} bytes, and the limit is {MAX_NAME_BYTES}",
                name.len()
            )
        } else if let Some(stray) = self.transport.outside_slot_of(name, channel) {
            format!(
                "{stray:?} falls in another cluster slot: braces in a name must form a hash tag"
            )
        } else if self.closed.is_cancelled() {
            return Err(self.about(name).closed());
        } else {
            return Ok(());
        };
        Err(self.about(name).invalid(cause))
    }

    /// A duty that is new, not passed on. It is entered first, so that `close` either is seen here or
    /// waits for it.
    pub(super) fn begin(&self) -> Result<Duty, Failure> {
        let duty = self.duties.enter();
        match self.closed.is_cancelled() {
            true => Err(self.failure(FailureKind::Closed, "the client is closed")),
            false => Ok(duty),
        }
    }

    /// Boxed, because a future this deep would take its callers past the compiler's recursion limit.
    pub(super) fn send<T: Send + 'static>(
        self: &Arc<Self>,
        request: impl Into<Arc<Request>>,
        purpose: Purpose,
        reader: Reader<T>,
    ) -> BoxFuture<'static, Answered<T>> {
        let (ledger, request) = (self.clone(), request.into());
        Box::pin(async move {
            let (mut is_repeat, mut backoff, mut give_up) = (false, Backoff::after_failure(), None);
            loop {
                let (sent, timeout) = (Instant::now(), ledger.transport.response_timeout());
                let (_duty, deadline) = match purpose {
                    Purpose::Read(deadline) => (None, deadline),
                    Purpose::Write(deadline) => (Some(ledger.begin()?), deadline),
                    Purpose::Confirm => (Some(ledger.begin()?), sent + timeout),
                    Purpose::Release => (Some(ledger.duties.enter()), sent + timeout),
                };
                let outcome = tokio::select! {
                    biased;
                    // Polled once more, a read could open a new socket.
                    failure = ledger.closing(), if _duty.is_none() => Err(failure),
                    outcome = ledger.transport.call(&request, deadline) => outcome,
                };
                let failure = match ledger.read(outcome, sent, reader) {
                    Ok(mut answer) => {
                        answer.is_repeat |= is_repeat;
                        return Ok(answer);
                    }
                    Err(failure) => failure,
                };
                let is_resent = matches!(purpose, Purpose::Confirm | Purpose::Release)
                    && failure.is_transient()
                    && request.may_be_resent_after(&failure)
                    && (purpose, failure.kind) != (Purpose::Release, FailureKind::Unacknowledged)
                    && give_up.is_none_or(|give_up| Instant::now() < give_up);
                if !is_resent {
                    return Err(failure);
                }
                tracing::debug!(%failure, "resending");
                is_repeat |= failure.may_have_run();
                let resend = Instant::now() + backoff.next_delay();
                Box::pin(sleep_until(resend.min(*give_up.get_or_insert(deadline)))).await;
            }
        })
    }

    /// Sends a request that changes nothing.
    pub(super) fn query<T: Send + 'static>(
        self: &Arc<Self>,
        request: Request,
        reader: Reader<T>,
    ) -> impl Future<Output = Result<T, Failure>> + use<T> {
        let purpose = Purpose::Read(self.transport.deadline());
        self.send(request, purpose, reader)
            .map_ok(|answer| answer.value)
    }

    /// Sends a request that can be neither resent nor undone.
    pub(super) async fn change(self: &Arc<Self>, name: &str, request: Request) -> Result<Effect> {
        let purpose = Purpose::Write(self.transport.deadline());
        match self.send(request, purpose, Effect::read).await {
            Ok(answer) => Ok(answer.value),
            Err(failure) => Err(self.about(name).failed_for_good(&failure)),
        }
    }

    /// For questions to a server that are not script calls. They end with the client, as a read does.
    pub(super) async fn while_open<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        tokio::select! {
            biased;
            failure = self.closing() => Err(failure),
            output = work => Ok(output),
        }
    }

    /// Sends a release. If that fails, it goes on in the background until `expiry`.
    pub(super) async fn release(
        self: &Arc<Self>,
        name: &str,
        release: Request,
        expiry: Instant,
    ) -> Answered<Effect> {
        let release = Arc::new(release);
        let released = self
            .send(release.clone(), Purpose::Release, Effect::read)
            .await;
        released.inspect_err(|failure| self.keep_trying(name, release, failure, expiry))
    }

    pub(super) fn keep_trying(
        self: &Arc<Self>,
        name: &str,
        release: Arc<Request>,
        failure: &Failure,
        expiry: Instant,
    ) {
        let is_worth_resending = |release: &Request, failure: &Failure| {
            failure.kind != FailureKind::WrongType && release.may_be_resent_after(failure)
        };
        let will_retry = is_worth_resending(&release, failure);
        tracing::warn!(lock = ?name, %failure, will_retry, "a release failed");
        let ledger = self.clone();
        drop(self.see_through(self.duties.enter(), async move {
            let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
            let mut goes_on = will_retry;
            while goes_on && Instant::now() < expiry {
                // A client that is closing makes one more try.
                let is_open = timeout(backoff.next_delay(), ledger.closed.cancelled())
                    .await
                    .is_err();
                let outcome =
                    Box::pin(ledger.transport.call(&release, ledger.transport.deadline())).await;
                goes_on =
                    is_open && outcome.is_err_and(|failure| is_worth_resending(&release, &failure));
            }
        }));
    }

    /// Gives the answer of a script its type.
    pub(super) fn read<T>(
        &self,
        outcome: Outcome,
        sent: Instant,
        reader: Reader<T>,
    ) -> Answered<T> {
        let response = outcome?;
        let Some(value) = reader(&response.reply) else {
            let cause = "a script gave a reply of an unknown form";
            return Err(self.failure(FailureKind::Broken, cause));
        };
        Ok(Answer {
            value,
            sent,
            backing: response.backing,
            is_repeat: response.is_repeat,
        })
    }

    pub(super) fn see_through<T: Send>(
        &self,
        duty: Duty,
        work: impl Future<Output = T> + Send + 'static,
    ) -> SeenThrough<T> {
        SeenThrough {
            work: Some((Box::pin(work), duty)),
            runtime: self.runtime.clone(),
        }
    }

    pub(super) async fn releases_finished(
        &self,
        name: &str,
        deadline: Instant,
    ) -> Result<(), Failure> {
        let Some(finished) = self.duties.releases_finished(name) else {
            return Ok(());
        };
        let cause = "timed out behind a release that Redis has not answered";
        let waited = Box::pin(timeout_at(deadline, finished)).await;
        waited.map_err(|_| self.failure(FailureKind::Unavailable, cause))
    }

    /// Returns once the client is closed.
    pub(super) async fn closing(&self) -> Failure {
        self.closed.cancelled().await;
        self.failure(FailureKind::Closed, "the client is closed")
    }

    /// `on_closed` runs as soon as no new request can begin.
    pub(super) async fn close(&self, on_closed: impl FnOnce()) {
        self.closed.cancel();
        on_closed();
        // An acquire in flight takes one call to end and its undo two. Only a future that nobody
        // polls can take longer.
        let _ = timeout(self.transport.longest_call() * 3, self.duties.finished()).await;
        self.transport.shut_down();
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}

use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::Target;
use crate::engine::lifecycle::{Answered, Duty, Limits, Purpose};
use crate::protocol::{Acquire, Admission, wrote};

/// A field that is being asked for. Unless it becomes a hold, dropping it takes back whatever Redis
/// may have granted to it.
pub(in crate::engine) struct Claim {
    target: Target,
    pub(in crate::engine) number: u64,
    pub(in crate::engine) field: String,
    pub(in crate::engine) lease: Duration,
    /// How long its caller is prepared to wait.
    pub(in crate::engine) wait: Duration,
    /// Kept here, not in the caller's future, so that an undo can wait for it.
    in_flight: Option<BoxFuture<'static, Answered<Admission>>>,
    /// Whether Redis has, or may yet get, something in this field's name.
    has_traces: bool,
    duty: Option<Duty>,
}

impl Claim {
    pub(in crate::engine) fn new(target: &Target, lease: Duration, wait: Duration) -> Self {
        let number = target.ledger().draw_number();
        Self {
            target: target.clone(),
            number,
            field: target.field(number),
            lease,
            wait,
            in_flight: None,
            has_traces: false,
            duty: None,
        }
    }

    pub(in crate::engine) fn acquire<'a>(&'a self, under: Option<&'a str>) -> Acquire<'a> {
        let (field, lease, wait) = (&*self.field, self.lease, self.wait);
        Acquire {
            field,
            lease,
            wait,
            under,
        }
    }

    /// Asks for the lock. Asking again with the same claim is a resend, which counts nothing twice.
    pub(in crate::engine) async fn attempt(
        &mut self,
        under: Option<&str>,
        Limits { admission, answer }: Limits,
    ) -> Answered<Admission> {
        let ledger = self.target.ledger();
        let pass = ledger
            .transport
            .admit_acquire(self.target.name(), admission)
            .await?;
        self.duty = Some(ledger.begin()?);
        self.has_traces |= self.target.kind().records_waiters && !self.wait.is_zero();
        let request = self
            .target
            .primitive
            .acquire(self.acquire(under))
            .acknowledged_if(wrote)
            .admitted_by(pass);
        let attempt = ledger.send(request, Purpose::Write(answer), Admission::read);
        let admission = self.in_flight.insert(attempt).await;
        self.in_flight = None;
        self.has_traces |= leaves_traces(&admission);
        self.duty.take_if(|_| !self.has_traces);
        admission
    }

    /// Takes back what this field may have been granted, and draws another.
    pub(in crate::engine) fn start_anew(&mut self) {
        *self = Self::new(&self.target, self.lease, self.wait);
    }

    /// Notes that another request may grant this field the lock.
    pub(in crate::engine) fn expect_grant(&mut self) {
        (self.has_traces, self.duty) = (true, Some(self.target.ledger().duties.enter()));
    }

    /// Passes the duty to release on to a hold, and gives its number. The claim is then spent.
    pub(in crate::engine) fn settle(&mut self) -> u64 {
        self.has_traces = false;
        self.number
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let (in_flight, mut has_traces) = (self.in_flight.take(), self.has_traces);
        if in_flight.is_none() && !has_traces {
            return;
        }
        let (ledger, target) = (self.target.ledger(), self.target.clone());
        let withdrawal = target.primitive.withdraw(self.acquire(None));
        // A place in a queue can outlast a short lease.
        let lifetime = self.lease.max(target.watchdog_timeout());
        let duty = ledger.duties.enter_release(target.name());
        drop(ledger.see_through(duty, async move {
            if let Some(attempt) = in_flight {
                has_traces |= leaves_traces(&attempt.await);
            }
            if has_traces {
                tracing::debug!(lock = ?target.name(), "undoing an acquire");
                let (name, expiry) = (target.name(), Instant::now() + lifetime);
                let _ = target.ledger().release(name, withdrawal, expiry).await;
            }
        }));
    }
}

fn leaves_traces(admission: &Answered<Admission>) -> bool {
    match admission {
        Ok(answer) => matches!(answer.value, Admission::Granted { .. }),
        Err(failure) => failure.may_have_run(),
    }
}

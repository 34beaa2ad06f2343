use std::time::Duration;

/// Delays that double up to a cap, each cut at random by up to half so that rivals drift apart.
#[derive(Debug, Clone)]
pub(crate) struct Backoff {
    next: Duration,
    cap: Duration,
}

impl Backoff {
    pub(crate) const fn new(first: Duration, cap: Duration) -> Self {
        Self { next: first, cap }
    }

    /// For a server that is expected back soon.
    pub(crate) const fn after_failure() -> Self {
        Self::new(Duration::from_millis(10), Duration::from_millis(250))
    }

    pub(crate) fn next_delay(&mut self) -> Duration {
        let delay = self.next.min(self.cap);
        self.next = delay.saturating_mul(2);
        delay.mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}

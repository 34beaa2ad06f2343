//! Times, assertions and triggers that the topics share.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use redisson_locks::{Client, Guard, Result};
use testkit::{Trigger, eventually_within, within};
use tokio::sync::Mutex;
use tokio::task::{JoinHandle, yield_now};

/// The watchdog timeout on the paused clock, and of a hold that is meant to be lost.
pub const WATCHDOG: Duration = Duration::from_secs(1);
/// That of a hold which must last on a real server. It survives a renewal that is two seconds late.
pub const REAL_WATCHDOG: Duration = Duration::from_secs(3);
/// The response timeout of a request that is meant to time out. On a busy machine, so can any other.
pub const RESPONSE: Duration = Duration::from_millis(500);
/// The library's own, for a test on a real server in which other requests must succeed.
pub const DEFAULT_RESPONSE: Duration = Duration::from_secs(3);
/// Outlasts any test, as does the default watchdog timeout, so that expiry cannot pass for a release.
pub const LONG: Duration = Duration::from_secs(60);
/// Less than a waiter's fallback poll of 5 s, so that polling cannot pass for a wake-up.
pub const PROMPTLY: Duration = Duration::from_secs(4);

pub const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Asserts that a result is this variant of `Error`, with each of the texts in its message.
macro_rules! assert_fails {
    ($result:expr, $variant:ident $(, $text:expr)* $(,)?) => {
        match $result {
            Err(_error @ redisson_locks::Error::$variant { .. }) => {
                $(assert!(_error.to_string().contains($text), "no {:?} in: {_error}", $text);)*
            }
            other => panic!("expected {}, got {other:?}", stringify!($variant)),
        }
    };
}

pub async fn promptly<T>(what: &str, future: impl Future<Output = T>) -> T {
    within(PROMPTLY, what, future).await
}

pub async fn soon(what: &str, condition: impl AsyncFnMut() -> bool) {
    eventually_within(PROMPTLY, what, condition).await;
}

pub type Waiter = JoinHandle<Result<Guard>>;

/// Spawns an acquire. On a runtime with one thread, it is in its queue when this returns.
pub async fn enqueue(acquire: impl Future<Output = Result<Guard>> + Send + 'static) -> Waiter {
    let waiter = tokio::spawn(acquire);
    yield_now().await;
    waiter
}

pub async fn outcome(waiter: Waiter) -> Result<Guard> {
    promptly("the wait ends", waiter).await.unwrap()
}

pub async fn granted(waiter: Waiter) -> Guard {
    outcome(waiter).await.unwrap()
}

/// Polls a future once, which must not finish it.
pub fn begun<F: Future>(future: F) -> Pin<Box<F>> {
    let mut future = Box::pin(future);
    assert!(future.as_mut().now_or_never().is_none());
    future
}

/// Drives `future` until `moment`, and drops it there.
pub async fn cancel_at(moment: impl Future<Output = ()>, future: impl Future) {
    tokio::select! {
        _ = future => panic!("the future finished before it could be cancelled"),
        () = moment => {}
    }
}

/// A last release or an undo: the scripts that name a field and the channel.
pub fn release() -> Trigger {
    Trigger::when(is_release)
}

pub fn is_release(request: &testkit::Request) -> bool {
    let is_field = |word: &String| word.split(':').next().is_some_and(|id| id.len() == 36);
    request.is_script()
        && request.contains("redisson_lock__channel")
        && request.words.iter().any(is_field)
}

/// The only script that names two fields.
pub fn hand_over(client: &Client) -> Trigger {
    let id = client.id().to_owned();
    Trigger::when(move |request| {
        let fields = request.words.iter().filter(|word| word.starts_with(&id));
        request.is_script() && fields.count() == 2
    })
}

/// What a lock protects. It panics if two holders are inside at once.
#[derive(Clone, Default)]
pub struct Section(Arc<Mutex<usize>>);

impl Section {
    pub async fn visit(&self, work: impl Future<Output = ()>) {
        let mut visits = self.0.try_lock().expect("nobody else is inside");
        work.await;
        *visits += 1;
    }

    pub async fn visits(&self) -> usize {
        *self.0.lock().await
    }
}

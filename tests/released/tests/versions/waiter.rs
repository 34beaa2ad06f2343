//! Waits in tasks of their own.

use std::future::poll_fn;
use std::sync::LazyLock;

use futures_util::future::BoxFuture;
use testkit::{PATIENCE, Redis, settled, within};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

use crate::party::Hold;

/// Nothing runs it, so a timer that is set there never fires.
static STOPPED: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

type Wait = BoxFuture<'static, Option<Hold>>;

pub struct Waiter(JoinHandle<Option<Hold>>);

impl Waiter {
    pub fn start(wait: Wait) -> Self {
        Self(tokio::spawn(wait))
    }

    /// It can neither poll nor sleep until a lease ends, so only a message makes it try again.
    pub fn without_timers(mut wait: Wait) -> Self {
        Self::start(Box::pin(poll_fn(move |context| {
            let _timers = STOPPED.enter();
            wait.as_mut().poll(context)
        })))
    }

    pub fn is_waiting(&self) -> bool {
        !self.0.is_finished()
    }

    pub fn give_up(self) {
        self.0.abort();
    }

    pub async fn wins(self, why: &str) -> Hold {
        let outcome = within(PATIENCE, why, self.0).await.unwrap();
        outcome.expect("the wait is long")
    }
}

/// A waiter tries once more when it has subscribed. That try must not be the one that wins.
pub async fn all_asleep(servers: &[Redis]) {
    settled("the waiters sleep", async || {
        let mut calls = 0;
        for server in servers {
            calls += server.script_calls().await;
        }
        calls
    })
    .await;
}

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use redisson_locks::test_util::{Content, Fate, Packet, Server, Value};
use redisson_locks::{Client, ClientBuilder};
use tokio::time::{Instant, sleep};

use crate::ms;

type Rule = Box<dyn FnMut(&Content<'_>) -> Option<Fate> + Send>;

/// A way to a server that records requests, and on which a test can make exceptions.
#[derive(Clone)]
pub struct Route {
    server: Server,
    pub requests: Arc<Mutex<Vec<Bytes>>>,
    exception: Arc<Mutex<Rule>>,
}

impl Route {
    pub fn to(server: &Server, round_trip: Duration) -> Self {
        let mut route = Self {
            server: server.clone(),
            requests: Arc::default(),
            exception: Arc::new(Mutex::new(Box::new(|_| None))),
        };
        let (requests, exception) = (route.requests.clone(), route.exception.clone());
        route.server = server.relayed(move |Packet { content, .. }| {
            if let Content::Request([name, ..]) = content {
                requests.lock().push(name.clone());
            }
            exception.lock()(content).unwrap_or(Fate::Arrives(round_trip / 2))
        });
        route
    }

    pub fn builder(&self) -> ClientBuilder {
        self.server.builder()
    }

    pub async fn client(&self) -> Client {
        self.builder().connect().await.unwrap()
    }

    pub fn except(&self, rule: impl FnMut(&Content<'_>) -> Option<Fate> + Send + 'static) {
        *self.exception.lock() = Box::new(rule);
    }

    /// Applies to the next reply of a script, or to the next `NOSCRIPT`.
    pub fn next_reply(&self, is_noscript: bool, fate: Fate) {
        let mut fate = Some(fate);
        self.except(move |content| match content {
            Content::Reply([name, ..], reply)
                if name.starts_with(b"EVAL") && matches!(reply, Value::Error(_)) == is_noscript =>
            {
                fate.take()
            }
            _ => None,
        });
    }

    pub fn refuse_scripts_for(&self, time: Duration) {
        let end = Instant::now() + time;
        self.except(move |content| {
            let is_script =
                matches!(content, Content::Request([name, ..]) if name.starts_with(b"EVAL"));
            (is_script && Instant::now() < end).then(|| Fate::refused(ms(1), "OOM"))
        });
    }

    pub async fn assert_close_is_final(&self, client: &Client) {
        client.close().await;
        self.requests.lock().clear();
        sleep(ms(60_000)).await;
        assert_eq!(*self.requests.lock(), [""; 0]);
    }
}

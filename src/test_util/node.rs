//! The server process: its clients and connections, and the commands that a script cannot call.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::commands::{self, is};
use super::keyspace::Keyspace;
use super::lua::Interpreter;
use super::network::{Connection, Content, Delivery, Fate};
use super::value::{Answer, Value};

/// What TIME says when a server is made, in epoch microseconds. It is fixed so that a run can be repeated.
const FIRST_TIME: i64 = 1_750_000_000_000_000;
const VERSION: &str = "7.0.0";

type Watcher = Box<dyn FnMut(&[u8], &[u8]) + Send>;

pub(super) struct Node {
    number: u64,
    made_at: Instant,
    restarts: u64,
    keys: Arc<Mutex<Keyspace>>,
    /// Started by the first script.
    interpreter: Option<Interpreter>,
    /// Whether each client can connect.
    clients: BTreeMap<Arc<str>, bool>,
    pub(super) connections: BTreeMap<u64, Connection>,
    last_connection: u64,
    pub(super) watcher: Option<Watcher>,
}

impl Node {
    pub(super) fn new(number: u64) -> Self {
        Self {
            number,
            made_at: Instant::now(),
            restarts: 0,
            keys: Arc::default(),
            interpreter: None,
            clients: BTreeMap::new(),
            connections: BTreeMap::new(),
            last_connection: 0,
            watcher: None,
        }
    }

    pub(super) fn path(&self) -> String {
        format!("memory:{}", self.number)
    }

    pub(super) fn new_client(&mut self) -> Arc<str> {
        let count = self.clients.len() + 1;
        let id = Arc::<str>::from(format!("{:08x}-0000-4000-8000-{count:012x}", self.number));
        self.clients.insert(id.clone(), true);
        id
    }

    /// Says whether the client is one of this server's.
    pub(super) fn set_reachable(&mut self, client: &str, is_reachable: bool) -> bool {
        let Some(state) = self.clients.get_mut(client) else {
            return false;
        };
        *state = is_reachable;
        if !is_reachable {
            self.disconnect(|_, connection| &*connection.client == client);
        }
        true
    }

    pub(super) fn restart_empty(&mut self) {
        self.disconnect(|_, _| true);
        (self.keys, self.interpreter) = (Arc::default(), None);
        self.restarts += 1;
    }

    /// Gives the connection's number. One that is refused is dropped, which breaks it.
    pub(super) fn accept(&mut self, connection: Connection) -> u64 {
        self.last_connection += 1;
        if self.clients.get(&connection.client) == Some(&true) {
            self.connections.insert(self.last_connection, connection);
        }
        self.last_connection
    }

    pub(super) fn disconnect(&mut self, goes: impl Fn(u64, &Connection) -> bool) {
        self.connections
            .retain(|number, connection| !goes(*number, connection));
        self.keys.lock().channels.retain(|_, subscribers| {
            subscribers.retain(|number| self.connections.contains_key(number));
            !subscribers.is_empty()
        });
    }

    pub(super) fn fate(&self, number: u64, content: Content<'_>) -> Fate {
        let connection = self.connections.get(&number);
        connection.map_or(Fate::AT_ONCE, |connection| connection.fate(number, content))
    }

    /// Runs a command that came down the connection `from`, and sends the messages that it published.
    pub(super) fn execute(&mut self, from: Option<u64>, words: &[Bytes]) -> Value {
        self.keys.lock().clock = FIRST_TIME + self.made_at.elapsed().as_micros() as i64;
        let reply = self.answer(from, words).unwrap_or_else(Value::Error);
        let published = std::mem::take(&mut self.keys.lock().published);
        for (channel, text) in published {
            if let Some(watch) = &mut self.watcher {
                watch(&channel, &text);
            }
            let subscribers = self.keys.lock().channels.get(&channel).cloned();
            for number in subscribers.into_iter().flatten() {
                let fate = self.fate(number, Content::Message(&channel));
                if !matches!(fate, Fate::Answered(..)) {
                    self.send(number, fate, Delivery::Message(channel.clone()));
                }
            }
        }
        reply
    }

    pub(super) fn send(&self, connection: u64, fate: Fate, delivery: Delivery) {
        if let Some(connection) = self.connections.get(&connection) {
            connection.send(fate, delivery);
        }
    }

    fn answer(&mut self, from: Option<u64>, words: &[Bytes]) -> Answer {
        let name = words.first().map(|name| name.to_ascii_lowercase());
        let args = words.get(1..).unwrap_or_default();
        Ok(match (&name.unwrap_or_default()[..], args, from) {
            (b"evalsha", [digest, key_count, rest @ ..], _) => {
                self.interpreter()?.run(digest, key_count, rest)?
            }
            (b"eval", [source, key_count, rest @ ..], _) => {
                let interpreter = self.interpreter()?;
                let digest = interpreter.load(source)?;
                interpreter.run(&digest, key_count, rest)?
            }
            (b"script", [what], _) if is(what, "flush") => {
                self.interpreter = None;
                Value::ok()
            }

            (b"subscribe", [channel], Some(from)) => {
                let channels = &mut self.keys.lock().channels;
                channels.entry(channel.clone()).or_default().insert(from);
                Value::ok()
            }
            (b"unsubscribe", [channel], Some(from)) => {
                let channels = &mut self.keys.lock().channels;
                let subscribers = channels.entry(channel.clone()).or_default();
                subscribers.remove(&from);
                if subscribers.is_empty() {
                    channels.remove(channel);
                }
                Value::ok()
            }
            (b"ping", [] | [_], Some(from)) if self.is_subscribed(from) => {
                Value::texts([&"pong".into(), args.first().unwrap_or(&Bytes::new())])
            }
            (b"ping", [], _) => Value::Status("PONG".into()),
            (b"ping", [echo], _) => Value::Text(echo.clone()),
            (b"auth", [_] | [_, _], _) => Value::ok(),

            (b"hello", [protocol], _) if protocol == "2" => {
                let facts = [
                    ["server", "redis"],
                    ["version", VERSION],
                    ["mode", "standalone"],
                    ["role", "master"],
                ];
                Value::Array(facts.into_iter().flatten().map(Value::text).collect())
            }
            (b"client", [what], Some(from)) if is(what, "info") => {
                Value::text(format_args!("id={from} laddr={}:0\n", self.path()))
            }
            (b"client", [what, name], Some(from)) if is(what, "setname") => {
                if let Some(connection) = self.connections.get_mut(&from) {
                    connection.name = String::from_utf8_lossy(name).into();
                }
                Value::ok()
            }
            (b"client", [what, of, kind], _)
                if is(what, "list") && is(of, "type") && is(kind, "normal") =>
            {
                let all = self.connections.iter();
                let normal = all.filter(|(id, _)| !self.is_subscribed(**id));
                let lines = normal.map(|(id, known)| format!("id={id} name={}\n", known.name));
                Value::text(String::from_iter(lines))
            }
            (b"info", [section], _) if is(section, "server") => Value::text(format_args!(
                "# Server\r\nredis_version:{VERSION}\r\nrun_id:{:020x}{:020x}\r\n",
                self.number, self.restarts
            )),
            (b"role", [], _) => Value::Array(vec![
                Value::text("master"),
                Value::Integer(0),
                Value::Array(Vec::new()),
            ]),
            // No replica can join, so there is nothing to wait for.
            (b"wait", [_, _], _) => Value::Integer(0),

            _ => commands::run(&mut self.keys.lock(), words)?,
        })
    }

    fn is_subscribed(&self, connection: u64) -> bool {
        let keys = self.keys.lock();
        keys.channels.values().any(|all| all.contains(&connection))
    }

    fn interpreter(&mut self) -> Answer<&mut Interpreter> {
        let interpreter = match self.interpreter.take() {
            Some(interpreter) => interpreter,
            None => Interpreter::new(self.keys.clone())?,
        };
        Ok(self.interpreter.insert(interpreter))
    }
}

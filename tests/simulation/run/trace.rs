//! The record of a run: a digest of all that happened, and on request a line for each event.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::discriminant;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use redisson_locks::test_util::{Content, Fate, Packet, Value};
use tokio::time::Instant;
use tracing::Level;
use tracing::subscriber::DefaultGuard;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::FormatTime;

use super::{Outcome, Tally};
use crate::scripts;

pub struct Trace {
    start: Instant,
    prints: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    digest: DefaultHasher,
    breach: Option<String>,
    tally: Tally,
    /// The file of each script, by its digest.
    scripts: BTreeMap<Bytes, String>,
}

struct Clock(Arc<Trace>);

impl Trace {
    pub fn new(prints: bool) -> Self {
        Self {
            start: Instant::now(),
            prints,
            state: Mutex::default(),
        }
    }

    /// Puts the library's own log among the lines.
    pub fn print_logs(self: &Arc<Self>) -> DefaultGuard {
        let logs = tracing_subscriber::fmt().with_max_level(Level::DEBUG);
        let logs = logs.with_timer(Clock(self.clone())).with_target(false);
        tracing::subscriber::set_default(logs.with_test_writer().finish())
    }

    pub fn note(&self, event: impl Display) {
        let event = event.to_string();
        (self.now(), &event).hash(&mut self.state.lock().digest);
        self.print(event);
    }

    pub fn count(&self, event: impl Into<String>) {
        *self.state.lock().tally.entry(event.into()).or_default() += 1;
    }

    pub fn breach(&self, what: impl Display) {
        self.print(format_args!("BREACH: {what}"));
        let breach = format!("at {} ms, {what}", self.now());
        self.state.lock().breach.get_or_insert(breach);
    }

    pub fn packet(&self, packet: &Packet<'_>, fate: &Fate) {
        let Packet {
            client,
            connection,
            content,
            ..
        } = packet;
        match content {
            // The request is in the digest already.
            Content::Reply(_, reply) => reply.hash(&mut self.state.lock().digest),
            Content::Request([name, _source, rest @ ..]) if name == "EVAL" => {
                rest.hash(&mut self.state.lock().digest);
            }
            _ => content.hash(&mut self.state.lock().digest),
        }
        (self.now(), connection, discriminant(fate)).hash(&mut self.state.lock().digest);
        if self.prints {
            let what = match content {
                Content::Request(words) => format!("sends {}", self.request(words)),
                Content::Reply(words, reply) => {
                    format!("  ran {} => {}", self.request(words), show(reply))
                }
                Content::Message(channel) => format!("is woken on {}", channel.escape_ascii()),
            };
            self.print(format_args!(
                "    {client} #{connection} {what}  [{fate:?}]"
            ));
        }
    }

    pub fn outcome(&self) -> Outcome {
        let state = std::mem::take(&mut *self.state.lock());
        Outcome {
            breach: state.breach,
            digest: state.digest.finish(),
            tally: state.tally,
        }
    }

    fn now(&self) -> u128 {
        self.start.elapsed().as_millis()
    }

    /// Writes the id of process 1's client of server 2 as `s2p1`.
    fn print(&self, line: impl Display) {
        if self.prints {
            let line = line.to_string().replace("-0000-4000-8000-00000000000", "p");
            let line = (1..=5).fold(line, |line, n| {
                line.replace(&format!("0000000{n}p"), &format!("s{n}p"))
            });
            println!("{:>7} {line}", self.now());
        }
    }

    fn request(&self, words: &[Bytes]) -> String {
        let mut shown = Vec::from_iter(words.iter().map(|word| word.escape_ascii().to_string()));
        let known = &mut self.state.lock().scripts;
        match words {
            [name, source, ..] if name == "EVAL" => {
                let source = String::from_utf8_lossy(source);
                shown[1] = scripts::name_of(&source).unwrap_or_default();
                known.insert(scripts::digest(&source), shown[1].clone());
            }
            [name, digest, ..] if name == "EVALSHA" => {
                shown[1] = known.get(digest).cloned().unwrap_or("(new)".into());
            }
            _ => {}
        }
        shown.join(" ")
    }
}

impl FormatTime for Clock {
    fn format_time(&self, line: &mut Writer<'_>) -> fmt::Result {
        write!(line, "{:>7}  ", self.0.now())
    }
}

fn show(value: &Value) -> String {
    match value {
        Value::Nil => "nil".into(),
        Value::Integer(number) => number.to_string(),
        Value::Text(text) => text.escape_ascii().to_string(),
        Value::Status(text) | Value::Error(text) => text.clone(),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(show)).join(" ")),
    }
}

//! What the test kit's relay does to a socket, done to the in-memory server's packets.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use redisson_locks::CancellationToken;
use redisson_locks::test_util::{Content, Fate, Packet, Server, Value};
use testkit::{Direction, Fault, Request, Trap, Trigger};

pub struct MemoryRelay {
    pub server: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The server's number for each connection.
    connections: Vec<u64>,
    requests: Vec<Request>,
    rules: Vec<Rule>,
    /// What becomes of requests, and of replies, that spring no trap.
    usual: [Option<Fate>; 2],
    drops_publications: bool,
    healed: CancellationToken,
}

struct Rule {
    trigger: Trigger,
    fault: Fault,
    trap: Trap,
    repeats: bool,
}

impl MemoryRelay {
    pub fn to(server: &Server) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let server = server.relayed(move |packet| shared.lock().decide(packet));
        Self { server, state }
    }

    pub fn once(&self, trigger: impl Into<Trigger>, fault: Fault) -> Trap {
        self.set_trap(trigger.into(), fault, false)
    }

    pub fn always(&self, trigger: impl Into<Trigger>, fault: Fault) -> Trap {
        self.set_trap(trigger.into(), fault, true)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().requests.clone()
    }

    pub fn connections_made(&self) -> usize {
        self.state.lock().connections.len()
    }

    pub fn cut(&self) {
        let connections = self.state.lock().connections.clone();
        self.server.disconnect(&connections);
    }

    pub fn refuse(&self) {
        self.set_usual(Direction::Requests, Fate::Breaks(Duration::ZERO));
        self.cut();
    }

    pub fn drop_publications(&self) {
        self.state.lock().drops_publications = true;
    }

    pub fn delay(&self, direction: Direction, delay: Duration) {
        self.set_usual(direction, Fate::Arrives(delay));
    }

    pub fn hold(&self, direction: Direction) {
        let healed = self.state.lock().healed.clone();
        self.set_usual(direction, Fate::Awaits(healed));
    }

    pub fn swallow(&self, direction: Direction) {
        self.set_usual(direction, Fate::Vanishes);
    }

    pub fn heal(&self) {
        let mut state = self.state.lock();
        state.rules.drain(..).for_each(|rule| rule.trap.release());
        std::mem::take(&mut state.healed).cancel();
        (state.usual, state.drops_publications) = Default::default();
    }

    fn set_usual(&self, direction: Direction, fate: Fate) {
        let [requests, replies] = &mut self.state.lock().usual;
        if direction != Direction::Replies {
            *requests = Some(fate.clone());
        }
        if direction != Direction::Requests {
            *replies = Some(fate);
        }
    }

    fn set_trap(&self, trigger: Trigger, fault: Fault, repeats: bool) -> Trap {
        let trap = Trap::default();
        self.state.lock().rules.push(Rule {
            trigger,
            fault,
            trap: trap.clone(),
            repeats,
        });
        trap
    }
}

impl State {
    fn decide(&mut self, packet: &Packet<'_>) -> Fate {
        let is_reply = !matches!(packet.content, Content::Request(_));
        let exception = match packet.content {
            Content::Request(words) => {
                let request = self.request(packet.connection, words);
                self.requests.push(request.clone());
                self.spring(&request, is_reply)
            }
            Content::Reply(_, Value::Error(message)) if message.starts_with("NOSCRIPT") => None,
            Content::Reply(words, _) => {
                let request = self.request(packet.connection, words);
                self.spring(&request, is_reply)
            }
            Content::Message(_) => self
                .drops_publications
                .then(|| Fate::refused(Duration::ZERO, "")),
        };
        exception
            .or(self.usual[usize::from(is_reply)].clone())
            .unwrap_or(Fate::AT_ONCE)
    }

    fn request(&mut self, number: u64, words: &[Bytes]) -> Request {
        let known = self.connections.iter().position(|known| *known == number);
        let connection = known.unwrap_or_else(|| {
            self.connections.push(number);
            self.connections.len() - 1
        });
        let words = words
            .iter()
            .map(|word| String::from_utf8_lossy(word).into())
            .collect();
        Request { connection, words }
    }

    fn spring(&mut self, request: &Request, is_reply: bool) -> Option<Fate> {
        let Rule { fault, trap, .. } = self.rules.iter().find(|rule| {
            let is_armed = !rule.trap.is_released() && (rule.repeats || rule.trap.hits() == 0);
            is_armed && strikes_reply(&rule.fault) == is_reply && rule.trigger.matches(request)
        })?;
        trap.strike();
        Some(match fault {
            Fault::DropRequest | Fault::DropReply => Fate::Vanishes,
            Fault::CutBeforeRequest | Fault::CutAfterRequest => Fate::Breaks(Duration::ZERO),
            Fault::Error(message) | Fault::ErrorAfterRequest(message) => {
                Fate::refused(Duration::ZERO, message)
            }
            Fault::HoldRequest | Fault::HoldReply => {
                let (trap, release) = (trap.clone(), CancellationToken::new());
                let fate = Fate::Awaits(release.clone());
                tokio::spawn(async move {
                    trap.released().await;
                    release.cancel();
                });
                fate
            }
            Fault::PrefixScript(_) | Fault::Reply(_) => panic!("this test needs real Redis"),
        })
    }
}

fn strikes_reply(fault: &Fault) -> bool {
    matches!(
        fault,
        Fault::DropReply | Fault::HoldReply | Fault::CutAfterRequest | Fault::ErrorAfterRequest(_)
    )
}

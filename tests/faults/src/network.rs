//! Faults on the connections of chosen parties. Everyone reaches a server through its one relay,
//! since Sentinel and Cluster announce one address to all.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use testkit::{Connections, Direction, Fault, Relay, Request, Trap, Trigger};

use crate::workload::{WORKERS, password};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Party {
    Worker(usize),
    Replica,
    Sentinel,
}

#[derive(Debug, Clone, Copy)]
pub enum Impairment {
    Refuse,
    Discard(Direction),
    KeepBack(Direction),
    Delay(Duration),
}

/// Whose each connection of one relay is.
#[derive(Clone)]
pub struct Parties(Arc<Mutex<HashMap<usize, Party>>>);

impl Parties {
    pub fn of(relay: &Relay) -> Self {
        let parties = Self(Arc::default());
        let known = parties.clone();
        let observe = Trigger::when(move |request| {
            let party = introduced_by(request).map(|party| (request.connection, party));
            known.0.lock().extend(party);
            false
        });
        relay.stop_recording();
        relay.always(observe, Fault::HoldRequest);
        // Those who are connected already must introduce themselves again.
        relay.cut();
        parties
    }

    /// Impairs the connections that the chosen parties have, and with `new_ones` those that they make.
    pub fn impair<'a>(
        &self,
        relay: &'a Relay,
        is_chosen: impl Fn(Party) -> bool + Send + Sync + 'static,
        impairment: Impairment,
        new_ones: bool,
    ) -> Impaired<'a> {
        let is_chosen = Arc::new(is_chosen);
        let on_arrival = match impairment {
            Impairment::Refuse => Some(Fault::CutBeforeRequest),
            Impairment::Discard(_) | Impairment::KeepBack(_) => Some(Fault::HoldRequest),
            Impairment::Delay(_) => None,
        };
        let trap = on_arrival.filter(|_| new_ones).map(|fault| {
            let is_chosen = is_chosen.clone();
            let arrives = move |request: &Request| introduced_by(request).is_some_and(&*is_chosen);
            relay.always(Trigger::when(arrives), fault)
        });
        let known = self.0.lock().clone().into_iter();
        let chosen = known.filter(|(_, party)| is_chosen(*party));
        let impaired = Impaired {
            links: chosen.map(|(number, _)| relay.connection(number)).collect(),
            impairment,
            trap,
        };
        for link in &impaired.links {
            match impairment {
                Impairment::Refuse => link.cut(),
                Impairment::Discard(direction) => link.swallow(direction),
                Impairment::KeepBack(direction) => link.hold(direction),
                Impairment::Delay(delay) => link.delay(Direction::Both, delay),
            }
        }
        impaired
    }
}

/// Dropping it mends the network.
#[must_use]
pub struct Impaired<'a> {
    links: Vec<Connections<'a>>,
    impairment: Impairment,
    trap: Option<Trap>,
}

impl Drop for Impaired<'_> {
    fn drop(&mut self) {
        for link in &self.links {
            match self.impairment {
                Impairment::Refuse | Impairment::Discard(_) => link.cut(),
                Impairment::KeepBack(direction) => link.release(direction),
                Impairment::Delay(_) => link.delay(Direction::Both, Duration::ZERO),
            }
        }
        self.trap.as_ref().inspect(|trap| trap.release());
    }
}

fn introduced_by(request: &Request) -> Option<Party> {
    if request.is("AUTH") || request.is("HELLO") {
        let worker = (0..WORKERS).find(|worker| request.contains(&password(*worker)));
        worker.map(Party::Worker)
    } else if request.is("REPLCONF") {
        Some(Party::Replica)
    } else {
        (request.is("CLIENT") && request.contains("sentinel-")).then_some(Party::Sentinel)
    }
}

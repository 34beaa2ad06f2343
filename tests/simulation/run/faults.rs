//! What goes wrong: bad packets, refusals, cuts, silences and empty restarts.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use futures_util::future::join_all;
use parking_lot::Mutex;
use redisson_locks::test_util::{Content, Fate, Packet};
use tokio::time::sleep;

use super::closing::Closing;
use super::plan::{Plan, pick, up_to};
use super::trace::Trace;
use super::world::World;
use crate::ms;

/// More packets than this, to and from one client, are a loop that will not end.
const MOST_PACKETS: u32 = 100_000;
/// One that passes, and two that last.
const REFUSALS: [&str; 3] = [
    "LOADING Redis is loading the dataset in memory",
    "NOPERM this user has no permissions to run the command",
    "OOM command not allowed when used memory > 'maxmemory'.",
];

#[derive(Default)]
pub struct Weather {
    is_bad: AtomicBool,
    /// The ids of the clients whose packets all vanish.
    silenced: Mutex<Vec<String>>,
}

/// Decides the fate of each packet of one client.
pub fn network(
    plan: &Plan,
    trace: Arc<Trace>,
    weather: Arc<Weather>,
    closing: Arc<Closing>,
    mut rng: Rng,
) -> impl FnMut(&Packet<'_>) -> Fate + use<> {
    let (latency, longest_delay) = (plan.latency, plan.longest_delay());
    let (bad_packets, has_refusals) = (plan.faults.bad_packets, plan.faults.refusals);
    let mut packets = 0;

    move |packet| {
        let is_request = matches!(packet.content, Content::Request(_));
        let is_script =
            matches!(packet.content, Content::Request([name, ..]) if name.starts_with(b"EVAL"));
        // A round trip takes some time, or a loop of them would stop the clock.
        let delay = up_to(&mut rng, latency).max(ms(is_request.into()));
        let is_bad = weather.is_bad.load(Ordering::Relaxed)
            && bad_packets.is_some_and(|one_in| rng.u32(..one_in) == 0);
        let mut fate = match is_bad.then(|| rng.u8(..4)) {
            None => Fate::Arrives(delay),
            Some(_) if is_script && has_refusals => {
                trace.count("refusal");
                Fate::refused(delay, pick(&mut rng, REFUSALS))
            }
            Some(0) => {
                trace.count("lost packet");
                Fate::Vanishes
            }
            Some(1) => {
                trace.count("broken connection");
                Fate::Breaks(delay)
            }
            Some(_) => {
                trace.count("late packet");
                Fate::Arrives(up_to(&mut rng, longest_delay) / (1 << rng.u32(..5)))
            }
        };
        packets += 1;
        if packets == MOST_PACKETS {
            trace.breach(format_args!("{} never stops sending", packet.client));
        }
        if packets >= MOST_PACKETS || weather.silenced.lock().iter().any(|id| id == packet.client) {
            fate = Fate::Vanishes;
        }
        trace.packet(packet, &fate);
        if is_request && closing.must_be_silent() {
            let what = format!(
                "{} sent a request after `close` had returned",
                packet.client
            );
            match closing.ran_out_of_time() {
                // What is still owed then is released in the background.
                true => trace.count("request after a close that ran out of time"),
                false => trace.breach(what),
            }
        }
        fate
    }
}

/// Returns when the faults have ended.
pub async fn strike(world: Arc<World>, mut rng: Rng) {
    let faults = &world.plan.faults;
    world.weather.is_bad.store(true, Ordering::Relaxed);
    let cuts = join_all((0..faults.cuts).map(|_| cut(&world, rng.fork())));
    let restarts = join_all((0..faults.restarts).map(|_| restart(&world, rng.fork())));
    tokio::join!(cuts, restarts, sleep(faults.last_for));
    world.weather.is_bad.store(false, Ordering::Relaxed);
    world.trace.note("the faults end");
}

/// Parts one process from one server or from all, or one server from every process.
async fn cut(world: &World, mut rng: Rng) {
    let World {
        plan,
        trace,
        weather,
        ..
    } = world;
    sleep(up_to(&mut rng, plan.faults.last_for)).await;
    let (process, server) = (rng.usize(..plan.processes), rng.usize(..plan.servers));
    let peers = match rng.u8(..3) {
        0 => vec![&world.peers[process][server]],
        1 => world.peers[process].iter().collect(),
        _ => world.peers.iter().map(|peers| &peers[server]).collect(),
    };
    let ids = Vec::from_iter(peers.iter().map(|peer| peer.client.id().to_owned()));
    let is_silent = rng.bool();
    trace.count("cut");
    trace.note(format_args!("cut off {ids:?}, silently: {is_silent}"));
    match is_silent {
        true => weather.silenced.lock().extend(ids.clone()),
        false => peers
            .iter()
            .for_each(|peer| peer.server.cut_off(&peer.client)),
    }

    sleep(up_to(&mut rng, plan.longest_lease()) / (1 << rng.u32(..5))).await;
    trace.note(format_args!("restore {ids:?}"));
    weather.silenced.lock().retain(|id| !ids.contains(id));
    peers
        .iter()
        .for_each(|peer| peer.server.restore(&peer.client));
}

async fn restart(world: &World, mut rng: Rng) {
    sleep(up_to(&mut rng, world.plan.faults.last_for)).await;
    let server = rng.usize(..world.plan.servers);
    world.trace.count("restart");
    world
        .trace
        .note(format_args!("s{} restarts empty", server + 1));
    world.servers[server].restart_empty();
    world.set_counters(server);
    world.ledger.lock().note_restart(server);
}

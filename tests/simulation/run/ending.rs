//! After the faults: everything must be free again, and nothing may be left.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use redisson_locks::test_util::{Server, Value};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use super::closing;
use super::plan::{COUNT, Kind};
use super::target::Target;
use super::world::{Peer, World, texts};
use crate::ms;

/// Longer than a subscription outlives its last waiter.
const LINGER: Duration = ms(600);

/// Ends the waits that the library cannot: for a latch that too few count down, and for plain
/// permits that were lost with a reply.
pub async fn open_counters(world: &World) {
    let World { plan, trace, .. } = world;
    for (index, name) in plan.names.iter().enumerate() {
        if let (Kind::Latch, Some(server)) = (name.kind, name.server) {
            let count = texts(world.servers[server].command(["GET", name.key]));
            let run = COUNT - count.first().map_or(0, |count| count.parse().unwrap());
            let ledger = world.ledger.lock();
            let (confirmed, possible) = ledger.count_downs[index];
            if run > possible || run < confirmed.min(COUNT) && ledger.restarts_of(name).count() == 0
            {
                trace.breach(format_args!(
                    "{run} count-downs ran, not {confirmed} to {possible}"
                ));
            }
        }
    }
    world.ledger.lock().counters_are_open = true;
    for name in &plan.names {
        let Some(server) = name.server.map(|server| &world.servers[server]) else {
            continue;
        };
        match name.kind {
            Kind::Latch => {
                let client = Peer::of(server.clone(), plan).await.client;
                client.count_down_latch(name.key).delete().await.unwrap();
            }
            Kind::Semaphore if !plan.is_calm() => drop(server.command(["INCRBY", name.key, "100"])),
            _ => {}
        }
    }
}

/// For when every worker has finished.
pub async fn check(world: Arc<World>, mut rng: Rng) {
    let World { plan, trace, .. } = &*world;
    trace.note("every worker has finished");
    // A release is retried for a lease, the last try can be late, and what it leaves has a lease.
    let expiry = plan.longest_lease() * 2 + plan.longest_delay() * 2 + ms(10_000);
    let expiry = if plan.is_tidy() {
        Duration::ZERO
    } else {
        expiry
    };

    // While the clients are open, since one of them could be keeping it alive.
    let heartbeat = if plan.is_calm() {
        Duration::ZERO
    } else {
        plan.longest_delay() + ms(10_000)
    };
    expect_none(&world, "subscriptions", LINGER + heartbeat, || {
        subscriptions(&world)
    })
    .await;
    if !plan.is_tidy() {
        // An acquire that arrives after its withdrawal leaves a dead fair waiter.
        let lapse = expiry + plan.fair_wait();
        expect_none(&world, "keys", lapse, || keys(&world, true)).await;
        take_everything(&world).await;
    }
    expect_none(&world, "keys", expiry, || keys(&world, false)).await;
    for name in plan.names.iter().filter(|_| plan.is_calm()) {
        if let (Kind::Semaphore | Kind::ExpirableSemaphore, Some(server)) = (name.kind, name.server)
        {
            let free = texts(world.servers[server].command(["GET", name.key]));
            if free != [COUNT.to_string()] {
                trace.breach(format_args!("{name:?} ends with {free:?} permits"));
            }
        }
    }

    // A client that is closed must go quiet while it is kept, and any other when it is dropped.
    let mut kept = Vec::new();
    for peer in world.peers.iter().flatten() {
        if rng.u8(..4) == 0 {
            closing::begin(&world, peer, false);
        }
        if peer.closing.has_begun() && !peer.closing.may_reconnect() {
            kept.push(peer.client.clone());
        }
    }
    let (servers, trace) = (world.servers.clone(), trace.clone());
    drop(world);
    sleep(expiry + LINGER).await;
    let connections: usize = servers.iter().map(|server| server.connections()).sum();
    let tasks = Handle::current().metrics().num_alive_tasks();
    if connections + tasks > 0 {
        trace.breach(format_args!(
            "{connections} connections and {tasks} tasks are left"
        ));
    }
    drop(kept);
}

async fn expect_none(world: &World, what: &str, within: Duration, find: impl Fn() -> Vec<String>) {
    let began = Instant::now();
    while let found @ [_, ..] = &find()[..] {
        if began.elapsed() >= within {
            return world
                .trace
                .breach(format_args!("{what} are left: {found:?}"));
        }
        sleep(ms(100) + began.elapsed() / 4).await;
    }
}

fn subscriptions(world: &World) -> Vec<String> {
    let channels = |server: &Server| texts(server.command(["PUBSUB", "CHANNELS"]));
    world.servers.iter().flat_map(channels).collect()
}

/// All but the counters, which are meant to stay.
fn keys(world: &World, only_expiring: bool) -> Vec<String> {
    let is_counter = |key: &str| {
        let mut semaphores = world.plan.names.iter().filter(|name| !name.kind.is_lock());
        key.starts_with("redisson_lock_token:") || semaphores.any(|name| name.key == key)
    };
    let mut found = Vec::new();
    for server in &world.servers {
        let expires = |key: &str| server.command(["PTTL", key]) != Value::Integer(-1);
        let keys = texts(server.command(["KEYS", "*"])).into_iter();
        found.extend(keys.filter(|key| !is_counter(key) && (expires(key) || !only_expiring)));
    }
    found
}

/// Takes each name from new clients. That also clears dead waiters and expired permits, which have
/// no TTL in Redisson's formats.
async fn take_everything(world: &World) {
    let plan = &world.plan;
    let peers = join_all(
        world
            .servers
            .iter()
            .map(|server| Peer::of(server.clone(), plan)),
    )
    .await;
    for (index, name) in plan.names.iter().enumerate() {
        if name.kind != Kind::Latch {
            let taken = Target::whole(plan, index).take(plan, &peers, None, plan.patience());
            if let Err(error) = async { taken.await?.release().await }.await {
                world
                    .trace
                    .breach(format_args!("{name:?} cannot be taken at the end: {error}"));
            }
        }
    }
}

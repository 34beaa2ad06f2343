//! A host name that moves while its old server stays up and writable.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redisson_locks::{Client, ClientBuilder, Guard};
use testkit::{JavaConfig, JavaPeer, PATIENCE, Redis, Relay, eventually, throughout, within};

use crate::support::*;

const INTERVAL: Duration = Duration::from_millis(50);

/// What every host name leads to. With no ports, a look-up fails.
#[derive(Clone, Default)]
struct Dns {
    ports: Arc<Mutex<Vec<u16>>>,
    look_ups: Arc<AtomicUsize>,
}

impl Dns {
    fn to(ports: &[u16]) -> Self {
        let dns = Self::default();
        dns.move_to(ports);
        dns
    }

    fn move_to(&self, ports: &[u16]) {
        *self.ports.lock().unwrap() = ports.into();
    }

    /// Each answer begins with another address, and has at most `limit` of them.
    fn answer(&self, limit: usize) -> io::Result<Vec<SocketAddr>> {
        let turn = self.look_ups.fetch_add(1, Ordering::Relaxed);
        let ports = self.ports.lock().unwrap();
        if ports.is_empty() {
            return Err(io::Error::other("no such name"));
        }
        let rotated = ports.iter().cycle().skip(turn).take(ports.len().min(limit));
        Ok(rotated
            .map(|port| (Ipv4Addr::LOCALHOST, *port).into())
            .collect())
    }

    fn serve(&self, builder: ClientBuilder, limit: usize) -> ClientBuilder {
        let dns = self.clone();
        builder.resolver(move |_, _| std::future::ready(dns.answer(limit)))
    }

    /// A client that no renewal tells of a move.
    async fn client(&self, builder: ClientBuilder) -> Client {
        let builder = builder.dns_monitoring_interval(Some(INTERVAL));
        connect(self.serve(builder, usize::MAX).watchdog_timeout(NEVER)).await
    }

    async fn is_asked_often(&self) {
        let before = self.look_ups.load(Ordering::Relaxed);
        eventually("the name is looked up ten times", async || {
            self.look_ups.load(Ordering::Relaxed) > before + 10
        })
        .await;
    }
}

async fn two_masters() -> (Redis, Redis) {
    let start = || Redis::builder().local().start();
    tokio::join!(start(), start())
}

/// Moves the name from `from` to `to`, by which `new` replaces `old` as the master and has none of its locks.
async fn holders_are_told(
    builder: ClientBuilder,
    [from, to]: [&Redis; 2],
    [old, new]: [&Redis; 2],
) {
    let dns = Dns::to(&[from.port()]);
    let (client, rival) = (dns.client(builder.clone()).await, dns.client(builder).await);
    let pairs = rivals_of_every_kind(&client, &rival, "kind");
    let mut guards = take_all(&pairs).await;
    let fixed = client.mutex("fixed").with_lease(NEVER);
    guards.push(fixed.try_lock().await.unwrap());
    let seats = client.expirable_semaphore("seats");
    seats.set_permits(1).await.unwrap();
    let seat = seats.try_acquire(1).await.unwrap();
    let waiter = Waiter::asleep_on(old, &rival.mutex("fixed")).await;

    dns.move_to(&[to.port()]);
    for lost in guards.iter().map(Guard::lost) {
        within(PATIENCE, "the holder is told", lost).await;
    }
    within(PATIENCE, "the permit's holder is told", seat.lost()).await;
    let guard = waiter.wins_promptly().await;
    assert!(new.exists("fixed").await);
    drop(Waiter::asleep_on(new, &fixed).await.succeeds(guard).await);
}

#[tokio::test]
async fn one_server_is_followed_and_holders_are_told() {
    let (old, new) = two_masters().await;
    holders_are_told(
        Client::builder("redis://cache.test"),
        [&old, &new],
        [&old, &new],
    )
    .await;
}

#[tokio::test]
async fn a_sentinel_is_followed_and_holders_are_told() {
    let (old, new) = two_masters().await;
    let watch = |master: &Redis| {
        let monitor = format!("sentinel monitor locks 127.0.0.1 {} 1\n", master.port());
        Redis::builder().sentinel(monitor).start()
    };
    let (from, to) = tokio::join!(watch(&old), watch(&new));
    let builder = Client::builder("redis-sentinel://sentinel.test?sentinelServiceName=locks");
    holders_are_told(builder, [&from, &to], [&old, &new]).await;
}

#[tokio::test]
async fn a_sentinels_name_is_followed_to_another_group_although_that_has_a_lower_epoch() {
    let group = || testkit::Sentinel::builder().down_after(NEVER).start();
    let (from, to) = tokio::join!(group(), group());
    let replaced = from.master().await;
    from.fail_over().await;
    from.rejoin(replaced).await;
    let builder = Client::builder("redis-sentinel://sentinel.test?sentinelServiceName=locks");
    let seeds = [&from.sentinels()[0], &to.sentinels()[0]];
    holders_are_told(builder, seeds, [from.master().await, to.master().await]).await;
}

#[tokio::test]
async fn a_master_that_sentinels_announce_by_name_is_followed_and_holders_are_told() {
    let (old, new) = two_masters().await;
    let sentinel = Redis::builder().sentinel(format!(
        "sentinel resolve-hostnames yes\nsentinel announce-hostnames yes\nsentinel monitor locks localhost {} 1\n",
        old.port()
    ));
    let sentinel = sentinel.start().await;
    let builder = Client::builder(sentinel_url("", std::slice::from_ref(&sentinel)));
    holders_are_told(builder, [&old, &new], [&old, &new]).await;
}

#[tokio::test]
async fn a_cluster_is_followed_and_holders_are_told() {
    let (old, new) = tokio::join!(lone_cluster_node().start(), lone_cluster_node().start());
    tokio::join!(assign_all_slots(&old), assign_all_slots(&new));
    let builder = Client::builder("redis-cluster://cache.test");
    holders_are_told(builder, [&old, &new], [&old, &new]).await;
}

#[cfg(feature = "redisson-config")]
#[tokio::test]
async fn a_replicated_node_is_followed_and_holders_are_told() {
    let (old, new) = two_masters().await;
    let yaml = "replicatedServersConfig: {nodeAddresses: ['redis://cache.test:6379']}\ncodec: !<org.redisson.client.codec.StringCodec> {}";
    let builder = ClientBuilder::from_redisson_yaml(yaml).unwrap();
    holders_are_told(builder, [&old, &new], [&old, &new]).await;
}

#[tokio::test]
async fn holds_that_the_new_master_has_are_confirmed_and_released_there() {
    let (old, new) = two_masters().await;
    new.replicate(old.port()).await;
    let dns = Dns::to(&[old.port()]);
    let client = dns.client(Client::builder("redis://cache.test")).await;
    let pairs = rivals_of_every_kind(&client, &client, "kind");
    let guards = take_all(&pairs).await;
    eventually("the replica has the locks", async || {
        new.keys().await == old.keys().await
    })
    .await;
    new.promote().await;
    for (lock, _) in &pairs {
        new.run(&["PEXPIRE", lock.key(), "100000"]).await;
    }

    dns.move_to(&[new.port()]);
    for (lock, _) in &pairs {
        eventually("the hold is renewed on the new master", async || {
            new.pttl(lock.key()).await > 100_000
        })
        .await;
    }
    unlock_all(guards).await;
    assert_eq!(new.keys().await, ["redisson_lock_token:{kind2}"]);
    eventually("the old master is let go", async || {
        old.info("clients").await["connected_clients"] == "1"
    })
    .await;
}

#[tokio::test]
async fn a_name_that_rotates_or_fails_to_resolve_causes_no_churn() {
    let redis = Redis::start().await;
    let doors = [(); 3].map(|()| Relay::to(&redis));
    let dns = Dns::to(&doors.each_ref().map(Relay::port));
    let client = dns.client(Client::builder("redis://cache.test")).await;
    let guard = client.mutex("order").try_lock().await.unwrap();
    // The connection for renewals opens by itself, some seconds after the first acquire.
    eventually("both connections are open", async || {
        doors.iter().map(Relay::open_connections).sum::<usize>() == 2
    })
    .await;
    let connections = || doors.iter().map(Relay::connections_made).sum::<usize>();
    let before = (connections(), redis.script_calls().await);

    dns.is_asked_often().await;
    dns.move_to(&[]);
    dns.is_asked_often().await;
    assert_eq!((connections(), redis.script_calls().await), before);
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn a_name_that_gives_one_address_of_a_service_at_a_time_causes_no_churn() {
    let redis = Redis::start().await;
    let doors = [(); 3].map(|()| Relay::to(&redis));
    let dns = Dns::to(&doors.each_ref().map(Relay::port));
    let builder = Client::builder("redis://cache.test").dns_monitoring_interval(Some(INTERVAL));
    let client = connect(dns.serve(builder, 1).watchdog_timeout(NEVER)).await;
    let guard = client.mutex("order").try_lock().await.unwrap();

    dns.is_asked_often().await;
    let before = redis.script_calls().await;
    dns.is_asked_often().await;
    assert_eq!(redis.script_calls().await, before);
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn an_address_that_is_down_gives_way_to_the_names_next() {
    let (dead, alive) = two_masters().await;
    dead.kill().await;
    let dns = Dns::to(&[dead.port(), alive.port()]);
    for _ in 0..2 {
        let client = dns.client(Client::builder("redis://cache.test")).await;
        let guard = client.mutex("order").try_lock().await.unwrap();
        guard.unlock().await.unwrap();
    }
}

#[tokio::test]
async fn without_monitoring_the_client_stays_until_its_connection_breaks() {
    let unmonitored = [
        Client::builder("redis://cache.test").dns_monitoring_interval(None),
        #[cfg(feature = "redisson-config")]
        from_yaml_with_interval(-1),
    ];
    let stays = async |builder: ClientBuilder| {
        let (old, new) = two_masters().await;
        let dns = Dns::to(&[old.port()]);
        let client = connect(dns.serve(builder, usize::MAX)).await;
        let guard = client.mutex("order").try_lock().await.unwrap();
        dns.move_to(&[new.port()]);
        let past_the_default = Duration::from_secs(7);
        throughout(past_the_default, "the old master is used", async || {
            guard.extend(NEVER).await.is_ok()
        })
        .await;
        old.kill().await;
        let _moved = client.mutex("next").try_lock_for(PATIENCE).await.unwrap();
        assert!(new.exists("next").await);
    };
    futures_util::future::join_all(unmonitored.map(stays)).await;
}

#[cfg(feature = "redisson-config")]
fn from_yaml_with_interval(millis: i32) -> ClientBuilder {
    let section = format!("address: 'redis://cache.test:6379', dnsMonitoringInterval: {millis}");
    ClientBuilder::from_redisson_yaml(&format!("singleServerConfig: {{{section}}}")).unwrap()
}

#[cfg(feature = "redisson-config")]
#[tokio::test]
async fn the_interval_of_redissons_file_is_kept() {
    let redis = Redis::start().await;
    let dns = Dns::to(&[redis.port()]);
    let _client = connect(dns.serve(from_yaml_with_interval(20), usize::MAX)).await;
    // At the default interval, that would take longer than a test waits.
    dns.is_asked_often().await;
}

#[tokio::test]
async fn with_default_settings_rust_follows_the_name_that_java_follows() {
    let (old, new) = two_masters().await;
    let to_old = Relay::to(&old);
    let _to_new = to_old.twin_on_ipv6(&new);
    let folder = tempfile::tempdir().unwrap();
    let hosts = folder.path().join("hosts");
    let point_at = |ip: &str| {
        let next = folder.path().join("next");
        std::fs::write(&next, format!("{ip} cache.test\n")).unwrap();
        std::fs::rename(next, &hosts).unwrap();
    };
    point_at("127.0.0.1");

    let url = format!("redis://cache.test:{}", to_old.port());
    let config = JavaConfig::single(&old).address(&url);
    let java = JavaPeer::connect_with_hosts_file(&config, &hosts).await;
    let file = hosts.clone();
    let builder = Client::builder(&url).resolver(move |_, port| {
        let line = std::fs::read_to_string(&file).unwrap();
        let ip = line.split(' ').next().unwrap().parse().unwrap();
        std::future::ready(Ok(vec![SocketAddr::new(ip, port)]))
    });
    let ours = connect(builder).await.mutex("order");
    let theirs = java.lock("order").await;
    let guard = ours.clone().with_lease(NEVER).try_lock().await.unwrap();
    assert!(!theirs.try_lock().await);

    point_at("::1");
    eventually("Java locks on the new master", async || {
        matches!(theirs.try_lock().outcome().await, Ok(true))
    })
    .await;
    within(PATIENCE, "the holder is told", guard.lost()).await;
    assert_busy(ours.try_lock().await);
    theirs.unlock().await;
    let _guard = ours.try_lock().await.unwrap();
    assert!(!theirs.try_lock().await);
}

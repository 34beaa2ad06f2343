//! What readers and writers do to each other.

use futures_util::FutureExt;
use futures_util::future::join_all;
use redisson_locks::{Error, MultiLock, Owner};
use testkit::{Fault, PATIENCE, Redis, Relay, Trigger, eventually, throughout, within};
use tokio::time::{Instant, sleep};

use crate::backend::{Master, Route};
use crate::support::{
    LONG, PAST_A_LEASE, WATCHDOG, Waiter, assert_fails, brisk, cluster_url, falls_quiet, ms,
    shared_cluster, steady, two_clients, two_clients_in_memory,
};

const NOTICE: &str = "{x}:rwlock_writer_waiting";

#[tokio::test]
async fn readers_share_the_lock_and_the_last_one_lets_the_writer_in() {
    let (_redis, a, b) = two_clients().await;
    let first = a.rw_lock("x").reader().try_lock().await.unwrap();
    let second = b.rw_lock("x").reader().try_lock().await.unwrap();
    assert_eq!(
        a.rw_lock("x")
            .reader()
            .inspect()
            .await
            .unwrap()
            .holders
            .len(),
        2
    );
    assert!(!a.rw_lock("x").writer().inspect().await.unwrap().is_locked());
    assert!(!a.rw_lock("x").writer().force_unlock().await.unwrap());

    let writer = Waiter::start(b.rw_lock("x").writer().lock());
    first.unlock().await.unwrap();
    writer.keeps_waiting().await;
    second.unlock().await.unwrap();
    writer.wins_promptly().await.unlock().await.unwrap();
}

#[tokio::test]
async fn a_writers_release_wakes_every_reader() {
    let (_redis, a, b) = two_clients().await;
    let writing = a.rw_lock("x").writer().lock().await.unwrap();
    let readers = [&a, &a, &b, &b].map(|client| Waiter::start(client.rw_lock("x").reader().lock()));
    readers[3].keeps_waiting().await;
    writing.unlock().await.unwrap();
    let mut guards = Vec::new();
    for reader in readers {
        guards.push(reader.wins_promptly().await);
    }
    assert_eq!(
        a.rw_lock("x")
            .reader()
            .inspect()
            .await
            .unwrap()
            .holders
            .len(),
        4
    );
}

#[tokio::test]
async fn neither_side_is_granted_on_top_of_a_plain_lock() {
    let (redis, a, b) = two_clients().await;
    let guard = a.mutex("x").lock().await.unwrap();
    let hold = redis.hash("x").await;
    assert_fails!(b.rw_lock("x").reader().try_lock().await, Busy);
    assert_fails!(b.rw_lock("x").writer().try_lock().await, Busy);
    assert_eq!(redis.hash("x").await, hold);
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn a_downgrade_lets_readers_in_and_keeps_writers_out() {
    let (redis, _, b) = two_clients().await;
    let (lock, owner) = (brisk(redis.url()).await.rw_lock("x"), Owner::new());
    let writing = lock.writer().owned_by(&owner).lock().await.unwrap();
    let reading = lock.reader().owned_by(&owner).try_lock().await.unwrap();
    let reader = Waiter::blocked(b.rw_lock("x").reader().lock()).await;
    writing.unlock().await.unwrap();
    reader.wins_promptly().await.unlock().await.unwrap();

    throughout(PAST_A_LEASE, "the read hold lasts", async || {
        assert_fails!(b.rw_lock("x").writer().try_lock().await, Busy);
        reading.check().is_ok()
    })
    .await;
    b.rw_lock("x")
        .reader()
        .try_lock()
        .await
        .unwrap()
        .unlock()
        .await
        .unwrap();
    reading.unlock().await.unwrap();
    assert_eq!(redis.keys().await, [""; 0]);
}

#[tokio::test]
async fn a_writer_that_stops_reading_keeps_its_whole_lease() {
    let (redis, a, b) = two_clients().await;
    let (lock, owner) = (a.rw_lock("x"), Owner::new());
    let writing = lock.writer().owned_by(&owner).lock().await.unwrap();
    let reader = lock.reader().owned_by(&owner).with_lease(LONG / 10);
    reader.lock().await.unwrap().unlock().await.unwrap();
    assert!(redis.pttl("x").await > 60_000);
    assert_fails!(b.rw_lock("x").reader().try_lock().await, Busy);
    writing.unlock().await.unwrap();
}

#[tokio::test]
async fn a_reader_cannot_upgrade() {
    let (_redis, a, _) = two_clients().await;
    let (lock, owner) = (a.rw_lock("x"), Owner::new());
    let reading = lock.reader().owned_by(&owner).lock().await.unwrap();
    assert_fails!(
        lock.writer().owned_by(&owner).try_lock_for(ms(50)).await,
        Busy
    );
    reading.unlock().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_short_read_that_vanishes_does_not_end_a_long_one() {
    let (redis, a, b) = two_clients_in_memory().await;
    let long = a
        .rw_lock("x")
        .reader()
        .with_lease(LONG / 2)
        .lock()
        .await
        .unwrap();
    let reader = b.rw_lock("x").reader();
    reader
        .clone()
        .with_lease(ms(300))
        .lock()
        .await
        .unwrap()
        .leave_to_expire();
    eventually("the short lease ends", async || {
        redis.keys().await.len() == 2
    })
    .await;
    reader.lock().await.unwrap().unlock().await.unwrap();
    assert_fails!(b.rw_lock("x").writer().try_lock().await, Busy);
    long.unlock().await.unwrap();
    assert_eq!(redis.keys().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_long_read_lease_is_asserted_again_after_another_client_cuts_the_ttl() {
    let (redis, _, b) = two_clients_in_memory().await;
    let reader = brisk(redis.url()).await.rw_lock("x").reader();
    let (asked, lease) = (Instant::now(), WATCHDOG * 2);
    let reading = reader.with_lease(lease).lock().await.unwrap();
    // What the renewal of a Java reader does.
    for key in redis.keys().await {
        redis
            .run(&["PEXPIRE", &key, &WATCHDOG.as_millis().to_string()])
            .await;
    }
    let writing = within(PATIENCE, "the lease ends", b.rw_lock("x").writer().lock()).await;
    assert!(asked.elapsed() >= lease - ms(10), "{:?}", asked.elapsed());
    assert_fails!(reading.check(), Lost);
    writing.unwrap().unlock().await.unwrap();
}

#[tokio::test]
async fn a_waiting_writer_keeps_out_new_readers_but_not_a_reentry() {
    let (redis, a, b) = two_clients().await;
    let reading = a.rw_lock("x").reader().lock().await.unwrap();
    let writer = Waiter::start(b.rw_lock("x").writer().lock());
    eventually("the writer waits", async || {
        (1..=2000).contains(&redis.pttl(NOTICE).await)
    })
    .await;
    assert_fails!(a.rw_lock("x").reader().try_lock().await, Busy);
    reading.reenter().await.unwrap().unlock().await.unwrap();

    let newcomer = Waiter::blocked(a.rw_lock("x").reader().lock()).await;
    writer.cancel().await;
    newcomer.wins_promptly().await.unlock().await.unwrap();
    assert!(!redis.exists(NOTICE).await);
}

#[tokio::test]
async fn a_stream_of_overlapping_readers_does_not_starve_a_writer() {
    let (_redis, a, b) = two_clients().await;
    let reader = a.rw_lock("x").reader();
    let mut reading = reader.lock().await.unwrap();
    let stream = tokio::spawn(async move {
        loop {
            match reader.try_lock().await {
                Ok(next) => std::mem::replace(&mut reading, next)
                    .unlock()
                    .await
                    .unwrap(),
                Err(Error::Busy { .. }) => return reading.unlock().await.unwrap(),
                Err(error) => panic!("{error}"),
            }
            sleep(ms(1)).await;
        }
    });
    let writer = Waiter::start(b.rw_lock("x").writer().lock());
    writer.wins_promptly().await.unlock().await.unwrap();
    stream.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_dies_while_it_waits_is_soon_forgotten() {
    let (redis, a, _) = two_clients_in_memory().await;
    let relay = Route::to(&redis);
    let _reading = a.rw_lock("x").reader().lock().await.unwrap();
    let _writer = Waiter::start(steady(relay.url()).await.rw_lock("x").writer().lock());
    eventually("the writer waits", async || redis.exists(NOTICE).await).await;
    relay.refuse();
    let newcomer = Waiter::start(a.rw_lock("x").reader().lock());
    newcomer.wins_within(ms(2100)).await.unlock().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn three_reads_and_three_releases_leave_no_key_and_no_renewal() {
    let redis = Master::in_memory();
    let relay = Route::to(&redis);
    let reader = brisk(relay.url())
        .await
        .rw_lock("x")
        .reader()
        .owned_by(&Owner::new());
    let mut guards = Vec::new();
    for _ in 0..3 {
        guards.push(reader.lock().await.unwrap());
    }
    assert_eq!(redis.keys().await.len(), 4);
    for guard in guards {
        guard.unlock().await.unwrap();
    }
    assert_eq!(redis.keys().await, [""; 0]);
    // A renewal that was on its way is ahead of this request.
    reader.inspect().await.unwrap();
    let sent = relay.count(Trigger::script());
    throughout(WATCHDOG * 2, "nothing is sent", async || {
        relay.count(Trigger::script()) == sent
    })
    .await;
}

#[tokio::test]
async fn every_key_and_channel_of_a_tagged_name_is_in_its_slot() {
    let cluster = shared_cluster().await;
    let lock = steady(cluster_url(&cluster)).await.rw_lock("{t}:x");
    let master = cluster.owner("{t}:x").await;
    let reading = lock.reader().lock().await.unwrap();
    let writer = Waiter::start(lock.writer().lock());
    let mut names = Vec::new();
    eventually(
        "the lock, its hold key, the notice and the channel exist",
        async || {
            names = master.keys().await;
            names.extend(master.query::<Vec<String>>(&["PUBSUB", "CHANNELS"]).await);
            for other in cluster
                .nodes()
                .iter()
                .filter(|node| node.port() != master.port())
            {
                names.extend(other.channels().await);
            }
            names.retain(|name| name.contains("{t}:x"));
            names.len() == 4
        },
    )
    .await;
    for name in names {
        assert_eq!(cluster.slot(&name).await, cluster.slot("t").await, "{name}");
    }
    reading.unlock().await.unwrap();
    writer.wins_promptly().await.unlock().await.unwrap();
}

#[tokio::test]
async fn a_read_on_one_master_does_not_stand_in_for_a_write_on_another() {
    let [first, second] = Redis::start_many().await;
    let members = [
        steady(first.url()).await.rw_lock("x").reader(),
        steady(second.url()).await.rw_lock("x").writer(),
    ];
    assert_fails!(MultiLock::majority(members.clone()), InvalidInput);
    let guard = MultiLock::all(members).unwrap().lock().await.unwrap();
    second.run(&["DEL", "x"]).await;
    assert_fails!(guard.unlock().await, Lost);
}

#[tokio::test]
async fn a_writer_that_gives_up_lets_readers_in_at_once_and_takes_only_its_own_notice() {
    let (redis, a, b) = two_clients().await;
    let _reader = a.rw_lock("x").reader().lock().await.unwrap();
    let writer = b.rw_lock("x").writer();
    assert_fails!(writer.try_lock_for(ms(50)).await, Busy);
    b.rw_lock("x")
        .reader()
        .try_lock()
        .await
        .unwrap()
        .unlock()
        .await
        .unwrap();

    let mut wait = Box::pin(writer.lock());
    tokio::select! {
        _ = &mut wait => panic!("the lock is being read"),
        () = eventually("the writer gives notice", async || redis.exists(NOTICE).await) => {}
    }
    redis
        .run(&["SET", NOTICE, "another:1:write", "EX", "100"])
        .await;
    drop(wait);
    b.close().await;
    assert!(redis.exists(NOTICE).await);
}

#[tokio::test]
async fn a_hash_that_only_looks_like_a_read_write_lock_is_neither_read_nor_freed() {
    let (redis, a, _) = two_clients().await;
    let reader = a.rw_lock("x").reader();
    redis.run(&["HSET", "x", "client:1", "1"]).await;
    assert_fails!(reader.inspect().await, InvalidInput);
    for (field, value) in [("title", "1"), ("client:2", "many")] {
        redis
            .run(&["HSET", "x", "mode", "read", field, value])
            .await;
        assert_fails!(reader.force_unlock().await, InvalidInput);
        assert_eq!(redis.query::<u8>(&["HDEL", "x", field]).await, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_writer_gives_notice_only_to_readers_and_keeps_it_up_even_if_they_have_no_lease() {
    let (redis, a, b) = two_clients_in_memory().await;
    let _writing = a.rw_lock("x").writer().lock().await.unwrap();
    let writer = Waiter::blocked(b.rw_lock("x").writer().lock()).await;
    assert!(!redis.exists(NOTICE).await);
    writer.cancel().await;

    redis.run(&["DEL", "x"]).await;
    redis
        .run(&["HSET", "x", "mode", "read", "stranger:1", "1"])
        .await;
    let _writer = Waiter::start(b.rw_lock("x").writer().lock());
    eventually("the writer waits", async || redis.exists(NOTICE).await).await;
    throughout(ms(2500), "the notice stays", async || {
        redis.exists(NOTICE).await
    })
    .await;
}

#[tokio::test]
async fn a_resent_read_is_not_refused_by_a_writer_that_came_after_its_grant() {
    let redis = Redis::start().await;
    let relay = Relay::to(&redis);
    let reader = steady(relay.url()).await.rw_lock("x").reader();
    let reply = relay.once(Trigger::script(), Fault::DropReply);
    let waiter = Waiter::start(reader.lock());
    reply.sprung().await;
    redis
        .run(&["SET", NOTICE, "another:1:write", "EX", "100"])
        .await;
    relay.cut();
    waiter.wins_promptly().await.unlock().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_extended_read_is_asserted_again_for_as_long_as_redis_answers() {
    let redis = Master::in_memory();
    let relay = Route::to(&redis);
    let reader = brisk(relay.url()).await.rw_lock("x").reader();
    let reading = reader.with_lease(WATCHDOG).lock().await.unwrap();
    reading.extend(LONG).await.unwrap();
    throughout(WATCHDOG * 3 / 2, "the read lasts", async || {
        reading.check().is_ok()
    })
    .await;

    relay.refuse();
    within(PATIENCE, "the reader is told", reading.lost()).await;
    let loss = reading.check().unwrap_err().to_string();
    assert!(loss.contains("no renewal was confirmed"), "{loss}");
}

#[tokio::test]
async fn one_message_lets_in_a_clients_whole_line_of_readers() {
    let (redis, a, b) = two_clients().await;
    let _writing = a.rw_lock("x").writer().lock().await.unwrap();
    let readers = [(); 3].map(|()| Waiter::start(b.rw_lock("x").reader().lock()));
    falls_quiet(&redis).await;
    a.force_unlock_key("x").await.unwrap();
    let _guards = join_all(readers.map(Waiter::wins_promptly)).await;
}

#[tokio::test]
async fn a_reentry_that_outlives_the_readers_other_entries_leaves_none_of_their_keys() {
    let (redis, client, _) = two_clients().await;
    let first = client.rw_lock("x").reader().lock().await.unwrap();
    let (mut second, mut third) = (Box::pin(first.reenter()), Box::pin(first.reenter()));
    assert!(second.as_mut().now_or_never().is_none());
    assert!(third.as_mut().now_or_never().is_none());
    drop((first, second.await.unwrap()));

    third.await.unwrap().unlock().await.unwrap();
    assert_eq!(redis.keys().await, [""; 0]);
}

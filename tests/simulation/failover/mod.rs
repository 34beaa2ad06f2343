//! The failover rule from end to end, on the paused clock: what a client makes of the servers' words.
//! `tests/deployment` shows that real servers say them.

mod stage;

use std::time::Duration;

use redisson_locks::{Client, Guard, LossCause, ReplicaAck};
use tokio::time::{Instant, sleep, timeout};

use self::stage::*;
use crate::ms;

const LAYOUTS: [Layout; 2] = [Layout::Sentinel, Layout::Cluster];
const NAME: &str = "stock";
const WATCHDOG: Duration = ms(30_000);
const LONG_LEASE: Duration = ms(600_000);
/// Time for a client to hear of a change.
const A_POLL: Duration = ms(1500);
/// The nodes of a cluster whose one master is at port 7300.
const OTHER_CLUSTER: &str = "x 127.0.0.1:7300@17300 myself,master - 0 0 1 connected 0-16383";

/// With the watchdog, or with a fixed lease.
async fn hold(client: &Client, lease: Option<Duration>) -> Guard {
    let lock = client.mutex(NAME);
    let lock = lease.into_iter().fold(lock, |lock, it| lock.with_lease(it));
    lock.try_lock().await.unwrap()
}

async fn is_granted(client: &Client) -> bool {
    let Ok(guard) = client.mutex("other").try_lock().await else {
        return false;
    };
    guard.unlock().await.unwrap();
    true
}

async fn assert_kept_for(guard: &Guard, time: Duration) {
    let began = Instant::now();
    let lost = timeout(time, guard.lost()).await;
    assert!(
        lost.is_err(),
        "{:?} at {:?}",
        guard.check(),
        began.elapsed()
    );
}

async fn assert_lost_within(guard: &Guard, time: Duration, cause: LossCause) {
    let lost = timeout(time, guard.lost()).await;
    assert!(lost.is_ok(), "it is still held after {time:?}");
    assert_eq!(guard.check().unwrap_err().loss_cause(), Some(cause));
}

/// The holder keeps its lock for most of the time in which no failover can begin, and no longer.
async fn assert_told_before_a_failover(guard: &Guard) {
    assert_kept_for(guard, DOWN_AFTER - A_POLL).await;
    assert_lost_within(guard, A_POLL - ms(40), LossCause::MasterInDoubt).await;
}

#[tokio::test(start_paused = true)]
async fn a_hold_that_every_replica_has_outlasts_its_master() {
    for (layout, lease) in LAYOUTS.into_iter().zip([None, Some(LONG_LEASE)]) {
        let stage = Stage::new(layout);
        let client = stage.client().await;
        let guard = hold(&client, lease).await;
        stage.cast().kill(MASTER);
        assert_kept_for(&guard, DOWN_AFTER * 3).await;
        stage.cast().promote(REPLICA);
        assert_kept_for(&guard, WATCHDOG * 2 / 3).await;
        assert!(is_granted(&client).await);
        guard.unlock().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_fixed_lease_that_the_new_master_lacks_is_lost_at_once() {
    for layout in LAYOUTS {
        let stage = Stage::new(layout);
        let guard = hold(&stage.client().await, Some(WATCHDOG / 2)).await;
        stage.cast().promote(SECOND_REPLICA);
        assert_kept_for(&guard, A_POLL * 2).await;
        stage.server.command(["DEL", NAME]);
        assert_kept_for(&guard, A_POLL).await;
        stage.cast().promote(REPLICA);
        assert_lost_within(&guard, A_POLL, LossCause::Gone).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_hold_that_a_replica_lacks_lasts_until_just_before_a_failover_can_begin() {
    let absences: [fn(&mut Cast); _] = [
        |cast| cast.kill(REPLICA),
        |cast| cast.node(REPLICA).is_behind = true,
        |cast| {
            cast.kill(REPLICA);
            cast.kill(SECOND_REPLICA);
        },
        |cast| {
            cast.node(REPLICA).listing = Listing::Hidden;
            cast.kill(REPLICA);
        },
        // A replica that nobody lists makes up the number.
        |cast| {
            cast.node(REPLICA).is_behind = true;
            cast.add_replica(7009, MASTER).listing = Listing::Unknown;
        },
        |cast| {
            cast.refused_commands.push("ROLE");
            cast.kill(REPLICA);
        },
    ];
    let leases = [None, Some(LONG_LEASE)].into_iter().cycle();
    for (case, go_away) in absences.into_iter().enumerate() {
        for (layout, lease) in LAYOUTS.into_iter().zip(leases.clone().skip(case)) {
            println!("case {case}, {layout:?}, {lease:?}");
            let stage = Stage::new(layout);
            let client = stage.client().await;
            assert!(is_granted(&client).await);
            go_away(&mut stage.cast());
            let guard = hold(&client, lease).await;
            assert_kept_for(&guard, DOWN_AFTER).await;
            stage.cast().kill(MASTER);
            assert_told_before_a_failover(&guard).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_renewal_that_a_replica_lacks_keeps_the_hold_and_takes_nothing_from_the_grant() {
    let renewed_without_a_replica = async |time| {
        let stage = Stage::new(Layout::Cluster);
        let guard = hold(&stage.client().await, None).await;
        stage.cast().kill(REPLICA);
        assert_kept_for(&guard, time).await;
        stage.cast().kill(MASTER);
        guard
    };
    assert_told_before_a_failover(&renewed_without_a_replica(WATCHDOG).await).await;

    let guard = renewed_without_a_replica(WATCHDOG / 2).await;
    assert_kept_for(&guard, WATCHDOG / 2 - ms(500)).await;
    assert_lost_within(&guard, ms(500), LossCause::MasterInDoubt).await;
}

#[tokio::test(start_paused = true)]
async fn a_client_that_cannot_hear_the_voters_relies_on_no_write_that_a_replica_lacks() {
    for layout in LAYOUTS {
        let stage = Stage::new(layout);
        let client = stage.client().await;
        stage.cast().kill(REPLICA);
        let guard = hold(&client, None).await;
        let voters = stage.cast().voters();
        stage.cast().out_of_reach.extend(voters);
        assert_told_before_a_failover(&guard).await;
        assert!(!is_granted(&client).await);

        drop(guard);
        stage.cast().out_of_reach.clear();
        sleep(DOWN_AFTER).await;
        assert_kept_for(&hold(&client, None).await, DOWN_AFTER).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_goes_missing_stops_grants_until_the_voters_have_been_asked() {
    for layout in LAYOUTS {
        for refused in [vec![], vec!["ROLE"]] {
            let stage = Stage::new(layout);
            stage.cast().refused_commands = refused;
            let client = stage.client().await;
            stage.cast().kill(SECOND_REPLICA);
            assert!(is_granted(&client).await);
            // To the master, this is what a planned failover looks like. The tenure has yet to end.
            let voters = stage.cast().voters();
            stage.cast().out_of_reach.extend(voters);
            stage.cast().node(REPLICA).is_behind = true;
            assert!(!is_granted(&client).await);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_failover_that_only_the_slowest_sentinel_shows_stops_grants() {
    for offset in [0, 100, 200, 300] {
        let stage = Stage::new(Layout::Sentinel);
        stage.cast().slow.insert(SENTINELS[2], ms(60));
        let client = stage.client().await;
        stage.cast().kill(REPLICA);
        assert!(is_granted(&client).await);
        sleep(ms(offset)).await;
        stage.cast().leader = Some(SENTINELS[2]);
        sleep(ms(55)).await;
        assert!(!is_granted(&client).await);

        stage.cast().leader = None;
        sleep(A_POLL).await;
        assert!(is_granted(&client).await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fixed_lease_outlasts_its_master_once_the_missing_replica_is_back() {
    for layout in LAYOUTS {
        let stage = Stage::new(layout);
        let client = stage.client().await;
        stage.cast().kill(REPLICA);
        let guard = hold(&client, Some(LONG_LEASE)).await;
        stage.cast().node(REPLICA).died = None;
        assert_kept_for(&guard, WATCHDOG / 3).await;
        stage.cast().kill(MASTER);
        assert_kept_for(&guard, DOWN_AFTER + A_POLL).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_hold_that_a_replica_lacks_ends_soon_after_a_planned_failover_to_a_silent_master() {
    for layout in LAYOUTS {
        let stage = Stage::new(layout);
        stage.cast().down_after = WATCHDOG;
        let client = stage.client().await;
        stage.cast().node(REPLICA).is_behind = true;
        let guard = hold(&client, None).await;
        stage.cast().out_of_reach.insert(REPLICA);
        stage.cast().promote(REPLICA);
        assert_lost_within(&guard, A_POLL + ms(3000), LossCause::MasterInDoubt).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_joins_or_restarts_voids_what_the_others_acknowledged() {
    type Change = fn(&mut Cast) -> &mut Node;
    let changes: [(Layout, Change); _] = [
        (Layout::Cluster, |cast| cast.add_replica(7003, MASTER)),
        (Layout::Sentinel, |cast| cast.add_replica(7003, MASTER)),
        (Layout::Sentinel, |cast| {
            cast.add_replica(7003, MASTER).listing = Listing::Hidden;
            cast.node(7003)
        }),
        (Layout::Sentinel, |cast| {
            cast.node(REPLICA).restarts += 1;
            cast.node(REPLICA)
        }),
    ];
    for (layout, change) in changes {
        let stage = Stage::new(layout);
        let client = stage.client().await;
        let guard = hold(&client, Some(LONG_LEASE)).await;
        change(&mut stage.cast()).is_behind = true;
        assert_kept_for(&guard, A_POLL * 2).await;
        stage.cast().kill(MASTER);
        assert_told_before_a_failover(&guard).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_went_before_the_script_ran_does_not_count() {
    let stage = Stage::new(Layout::Sentinel);
    let client = stage.client().await;
    // The server has yet to learn the script, so it is sent again behind the first WAIT.
    stage.cast().freezes_at_eval = true;
    let guard = hold(&client, None).await;
    stage.cast().kill(MASTER);
    assert_told_before_a_failover(&guard).await;
}

#[tokio::test(start_paused = true)]
async fn with_a_guessed_timeout_a_replica_counts_until_it_is_declared_down() {
    for layout in LAYOUTS {
        let stage = Stage::new(layout);
        match layout {
            Layout::Sentinel => stage.cast().down_after = ms(2400),
            Layout::Cluster => stage.cast().refused_commands.push("CONFIG"),
        }
        let client = stage.client().await;
        let guard = hold(&client, None).await;
        stage.cast().kill(REPLICA);
        assert!(!is_granted(&client).await);
        sleep(DOWN_AFTER * 2).await;
        assert!(is_granted(&client).await);

        // One that answers pings is never declared down, and must not cost the holds.
        stage.cast().node(REPLICA).died = None;
        stage.cast().node(REPLICA).is_behind = true;
        sleep(A_POLL).await;
        assert!(!is_granted(&client).await);
        assert_kept_for(&guard, WATCHDOG).await;
        assert!(is_granted(&client).await);
        stage.cast().node(SECOND_REPLICA).is_behind = true;
        assert!(!is_granted(&client).await);
    }
}

#[tokio::test(start_paused = true)]
async fn each_other_rule_waits_for_its_replicas() {
    // With one replica dead, with that declared down, with both dead, and with both declared down.
    let rules = [
        (ReplicaAck::OneIfAlive, [true, true, false, true]),
        (ReplicaAck::AllAlive, [false, true, false, true]),
        (ReplicaAck::AtLeast(1), [true, true, false, false]),
    ];
    for layout in LAYOUTS {
        for (rule, expected) in rules {
            let stage = Stage::new(layout);
            let client = settled(stage.builder().replica_ack(rule)).await;
            assert!(is_granted(&client).await);
            let mut granted = Vec::new();
            for replica in [REPLICA, SECOND_REPLICA] {
                stage.cast().kill(replica);
                granted.push(is_granted(&client).await);
                sleep(DOWN_AFTER * 2).await;
                granted.push(is_granted(&client).await);
            }
            assert_eq!(granted, expected, "{rule:?} on a {layout:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn that_no_replica_is_alive_holds_only_while_it_is_said() {
    for layout in LAYOUTS {
        let stage = Stage::new(layout);
        stage.cast().kill(REPLICA);
        stage.cast().kill(SECOND_REPLICA);
        sleep(DOWN_AFTER).await;
        let client = settled(stage.builder().replica_ack(ReplicaAck::OneIfAlive)).await;
        assert!(is_granted(&client).await);
        stage.cast().refused_commands = vec!["SENTINEL", "CLUSTER"];
        sleep(ms(12_000)).await;
        assert!(!is_granted(&client).await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_grant_in_a_migrating_slot_depends_on_the_replicas_of_the_importer() {
    let (stage, importer) = (Stage::new(Layout::Cluster), OTHER_MASTERS[0]);
    stage.cast().add_replica(7101, importer).is_behind = true;
    stage.cast().importer = Some(importer);
    let guard = hold(&stage.client().await, Some(LONG_LEASE)).await;
    assert_kept_for(&guard, DOWN_AFTER).await;
    stage.cast().kill(importer);
    assert_told_before_a_failover(&guard).await;
}

#[tokio::test(start_paused = true)]
async fn a_fixed_lease_whose_slot_has_moved_depends_on_its_new_master() {
    let (stage, heir) = (Stage::new(Layout::Cluster), OTHER_MASTERS[1]);
    stage.cast().add_replica(7201, heir).is_behind = true;
    stage.cast().master = OTHER_MASTERS[0];
    let guard = hold(&stage.client().await, Some(LONG_LEASE)).await;
    stage.cast().master = heir;
    stage.cast().epoch += 1;
    assert_kept_for(&guard, DOWN_AFTER).await;
    stage.cast().kill(heir);
    assert_told_before_a_failover(&guard).await;
}

#[tokio::test(start_paused = true)]
async fn a_hold_that_a_replica_lacks_outlasts_a_planned_failover_to_one_that_has_it() {
    for layout in LAYOUTS {
        let stage = Stage::new(layout);
        let client = stage.client().await;
        stage.cast().node(SECOND_REPLICA).is_behind = true;
        let guard = hold(&client, None).await;
        stage.cast().promote(REPLICA);
        assert_kept_for(&guard, DOWN_AFTER * 2).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_extension_whose_tenure_has_lapsed_is_confirmed_again_as_soon_as_there_is_another() {
    let stage = Stage::new(Layout::Sentinel);
    // The grant outlasts the gap, but would end before the next renewal.
    let guard = hold(&stage.client().await, Some(ms(8000))).await;
    stage.cast().kill(REPLICA);
    guard.extend(LONG_LEASE).await.unwrap();
    stage.cast().refused_commands.push("SENTINEL");
    assert_kept_for(&guard, DOWN_AFTER + ms(500)).await;
    stage.cast().refused_commands.clear();
    assert_kept_for(&guard, DOWN_AFTER).await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_has_missed_a_failover_does_not_lead_back_to_the_old_master() {
    let stage = Stage::new(Layout::Cluster);
    let client = stage.client().await;
    stage.cast().keep_in_the_dark(OTHER_MASTERS[1]);
    stage.cast().promote(REPLICA);
    sleep(A_POLL).await;
    // The old master would grant a lock that the new one knows nothing of.
    stage.cast().node(MASTER).follows = None;
    let scripts_before = stage.cast().node(MASTER).scripts;
    for _ in 0..30 {
        assert!(is_granted(&client).await);
        sleep(ms(70)).await;
    }
    assert_eq!(stage.cast().node(MASTER).scripts, scripts_before);
}

#[tokio::test(start_paused = true)]
async fn the_reply_to_a_script_does_not_pass_for_a_count_of_replicas() {
    let stage = Stage::new(Layout::Sentinel);
    let client = stage.client().await;
    assert!(is_granted(&client).await);
    stage.cast().is_out_of_step = true;
    assert!(!is_granted(&client).await);
}

#[tokio::test(start_paused = true)]
async fn a_slow_answer_that_no_replica_is_alive_ages_on_its_way() {
    let stage = Stage::new(Layout::Sentinel);
    stage.cast().kill(REPLICA);
    stage.cast().kill(SECOND_REPLICA);
    sleep(DOWN_AFTER).await;
    let client = settled(stage.builder().replica_ack(ReplicaAck::OneIfAlive)).await;
    assert!(is_granted(&client).await);
    // A report takes two round trips, so the next ones arrive after about 3 s.
    stage.cast().slow = SENTINELS.map(|port| (port, ms(1400))).into();
    sleep(ms(3900)).await;
    assert!(!is_granted(&client).await);
}

#[tokio::test(start_paused = true)]
async fn replicas_are_still_told_apart_after_role_has_failed_for_a_moment() {
    let stage = Stage::new(Layout::Sentinel);
    let client = stage.client().await;
    stage.cast().refusal = "LOADING Redis is loading the dataset in memory";
    stage.cast().refused_commands.push("ROLE");
    is_granted(&client).await;
    stage.cast().refused_commands.clear();

    stage.cast().node(REPLICA).is_behind = true;
    stage.cast().add_replica(7009, MASTER).listing = Listing::Unknown;
    let guard = hold(&client, None).await;
    stage.cast().kill(MASTER);
    assert_told_before_a_failover(&guard).await;
}

#[tokio::test(start_paused = true)]
async fn a_hold_outlasts_its_master_once_replicas_that_were_all_behind_have_caught_up() {
    let stage = Stage::new(Layout::Sentinel);
    let client = stage.client().await;
    for is_behind in [true, false] {
        stage.cast().node(REPLICA).is_behind = is_behind;
        stage.cast().node(SECOND_REPLICA).is_behind = is_behind;
        assert!(is_granted(&client).await);
    }
    let guard = hold(&client, None).await;
    stage.cast().kill(MASTER);
    assert_kept_for(&guard, DOWN_AFTER + A_POLL).await;
}

#[tokio::test(start_paused = true)]
async fn a_master_without_replicas_is_sent_no_wait() {
    let stage = Stage::new(Layout::Sentinel);
    stage.cast().nodes.retain(|port, _| *port == MASTER);
    stage.cast().refused_commands.push("WAIT");
    assert!(is_granted(&stage.client().await).await);
}

#[tokio::test(start_paused = true)]
async fn a_master_that_has_failed_and_come_back_can_vouch_again() {
    let stage = Stage::new(Layout::Cluster);
    let client = stage.client().await;
    stage.cast().kill(OTHER_MASTERS[1]);
    sleep(DOWN_AFTER * 3).await;
    stage.cast().node(OTHER_MASTERS[1]).died = None;
    sleep(DOWN_AFTER * 3).await;
    stage.cast().kill(REPLICA);
    let guard = hold(&client, None).await;
    stage.cast().kill(OTHER_MASTERS[0]);
    assert_kept_for(&guard, DOWN_AFTER + A_POLL).await;
}

#[tokio::test(start_paused = true)]
async fn a_sentinel_that_nobody_listed_for_a_while_can_vouch_again() {
    let stage = Stage::new(Layout::Sentinel);
    let client = stage.client().await;
    stage.cast().out_of_reach.extend(&SENTINELS[..2]);
    sleep(DOWN_AFTER).await;
    stage.cast().out_of_reach.clear();
    sleep(DOWN_AFTER * 3).await;
    stage.cast().kill(REPLICA);
    assert_kept_for(&hold(&client, None).await, DOWN_AFTER).await;
}

#[tokio::test(start_paused = true)]
async fn a_seed_is_followed_to_another_cluster_although_that_has_a_lower_epoch() {
    let (stage, seed, stranger) = (Stage::new(Layout::Cluster), OTHER_MASTERS[0], 7300);
    let client = stage.client().await;
    stage.cast().node(stranger).listing = Listing::Unknown;
    stage.cast().fixed_listings = [seed, stranger]
        .map(|port| (port, OTHER_CLUSTER.into()))
        .into();
    sleep(A_POLL).await;
    // Every client that starts from now on locks there.
    assert!(is_granted(&client).await);
    assert!(stage.cast().node(stranger).scripts > 0);
}

#[tokio::test(start_paused = true)]
async fn a_hold_ends_soon_after_a_seed_has_led_to_another_cluster_that_is_silent() {
    let stage = Stage::new(Layout::Cluster);
    let guard = hold(&stage.client().await, Some(LONG_LEASE)).await;
    stage.cast().fixed_listings = [(OTHER_MASTERS[0], OTHER_CLUSTER.into())].into();
    stage.cast().out_of_reach.insert(7300);
    assert_lost_within(&guard, A_POLL + ms(3000), LossCause::MasterInDoubt).await;
}

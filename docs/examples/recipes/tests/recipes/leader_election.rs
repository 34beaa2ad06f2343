use std::process::Command;

use testkit::{PATIENCE, Redis, within};

use crate::fleet::Fleet;

fn candidates<const N: usize>(redis: &Redis) -> Fleet {
    let program = env!("CARGO_BIN_EXE_leader-election");
    Fleet::start(redis, [program; N].map(Command::new))
}

/// Who is elected next, and for which term.
async fn election(fleet: &mut Fleet) -> (usize, u64) {
    within(PATIENCE, "a leader is elected", async {
        loop {
            let (instance, line) = fleet.line().await;
            if let Some(term) = line.strip_prefix("elected ") {
                return (instance, term.parse().unwrap());
            }
        }
    })
    .await
}

#[tokio::test]
async fn one_of_three_leads_and_another_takes_over_when_it_is_killed() {
    let redis = Redis::start().await;
    let mut fleet = candidates::<3>(&redis);
    let (leader, term) = election(&mut fleet).await;

    let mut steps = 0;
    while steps < 3 {
        let (instance, line) = fleet.line().await;
        if line != "standing by" {
            assert_eq!((instance, line), (leader, format!("working {term}")));
            steps += 1;
        }
    }

    fleet.instances[leader].signal("KILL").unwrap();
    let (successor, next_term) = election(&mut fleet).await;
    assert!(successor != leader && next_term > term);
}

#[tokio::test]
async fn a_leader_that_loses_the_lock_stands_again_and_frees_it_when_interrupted() {
    let redis = Redis::start().await;
    let mut fleet = candidates::<1>(&redis);
    let (_, term) = election(&mut fleet).await;

    redis.run(&["DEL", "leader"]).await;
    let (_, next_term) = election(&mut fleet).await;
    assert!(next_term > term);
    assert_eq!(fleet.line().await.1, format!("working {next_term}"));

    let leader = &mut fleet.instances[0];
    leader.signal("INT").unwrap();
    assert!(leader.child().wait().unwrap().success());
    assert!(!redis.exists("leader").await);
}

use std::collections::BTreeMap;
use std::process::Command;

use testkit::{PATIENCE, Redis, within};

use crate::fleet::Fleet;

#[tokio::test]
async fn three_instances_with_skewed_clocks_run_each_tick_once() {
    let redis = Redis::start().await;
    // The job takes no time, so it is over long before the next clock ticks.
    let instances = ["0", "400", "1300"].map(|lag| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_scheduled-job"));
        command.env("CLOCK_LAG_MS", lag);
        command
    });
    let mut fleet = Fleet::start(&redis, instances);

    let mut ticks = BTreeMap::<String, [Option<bool>; 3]>::new();
    within(PATIENCE, "all three meet at three ticks", async {
        let mut shared = 0;
        while shared < 3 {
            let (instance, line) = fleet.line().await;
            let (verb, tick) = line.split_once(' ').unwrap();
            let ran = ticks.entry(tick.into()).or_default();
            ran[instance].get_or_insert(verb == "ran");
            if !ran.contains(&None) {
                let runs = ran.iter().filter(|ran| **ran == Some(true)).count();
                assert_eq!(runs, 1, "tick {tick}");
                shared += 1;
            }
        }
    })
    .await;
}

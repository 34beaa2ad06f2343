//! One run, which its seed decides wholly.
//!
//! A [`Plan`] says which servers, processes and names there are. Each process has a client of every
//! server, and [workers](worker) that take locks with them. Each of their futures may be
//! [disturbed](disturb), and [faults] strike for a while. The [`Ledger`](ledger::Ledger) checks
//! exclusion at every step, and the [ending] checks that nothing is left.

mod closing;
mod disturb;
mod ending;
mod faults;
mod ledger;
pub mod plan;
pub mod target;
mod trace;
mod worker;
mod world;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use fastrand::Rng;
use futures_util::future::join_all;
use tokio::runtime::Builder;
use tokio::time::timeout;

use self::plan::{Kind, Plan};
use self::trace::Trace;
use self::world::World;

/// How often each kind of event happened.
pub type Tally = BTreeMap<String, u64>;

pub struct Outcome {
    /// The first promise that was broken.
    pub breach: Option<String>,
    /// Of everything that happened, with its time.
    pub digest: u64,
    pub tally: Tally,
}

thread_local! {
    /// The run on this thread.
    static RUNNING: RefCell<Option<Arc<Trace>>> = const { RefCell::new(None) };
}

pub fn seed(seed: u64, prints: bool) -> Outcome {
    report_panics();
    let mut rng = Rng::with_seed(seed);
    // The library draws from the thread's generator.
    fastrand::seed(rng.u64(..));
    let plan = Plan::draw(&mut rng);

    let runtime = Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let trace = runtime.block_on(async { Arc::new(Trace::new(prints)) });
    let _logs = prints.then(|| {
        println!("{plan:#?}");
        trace.print_logs()
    });
    RUNNING.set(Some(trace.clone()));
    let run = || runtime.block_on(simulate(plan, trace.clone(), rng));
    // The hook has noted the cause.
    let _ = panic::catch_unwind(AssertUnwindSafe(run));
    let outcome = trace.outcome();
    drop(runtime);
    RUNNING.set(None);
    outcome
}

/// What a search must have met, or it has not looked where it should.
pub fn expected_events() -> impl Iterator<Item = String> {
    let grants = Kind::ALL.iter().map(|kind| format!("grant of {kind:?}"));
    let others = [
        "grant by All",
        "grant by Majority",
        "re-entry",
        "wait until free",
        "loss",
        "overlap after a restart",
        "drop",
        "close",
        "cut",
        "refusal",
        "restart",
        "late packet",
        "lost packet",
        "broken connection",
    ];
    grants.chain(others.map(String::from))
}

async fn simulate(plan: Plan, trace: Arc<Trace>, mut rng: Rng) {
    let world = World::start(plan, trace, &mut rng).await;
    let faults = tokio::spawn(faults::strike(world.clone(), rng.fork()));
    let processes = (0..world.plan.processes)
        .map(|process| tokio::spawn(worker::run_process(world.clone(), process, rng.fork())));
    let processes = join_all(processes);
    faults.await.unwrap();
    ending::open_counters(&world).await;
    match timeout(world.plan.patience(), processes).await {
        Ok(_) => ending::check(world, rng).await,
        Err(_) => world.trace.breach("a waiter was never served"),
    }
}

/// Makes a panic a breach. Tokio would hide one in a task of the library's.
fn report_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            RUNNING.with_borrow(|trace| match trace {
                Some(trace) => trace.breach(panic),
                None => usual(panic),
            });
        }));
    });
}

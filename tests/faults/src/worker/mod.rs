//! A Rust process that contends for every subject. `Worker.java` is its twin.

mod journal;
mod latch;
mod locking;

use std::fs::File;
use std::iter::repeat_n;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use fastrand::Rng;
use redisson_locks::Client;
use testkit::{PATIENCE, Sentinel};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use self::locking::Held;
use crate::history::{Hold, now};
use crate::workload::{Kind, LEASE, Subject, Tempo, Topology, password};

/// All brief holds go to one subject for this long, so that it is fought over.
const TURN: Duration = Duration::from_millis(200);
const BRIEF_TASKS: usize = 4;
const CROWD_TASKS: usize = 32;
/// The crowd sets off, and long holds are checked, at multiples of this.
const TICK: Duration = Duration::from_millis(25);

#[derive(clap::Args)]
pub struct Assignment {
    index: usize,
    seed: u64,
    topology: Topology,
    ports: String,
    counters: PathBuf,
}

struct Worker {
    clients: Vec<Client>,
    subjects: Vec<(Subject, File)>,
    serial: AtomicU64,
    resting: AtomicBool,
}

pub async fn work(assignment: Assignment) {
    let worker = Arc::new(Worker::connect(&assignment).await);
    let mut dice = Rng::with_seed(assignment.seed);
    let with_tempo = |tempo| -> Vec<_> {
        let subjects = 0..worker.subjects.len();
        subjects
            .filter(|at| worker.subjects[*at].0.tempo == tempo)
            .collect()
    };
    let alone = |tempo| with_tempo(tempo).into_iter().map(|subject| vec![subject]);
    let rotas = alone(Tempo::Long)
        .chain(repeat_n(with_tempo(Tempo::Brief), BRIEF_TASKS))
        .chain(alone(Tempo::Crowd).flat_map(|rota| repeat_n(rota, CROWD_TASKS)));
    println!("ready");
    let contend = |rota| worker.clone().contend(rota, dice.fork());
    let tasks: JoinSet<_> = rotas.map(contend).collect();
    let reporter = tokio::spawn(async {
        loop {
            sleep(TICK * 4).await;
            journal::flush();
        }
    });

    let mut input = BufReader::new(stdin()).lines();
    let _ = input.next_line().await;
    worker.resting.store(true, Ordering::Relaxed);
    tasks.join_all().await;
    reporter.abort();
    journal::flush();
    println!("idle");

    let _ = input.next_line().await;
    drop(worker);
    let (runtime, limit) = (Handle::current().metrics(), Instant::now() + PATIENCE);
    while runtime.num_alive_tasks() > 0 && Instant::now() < limit {
        sleep(TICK).await;
    }
    println!("tasks {}", runtime.num_alive_tasks());
}

impl Worker {
    async fn connect(assignment: &Assignment) -> Self {
        let mut clients = Vec::new();
        for url in urls(assignment) {
            let builder = Client::builder(&url)
                .watchdog_timeout(LEASE)
                .response_timeout(LEASE * 2 / 3)
                .replica_ack_timeout(LEASE / 3);
            clients.push(builder.connect_lazily().expect("the settings are valid"));
        }
        let with_counter = |(index, subject): (usize, Subject)| {
            let path = assignment.counters.join(index.to_string());
            let counter = File::options().read(true).write(true).open(path);
            (subject, counter.expect("the suite has made the counter"))
        };
        let subjects = assignment.topology.subjects().into_iter().enumerate();
        Self {
            clients,
            subjects: subjects.map(with_counter).collect(),
            serial: AtomicU64::new(0),
            resting: AtomicBool::new(false),
        }
    }

    async fn contend(self: Arc<Self>, rota: Vec<usize>, mut dice: Rng) {
        while !self.resting.load(Ordering::Relaxed) {
            let turn = (now().as_millis() / TURN.as_millis()) as usize;
            let index = rota[turn % rota.len()];
            self.take_turn(index, &mut dice).await;
            let pause = match self.subjects[index].0.tempo {
                Tempo::Crowd => until_tick(),
                _ => Duration::from_millis(dice.u64(..16)),
            };
            sleep(pause).await;
        }
    }

    async fn take_turn(&self, index: usize, dice: &mut Rng) {
        let subject = self.subjects[index].0;
        let (wait, work) = match subject.tempo {
            Tempo::Brief => (
                TURN * dice.u32(..2),
                Duration::from_millis(dice.u64(..16) / 15),
            ),
            Tempo::Crowd => (TURN * u32::from(dice.u8(..8) == 0), TICK / 8),
            Tempo::Long => (LEASE, LEASE.mul_f64(0.1 + 2.4 * dice.f64())),
        };
        // Some acquires are cancelled, at whatever point they have reached.
        let patience = match dice.u8(..16) {
            0 => Duration::from_millis(dice.u64(..3)),
            _ => PATIENCE,
        };
        let mut hold = Hold {
            // A latch needs two.
            serial: self.serial.fetch_add(2, Ordering::Relaxed),
            subject: index,
            parts: 1,
            asked: now(),
            ..Hold::default()
        };
        if subject.kind == Kind::Latch {
            return latch::exercise(&self.clients[0], subject, hold, work, dice).await;
        }
        let acquire = locking::acquire(&self.clients, subject, wait, &mut hold, dice);
        let Ok(Ok(held)) = timeout(patience, acquire).await else {
            return;
        };
        hold.granted = now();
        self.work_under(&held, &mut hold, work, dice).await;
        journal::record(&hold);
        held.end(dice).await;
    }

    /// Reads the counter, works for as long as `check` allows, and writes the counter.
    async fn work_under(&self, held: &Held, hold: &mut Hold, work: Duration, dice: &mut Rng) {
        let (subject, counter) = &self.subjects[hold.subject];
        let mut bytes = [0; 8];
        let offset = if subject.tempo == Tempo::Crowd {
            hold.instance * 8
        } else {
            0
        };
        counter
            .read_exact_at(&mut bytes, offset)
            .expect("the counter can be read");
        let still_holds = |hold: &mut Hold| {
            let time = now();
            let is_valid = held.is_valid();
            if is_valid {
                (hold.valid_until, hold.ended) = (time, time);
            }
            is_valid
        };
        if dice.u8(..16) == 0 {
            held.reenter_and_leave().await;
        }
        loop {
            if !still_holds(hold) {
                return;
            }
            let left = (hold.granted + work).saturating_sub(hold.ended);
            if left.is_zero() {
                break;
            }
            journal::record(hold);
            sleep(left.min(until_tick())).await;
        }
        if subject.kind.capacity() == 1 && !hold.shared && hold.parts & 1 == 1 {
            // The count is in the upper half. The lower makes each value unique.
            let value = u64::from_be_bytes(bytes);
            let next = ((value >> 32) + 1) << 32 | u64::from(dice.u32(..));
            counter
                .write_all_at(&next.to_be_bytes(), offset)
                .expect("the counter can be written");
            (hold.replaced, hold.ended) = (Some(value), now());
            still_holds(hold);
        }
    }
}

fn until_tick() -> Duration {
    TICK - Duration::from_nanos((now().as_nanos() % TICK.as_nanos()) as u64)
}

fn urls(assignment: &Assignment) -> Vec<String> {
    let password = password(assignment.index);
    let ports = assignment.ports.split(',');
    let addresses: Vec<_> = ports.map(|port| format!("127.0.0.1:{port}")).collect();
    let url = |scheme: &str, address: &str| format!("{scheme}://default:{password}@{address}");
    let nodes = format!("{}?node={}", addresses[0], addresses[1..].join("&node="));
    match assignment.topology {
        Topology::Single | Topology::Masters => addresses
            .iter()
            .map(|address| url("redis", address))
            .collect(),
        Topology::Cluster => vec![url("redis-cluster", &nodes)],
        Topology::Sentinel => vec![format!(
            "{}&sentinelServiceName={}&sentinelUsername=default&sentinelPassword={password}",
            url("redis-sentinel", &nodes),
            Sentinel::MASTER_NAME
        )],
    }
}

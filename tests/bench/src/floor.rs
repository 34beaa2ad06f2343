//! The least that a workload can cost: the library's scripts, and a `WAIT` for each replica, on
//! blocking sockets or through fred. There is no watchdog, no waiter and no care for faults. Whatever
//! can be granted together goes in one call, and a hot lock is handed over without end.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use redis::{Connection, Pipeline, Value};

use crate::bare_fred::BareFred;
use crate::kind::{Kind, PERMITS};

/// As the library joins them.
macro_rules! script {
    ($operation:literal $(, $helpers:literal)*) => {
        concat!(
            include_str!("../../../lua/shared/prelude.lua"),
            $(include_str!(concat!("../../../lua/", $helpers)),)*
            "local function operation(KEYS, ARGV)\n",
            include_str!(concat!("../../../lua/", $operation)),
            "end\n",
            include_str!("../../../lua/shared/call.lua"),
        )
    };
}

const MAX_REQUESTS: usize = 256;
const LEASE_MS: &str = "30000";

struct Floor {
    masters: Vec<Master>,
    /// One for each master, if they are to carry the measured commands.
    freds: Vec<BareFred>,
}

struct Master {
    socket: Connection,
    replicas: usize,
    is_clustered: bool,
}

#[derive(Clone)]
struct Request {
    script: &'static str,
    keys: Vec<String>,
    args: Vec<String>,
}

/// The commands for each master, and their bytes.
type Step = Vec<(Pipeline, Vec<u8>)>;

impl Floor {
    async fn connect(urls: &[String], is_through_fred: bool) -> Result<Self> {
        let connect = |url: &String| {
            let mut socket = redis::Client::open(url.as_str())?.get_connection()?;
            let (_, _, replicas): (Value, Value, Vec<Value>) =
                redis::cmd("ROLE").query(&mut socket)?;
            let slots = redis::cmd("CLUSTER").arg("SLOTS").exec(&mut socket);
            Ok(Master {
                socket,
                replicas: replicas.len(),
                is_clustered: slots.is_ok(),
            })
        };
        let masters = urls.iter().map(connect).collect::<Result<_>>()?;
        let mut freds = Vec::new();
        if is_through_fred {
            freds = try_join_all(urls.iter().map(|url| BareFred::connect(url))).await?;
        }
        Ok(Self { masters, freds })
    }

    /// Gives the cycles and the seconds.
    async fn cycles(
        &mut self,
        kind: Kind,
        name: &str,
        tasks: usize,
        locks: usize,
        time: Duration,
    ) -> Result<Vec<f64>> {
        let together = match kind {
            Kind::Reader => tasks,
            Kind::Permit => tasks.min(PERMITS),
            _ => locks,
        };
        let names = (0..together).map(|task| format!("{name}:{}", task % locks));
        let (acquires, releases): (Vec<_>, Vec<_>) = names
            .enumerate()
            .map(|(task, name)| acquire_and_release(kind, &name, task))
            .unzip();
        let acquire = self.step(kind, &acquires, true)?;
        let release = self.step(kind, &releases, false)?;
        let hands_over = kind == Kind::Mutex && locks == 1 && tasks > 1;
        let (steps, cycles) = if hands_over {
            let mut hand_over = |from, to| {
                let request = request(
                    script!("mutex/hand_over.lua"),
                    [&acquires[0].keys[0]],
                    [&field(from), &field(to), LEASE_MS],
                );
                self.step(kind, &[request], true)
            };
            ([hand_over(0, 1)?, hand_over(1, 0)?], 2)
        } else {
            ([acquire.clone(), release.clone()], together)
        };

        if hands_over {
            self.run(&acquire).await?;
        }
        let (started, mut rounds) = (Instant::now(), 0);
        while started.elapsed() < time {
            for step in &steps {
                self.run(step).await?;
            }
            rounds += 1;
        }
        let figures = vec![(rounds * cycles) as f64, started.elapsed().as_secs_f64()];
        if hands_over {
            self.run(&release).await?;
        }
        Ok(figures)
    }

    fn step(&mut self, kind: Kind, requests: &[Request], is_grant: bool) -> Result<Step> {
        let mut step = Step::new();
        for (index, master) in self.masters.iter_mut().enumerate() {
            let is_used = index == 0 || kind == Kind::Multi || master.is_clustered;
            let mut own = requests.to_vec();
            own.retain(|request| is_used && master.owns(&request.keys[0]));
            let mut commands = Pipeline::new();
            for call in own.chunks(if master.is_clustered { 1 } else { MAX_REQUESTS }) {
                master.add_call(&mut commands, call)?;
            }
            if is_grant && master.replicas > 0 && !own.is_empty() {
                commands.cmd("WAIT").arg(master.replicas).arg(1000);
                // The library must also know which replicas those are.
                if !self.freds.is_empty() {
                    commands.cmd("ROLE");
                }
            }
            let bytes = commands.get_packed_pipeline();
            step.push((commands, bytes));
        }
        Ok(step)
    }

    async fn run(&mut self, step: &Step) -> Result<()> {
        if !self.freds.is_empty() {
            let mut calls = Vec::new();
            for (fred, (commands, _)) in self.freds.iter().zip(step) {
                calls.extend(commands.cmd_iter().map(|command| fred.send(command)));
            }
            for reply in try_join_all(calls).await? {
                ensure!(is_success(&reply), "fred was answered {reply:?}");
            }
            return Ok(());
        }
        for (master, (_, bytes)) in self.masters.iter_mut().zip(step) {
            master.socket.send_packed_command(bytes)?;
        }
        for (master, (commands, _)) in self.masters.iter_mut().zip(step) {
            for _ in 0..commands.len() {
                let reply = master.socket.recv_response()?;
                ensure!(is_success(&reply), "the floor was answered {reply:?}");
            }
        }
        Ok(())
    }
}

impl Master {
    fn owns(&mut self, key: &str) -> bool {
        !self.is_clustered || redis::cmd("EXISTS").arg(key).exec(&mut self.socket).is_ok()
    }

    /// In the form that `lua/shared/call.lua` describes.
    fn add_call(&mut self, commands: &mut Pipeline, requests: &[Request]) -> Result<()> {
        let script = requests.first().context("an empty call")?.script;
        let digest: String = redis::cmd("SCRIPT")
            .arg(&["LOAD", script])
            .query(&mut self.socket)?;
        let keys = Vec::from_iter(requests.iter().flat_map(|request| &request.keys));
        let args = Vec::from_iter(requests.iter().flat_map(|request| &request.args));
        let tag = -1024 + 2 * requests.len() as i64 + i64::from(self.is_clustered);
        let command = commands.cmd("EVALSHA").arg(digest).arg(keys.len());
        command.arg(keys).arg(args).arg(tag);
        Ok(())
    }
}

/// Obeys `cycles` until standard input ends.
pub(crate) async fn serve(urls: &[String], is_through_fred: bool) -> Result<()> {
    let mut floor = Floor::connect(urls, is_through_fred).await?;
    for line in std::io::stdin().lines() {
        let line = line?;
        let ["cycles", kind, name, tasks, locks, ms, ..] = line.split(' ').collect::<Vec<_>>()[..]
        else {
            bail!("unknown command: {line}");
        };
        let (kind, time) = (Kind::named(kind)?, Duration::from_millis(ms.parse()?));
        let (name, tasks, locks) = (name.to_owned(), tasks.parse()?, locks.parse()?);
        // In a task, like the other contenders.
        let work = async move { (floor.cycles(kind, &name, tasks, locks, time).await, floor) };
        let (figures, idle) = tokio::spawn(work).await?;
        floor = idle;
        let figures = figures?;
        println!("{} {} 0 0 0", figures[0], figures[1]);
    }
    Ok(())
}

/// Whether a WAIT got its replica, ROLE names a master, or every request of a call was granted or released.
fn is_success(reply: &Value) -> bool {
    let is_applied = |reply: &Value| match reply {
        Value::Array(parts) => parts.first() == Some(&Value::Int(1)),
        reply => *reply == Value::Int(1),
    };
    match reply {
        Value::Int(tag_or_count) => *tag_or_count != 0,
        Value::Array(role) if role.first() == Some(&Value::BulkString("master".into())) => true,
        Value::Array(replies) => replies.iter().skip(2).all(is_applied),
        _ => false,
    }
}

fn field(task: usize) -> String {
    format!("00000000-0000-4000-8000-000000000000:{task}")
}

fn request<const K: usize, const A: usize>(
    script: &'static str,
    keys: [&str; K],
    args: [&str; A],
) -> Request {
    Request {
        script,
        keys: keys.map(String::from).into(),
        args: args.map(String::from).into(),
    }
}

fn acquire_and_release(kind: Kind, name: &str, task: usize) -> (Request, Request) {
    let field = &*field(task);
    let prefixed = |prefix: &str| format!("{prefix}:{{{name}}}");
    let channel = &*prefixed("redisson_lock__channel");
    match kind {
        Kind::Mutex | Kind::Multi | Kind::Apart => (
            request(script!("mutex/acquire.lua"), [name], [field, LEASE_MS]),
            request(script!("mutex/release.lua"), [name], [field, channel]),
        ),
        Kind::Reader => (
            request(
                script!("read/acquire.lua", "read/helpers.lua"),
                [
                    name,
                    &format!("{{{name}}}:{field}:rwlock_timeout:1"),
                    &format!("{{{name}}}:rwlock_writer_waiting"),
                ],
                [field, LEASE_MS, ""],
            ),
            request(
                script!("read/release.lua", "read/helpers.lua"),
                [name, &format!("{{{name}}}:")],
                [field, &prefixed("redisson_rwlock")],
            ),
        ),
        Kind::Permit => (
            request(
                script!("semaphore/acquire.lua", "counter/helpers.lua"),
                [name],
                ["1"],
            ),
            request(
                script!("semaphore/add.lua", "counter/helpers.lua"),
                [name],
                ["1", &prefixed("redisson_sc")],
            ),
        ),
        Kind::Fair => {
            let (queue, deadlines) = (
                prefixed("redisson_lock_queue"),
                prefixed("redisson_lock_timeout"),
            );
            let keys = [
                name,
                &queue,
                &deadlines,
                &format!("{{{name}}}:fair_waiters"),
            ];
            (
                request(
                    script!("fair/acquire.lua", "fair/helpers.lua"),
                    keys,
                    [field, LEASE_MS, "0", channel],
                ),
                request(
                    script!("fair/release.lua", "fair/helpers.lua"),
                    keys,
                    [field, channel],
                ),
            )
        }
    }
}

//! A worker reads one command a line, and answers each with a line of numbers.
//!
//! | Command | Does | Answer |
//! |---|---|---|
//! | `cycles KIND NAME TASKS LOCKS MS COUNTER` | locks and unlocks for `MS`; while holding, adds one to the file `COUNTER` unless that is `-` | cycles, seconds, p99 and longest wait in ms, the fewest cycles of a task |
//! | `flood NAME RATE MS` | holds 100 locks, and begins `RATE` timed acquires a second | cycles, locks lost, most heap bytes gained |
//! | `hold NAME` | takes a lock | when it had it, in epoch µs |
//! | `release` | releases that lock | when it began to, in epoch µs |
//! | `hold-many KIND NAME COUNT` | takes that many locks, or one that often | heap bytes gained, seconds |
//! | `renew` | renews them, if the contender has no watchdog | |
//! | `release-many AT_ONCE` | releases them | |
//! | `queue KIND NAME COUNT LOCKS` | lines up that many waiters, and lets them through | heap bytes gained, seconds |
//! | `churn NAME COUNT` | locks and unlocks that many names | |
//! | `footprint` | | heap bytes, tasks |

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail};
use clap::{Parser, ValueEnum};
use futures_util::future::try_join_all;

use crate::contenders::{Contender, Ours, Rslock, Unlocked};
use crate::kind::Kind;
use crate::{flood, floor, scale};

/// Which contender a worker is, and where its masters are.
#[derive(Parser)]
pub struct Options {
    contender: Name,
    lease_ms: u64,
    #[arg(required = true)]
    urls: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    Ours,
    Rslock,
    Fred,
    Floor,
    Unlocked,
}

/// Serves commands until standard input ends.
pub async fn serve(options: Options, heap_bytes: fn() -> i64) -> Result<()> {
    match options.contender {
        Name::Ours => serve_as::<Ours>(options, heap_bytes).await,
        Name::Rslock => serve_as::<Rslock>(options, heap_bytes).await,
        Name::Fred => floor::serve(&options.urls, true).await,
        Name::Floor => floor::serve(&options.urls, false).await,
        Name::Unlocked => serve_as::<Unlocked>(options, heap_bytes).await,
    }
}

async fn serve_as<C: Contender>(options: Options, heap_bytes: fn() -> i64) -> Result<()> {
    let contender =
        Arc::new(C::connect(&options.urls, Duration::from_millis(options.lease_ms)).await?);
    let mut worker = Worker {
        contender,
        held: Vec::new(),
        heap_bytes,
    };
    for line in std::io::stdin().lines() {
        let line = line?;
        // In a task, as in a service: the thread that blocks on the runtime is slower to wake.
        let (answer, idle) =
            tokio::spawn(async move { (worker.obey(&line).await, worker) }).await?;
        worker = idle;
        println!(
            "{}",
            answer?
                .iter()
                .map(f64::to_string)
                .collect::<Vec<_>>()
                .join(" ")
        );
    }
    Ok(())
}

struct Worker<C: Contender> {
    contender: Arc<C>,
    held: Vec<C::Guard>,
    heap_bytes: fn() -> i64,
}

impl<C: Contender> Worker<C> {
    async fn obey(&mut self, line: &str) -> Result<Vec<f64>> {
        let (contender, heap_bytes) = (&self.contender, self.heap_bytes);
        Ok(match line.split(' ').collect::<Vec<_>>()[..] {
            ["cycles", kind, name, tasks, locks, ms, ref counter @ ..] => {
                let counter = Some(counter.join(" ")).filter(|path| path != "-");
                let counter = counter
                    .map(|path| File::options().read(true).write(true).open(path))
                    .transpose()?
                    .map(Arc::new);
                let (locks, kind): (usize, _) = (locks.parse()?, Kind::named(kind)?);
                let started = Instant::now();
                let end = started + Duration::from_millis(ms.parse()?);
                let tasks = (0..tasks.parse()?).map(|task: usize| {
                    tokio::spawn(cycle(
                        contender.clone(),
                        format!("{name}:{}", task % locks),
                        kind,
                        end,
                        counter.clone(),
                    ))
                });
                let waits = try_join_all(tasks)
                    .await?
                    .into_iter()
                    .collect::<Result<Vec<_>>>()?;
                summarize(started.elapsed(), &waits)
            }
            ["flood", name, rate, ms] => {
                let time = Duration::from_millis(ms.parse()?);
                flood::flood(contender, name, rate.parse()?, time, heap_bytes).await?
            }
            ["hold", name] => {
                self.held
                    .push(contender.lock(&format!("{name}:0"), Kind::Mutex).await?);
                vec![epoch_micros()?]
            }
            ["release"] => {
                let (guard, began) = (self.held.pop().context("nothing is held")?, epoch_micros()?);
                contender.unlock(guard).await?;
                vec![began]
            }
            ["hold-many", kind, name, count] => {
                let (before, started) = (heap_bytes(), Instant::now());
                self.held =
                    scale::hold_many(contender, name, count.parse()?, Kind::named(kind)?).await?;
                vec![
                    (heap_bytes() - before) as f64,
                    started.elapsed().as_secs_f64(),
                ]
            }
            ["renew"] => {
                for guards in self.held.chunks_mut(scale::TASKS) {
                    try_join_all(guards.iter_mut().map(|guard| contender.renew(guard))).await?;
                }
                Vec::new()
            }
            ["release-many", at_once] => {
                scale::release_many(contender, std::mem::take(&mut self.held), at_once.parse()?)
                    .await
                    .map(|()| Vec::new())?
            }
            ["queue", kind, name, count, locks] => {
                let (kind, count, locks) = (Kind::named(kind)?, count.parse()?, locks.parse()?);
                scale::queue(contender, kind, name, count, locks, heap_bytes).await?
            }
            ["churn", name, count] => scale::churn(contender, name, count.parse()?)
                .await
                .map(|()| Vec::new())?,
            ["footprint"] => vec![
                heap_bytes() as f64,
                tokio::runtime::Handle::current()
                    .metrics()
                    .num_alive_tasks() as f64,
            ],
            _ => bail!("unknown command: {line}"),
        })
    }
}

/// Gives each cycle's wait.
async fn cycle<C: Contender>(
    contender: Arc<C>,
    name: String,
    kind: Kind,
    end: Instant,
    counter: Option<Arc<File>>,
) -> Result<Vec<Duration>> {
    let mut waits = Vec::new();
    loop {
        let asked = Instant::now();
        if asked >= end {
            return Ok(waits);
        }
        let guard = contender.lock(&name, kind).await?;
        waits.push(asked.elapsed());
        if let Some(counter) = &counter {
            let mut count = [0; 8];
            counter.read_exact_at(&mut count, 0)?;
            counter.write_all_at(&(u64::from_be_bytes(count) + 1).to_be_bytes(), 0)?;
        }
        contender.unlock(guard).await?;
    }
}

fn summarize(elapsed: Duration, tasks: &[Vec<Duration>]) -> Vec<f64> {
    let mut waits = tasks.concat();
    waits.sort();
    let ms = |wait: Option<&Duration>| wait.map_or(0.0, |wait| wait.as_secs_f64() * 1000.0);
    vec![
        waits.len() as f64,
        elapsed.as_secs_f64(),
        ms(waits.get(waits.len() * 99 / 100)),
        ms(waits.last()),
        tasks.iter().map(Vec::len).min().unwrap_or(0) as f64,
    ]
}

fn epoch_micros() -> Result<f64> {
    Ok(SystemTime::now()
        .duration_since(SystemTime::UNIX_EPOCH)?
        .as_micros() as f64)
}

//! A worker reads one command a line, and answers each with a line of numbers.
//!
//! | Command | Does | Answer |
//! |---|---|---|
//! | `cycles NAME TASKS LOCKS EVERYWHERE MS COUNTER` | locks and unlocks for `MS`; while holding, adds one to the file `COUNTER` unless that is `-` | cycles, seconds, p99 and longest wait in ms |
//! | `hold NAME` | takes a lock | when it had it, in epoch µs |
//! | `release` | releases that lock | when it began to, in epoch µs |
//! | `hold-many NAME COUNT` | takes that many locks | heap bytes gained, seconds |
//! | `renew` | renews them, if the contender has no watchdog | |
//! | `release-many` | releases them | |
//! | `queue NAME COUNT` | lines up that many waiters, and lets them through | heap bytes gained, seconds |
//! | `churn NAME COUNT` | locks and unlocks that many names | |
//! | `footprint` | | heap bytes, tasks |

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail};
use clap::{Parser, ValueEnum};
use futures_util::future::try_join_all;

use crate::contenders::{Contender, Floor, Ours, Rslock, Unlocked};
use crate::scale;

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
    Floor,
    Unlocked,
}

/// Serves commands until standard input ends.
pub async fn serve(options: Options, heap_bytes: fn() -> i64) -> Result<()> {
    match options.contender {
        Name::Ours => serve_as::<Ours>(options, heap_bytes).await,
        Name::Rslock => serve_as::<Rslock>(options, heap_bytes).await,
        Name::Floor => serve_as::<Floor>(options, heap_bytes).await,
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
            [
                "cycles",
                name,
                tasks,
                locks,
                everywhere,
                ms,
                ref counter @ ..,
            ] => {
                let counter = Some(counter.join(" ")).filter(|path| path != "-");
                let counter = counter
                    .map(|path| File::options().read(true).write(true).open(path))
                    .transpose()?
                    .map(Arc::new);
                let (locks, everywhere): (usize, bool) = (locks.parse()?, everywhere.parse()?);
                let started = Instant::now();
                let end = started + Duration::from_millis(ms.parse()?);
                let tasks = (0..tasks.parse()?).map(|task: usize| {
                    tokio::spawn(cycle(
                        contender.clone(),
                        format!("{name}:{}", task % locks),
                        everywhere,
                        end,
                        counter.clone(),
                    ))
                });
                let waits = try_join_all(tasks)
                    .await?
                    .into_iter()
                    .collect::<Result<Vec<_>>>()?;
                summarize(started.elapsed(), waits.concat())
            }
            ["hold", name] => {
                self.held
                    .push(contender.lock(&format!("{name}:0"), false).await?);
                vec![epoch_micros()?]
            }
            ["release"] => {
                let (guard, began) = (self.held.pop().context("nothing is held")?, epoch_micros()?);
                contender.unlock(guard).await?;
                vec![began]
            }
            ["hold-many", name, count] => {
                let (before, started) = (heap_bytes(), Instant::now());
                self.held = scale::hold_many(contender, name, count.parse()?).await?;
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
            ["release-many"] => scale::release_many(contender, std::mem::take(&mut self.held))
                .await
                .map(|()| Vec::new())?,
            ["queue", name, count] => {
                scale::queue(contender, name, count.parse()?, heap_bytes).await?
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
    everywhere: bool,
    end: Instant,
    counter: Option<Arc<File>>,
) -> Result<Vec<Duration>> {
    let mut waits = Vec::new();
    loop {
        let asked = Instant::now();
        if asked >= end {
            return Ok(waits);
        }
        let guard = contender.lock(&name, everywhere).await?;
        waits.push(asked.elapsed());
        if let Some(counter) = &counter {
            let mut count = [0; 8];
            counter.read_exact_at(&mut count, 0)?;
            counter.write_all_at(&(u64::from_be_bytes(count) + 1).to_be_bytes(), 0)?;
        }
        contender.unlock(guard).await?;
    }
}

fn summarize(elapsed: Duration, mut waits: Vec<Duration>) -> Vec<f64> {
    waits.sort();
    let ms = |wait: Option<&Duration>| wait.map_or(0.0, |wait| wait.as_secs_f64() * 1000.0);
    vec![
        waits.len() as f64,
        elapsed.as_secs_f64(),
        ms(waits.get(waits.len() * 99 / 100)),
        ms(waits.last()),
    ]
}

fn epoch_micros() -> Result<f64> {
    Ok(SystemTime::now()
        .duration_since(SystemTime::UNIX_EPOCH)?
        .as_micros() as f64)
}

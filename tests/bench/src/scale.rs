//! A worker's commands that involve many locks or many waiters.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;

use crate::contenders::Contender;

pub(crate) const TASKS: usize = 64;
/// One name in this many gets a waiter, so that subscriptions are made as well.
const CONTENDED: usize = 100;

/// Runs `work` in [`TASKS`] tasks, each with its own share of `0..count`.
async fn share<T: Send + 'static, F>(
    count: usize,
    work: impl Fn(std::iter::StepBy<std::ops::Range<usize>>) -> F,
) -> Result<Vec<T>>
where
    F: Future<Output = Result<T>> + Send + 'static,
{
    let tasks: Vec<_> = (0..TASKS)
        .map(|task| tokio::spawn(work((task..count).step_by(TASKS))))
        .collect();
    try_join_all(tasks).await?.into_iter().collect()
}

pub(crate) async fn hold_many<C: Contender>(
    contender: &Arc<C>,
    name: &str,
    count: usize,
) -> Result<Vec<C::Guard>> {
    let shares = share(count, |numbers| {
        let (contender, name) = (contender.clone(), name.to_owned());
        async move {
            let mut guards = Vec::new();
            for number in numbers {
                guards.push(contender.lock(&format!("{name}:{number}"), false).await?);
            }
            Ok(guards)
        }
    });
    let mut guards = Vec::with_capacity(count);
    guards.extend(shares.await?.into_iter().flatten());
    Ok(guards)
}

pub(crate) async fn release_many<C: Contender>(
    contender: &Arc<C>,
    mut guards: Vec<C::Guard>,
) -> Result<()> {
    while !guards.is_empty() {
        let some = guards.split_off(guards.len().saturating_sub(TASKS));
        try_join_all(some.into_iter().map(|guard| contender.unlock(guard))).await?;
    }
    Ok(())
}

/// Gives the bytes that the waiters take, their tasks included, and the seconds until all are through.
pub(crate) async fn queue<C: Contender>(
    contender: &Arc<C>,
    name: &str,
    count: usize,
    heap_bytes: fn() -> i64,
) -> Result<Vec<f64>> {
    let first = contender.lock(name, false).await?;
    let (before, begun) = (heap_bytes(), Arc::new(AtomicUsize::new(0)));
    let waiters = (0..count).map(|_| {
        let (contender, name, begun) = (contender.clone(), name.to_owned(), begun.clone());
        tokio::spawn(async move {
            begun.fetch_add(1, Ordering::Relaxed);
            contender.unlock(contender.lock(&name, false).await?).await
        })
    });
    let waiters: Vec<_> = waiters.collect();
    while begun.load(Ordering::Relaxed) < count {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let (gained, started) = (heap_bytes() - before, Instant::now());
    contender.unlock(first).await?;
    for waiter in waiters {
        waiter.await??;
    }
    Ok(vec![gained as f64, started.elapsed().as_secs_f64()])
}

pub(crate) async fn churn<C: Contender>(
    contender: &Arc<C>,
    name: &str,
    count: usize,
) -> Result<()> {
    let shares = share(count, |numbers| {
        let (contender, name) = (contender.clone(), name.to_owned());
        async move {
            for number in numbers {
                let name = format!("{name}:{number}");
                let cycle =
                    || async { contender.unlock(contender.lock(&name, false).await?).await };
                match number % CONTENDED {
                    0 => tokio::try_join!(cycle(), cycle()).map(drop)?,
                    _ => cycle().await?,
                }
            }
            Ok(())
        }
    });
    shares.await.map(drop)
}

//! Both semaphores and the latch.

use super::{Run, SEEDS, STEPS};
use crate::site::Site;
use crate::support::LONG_LEASE;
use redisson_locks::{Error, Result};
use std::time::Duration;

/// Does one step in each language, and compares.
macro_rules! both {
    ($run:ident, $count:ident, $ours:expr, $theirs:expr) => {{
        let step = format!("{} with a count of {}", stringify!($ours), $count);
        let (ours, theirs) = ($ours.await.unwrap(), $theirs.await);
        $run.compare(0, &step, ours, theirs.try_into().unwrap())
            .await
    }};
}

fn granted<T>(attempt: Result<T>) -> Option<T> {
    match attempt {
        Err(Error::Busy { .. }) => None,
        other => Some(other.unwrap()),
    }
}

#[tokio::test]
async fn plain_semaphores_agree() {
    let site = Site::one_server().await;
    for seed in SEEDS {
        let mut run = Run::new(&site, seed).await;
        let (rust, java) = (
            site.rust.semaphore(&run.ours.name),
            site.java.semaphore(&run.theirs.name).await,
        );
        let mut held = Vec::new();
        for _ in 0..STEPS {
            let count = run.random.u32(1..4);
            let signed = count as i32;
            match run.random.u8(..14) {
                0..4 => {
                    let ours =
                        granted(rust.try_acquire(count).await).map(|permit| held.push(permit));
                    let theirs = java.try_acquire(signed, Duration::ZERO).await;
                    run.compare(0, &format!("acquire {count}"), ours.is_some(), theirs)
                        .await;
                }
                4..6 if !held.is_empty() => {
                    let permit = held.swap_remove(run.random.usize(..held.len()));
                    let count = permit.num_permits() as i32;
                    both!(run, count, permit.release(), java.release(count));
                }
                6 => both!(
                    run,
                    count,
                    rust.try_set_permits(count),
                    java.try_set_permits(signed)
                ),
                7 | 8 => both!(
                    run,
                    count,
                    rust.add_permits(count),
                    java.add_permits(signed)
                ),
                9 => both!(
                    run,
                    count,
                    rust.remove_permits(count),
                    java.add_permits(-signed)
                ),
                // Java's drain forgives a debt.
                10 if java.available_permits().await >= 0 => {
                    both!(run, count, rust.drain_permits(), java.drain_permits())
                }
                11 => both!(run, count, rust.delete(), java.call::<bool>("delete", &[])),
                _ => both!(
                    run,
                    count,
                    rust.available_permits(),
                    java.available_permits()
                ),
            }
        }
    }
}

#[tokio::test]
async fn expirable_semaphores_agree() {
    let site = Site::one_server().await;
    for seed in SEEDS {
        let mut run = Run::new(&site, seed).await;
        let rust = site
            .rust
            .expirable_semaphore(&run.ours.name)
            .with_lease(LONG_LEASE);
        let java = site.java.expirable_semaphore(&run.theirs.name).await;
        let mut held = Vec::new();
        for _ in 0..STEPS {
            let count = run.random.u32(1..4);
            let signed = count as i32;
            match run.random.u8(..16) {
                0..4 => {
                    let permit = granted(rust.try_acquire(count).await);
                    let ids = java
                        .try_acquire_many(signed, Duration::ZERO, Some(LONG_LEASE))
                        .await;
                    let ours = permit.as_ref().map_or(0, |permit| permit.ids().len());
                    run.compare(0, &format!("acquire {count}"), ours, ids.len())
                        .await;
                    held.extend(permit.map(|permit| (permit, ids)));
                }
                4..7 if !held.is_empty() => {
                    let (permit, ids) = held.swap_remove(run.random.usize(..held.len()));
                    let mut theirs = true;
                    for id in ids {
                        theirs &= java.try_release(&id).await;
                    }
                    run.compare(0, "release", permit.release().await.is_ok(), theirs)
                        .await;
                }
                7 => both!(
                    run,
                    count,
                    rust.try_set_permits(count),
                    java.try_set_permits(signed)
                ),
                8 | 9 => both!(
                    run,
                    count,
                    rust.add_permits(count),
                    java.add_permits(signed)
                ),
                10 => both!(
                    run,
                    count,
                    rust.remove_permits(count),
                    java.add_permits(-signed)
                ),
                11 => both!(
                    run,
                    count,
                    rust.set_permits(count),
                    java.set_permits(signed)
                ),
                12 => both!(run, count, rust.delete(), java.call::<bool>("delete", &[])),
                13 => both!(run, count, rust.acquired_permits(), java.acquired_permits()),
                _ => both!(
                    run,
                    count,
                    rust.available_permits(),
                    java.available_permits()
                ),
            }
        }
    }
}

#[tokio::test]
async fn latches_agree() {
    let site = Site::one_server().await;
    for seed in SEEDS {
        let mut run = Run::new(&site, seed).await;
        let (rust, java) = (
            site.rust.count_down_latch(&run.ours.name),
            site.java.latch(&run.theirs.name).await,
        );
        for _ in 0..STEPS {
            let count = run.random.u32(1..5);
            match run.random.u8(..9) {
                0..2 => both!(
                    run,
                    count,
                    rust.try_set_count(count),
                    java.try_set_count(count.into())
                ),
                2..6 => {
                    java.count_down().await;
                    both!(run, count, rust.count_down(), java.count());
                }
                6 => both!(run, count, rust.delete(), java.delete()),
                7 => both!(run, count, rust.count(), java.count()),
                _ => {
                    let ours = granted(rust.try_wait_for(Duration::ZERO).await).is_some();
                    run.compare(0, "wait", ours, java.wait_for(Duration::ZERO).await)
                        .await;
                }
            }
        }
    }
}

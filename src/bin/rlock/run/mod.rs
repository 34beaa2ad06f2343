//! `rlock run`: takes the lock, sees the command through, and releases.

mod group;
mod helpers;
mod job;
mod signals;
mod terminal;

use std::time::{Duration, Instant};

use futures_util::future::{join_all, try_join_all};
use nix::sys::signal::Signal;
use redisson_locks::{Client, ClientBuilder, Error, Guard, MultiLock};

pub use self::helpers::as_helper;
use self::job::Job;
use self::signals::Signals;
use crate::args::{Run, Target};
use crate::failure::{Failure, status};
use crate::kind::Kind;
use crate::{output, servers};

pub async fn run(target: &Target, options: &Run) -> Result<u8, Failure> {
    let builders = servers::builders(target)?;
    let kind = target.kind.unwrap_or_default();
    let mut signals = Signals::catch()?;
    let wait = options.wait.unwrap_or(match options.hold_at_least {
        Some(_) => Duration::ZERO,
        None => Duration::MAX,
    });
    let started = Instant::now();

    loop {
        let mut clients = Vec::new();
        let locking = async {
            clients = connect(&builders, options).await?;
            let wait = wait.saturating_sub(started.elapsed());
            lock(&clients, kind, options, wait).await
        };
        let locked = tokio::select! {
            biased;
            signal = signals.next_fatal() => Err(signal),
            locked = locking => Ok(locked),
        };
        let signal = match locked {
            Ok(Ok(guard)) => return hold(guard, &clients, options, signals).await,
            Ok(Err(error)) => {
                close(&clients).await;
                return refusal(error, options.busy_status);
            }
            Err(signal) => signal,
        };

        // Closing gives up the place in a queue, and any grant that was on its way.
        close(&clients).await;
        signals::suffer(signal);
        // Still alive, so the signal is ignored, as under nohup. But process 1 is immune unasked.
        if std::process::id() == 1 {
            return Ok(status::killed_by(signal as i32));
        }
    }
}

async fn connect(builders: &[ClientBuilder], options: &Run) -> Result<Vec<Client>, Error> {
    let connect = |builder: ClientBuilder| match options.watchdog_timeout {
        Some(timeout) => builder.watchdog_timeout(timeout).connect(),
        None => builder.connect(),
    };
    try_join_all(builders.iter().cloned().map(connect)).await
}

async fn lock(
    clients: &[Client],
    kind: Kind,
    options: &Run,
    wait: Duration,
) -> Result<Guard, Error> {
    let minimum = options.hold_at_least.unwrap_or_default();
    let lock_on = |client| kind.lock(client, &options.name).with_minimum_hold(minimum);
    match clients {
        [client] => lock_on(client).try_lock_for(wait).await,
        _ => {
            let everywhere = MultiLock::all(clients.iter().map(lock_on))?;
            everywhere.try_lock_for(wait).await
        }
    }
}

fn refusal(error: Error, busy_status: u8) -> Result<u8, Failure> {
    match error {
        Error::Busy { .. } if busy_status == status::SUCCESS => Ok(busy_status),
        Error::Busy { .. } => Err(Failure {
            status: busy_status,
            ..error.into()
        }),
        _ => Err(error.into()),
    }
}

async fn hold(
    guard: Guard,
    clients: &[Client],
    options: &Run,
    signals: Signals,
) -> Result<u8, Failure> {
    let ending = match Job::prepare(&options.command, guard.fencing_token(), signals) {
        Ok(job) => Ok(job.run(&guard, options.grace).await),
        Err(failure) => Err(failure),
    };
    let released = guard.unlock().await;
    close(clients).await;

    let Some(ending) = ending? else {
        return Ok(status::LOST);
    };
    match released {
        Ok(()) => {}
        Err(lost @ Error::Lost { .. }) => return Err(lost.into()),
        // The work was done under the lock, so its status stands.
        Err(error) => output::warn(format_args!("the lock is left to expire: {error}")),
    }
    if ending.interrupts_caller {
        signals::send_to_own_group(Signal::SIGINT);
    }
    if ending.signal == Some(Signal::SIGINT as i32) {
        // A shell goes on with its script after Ctrl-C, unless its child has died of it.
        signals::suffer(Signal::SIGINT);
    }
    Ok(ending.status)
}

async fn close(clients: &[Client]) {
    join_all(clients.iter().map(Client::close)).await;
}

//! Two processes pay into one account. The first is suspended while it holds the lock, and SQLite
//! refuses the write that it makes when it wakes.

mod account;

use std::io::{BufRead, BufReader, Write, stdin};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use redisson_locks::{Client, Guard};
use testkit::{Process, Redis};

use crate::account::Account;

const LEASE: Duration = Duration::from_secs(2);

#[tokio::main]
async fn main() -> Result<()> {
    match std::env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [] => pause_one_holder_and_be_the_next().await,
        [role, url, file] if role == "paused-holder" => be_paused(url, file.as_ref()).await,
        _ => bail!("this example takes no arguments"),
    }
}

async fn pause_one_holder_and_be_the_next() -> Result<()> {
    let redis = Redis::builder().try_start().await?;
    let dir = tempfile::tempdir()?;
    let file = dir.path().join("bank.db");
    let account = Account::create(&file, 100).await?;

    let mut first = Process::spawn(
        Command::new(std::env::current_exe()?)
            .args(["paused-holder", &redis.url()])
            .arg(&file)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped()),
    )?;
    let mut go_on = first.child().stdin.take().context("A has no input")?;
    let output = first.child().stdout.take().context("A has no output")?;
    let mut reports = BufReader::new(output).lines();
    println!("{}", reports.next().context("A ended early")??);

    first.signal("STOP")?;
    println!("A is suspended, and its lease runs out");
    let (guard, token) = lock(&redis.url()).await?;
    let balance = account.read(token).await?;
    println!("B holds the lock with token {token} and reads {balance}");
    println!("B {}", pay(&account, token, balance + 50).await?);
    guard.unlock().await?;

    first.signal("CONT")?;
    writeln!(go_on)?;
    for report in reports {
        println!("{}", report?);
    }
    ensure!(first.child().wait()?.success(), "A failed");
    println!("The balance is {}", account.read(token).await?);
    Ok(())
}

async fn be_paused(url: &str, file: &Path) -> Result<()> {
    let account = Account::open(file).await?;
    let (guard, token) = lock(url).await?;
    let balance = account.read(token).await?;
    // No check can help: the pause may come right after it.
    guard.check()?;
    println!("A holds the lock with token {token} and reads {balance}");

    stdin().read_line(&mut String::new())?;
    println!("A wakes and {}", pay(&account, token, balance + 10).await?);
    if let Err(error) = guard.unlock().await {
        println!("A unlocks: {error}");
    }
    Ok(())
}

async fn lock(url: &str) -> Result<(Guard, u64)> {
    let client = Client::builder(url)
        .watchdog_timeout(LEASE)
        .connect()
        .await?;
    let guard = client.fenced_mutex("account").lock().await?;
    let token = guard.fencing_token().context("a fenced lock has a token")?;
    Ok((guard, token))
}

async fn pay(account: &Account, token: u64, balance: i64) -> Result<String> {
    let is_written = account.write(token, balance).await?;
    let verdict = if is_written { "accepted" } else { "refused" };
    Ok(format!("writes {balance} with token {token}: {verdict}"))
}

//! An axum handler that serves one request per user at a time, across all instances.

use std::env;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use redisson_locks::{Client, Error};
use tokio::net::TcpListener;

const PATIENCE: Duration = Duration::from_secs(5);

#[tokio::main]
async fn main() -> Result<()> {
    let client = Client::connect(env::var("REDIS_URL").context("set REDIS_URL")?).await?;
    let app = Router::new().route("/users/{user}/checkout", post(checkout));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, app.with_state(client)).await?)
}

/// axum drops this future when the client disconnects.
async fn checkout(State(client): State<Client>, Path(user): Path<u64>) -> StatusCode {
    // Being dropped while waiting is harmless: it gives up the place in the queue.
    let lock = client.mutex(format!("user:{user}"));
    let guard = match lock.try_lock_for(PATIENCE).await {
        Ok(guard) => guard,
        Err(Error::Busy { .. }) => return StatusCode::CONFLICT,
        Err(error) => return unavailable(error),
    };
    // Being dropped half way through the work is not, so a task owns both the work and the guard.
    let work = tokio::spawn(async move {
        if let Err(loss) = guard.run_until_lost(charge(user)).await {
            return unavailable(loss);
        }
        // The work is done, so a failed unlock must not make the client try again.
        if let Err(error) = guard.unlock().await {
            eprintln!("{error}");
        }
        StatusCode::OK
    });
    work.await.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

fn unavailable(error: Error) -> StatusCode {
    eprintln!("{error}");
    StatusCode::SERVICE_UNAVAILABLE
}

async fn charge(user: u64) {
    println!("charging {user}");
    tokio::time::sleep(Duration::from_secs(1)).await;
    println!("charged {user}");
}

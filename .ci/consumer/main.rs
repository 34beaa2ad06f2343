//! A user's program, which `.ci/packaging.sh` builds outside the checkout.

use redisson_locks::{Client, Error, Result};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let url = std::env::args().nth(1).expect("a URL");
    // Without the feature `tls`, an encrypted URL must not lead to a plain connection.
    let encrypted = Client::builder("rediss://127.0.0.1").connect_lazily();
    assert!(matches!(encrypted, Err(Error::InvalidInput { .. })));

    let lock = Client::connect(url).await?.mutex("order:7");
    let guard = lock.try_lock().await?;
    assert!(matches!(lock.try_lock().await, Err(Error::Busy { .. })));
    guard.unlock().await
}

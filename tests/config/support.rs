use redisson_locks::{Client, ClientBuilder, Error};
use testkit::{Admin, JavaClient, JavaPeer, PATIENCE, Redis};

pub const PASSWORD: &str = "hunter2 #1";

/// A sample file, with the ports of `servers` written in.
pub fn sample(name: &str, servers: &[&Admin]) -> String {
    let path = format!("{}/tests/config/samples/{name}", env!("CARGO_MANIFEST_DIR"));
    let ports = ["${PORT}", "${SECOND_PORT}", "${THIRD_PORT}"]
        .into_iter()
        .zip(servers);
    ports.fold(
        std::fs::read_to_string(path).unwrap(),
        |text, (name, server)| text.replace(name, &server.port().to_string()),
    )
}

/// One server at `address`, and then `rest`: indented for the server section, or not for the top level.
pub fn single(address: &str, rest: &str) -> String {
    format!(
        "singleServerConfig:\n  address: {address}\n  timeout: 10000\n  connectionMinimumIdleSize: 1\n{rest}\n"
    )
}

pub async fn protected_server() -> Redis {
    Redis::builder().password(PASSWORD).start().await
}

pub fn builder(yaml: &str) -> ClientBuilder {
    ClientBuilder::from_redisson_yaml(yaml).unwrap_or_else(|error| panic!("{error}\n{yaml}"))
}

pub async fn rust(yaml: &str) -> Client {
    builder(yaml)
        .connect()
        .await
        .unwrap_or_else(|error| panic!("{error}\n{yaml}"))
}

pub async fn java(yaml: &str) -> JavaClient {
    let client = JavaPeer::shared().await.try_connect_yaml(yaml).await;
    client.unwrap_or_else(|exception| panic!("{exception}\n{yaml}"))
}

/// Each side in turn holds the lock `order`, and the other is refused.
pub async fn assert_exclusion(rust: &Client, java: &JavaClient) {
    let (ours, theirs) = (rust.mutex("order"), java.lock("order").await);
    let guard = ours.try_lock_for(PATIENCE).await.unwrap();
    assert!(
        !theirs.try_lock().await,
        "Java took the lock that Rust holds"
    );
    guard.unlock().await.unwrap();

    assert!(theirs.try_lock().await);
    let attempt = ours.try_lock().await;
    assert!(matches!(attempt, Err(Error::Busy { .. })), "{attempt:?}");
    theirs.unlock().await;
}

pub async fn assert_both_load_and_exclude(yaml: &str) -> (Client, JavaClient) {
    let (rust, java) = (rust(yaml).await, java(yaml).await);
    assert_exclusion(&rust, &java).await;
    (rust, java)
}

/// Checks that `outcome` is a refusal that has each of `parts`, and no password.
#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, Error>, parts: &[&str]) {
    let error = outcome.expect_err(&format!("a refusal with {parts:?}"));
    assert!(matches!(error, Error::InvalidInput { .. }), "{error:?}");
    let message = error.to_string();
    assert!(
        parts.iter().all(|part| message.contains(part)),
        "{message}\nlacks one of {parts:?}"
    );
    assert!(!message.contains("hunter2"), "{message}");
}

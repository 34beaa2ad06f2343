//! Both languages derive the same key and channel from any name.

use crate::support::{BEFORE_THE_POLL, Pair, asleep, is_busy};
use testkit::within;

fn odd_names() -> Vec<String> {
    let fixed = [
        "{tag}order",
        "a{b",
        "c}d",
        "e{}f",
        "{}{x}",
        " spaced out ",
        "line\r\nbreak\0nul",
        "'); return 1 --\"\\",
        "glob*?[a-z]%s",
        "заказ:注文:🔒",
    ];
    fixed
        .map(String::from)
        .into_iter()
        .chain(["long".repeat(200)])
        .collect()
}

#[tokio::test]
async fn rust_excludes_and_wakes_java_under_any_name() {
    let pair = Pair::start().await;
    for name in odd_names() {
        let java = pair.java.lock(&name).await;
        let guard = pair.rust.mutex(&name).lock().await.unwrap();
        assert!(!java.try_lock().await, "{name:?}");
        let waiter = java.lock();
        asleep(&pair.java_relay, &name).await;

        guard.unlock().await.unwrap();
        waiter.await;
        java.unlock().await;
    }
}

#[tokio::test]
async fn java_excludes_and_wakes_rust_under_any_name() {
    let pair = Pair::start().await;
    for name in odd_names() {
        let (rust, java) = (pair.rust.mutex(&name), pair.java.lock(&name).await);
        java.lock().await;
        assert!(is_busy(rust.try_lock().await), "{name:?}");
        let waiter = tokio::spawn(rust.lock());
        asleep(&pair.rust_relay, &name).await;

        java.unlock().await;
        let guard = within(
            BEFORE_THE_POLL,
            &format!("Rust is woken for {name:?}"),
            waiter,
        )
        .await;
        guard.unwrap().unwrap().unlock().await.unwrap();
    }
}

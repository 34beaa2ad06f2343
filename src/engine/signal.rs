use tokio::sync::Notify;

/// Returns once `condition` holds. Whoever makes it hold must then notify the waiters of `changed`.
pub(super) async fn until(changed: &Notify, condition: impl Fn() -> bool) {
    loop {
        let change = changed.notified();
        if condition() {
            return;
        }
        change.await;
    }
}

//! One series of tokens for both languages.

use crate::site::Site;
use crate::support::LONG_LEASE;
use testkit::Argument;

#[tokio::test]
async fn tokens_rise_across_both_languages() {
    Site::each(async |site| {
        let (rust, java) = (
            site.rust.fenced_mutex(&site.name),
            site.java.fenced_lock(&site.name).await,
        );
        for token in [1, 3, 5] {
            let guard = rust.lock().await.unwrap();
            let inner = guard.reenter().await.unwrap();
            assert_eq!(
                [guard.fencing_token(), inner.fencing_token()],
                [Some(token); 2]
            );
            assert_eq!(java.token().await, token as i64);
            inner.unlock().await.unwrap();
            guard.unlock().await.unwrap();

            assert_eq!(java.lock_and_get_token().await, token as i64 + 1);
            java.unlock().await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_rust_grant_keeps_a_counter_that_java_has_set_to_expire() {
    Site::each(async |site| {
        let (rust, java) = (
            site.rust.fenced_mutex(&site.name),
            site.java.fenced_lock(&site.name).await,
        );
        let (master, counter) = (
            site.master().await,
            format!("redisson_lock_token:{{{}}}", site.name),
        );
        java.lock().await;
        java.unlock().await;
        java.call::<bool>("expire", &[Argument::duration(LONG_LEASE)])
            .await;
        assert!(master.pttl(&counter).await > 0);

        assert_eq!(rust.lock().await.unwrap().fencing_token(), Some(2));
        assert_eq!(master.pttl(&counter).await, -1);
    })
    .await;
}

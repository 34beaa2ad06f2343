//! Spans and events, and the secrets that they must not hold.

use std::fmt::Write as _;
use std::io;
use std::sync::{Arc, Mutex, Once};

use redisson_locks::{Client, MultiLock, Owner};
use testkit::{Fault, Redis, Relay, Trigger};
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

use crate::site::Site;
use crate::support::*;

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs `work`, and gives all that was logged meanwhile, through `tracing` or `log`, by this thread and
/// by the clients that `work` makes.
pub async fn recorded<T>(work: impl Future<Output = T>) -> (T, String) {
    // `tracing` caches interest across threads, and while it has one subscriber it asks only the
    // current thread's. With two that never make up their minds, no test switches a call site off.
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let undecided = || tracing_subscriber::registry().with(dynamic_filter_fn(|_, _| false));
        undecided().init();
        std::mem::forget(tracing::Dispatch::new(undecided()));
    });
    let (log, layer) = (
        Log::default(),
        tracing_subscriber::fmt::layer().without_time(),
    );
    let writer = log.clone();
    let layer = layer
        .with_span_events(FmtSpan::NEW)
        .with_writer(move || writer.clone());
    let _recording = tracing::subscriber::set_default(tracing_subscriber::registry().with(layer));
    let output = work.await;
    let text = log.0.lock().unwrap().clone();
    (output, String::from_utf8(text).unwrap())
}

#[tokio::test]
async fn acquire_wait_renewal_loss_and_release_are_traced_with_the_locks_name() {
    let site = Site::new().await;
    let ((), log) = recorded(async {
        let held = site.lock().await.lock().await.unwrap();
        let lock = site
            .lock_on(site.relayed().watchdog_timeout(REAL_WATCHDOG))
            .await;
        let waiter = site.waiter(&lock).await;
        held.unlock().await.unwrap();
        let guard = granted(waiter).await;
        // Another thread logs a renewal, and has done so by the time that it sends the next.
        let renewal = site.relay.once(Trigger::script(), Fault::HoldRequest);
        renewal.sprung().await;
        renewal.release();
        site.relay
            .once(Trigger::script(), Fault::Error("ERR not today".into()))
            .sprung()
            .await;
        site.delete().await;
        promptly("the holder is told", guard.lost()).await;
        drop(MultiLock::all([lock]).unwrap().lock().await.unwrap());
    })
    .await;

    let lock = format!("lock={:?}", site.name);
    for words in [
        ["DEBUG", "acquire{", "acquired"],
        ["DEBUG", "acquire{", "waiting"],
        ["DEBUG", "acquire{", ":wait:"],
        ["DEBUG", "renew{", "renewed"],
        ["WARN", "a renewal failed", "not today"],
        ["WARN", "lost a lock", "no longer has the hold"],
        ["DEBUG", "release{", "released"],
        ["DEBUG", "acquire_multi{", "acquired"],
    ] {
        let has_them =
            |line: &str| line.contains(&lock) && words.iter().all(|word| line.contains(word));
        assert!(log.lines().any(has_them), "no line has {words:?}:\n{log}");
    }
}

#[tokio::test]
async fn no_log_error_or_debug_output_holds_a_password() {
    let redis = Redis::builder().password("hunter2-right").start().await;
    let relay = Relay::to(&redis);
    let address = relay.address();
    let mut shown = String::new();
    let mut show = |value: &dyn std::fmt::Debug| writeln!(shown, "{value:?}").unwrap();

    let ((), log) = recorded(async {
        let mut errors = Vec::new();
        for url in [
            format!("redis://:hunter2-wrong@{address}"),
            format!("redis://hunter2-wrong@{address}"),
            format!("redis://app:hunter2-wrong@{address}"),
            format!("redis://app:hunter2/wrong@{address}"),
            format!("http://:hunter2-wrong@{address}"),
            format!("app:hunter2-wrong@{address}"),
        ] {
            let builder = Client::builder(url);
            show(&builder);
            errors.push(builder.connect().await.unwrap_err());
        }

        let client = Client::connect(relay.url()).await.unwrap();
        let (owner, lock) = (Owner::new(), client.mutex("job"));
        let multi = MultiLock::all([lock.clone().owned_by(&owner)]).unwrap();
        let guard = multi.lock().await.unwrap();
        show(&(&client, &owner, &lock, &multi, &guard, lock.inspect().await));
        errors.push(lock.try_lock_for(ms(50)).await.unwrap_err());
        relay.refuse();
        errors.push(guard.unlock().await.unwrap_err());
        client.close().await;
        errors.push(lock.lock().await.unwrap_err());
        errors
            .iter()
            .for_each(|error| show(&(error, error.to_string())));
    })
    .await;

    assert!(
        log.contains("redisson_locks") && log.contains("fred"),
        "{log}"
    );
    let leaks = Vec::from_iter(
        log.lines()
            .chain(shown.lines())
            .filter(|line| line.contains("hunter2")),
    );
    assert!(leaks.is_empty(), "{leaks:#?}");
}

/// fred's own debug log does repeat such a reply, which is out of this crate's reach.
#[tokio::test]
async fn a_password_that_the_server_quotes_is_cut_from_the_error() {
    let site = Site::new().await;
    let quoted = "ERR unknown command 'AUTH', with args beginning with: 'hunter2'";
    site.relay
        .once(Trigger::command("AUTH"), Fault::Error(quoted.into()));
    let url = format!("redis://:hunter2@{}", site.relay.socket().address());
    let error = format!("{:?}", Client::connect(url).await.unwrap_err());
    assert!(
        error.contains("unknown command") && !error.contains("hunter2"),
        "{error}"
    );
}

#[tokio::test]
async fn a_user_who_may_not_publish_is_warned_once_and_nobody_else_is() {
    let redis = Redis::start().await;
    let muted = ["~*", "&*", "+@all", "-publish"];
    let muted = redis.add_user("app", "secret", &muted).await;
    for (url, warnings) in [(redis.url(), 0), (muted, 1)] {
        let lock = Client::connect(url).await.unwrap().mutex("job");
        let ((), log) = recorded(async {
            for _ in 0..2 {
                lock.lock().await.unwrap().unlock().await.unwrap();
            }
        })
        .await;
        assert_eq!(
            log.matches("PUBLISH was refused").count(),
            warnings,
            "{log}"
        );
    }
}

#[tokio::test]
async fn each_kind_is_traced_under_the_name_of_its_constructor() {
    let site = Site::new().await;
    let client = site.direct().connect().await.unwrap();
    let locks = [
        ("mutex", client.mutex("a")),
        ("fair_mutex", client.fair_mutex("b")),
        ("fenced_mutex", client.fenced_mutex("c")),
        ("spin_mutex", client.spin_mutex("d")),
        ("non_reentrant_mutex", client.non_reentrant_mutex("e")),
        (
            "non_reentrant_fair_mutex",
            client.non_reentrant_fair_mutex("f"),
        ),
        ("set_nx_mutex", client.set_nx_mutex("g")),
        ("group_mutex", client.group_mutex("h", ["1"])),
        ("reader", client.rw_lock("i").reader()),
        ("writer", client.rw_lock("j").writer()),
    ];
    for (kind, lock) in locks {
        let (_guard, log) = recorded(lock.try_lock()).await;
        assert!(log.contains(&format!("kind={kind:?}")), "{log}");
    }
    let (_, log) = recorded(client.expirable_semaphore("k").try_acquire(1)).await;
    assert!(log.contains(r#"kind="expirable_semaphore""#), "{log}");
}

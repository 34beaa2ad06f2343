//! Passwords from the builder, and tokens that expire.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redisson_locks::test_util::Server;
use redisson_locks::{Client, ClientBuilder, Credentials};
use testkit::{Admin, Cluster, PATIENCE, Redis, Sentinel, eventually, within};
use tokio::time::{Instant, sleep};

use crate::acl::add_user;
use crate::support::*;

/// Half of it is left for replacing a token. A call that takes an eighth of it may be joined by another.
const TOKEN_LIFE: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Default)]
enum Mood {
    #[default]
    Works,
    Fails,
    Hangs,
}

/// Issues tokens. Each is a user of its own, whose deletion drops the connections that still use it.
#[derive(Default)]
struct Issuer {
    servers: Vec<Admin>,
    mood: Mutex<Mood>,
    asked: Mutex<Vec<Instant>>,
    /// The connections that were dropped with their token.
    dropped: Mutex<Vec<String>>,
}

impl Issuer {
    fn of(servers: &[Redis]) -> Arc<Self> {
        Arc::new(Self {
            servers: servers.iter().map(|server| Admin::clone(server)).collect(),
            ..Self::default()
        })
    }

    fn serve(self: &Arc<Self>, builder: ClientBuilder) -> ClientBuilder {
        let issuer = self.clone();
        builder.credentials(move || {
            let issuer = issuer.clone();
            async move { Ok(issuer.issue().await?) }
        })
    }

    async fn issue(self: Arc<Self>) -> Result<Credentials, &'static str> {
        self.asked.lock().unwrap().push(Instant::now());
        let (user, mood) = (format!("token{}", self.asks()), *self.mood.lock().unwrap());
        match mood {
            Mood::Works => {}
            Mood::Fails => return Err("the vault is sealed"),
            Mood::Hangs => std::future::pending().await,
        }
        for server in &self.servers {
            server
                .add_user(&user, "hunter2", &["~*", "&*", "+@all"])
                .await;
        }
        tokio::spawn(self.expire(user.clone()));
        Ok(Credentials::new(user, "hunter2").valid_for(TOKEN_LIFE))
    }

    async fn expire(self: Arc<Self>, user: String) {
        sleep(TOKEN_LIFE).await;
        for server in &self.servers {
            // The test may be over, and the server gone.
            let clients = server.try_query::<String>(&["CLIENT", "LIST"]).await;
            let _ = server.try_query::<()>(&["ACL", "DELUSER", &user]).await;
            let (clients, field) = (clients.unwrap_or_default(), format!("user={user}"));
            let late = clients
                .lines()
                .filter(|line| line.split(' ').any(|own| own == field));
            self.dropped.lock().unwrap().extend(late.map(String::from));
        }
    }

    fn asks(&self) -> usize {
        self.asked.lock().unwrap().len()
    }

    async fn is_asked(&self, times: usize) {
        let before = self.asks();
        eventually("the callback is asked again", async || {
            self.asks() >= before + times
        })
        .await;
    }
}

/// A holder and a sleeping waiter outlive several tokens, and no connection is caught with an old one.
async fn tokens_are_replaced_in_time(url: &str, servers: &[Redis], master: &Redis) {
    let issuer = Issuer::of(servers);
    let client = connect(issuer.serve(Client::builder(url))).await;
    let guards = take_all(&rivals_of_every_kind(&client, &client, "kind")).await;
    let admin = connect(Client::builder(url).password("admin")).await;
    let guard = admin.mutex("order").try_lock().await.unwrap();
    let waiter = Waiter::asleep_on(master, &client.mutex("order")).await;

    issuer.is_asked(3).await;
    asleep(&[master], "order").await;
    waiter.succeeds(guard).await.unlock().await.unwrap();
    unlock_all(guards).await;
    assert_eq!(*issuer.dropped.lock().unwrap(), [""; 0]);
    // One token serves every connection.
    let asked = issuer.asked.lock().unwrap();
    assert!(asked.is_sorted_by(|earlier, later| *later - *earlier > TOKEN_LIFE / 4));
}

#[tokio::test]
async fn one_server_gets_each_new_token_on_every_connection() {
    let servers = [Redis::builder().local().password("admin").start().await];
    let url = format!("redis://{}/0", servers[0].address());
    tokens_are_replaced_in_time(&url, &servers, &servers[0]).await;
}

#[tokio::test]
async fn a_master_under_sentinel_gets_each_new_token_on_every_connection() {
    let deployment = Sentinel::builder().password("admin").down_after(PATIENCE);
    let deployment = deployment.start().await;
    let url = sentinel_url("", deployment.sentinels());
    tokens_are_replaced_in_time(&url, deployment.servers(), deployment.master().await).await;
}

#[tokio::test]
async fn a_cluster_gets_each_new_token_on_every_connection() {
    let cluster = Cluster::builder().password("admin").node_timeout(PATIENCE);
    let cluster = cluster.start().await;
    let url = cluster_url("", &cluster);
    tokens_are_replaced_in_time(&url, cluster.nodes(), cluster.owner("order").await).await;
}

#[tokio::test]
async fn a_callback_that_fails_or_hangs_is_named_and_asked_again() {
    let recovers_from = async |mood, cause: &str| {
        let servers = [Redis::builder().password("admin").start().await];
        let (issuer, address) = (Issuer::of(&servers), servers[0].address());
        let builder = issuer.serve(Client::builder(format!("redis://{address}")));
        let parts = [&address, "credentials", cause];
        *issuer.mood.lock().unwrap() = mood;
        let refused = within(PATIENCE, "connecting ends", builder.clone().connect()).await;
        assert_explains(refused, &parts);

        *issuer.mood.lock().unwrap() = Mood::Works;
        let client = connect(builder.watchdog_timeout(NEVER)).await;
        let guard = client.mutex("order").try_lock().await.unwrap();
        *issuer.mood.lock().unwrap() = mood;
        eventually("the last token runs out", async || {
            !issuer.dropped.lock().unwrap().is_empty()
        })
        .await;
        eventually("a request names the callback", async || {
            let outcome = client.mutex("order").inspect().await;
            outcome.is_err_and(|error| parts.iter().all(|part| error.to_string().contains(part)))
        })
        .await;
        let waiter = Waiter::start(&client.mutex("next"));
        issuer.is_asked(1).await;

        *issuer.mood.lock().unwrap() = Mood::Works;
        drop(waiter.wins().await);
        guard.unlock().await.unwrap();
    };
    tokio::join!(
        recovers_from(Mood::Fails, "the vault is sealed"),
        recovers_from(Mood::Hangs, "connect_timeout")
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_hangs_is_joined_by_another_before_the_token_runs_out() {
    let (server, calls) = (Server::new(), Arc::new(AtomicUsize::new(0)));
    let counted = calls.clone();
    let builder = server.builder().credentials(move || {
        let call = counted.fetch_add(1, Ordering::Relaxed);
        async move {
            if call == 1 {
                std::future::pending::<()>().await;
            }
            Ok(Credentials::new("app", format!("token{call}")).valid_for(TOKEN_LIFE))
        }
    });
    let _client = connect(builder).await;
    sleep(TOKEN_LIFE * 7 / 8).await;
    assert_eq!(calls.load(Ordering::Relaxed), 3);
}

#[tokio::test]
async fn a_token_without_a_lifetime_is_replaced_once_it_is_refused() {
    let redis = Redis::builder().password("admin").start().await;
    let token = Arc::new(Mutex::new("pw"));
    let current = token.clone();
    add_user(&redis, &["~* &* +@all"]).await;
    let builder = Client::builder(format!("redis://{}", redis.address())).credentials(move || {
        std::future::ready(Ok(Credentials::new("app", *current.lock().unwrap())))
    });
    let guard = connect(builder)
        .await
        .mutex("order")
        .try_lock()
        .await
        .unwrap();

    *token.lock().unwrap() = "rotated";
    redis
        .run(&["ACL", "SETUSER", "app", "resetpass", ">rotated"])
        .await;
    redis.run(&["CLIENT", "KILL", "USER", "app"]).await;
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn the_builders_login_replaces_the_urls_and_needs_no_escaping() {
    const PASSWORD: &str = "hunter2 @/#?%41:é";
    let redis = Redis::builder().password(PASSWORD).start().await;
    redis
        .add_user("a@b", "hunter2", &["~*", "&*", "+@all"])
        .await;
    let url = |login: &str| Client::builder(format!("redis://{login}{}", redis.address()));
    for builder in [
        url("").password(PASSWORD),
        url(":old@").password(PASSWORD),
        url("a%40b:old@").password("hunter2"),
        url("old:hunter2@").username("a@b"),
        url("old:old@").password("hunter2").username("a@b"),
    ] {
        assert!(!format!("{builder:?}").contains("hunter2"));
        let client = connect(builder).await;
        assert!(!format!("{client:?}").contains("hunter2"));
        client.mutex("order").inspect().await.unwrap();
    }
    assert!(!format!("{:?}", Credentials::new("app", "hunter2")).contains("hunter2"));
}

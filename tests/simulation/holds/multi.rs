use redisson_locks::test_util::{Content, Fate, Server, Value};
use redisson_locks::{Client, Error, Lock, LossCause, MultiLock, Owner};
use tokio::time::{sleep, timeout};

use super::{WATCHDOG, text};
use crate::ms;
use crate::route::Route;

const NAME: &str = "stock";
const COUNTER: &str = "redisson_lock_token:{stock}";

struct Masters {
    servers: [Server; 3],
    routes: [Route; 3],
    members: Vec<Lock>,
}

impl Masters {
    async fn new(kind: impl Fn(Client) -> Lock) -> Self {
        let servers = [1, 2, 3].map(Server::numbered);
        let routes = servers.each_ref().map(|server| Route::to(server, ms(2)));
        let mut members = Vec::new();
        for route in &routes {
            members.push(kind(route.client().await));
        }
        Self {
            servers,
            routes,
            members,
        }
    }

    fn all(&self) -> MultiLock {
        MultiLock::all(self.members.clone()).unwrap()
    }

    fn counters(&self) -> [Value; 3] {
        let servers = self.servers.each_ref();
        servers.map(|server| server.command(["GET", COUNTER]))
    }
}

#[tokio::test(start_paused = true)]
async fn it_outlasts_restarts_that_are_half_a_watchdog_timeout_apart() {
    let masters = Masters::new(|client| client.mutex(NAME)).await;
    let guard = masters.all().lock().await.unwrap();
    for server in masters.servers.iter().cycle().take(5) {
        server.restart_empty();
        let lost = timeout(WATCHDOG / 2, guard.lost()).await;
        assert!(lost.is_err(), "{:?}", guard.check());
    }
}

#[tokio::test(start_paused = true)]
async fn an_extension_that_too_few_masters_confirm_fails_and_loses_nothing() {
    let masters = Masters::new(|client| client.mutex(NAME)).await;
    let guard = masters.all().lock().await.unwrap();
    masters.servers[0].command(["DEL", NAME]);
    masters.routes[1].refuse_scripts_for(ms(1));
    let extended = guard.extend(WATCHDOG * 2).await;
    assert!(matches!(extended, Err(Error::Redis { .. })), "{extended:?}");
    guard.check().unwrap();
}

#[tokio::test(start_paused = true)]
async fn unlock_tells_that_too_few_masters_still_had_it() {
    let masters = Masters::new(|client| client.mutex(NAME)).await;
    let guard = masters.all().lock().await.unwrap();
    masters.servers[0].command(["DEL", NAME]);
    masters.servers[1].command(["DEL", NAME]);
    masters.routes[2].refuse_scripts_for(ms(1));
    let cause = guard.unlock().await.unwrap_err().loss_cause();
    assert_eq!(cause, Some(LossCause::Gone));
}

#[tokio::test(start_paused = true)]
async fn an_owner_reenters_while_a_master_is_away() {
    let owner = Owner::new();
    let masters = Masters::new(|client| client.mutex(NAME).owned_by(&owner)).await;
    let _outer = masters.all().lock().await.unwrap();
    masters.routes[0].refuse_scripts_for(WATCHDOG);
    masters.all().try_lock().await.unwrap().check().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_guard_that_reentered_without_a_master_gets_it_later() {
    let masters = Masters::new(|client| client.mutex(NAME)).await;
    let outer = masters.all().lock().await.unwrap();
    masters.routes[0].refuse_scripts_for(ms(1));
    let inner = outer.reenter().await.unwrap();
    sleep(WATCHDOG / 3).await;
    masters.servers[1].command(["DEL", NAME]);
    assert!(timeout(WATCHDOG, inner.lost()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn the_token_is_on_every_master_at_the_grant_and_on_one_that_is_taken_again() {
    let masters = Masters::new(|client| client.fenced_mutex(NAME)).await;
    masters.servers[1].command(["SET", COUNTER, "41"]);
    let guard = masters.all().lock().await.unwrap();
    assert_eq!(guard.fencing_token(), Some(42));
    assert_eq!(masters.counters(), ["42"; 3].map(text));

    masters.servers[0].restart_empty();
    sleep(WATCHDOG).await;
    assert_eq!(masters.counters(), ["42"; 3].map(text));
}

#[tokio::test(start_paused = true)]
async fn a_master_that_has_not_taken_the_token_does_not_count() {
    let masters = Masters::new(|client| client.fenced_mutex(NAME)).await;
    masters.servers[1].command(["SET", COUNTER, "41"]);
    masters.routes[2].except(|content| {
        let is_token = |word: &_| word == "42";
        let has_token = matches!(content, Content::Request(words) if words.iter().any(is_token));
        has_token.then(|| Fate::refused(ms(1), "OOM"))
    });
    let lock = MultiLock::majority(masters.members.clone()).unwrap();
    let guard = lock.lock().await.unwrap();
    masters.servers[0].command(["DEL", NAME]);
    timeout(WATCHDOG / 2, guard.lost()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_reentry_has_the_token_although_the_master_that_gave_it_is_away() {
    let masters = Masters::new(|client| client.fenced_mutex(NAME)).await;
    masters.servers[1].command(["SET", COUNTER, "41"]);
    let outer = masters.all().lock().await.unwrap();
    masters.routes[1].refuse_scripts_for(ms(1));
    assert_eq!(outer.reenter().await.unwrap().fencing_token(), Some(42));
}

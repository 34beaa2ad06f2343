//! The application: tasks that take locks, work and let go, in every way that the API has.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::{join_all, select_all};
use futures_util::{FutureExt, TryFutureExt};
use redisson_locks::{Error, Owner, Result};
use tokio::time::{Instant, sleep, timeout};

use super::closing::LiveGuard;
use super::disturb::{close_some, disturbed};
use super::ledger::Request;
use super::plan::{Action, COUNT, Kind, pick, up_to};
use super::target::{Held, Target, lock_of};
use super::world::{Peer, World};
use crate::ms;

struct Worker {
    world: Arc<World>,
    process: usize,
    name: String,
    /// The owner that all the workers of the process know.
    shared_owner: Owner,
    rng: Rng,
}

/// A guard that the ledger knows of.
struct Holding {
    held: Arc<Held>,
    live: Vec<LiveGuard>,
}

pub async fn run_process(world: Arc<World>, process: usize, mut rng: Rng) {
    let (plan, shared_owner) = (&world.plan, Owner::new());
    let workers = (1..=plan.workers).map(|number| {
        let worker = Worker {
            world: world.clone(),
            process,
            name: format!("p{}w{number}", process + 1),
            shared_owner: shared_owner.clone(),
            rng: rng.fork(),
        };
        tokio::spawn(worker.run())
    });
    join_all(workers).await;

    if plan.features.closes && rng.bool() {
        close_some(&world, process, &mut rng);
    }
    sleep(plan.settling()).await;
    for peer in world.peers[process].iter().filter(|_| plan.is_tidy()) {
        if let keys @ [_, ..] = &peer.traces()[..] {
            let id = peer.client.id();
            world
                .trace
                .breach(format_args!("{id} has finished, and is still in {keys:?}"));
        }
    }
}

impl Worker {
    async fn run(mut self) {
        let world = self.world.clone();
        for turn in 0..world.plan.turns {
            let rest = pick(
                &mut self.rng,
                [
                    ms(0),
                    world.plan.latency * 4,
                    world.plan.faults.last_for / 3,
                ],
            );
            if !rest.is_zero() {
                sleep(up_to(&mut self.rng, rest)).await;
            }
            let index = self.rng.usize(..world.plan.names.len());
            let target = Target::draw(&world.plan, index, &mut self.rng);
            match world.plan.names[index].kind {
                Kind::Latch => self.use_latch(&target, index).await,
                _ => self.take_turn(target, turn).await,
            }
            if self.rng.u8(..4) == 0 || world.plan.features.focus == Some(Action::Ask) {
                let name = &world.plan.names[index];
                match name.kind.is_lock() && name.server.is_some() && self.rng.bool() {
                    true => self.observe(index).await,
                    false => self.ask(index).await,
                }
            }
        }
    }

    async fn take_turn(&mut self, target: Target, turn: usize) {
        let world = self.world.clone();
        let (plan, peers) = (&world.plan, &world.peers[self.process]);
        let own_name = format!("{} in turn {turn}", self.name);
        let (owner, owner_name) = match self.rng.u8(..4) {
            0 | 1 if plan.features.owners => (
                Some(self.shared_owner.clone()),
                format!("p{}", self.process + 1),
            ),
            2 if plan.features.owners => (Some(Owner::new()), own_name),
            _ => (None, own_name),
        };
        let request = Request {
            worker: self.name.clone(),
            owner: owner_name,
            target: target.clone(),
            asked: Instant::now(),
        };
        let wait = self.draw_wait();
        self.note(format_args!(
            "as {}, waits {wait:?} for {target:?}",
            request.owner
        ));
        let take = target.take(plan, peers, owner.as_ref(), wait);
        let Some(first) = self.acquire(Action::Take, &request, wait, take).await else {
            return;
        };
        for name in target.names(plan) {
            world.trace.count(format!("grant of {:?}", name.kind));
        }
        target
            .rule
            .inspect(|rule| world.trace.count(format!("grant by {rule:?}")));

        let mut holdings = vec![first];
        let is_reentrant = target.names(plan).all(|name| name.kind.is_reentrant());
        for _ in 0..self.rng.u8(..4) {
            let held = holdings[0].held.clone();
            match (self.draw_action(), &*held) {
                (Action::Reenter, Held::Lock(guard)) if is_reentrant => {
                    self.note("re-enters");
                    let again = guard.reenter().map_ok(Held::Lock);
                    holdings.extend(
                        self.acquire(Action::Reenter, &request, Duration::ZERO, again)
                            .await,
                    );
                }
                (Action::TakeAgain, _) if is_reentrant && owner.is_some() => {
                    self.note("locks again");
                    let wait = plan.response_timeout();
                    let again = target.take(plan, peers, owner.as_ref(), wait);
                    holdings.extend(self.acquire(Action::TakeAgain, &request, wait, again).await);
                }
                (Action::Extend, _) => {
                    let lease = up_to(&mut self.rng, plan.longest_lease()).max(ms(3));
                    self.note(format_args!("extends by {lease:?}"));
                    self.call(Action::Extend, &target, held.extend(lease)).await;
                }
                _ => self.work(&target, &held).await,
            }
        }
        (1..holdings.len()).for_each(|_| world.trace.count("re-entry"));
        self.rng.shuffle(&mut holdings);
        for holding in holdings {
            self.let_go(&target, holding).await;
        }
    }

    async fn acquire(
        &mut self,
        action: Action,
        request: &Request,
        wait: Duration,
        take: impl Future<Output = Result<Held>>,
    ) -> Option<Holding> {
        let (world, process, began) = (self.world.clone(), self.process, Instant::now());
        // The guard is in the ledger before anything else can happen.
        let take = take.map_ok(|held| {
            let held = Arc::new(held);
            let peers = request.target.peers(&world.plan, &world.peers[process]);
            // A MultiLock can be held without the member of a closed client.
            if request.target.rule.is_none()
                && held.check().is_ok()
                && !matches!(*held, Held::Plain(_))
                && peers.iter().any(|peer| peer.closing.has_returned())
            {
                world.trace.breach(format_args!(
                    "{} has a valid guard of a closed client",
                    request.worker
                ));
            }
            world
                .ledger
                .lock()
                .note_grant(&world, request.clone(), &held);
            let live = peers.iter().map(|peer| peer.closing.guard()).collect();
            Holding { held, live }
        });
        let outcome = self.call(action, &request.target, take).await?;
        match &outcome {
            Err(Error::Busy { .. }) if began.elapsed() < wait => {
                self.breach("was refused before its time")
            }
            // An owner's wait may be a re-entry, which has a bound.
            Err(Error::Redis {
                is_transient: true, ..
            }) if wait == Duration::MAX && !world.plan.features.owners => {
                self.breach("gave up a wait without end")
            }
            Err(Error::Busy { .. }) => {
                let ledger = world.ledger.lock();
                ledger.check_idleness(&world, &self.name, request.asked)
            }
            _ => {}
        }
        outcome.ok()
    }

    async fn work(&mut self, target: &Target, held: &Held) {
        let plan = &self.world.plan;
        let longest = match plan.features.long_holds && self.rng.bool() {
            true => plan.watchdog() * 3 / 2,
            false => plan.latency * 6,
        };
        let time = up_to(&mut self.rng, longest);
        // Some work stops when it is told to, and some does not.
        let is_told = match self.rng.bool() {
            true => timeout(time, held.lost()).await.is_ok(),
            false => sleep(time).map(|()| false).await,
        };
        match held.check() {
            Ok(()) if is_told => self.breach("was told of a loss, and its guard is valid"),
            Ok(()) => {}
            Err(error) => {
                self.world.trace.count("loss");
                self.note(&error);
                self.judge(target, &error);
            }
        }
        self.world.ledger.lock().check(&self.world);
    }

    async fn let_go(&mut self, target: &Target, Holding { held, live }: Holding) {
        let world = self.world.clone();
        // Whichever way it goes, the guard counts as live until the library has it.
        let give_up = |world: &World, busy_for| {
            drop(live);
            world.ledger.lock().note_busy_for(busy_for);
            Arc::into_inner(held).unwrap()
        };
        match self.rng.u8(..6) {
            0 if world.plan.features.leaving => {
                self.note("leaves its guard to expire");
                give_up(&world, world.plan.longest_lease()).leave();
            }
            0..=2 => {
                self.note("drops its guard");
                drop(give_up(&world, Duration::ZERO));
            }
            _ => {
                self.note("unlocks");
                let unlock = async { give_up(&world, Duration::ZERO).release().await };
                self.call(Action::Unlock, target, unlock).await;
                world.ledger.lock().note_busy_for(Duration::ZERO);
            }
        }
    }

    /// Sends a request that takes nothing: a read, or a change that finds nothing to do.
    async fn ask(&mut self, index: usize) {
        let world = self.world.clone();
        let name = &world.plan.names[index];
        let target = Target::whole(&world.plan, index);
        let client = self.peers(&target)[0].client.clone();
        self.note("asks");
        let request = async {
            match name.kind {
                Kind::Latch => client.count_down_latch(name.key).count().await.map(drop),
                kind if kind.is_lock() => lock_of(&client, name, target.claims[0].1)
                    .inspect()
                    .await
                    .map(drop),
                _ => client
                    .semaphore(name.key)
                    .try_set_permits(COUNT)
                    .await
                    .map(drop),
            }
        };
        self.call(Action::Ask, &target, request).await;
    }

    /// Waits until a lock that is on one server is free.
    async fn observe(&mut self, index: usize) {
        let world = self.world.clone();
        let (name, target) = (&world.plan.names[index], Target::whole(&world.plan, index));
        let lock = lock_of(&self.peers(&target)[0].client, name, target.claims[0].1);
        let (wait, began) = (self.draw_wait(), Instant::now());
        self.note(format_args!("waits {wait:?} until {name:?} is free"));
        let free = lock.try_wait_until_free_for(wait);
        match self.call(Action::Ask, &target, free).await {
            Some(Ok(())) => {
                world.trace.count("wait until free");
                if world.ledger.lock().has_been_held(&world.plan, index, began) {
                    self.breach("found a lock free that was held all along");
                }
            }
            Some(Err(Error::Busy { .. })) if began.elapsed() < wait => {
                self.breach("stopped observing before its time")
            }
            _ => return,
        }
        world
            .ledger
            .lock()
            .check_idleness(&world, &self.name, began);
    }

    async fn use_latch(&mut self, target: &Target, index: usize) {
        let world = self.world.clone();
        let name = &world.plan.names[index];
        let latch = self.peers(target)[0].client.count_down_latch(name.key);
        match self.rng.bool() {
            true => {
                self.note("counts down");
                world.ledger.lock().count_downs[index].1 += 1;
                let outcome = self.call(Action::Ask, target, latch.count_down()).await;
                let (confirmed, possible) = &mut world.ledger.lock().count_downs[index];
                match outcome {
                    Some(Ok(_)) => *confirmed += 1,
                    None | Some(Err(Error::OutcomeUnknown { .. })) => {}
                    Some(Err(_)) => *possible -= 1,
                }
            }
            false => {
                let wait = self.draw_wait();
                self.note(format_args!("waits {wait:?} for the latch"));
                if let Some(Ok(())) = self
                    .call(Action::Take, target, latch.try_wait_for(wait))
                    .await
                {
                    world.trace.count("grant of Latch");
                    let ledger = world.ledger.lock();
                    if ledger.count_downs[index].1 < COUNT && !ledger.counters_are_open {
                        self.breach("passed a latch that is shut");
                    }
                }
            }
        }
    }

    /// Runs one future of the library. `None` if it was dropped.
    async fn call<T: Debug>(
        &mut self,
        action: Action,
        target: &Target,
        future: impl Future<Output = Result<T>>,
    ) -> Option<Result<T>> {
        let world = self.world.clone();
        let grace = match world.plan.is_calm() {
            true => world.plan.settling(),
            false => world.plan.response_timeout() * 8,
        };
        let peers = target.peers(&world.plan, &world.peers[self.process]);
        let overdue = select_all(
            peers
                .iter()
                .map(|peer| Box::pin(peer.closing.overdue(grace))),
        );
        let outcome = tokio::select! {
            biased;
            outcome = disturbed(&world, self.process, action, &mut self.rng, future) => outcome,
            _ = overdue => {
                self.breach("goes on waiting after `close`");
                None
            }
        };
        match &outcome {
            None => self.note("dropped the future"),
            Some(Ok(value)) => self.note(format_args!("got {value:?}")),
            Some(Err(error)) => {
                self.note(format_args!("got: {error}"));
                self.judge(target, error);
            }
        }
        world.ledger.lock().check(&world);
        outcome
    }

    /// Checks that something in the run explains the error.
    fn judge(&self, target: &Target, error: &Error) {
        let plan = &self.world.plan;
        let is_closed = self
            .peers(target)
            .iter()
            .any(|peer| peer.closing.has_begun());
        let features = &plan.features;
        let is_explained = match error {
            Error::Busy { .. } => true,
            Error::Closed { .. } => is_closed,
            Error::Lost { .. } => {
                // An owner can enter a hold that another of its turns took, on other terms.
                let mut peers = self.world.peers[self.process].iter();
                let shares = features.owners
                    && (features.fixed_leases || peers.any(|peer| peer.closing.has_begun()));
                is_closed || !plan.is_calm() || target.lease.is_some() || shares
            }
            Error::InvalidInput { .. } => {
                features.owners && target.names(plan).any(|name| !name.kind.is_reentrant())
            }
            _ => !plan.is_calm(),
        };
        if !is_explained {
            self.breach(format_args!("had no reason to get: {error}"));
        }
    }

    fn draw_action(&mut self) -> Action {
        use Action::*;
        let focus = self.world.plan.features.focus.filter(|_| self.rng.bool());
        focus.unwrap_or(pick(
            &mut self.rng,
            [Reenter, TakeAgain, Extend, Work, Work, Work],
        ))
    }

    fn draw_wait(&mut self) -> Duration {
        match self.rng.u8(..6) {
            0 => Duration::ZERO,
            1 => up_to(&mut self.rng, self.world.plan.latency * 20),
            2 => up_to(&mut self.rng, self.world.plan.watchdog()),
            _ => Duration::MAX,
        }
    }

    fn peers(&self, target: &Target) -> Vec<&Peer> {
        target.peers(&self.world.plan, &self.world.peers[self.process])
    }

    fn note(&self, what: impl std::fmt::Display) {
        self.world.trace.note(format_args!("{} {what}", self.name));
    }

    fn breach(&self, what: impl std::fmt::Display) {
        self.world
            .trace
            .breach(format_args!("{} {what}", self.name));
    }
}

impl Debug for Holding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a guard, with the token {:?}", self.held.token())
    }
}

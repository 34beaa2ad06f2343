//! Every hold of a run, and the rules that they must keep together.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::Instant;

use super::plan::{COUNT, Kind, Name, Plan};
use super::target::{Claim, Held, Rule, Target};
use super::world::World;
use crate::ms;

/// Under the 5 s after which a waiter that was not woken looks again, and over the time for which
/// the notice of a writer that has gone keeps readers out.
const LONGEST_IDLE: Duration = ms(3500);

#[derive(Default)]
pub struct Ledger {
    holds: Vec<Hold>,
    restarts: Vec<(usize, Instant)>,
    /// From when nothing that was granted so far stands in a waiter's way, once it has no guard.
    busy_until: Option<Instant>,
    /// For each latch, the count-downs that have been confirmed, and those that may have run.
    pub count_downs: [(u32, u32); 2],
    /// Whether the run has opened its latches and made up for lost permits.
    pub counters_are_open: bool,
}

/// Who asked for what.
#[derive(Clone)]
pub struct Request {
    pub worker: String,
    /// Equal for holds that may enter each other.
    pub owner: String,
    pub target: Target,
    pub asked: Instant,
}

struct Hold {
    request: Request,
    /// When its owner first asked for anything, since this may have entered an earlier hold.
    since: Instant,
    granted: Instant,
    guard: Weak<Held>,
    token: Option<u64>,
    was_lost: bool,
}

impl Ledger {
    pub fn note_restart(&mut self, server: usize) {
        self.restarts.push((server, Instant::now()));
    }

    pub fn note_busy_for(&mut self, time: Duration) {
        self.busy_until = self.busy_until.max(Some(Instant::now() + time));
    }

    pub fn note_grant(&mut self, world: &World, request: Request, guard: &Arc<Held>) {
        self.check_idleness(world, &request.worker, request.asked);
        self.note_busy_for(request.target.minimum_hold);
        let kin = self
            .holds
            .iter()
            .filter(|hold| hold.request.owner == request.owner);
        let mut hold = Hold {
            since: kin.map(|hold| hold.since).fold(request.asked, Instant::min),
            request,
            granted: Instant::now(),
            guard: Arc::downgrade(guard),
            token: guard.token(),
            was_lost: false,
        };
        let names = || hold.request.target.names(&world.plan);
        if names().any(|name| name.kind == Kind::Fenced) != hold.token.is_some() {
            let (worker, token) = (&hold.request.worker, hold.token);
            world
                .trace
                .breach(format_args!("{worker} has the token {token:?}"));
        }
        match hold.is_valid() {
            true => self.check_against_the_past(world, &hold),
            // It may be older than holds that are in the ledger already.
            false => hold.token = None,
        }
        self.holds.push(hold);
        self.check(world);
    }

    /// Checks the holds that there are now.
    pub fn check(&mut self, world: &World) {
        let World { plan, trace, .. } = world;
        for hold in &mut self.holds {
            let is_valid = hold.is_valid();
            if is_valid && hold.was_lost {
                trace.breach(format_args!(
                    "{}'s lost hold came back",
                    hold.request.worker
                ));
            }
            hold.was_lost = !is_valid;
        }
        let valid = Vec::from_iter(self.holds.iter().filter(|hold| !hold.was_lost));

        for (position, a) in valid.iter().enumerate() {
            for b in &valid[..position] {
                for name in a.contested_with(b, plan) {
                    match self.excuses(plan, name, a, b) || self.excuses(plan, name, b, a) {
                        true => trace.count("overlap after a restart"),
                        false => trace.breach(format_args!(
                            "{} and {} both hold {name:?}",
                            a.request.worker, b.request.worker
                        )),
                    }
                }
            }
        }

        for (index, name) in plan.names.iter().enumerate() {
            let permits = valid
                .iter()
                .map(|hold| match hold.request.target.claims[..] {
                    [(of, Claim::Permits(count))] if of == index => count,
                    _ => 0,
                });
            let is_excused = match name.kind {
                Kind::Semaphore => {
                    self.restarts_of(name).next().is_some()
                        || self.counters_are_open && !plan.is_calm()
                }
                _ => valid
                    .iter()
                    .any(|hold| self.excuses(plan, name, hold, hold)),
            };
            if permits.sum::<u32>() > COUNT && !is_excused {
                trace.breach(format_args!("too many permits of {name:?} are held"));
            }
        }
    }

    /// Checks that a wait which has just ended did not sleep while everything was free.
    pub fn check_idleness(&self, world: &World, worker: &str, asked: Instant) {
        let idle = self
            .busy_until
            .map_or(asked, |until| until.max(asked))
            .elapsed();
        let is_all_free = self.holds.iter().all(|hold| hold.guard.strong_count() == 0);
        if world.plan.is_calm() && is_all_free && idle > LONGEST_IDLE {
            world.trace.breach(format_args!(
                "{worker} waited for {idle:?} with nothing held"
            ));
        }
    }

    /// Whether one guard has had a lock ever since `time`. A MultiLock need not have every member, and
    /// a writer does not observe readers.
    pub fn has_been_held(&self, plan: &Plan, index: usize, time: Instant) -> bool {
        let has_it = |hold: &Hold| {
            let Target { claims, rule, .. } = &hold.request.target;
            rule.is_none() && claims[0].0 == index && claims[0].1 != Claim::Read
        };
        let mut holds = self.holds.iter();
        self.restarts_of(&plan.names[index]).next().is_none()
            && holds.any(|hold| has_it(hold) && hold.granted < time && hold.is_valid())
    }

    pub fn restarts_of(&self, name: &Name) -> impl Iterator<Item = Instant> {
        let restarts = self
            .restarts
            .iter()
            .filter(|(server, _)| name.is_on(*server));
        restarts.map(|(_, time)| *time)
    }

    /// Tokens rise, and a minimum hold keeps rivals out even when its guard has gone.
    fn check_against_the_past(&self, world: &World, new: &Hold) {
        for old in &self.holds {
            for name in old.contested_with(new, &world.plan) {
                let since = old.since.min(new.since);
                if self.restarts_of(name).any(|restart| restart >= since) {
                    continue;
                }
                let (earlier, later) = (&old.request.worker, &new.request.worker);
                if old.token.is_some() && old.token >= new.token {
                    world.trace.breach(format_args!(
                        "{later}'s token {:?} is not above {earlier}'s {:?}",
                        new.token, old.token
                    ));
                }
                if old.request.asked.elapsed() + ms(2) < old.request.target.minimum_hold {
                    world
                        .trace
                        .breach(format_args!("{later} entered in {earlier}'s minimum hold"));
                }
            }
        }
    }

    /// Whether docs/guarantees.md lets `hold` be valid beside `rival`: its masters have lost their
    /// data, and it has had less than a lease to find out.
    fn excuses(&self, plan: &Plan, name: &Name, hold: &Hold, rival: &Hold) -> bool {
        let restarts = Vec::from_iter(self.restarts_of(name).filter(|time| *time >= hold.since));
        let needs_all =
            |hold: &Hold| name.server.is_none() && hold.request.target.rule == Some(Rule::All);
        // A member that is out of reach uses up the margin, unless half are left and the rival needs all.
        let has_margin = needs_all(hold)
            && hold.since == hold.request.asked
            && (!plan.has_bad_network() || plan.servers > 2 && needs_all(rival));
        restarts.len() > usize::from(has_margin)
            && restarts
                .iter()
                .any(|time| time.elapsed() <= plan.longest_lease())
    }
}

impl Hold {
    fn is_valid(&self) -> bool {
        self.guard
            .upgrade()
            .is_some_and(|guard| guard.check().is_ok())
    }

    /// The names that the two may not hold together.
    fn contested_with<'a>(&self, other: &Self, plan: &'a Plan) -> Vec<&'a Name> {
        let (ours, theirs) = (&self.request, &other.request);
        let contested = ours.target.claims.iter().filter(|(name, claim)| {
            let mut claims = theirs.target.claims.iter();
            ours.owner != theirs.owner
                && claims.any(|(of, rival)| of == name && claim.excludes(*rival))
        });
        contested.map(|(name, _)| &plan.names[*name]).collect()
    }
}

//! One field in Redis, and what the client knows of it. It is a [`Claim`] while it is asked for, and
//! a [`Hold`] from its grant to its last release.

mod claim;
pub(crate) mod lease;
mod origin;
mod schedule;
mod validity;
mod watchdog;

use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(super) use self::claim::Claim;
pub(super) use self::origin::{Origin, log_in};
use self::schedule::Schedule;
use self::validity::Validity;
use self::watchdog::CloseOnDrop;
use super::lifecycle::{About, Answered, Ledger};
use super::meter;
use crate::protocol::{Effect, Kind, Primitive, wrote};
use crate::transport::{Backing, Failure, FailureKind, Request, keeper};
use crate::{Error, LossCause, Result};

#[derive(Debug, Clone, Copy)]
pub(crate) struct EngineSettings {
    pub(crate) watchdog_timeout: Duration,
    pub(crate) renewal_cap: Option<Duration>,
    pub(crate) fair_wait_timeout: Duration,
}

/// What the holds of one client share.
pub(crate) struct Holds {
    pub(super) ledger: Arc<Ledger>,
    pub(crate) settings: EngineSettings,
    pub(super) schedule: Arc<Schedule>,
    /// Where the grid of renewal times begins.
    started: Instant,
}

/// One lock on one client.
#[derive(Clone)]
pub(crate) struct Target {
    pub(super) holds: Arc<Holds>,
    pub(super) primitive: Arc<dyn Primitive>,
}

pub(super) struct Hold {
    pub(super) target: Target,
    number: u64,
    /// Microseconds from the client's start, which take half the room of an `Instant`.
    granted: u64,
    state: Mutex<State>,
}

/// A grant that Redis has confirmed.
pub(super) struct Grant {
    pub(super) sent: Instant,
    pub(super) lease: Duration,
    pub(super) backing: Backing,
    pub(super) token: Option<u64>,
}

struct State {
    validity: Validity,
    loss: Option<LossCause>,
    /// The entries whose guards are alive. At zero the hold has ended, for good.
    guards: u32,
    /// Those among them that have no fixed lease.
    watched: u32,
    /// The entries that were left to expire.
    abandoned: u32,
    /// `None` while a renewal is in flight.
    next_renewal: Option<Instant>,
    /// The hold's place in the watchdog's schedule.
    scheduled: Option<Instant>,
    /// `None` until a caller has the hold.
    taken_at: Option<&'static Location<'static>>,
    extras: Option<Box<Extras>>,
}

/// What most holds never have.
#[derive(Default)]
struct Extras {
    token: Option<u64>,
    renew_until: Option<Instant>,
    /// The end of the minimum hold.
    taken_until: Option<Instant>,
    last_failure: Option<Failure>,
    ended: Option<CancellationToken>,
    /// Made by the first re-entry.
    turn: Option<Arc<tokio::sync::Mutex<()>>>,
    /// The span of the code that took the hold.
    span: Option<Box<tracing::Span>>,
    /// Whether a warning has named it as what a waiter of the same client waits for.
    has_warned: bool,
}

impl Holds {
    pub(super) fn start(ledger: Arc<Ledger>, settings: EngineSettings) -> Arc<Self> {
        let schedule = Arc::<Schedule>::default();
        let client = CloseOnDrop {
            schedule: schedule.clone(),
            closed: ledger.closed.clone(),
        };
        let watchdog = watchdog::run(client.clone(), ledger.transport.doubts());
        ledger.transport.keeper().spawn(watchdog);
        ledger.runtime.spawn(async move {
            let client = client;
            client.closed.cancelled().await;
        });
        let started = Instant::now();
        Arc::new(Self {
            ledger,
            settings,
            schedule,
            started,
        })
    }
}

impl Target {
    pub(crate) fn name(&self) -> &Arc<str> {
        self.primitive.name()
    }

    pub(crate) fn kind(&self) -> &'static Kind {
        self.primitive.kind()
    }

    pub(super) fn ledger(&self) -> &Arc<Ledger> {
        &self.holds.ledger
    }

    pub(super) fn about(&self) -> About<'_> {
        self.ledger().about(self.name())
    }

    pub(super) fn watchdog_timeout(&self) -> Duration {
        self.holds.settings.watchdog_timeout
    }

    pub(super) fn field(&self, number: u64) -> String {
        let (id, suffix) = (&self.ledger().id, self.kind().field_suffix);
        [id, ":", itoa::Buffer::new().format(number), suffix].concat()
    }

    /// How much of a lease others cannot cut short.
    fn reliable_part(&self, lease: Duration) -> Duration {
        match self.kind().shares_ttl {
            true => lease.min(self.watchdog_timeout()),
            false => lease,
        }
    }

    fn renewal_time(&self, sent: Instant) -> Instant {
        lease::renewal_time(self.holds.started, sent, self.watchdog_timeout())
    }
}

impl Hold {
    /// A hold with one entry.
    pub(super) fn new(target: Target, number: u64, grant: Grant, is_watched: bool) -> Arc<Self> {
        let (sent, token) = (grant.sent, grant.token);
        let renewal_cap = target.holds.settings.renewal_cap;
        let renew_until = renewal_cap.and_then(|cap| sent.checked_add(cap));
        let extras = || Extras {
            token,
            renew_until,
            ..Extras::default()
        };
        let state = State {
            validity: Validity::new(target.reliable_part(grant.lease), grant),
            loss: None,
            guards: 1,
            watched: is_watched.into(),
            abandoned: 0,
            next_renewal: Some(target.renewal_time(sent)),
            scheduled: None,
            taken_at: None,
            extras: (token.is_some() || renew_until.is_some()).then(|| Box::new(extras())),
        };
        let granted = sent.saturating_duration_since(target.holds.started);
        let hold = Arc::new(Self {
            target,
            number,
            granted: granted.as_micros() as u64,
            state: Mutex::new(state),
        });
        hold.update(|_| ());
        // The watchdog may have gone through the schedule just before the hold was on it.
        if hold.state.lock().validity.is_in_doubt() {
            hold.update(|_| ());
        }
        hold
    }

    pub(super) fn field(&self) -> String {
        self.target.field(self.number)
    }

    pub(super) fn granted(&self) -> Instant {
        self.target.holds.started + Duration::from_micros(self.granted)
    }

    /// Requests that write the count go one at a time, so that the last one written is the latest.
    /// A renewal writes no count, and so can never hold up a release.
    pub(super) async fn turn(&self) -> Option<OwnedMutexGuard<()>> {
        let turn = self.state.lock().extra(|extras| extras.turn.clone())?;
        Some(turn.lock_owned().await)
    }

    pub(super) fn check(self: &Arc<Self>) -> Result<()> {
        self.loss().map_or(Ok(()), |loss| Err(self.error(loss)))
    }

    /// Reads the clock itself, so it is right even when the watchdog has not had its turn.
    pub(super) fn loss(self: &Arc<Self>) -> Option<LossCause> {
        let state = self.state.lock();
        if state.loss.is_some() || Instant::now() < state.validity.deadline() {
            return state.loss;
        }
        drop(state);
        self.update(|state| state.loss)
    }

    /// For `Debug`, which may run inside a subscriber, where the warning of a loss would be dropped. So it
    /// records none.
    pub(super) fn looks_held(&self) -> bool {
        let state = self.state.lock();
        state.loss.is_none() && Instant::now() < state.validity.deadline()
    }

    pub(super) fn error(&self, loss: LossCause) -> Error {
        let (state, about) = (self.state.lock(), self.target.about());
        match (loss, state.last_failure()) {
            (LossCause::RenewalFailed | LossCause::MasterInDoubt, Some(failure)) => {
                about.lost(loss, format_args!("{loss} ({failure})"))
            }
            _ => about.lost(loss, loss),
        }
    }

    pub(super) fn lose(self: &Arc<Self>, loss: LossCause) {
        self.update(|state| self.record(state, loss));
    }

    pub(super) fn has_guards(&self) -> bool {
        self.state.lock().guards > 0
    }

    /// The count that Redis should have.
    pub(super) fn count(&self) -> u32 {
        let state = self.state.lock();
        state.guards.saturating_add(state.abandoned)
    }

    /// Until when it can be relied on, and until when Redis keeps it at least.
    pub(super) fn deadline_and_expiry(&self) -> (Instant, Instant) {
        let validity = &self.state.lock().validity;
        (validity.deadline(), validity.lease_end())
    }

    pub(super) fn token(&self) -> Option<u64> {
        self.state.lock().extra(|extras| extras.token)
    }

    pub(super) fn raise_token(&self, token: u64) {
        let mut state = self.state.lock();
        state.extras().token = state.extras().token.max(Some(token));
    }

    /// Cancelled once the hold is lost or has no guard left.
    pub(super) fn ended(self: &Arc<Self>) -> CancellationToken {
        let (is_first, ended) = self.update(|state| {
            let ended = &mut state.extras().ended;
            (ended.is_none(), ended.get_or_insert_default().clone())
        });
        if is_first {
            let timer = watchdog::mind_deadline(Arc::downgrade(self));
            let timer = ended.clone().run_until_cancelled_owned(timer);
            keeper::spawn_logging_here(&self.target.ledger().runtime, timer.map(drop));
        }
        ended
    }

    /// Adds an entry that Redis has yet to confirm. Returns false if the hold has ended.
    pub(super) fn enter(self: &Arc<Self>) -> Result<bool> {
        let entered = self.update(|state| match state.loss {
            _ if state.guards == 0 => Ok(false),
            Some(loss) => Err(loss),
            None => {
                state.guards = state.guards.saturating_add(1);
                state.extras().turn.get_or_insert_default();
                Ok(true)
            }
        });
        entered.map_err(|loss| self.error(loss))
    }

    /// Notes that one entry has begun or ceased to want the watchdog.
    pub(super) fn watch(self: &Arc<Self>, is_watched: bool) {
        let change = if is_watched { 1 } else { -1 };
        self.update(|state| state.watched = state.watched.saturating_add_signed(change));
    }

    pub(super) fn renew_no_longer_than(self: &Arc<Self>, limit: Instant) {
        self.update(|state| {
            let own = state.extras().renew_until.get_or_insert(limit);
            *own = limit.min(*own);
        });
    }

    pub(super) fn stay_taken_until(&self, end: Instant) {
        let mut state = self.state.lock();
        state.extras().taken_until = state.extras().taken_until.max(Some(end));
    }

    pub(super) fn minimum_time_left(&self) -> Duration {
        let end = self.state.lock().extra(|extras| extras.taken_until);
        end.map_or(Duration::ZERO, |end| {
            end.saturating_duration_since(Instant::now())
        })
    }

    /// Ends one entry. Says whether that leaves none in Redis, and whether the hold had been lost.
    pub(super) fn exit(
        self: &Arc<Self>,
        is_watched: bool,
        abandon: bool,
    ) -> (bool, Option<LossCause>) {
        self.update(|state| {
            state.guards = state.guards.saturating_sub(1);
            state.watched = state.watched.saturating_sub(is_watched.into());
            state.abandoned = state.abandoned.saturating_add(abandon.into());
            (state.guards == 0 && state.abandoned == 0, state.loss)
        })
    }

    /// Applies the answer to a request that raised the TTL to `lease`, and says whether the field was there.
    pub(super) fn confirm(
        self: &Arc<Self>,
        answered: Answered<Effect>,
        lease: Duration,
    ) -> Result<bool, Failure> {
        let answer = answered.inspect_err(|failure| match failure.kind {
            FailureKind::WrongType => self.lose(LossCause::Gone),
            FailureKind::Closed => self.lose(LossCause::Closed),
            _ => {}
        })?;
        let (target, is_applied, sent) = (&self.target, answer.value.applied, answer.sent);
        self.update(|state| {
            if !is_applied {
                return self.record(state, LossCause::Gone);
            }
            let reliable = target.reliable_part(lease);
            state.validity.add(sent, lease, reliable, answer.backing);
            if let Some(extras) = &mut state.extras {
                extras.last_failure = None;
            }
            if lease >= target.watchdog_timeout() || state.next_renewal.is_none() {
                state.next_renewal = Some(target.renewal_time(sent));
            }
        });
        Ok(is_applied)
    }

    pub(super) fn renewal(&self, lease: Duration) -> Request {
        let request = self.target.primitive.renew(&self.field(), lease);
        request.acknowledged_if(wrote)
    }

    /// The watchdog's visit. Gives the lease of a renewal, if one is due.
    fn visit(self: &Arc<Self>, now: Instant) -> Option<Duration> {
        self.update(|state| {
            let due = state.renewal_due(now).filter(|due| *due <= now)?;
            state.next_renewal = None;
            let rest = state.validity.lease_end().saturating_duration_since(now);
            let asserted = state
                .validity
                .needs_asserting()
                .then_some(rest.max(lease::MIN_LEASE));
            let watched = state.is_watched_at(due);
            asserted.max(watched.then_some(self.target.watchdog_timeout()))
        })
    }

    fn retry_renewal(self: &Arc<Self>, failure: Failure, at: Instant) {
        self.update(|state| {
            if state.is_live() && state.last_failure().is_none() {
                tracing::warn!(lock = ?self.target.name(), %failure, "a renewal failed, and will be retried");
            }
            state.extras().last_failure = Some(failure);
            state.next_renewal = Some(state.next_renewal.map_or(at, |next| next.min(at)));
        });
    }

    /// Every change passes through here. A deadline that has passed is noticed first, so that no
    /// late reply can bring a hold back; afterwards the schedule and the signal are made to agree.
    fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let now = Instant::now();
        if now >= state.validity.deadline() {
            let loss = state.why_expired();
            self.record(&mut state, loss);
        }
        let output = change(&mut state);

        let visit = state.is_live().then(|| {
            let (due, deadline) = (state.renewal_due(now), state.validity.deadline());
            due.map_or(deadline, |due| due.min(deadline))
        });
        let previous = std::mem::replace(&mut state.scheduled, visit);
        // A visit that is due already must set the alarm again, even if its time has not changed.
        let has_moved = previous != visit || visit.is_some_and(|visit| visit <= now);
        if has_moved && !self.target.holds.schedule.reschedule(self, previous, visit) {
            self.record(&mut state, LossCause::Closed);
        }
        let ended = state.extra(|extras| extras.ended.clone().filter(|_| !state.is_live()));
        drop(state);
        ended.inspect(CancellationToken::cancel);
        output
    }

    fn record(&self, state: &mut State, loss: LossCause) {
        if state.is_live() {
            state.loss = Some(loss);
            self.report_in(state, loss);
        }
    }

    pub(super) fn report(&self, loss: LossCause) {
        self.report_in(&self.state.lock(), loss);
    }

    fn report_in(&self, state: &State, loss: LossCause) {
        let span = state.extra(|extras| extras.span.as_deref().cloned());
        let (target, taken_at) = (self.target.clone(), state.taken_at);
        log_in(span, self.target.ledger(), move || {
            let server = target.ledger().transport.layout();
            let taken_at = taken_at.map(tracing::field::display);
            tracing::warn!(lock = ?target.name(), %server, cause = %loss, taken_at, "lost a lock");
        });
        meter::count_loss(self.target.kind().label, loss.label());
    }
}

impl State {
    fn extra<T>(&self, read: impl FnOnce(&Extras) -> Option<T>) -> Option<T> {
        self.extras.as_deref().and_then(read)
    }

    fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    fn is_live(&self) -> bool {
        self.guards > 0 && self.loss.is_none()
    }

    fn last_failure(&self) -> Option<&Failure> {
        self.extras.as_ref()?.last_failure.as_ref()
    }

    fn is_capped_at(&self, time: Instant) -> bool {
        let cap = self.extra(|extras| extras.renew_until);
        cap.is_some_and(|cap| time > cap)
    }

    fn is_watched_at(&self, time: Instant) -> bool {
        self.watched > 0 && !self.is_capped_at(time)
    }

    fn renewal_due(&self, now: Instant) -> Option<Instant> {
        let mut due = self.next_renewal.filter(|_| self.is_live())?;
        if self.last_failure().is_none() && self.validity.is_in_doubt() {
            due = due.min(now);
        }
        (self.is_watched_at(due) || self.validity.needs_asserting()).then_some(due)
    }

    fn why_expired(&self) -> LossCause {
        if self.validity.is_cut_short() {
            LossCause::MasterInDoubt
        } else if self.watched == 0 && !self.validity.is_partial() {
            LossCause::LeaseEnded
        } else if self.next_renewal.is_some_and(|due| self.is_capped_at(due)) {
            LossCause::RenewalCapped
        } else {
            LossCause::RenewalFailed
        }
    }
}

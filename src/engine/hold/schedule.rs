//! When each live hold of a client next needs the watchdog.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::Hold;
use crate::LossCause;

/// How long the index outlasts its last use.
const INDEX_LIFE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(in crate::engine) struct Schedule {
    agenda: Mutex<Agenda>,
    advanced: Notify,
}

#[derive(Default)]
struct Agenda {
    /// By time and by the hold's number.
    visits: BTreeMap<(Instant, u64), Weak<Hold>>,
    /// When the visitor will wake by itself. Visits that come and go before then never disturb it.
    alarm: Option<Instant>,
    is_closed: bool,
    /// Kept only while holds are being looked for, so that it costs nothing otherwise.
    index: Option<Index>,
}

struct Index {
    /// By label and by number.
    holds: BTreeMap<(u64, u64), Weak<Hold>>,
    last_used: Instant,
}

impl Schedule {
    /// Returns false if there is no visitor any more.
    pub(super) fn reschedule(
        &self,
        hold: &Arc<Hold>,
        from: Option<Instant>,
        to: Option<Instant>,
    ) -> bool {
        let (mut agenda, number) = (self.agenda.lock(), hold.number);
        if let Some(from) = from {
            agenda.visits.remove(&(from, number));
        }
        let place = to.filter(|_| !agenda.is_closed);
        if let Some(Index { holds, .. }) = &mut agenda.index {
            match (from, place) {
                (Some(_), Some(_)) => {}
                (_, Some(_)) => drop(holds.insert((hold.label(), number), Arc::downgrade(hold))),
                (_, None) => drop(holds.remove(&(hold.label(), number))),
            }
        }
        let Some(to) = place else {
            return to.is_none();
        };
        agenda.visits.insert((to, number), Arc::downgrade(hold));
        if agenda.alarm.is_none_or(|alarm| to < alarm) {
            agenda.alarm = Some(to);
            self.advanced.notify_one();
        }
        true
    }

    /// Waits until some visits may be due. They stay on the schedule until the visitor moves them, so
    /// that [`all`](Self::all) never misses one.
    pub(super) async fn due(&self) -> Vec<Arc<Hold>> {
        loop {
            let alarm = self.agenda.lock().alarm;
            match alarm {
                None => self.advanced.notified().await,
                Some(alarm) if timeout_at(alarm, self.advanced.notified()).await.is_err() => break,
                Some(_) => {}
            }
        }
        let mut agenda = self.agenda.lock();
        let last = (Instant::now(), u64::MAX);
        let mut later = agenda
            .visits
            .range((Bound::Excluded(last), Bound::Unbounded));
        agenda.alarm = later.next().map(|((visit, _), _)| *visit);
        agenda
            .index
            .take_if(|index| index.last_used.elapsed() > INDEX_LIFE);
        let due = agenda.visits.range(..=last);
        due.filter_map(|(_, hold)| hold.upgrade()).collect()
    }

    /// Of the holds on the schedule that have this label, the one with the highest number.
    pub(super) fn newest_with(&self, label: u64) -> Option<Arc<Hold>> {
        let Agenda { visits, index, .. } = &mut *self.agenda.lock();
        if visits.is_empty() {
            return None;
        }
        let now = Instant::now();
        let index = index.get_or_insert_with(|| {
            let labelled = visits.iter().filter_map(|((_, number), hold)| {
                Some(((hold.upgrade()?.label(), *number), hold.clone()))
            });
            Index {
                holds: labelled.collect(),
                last_used: now,
            }
        });
        index.last_used = now;
        let mut found = index.holds.range((label, 0)..=(label, u64::MAX));
        found.next_back()?.1.upgrade()
    }

    /// Everything that is on the schedule, which keeps it there.
    pub(super) fn all(&self) -> Vec<Arc<Hold>> {
        let visits = &self.agenda.lock().visits;
        visits.values().filter_map(Weak::upgrade).collect()
    }

    /// Every hold is lost, and so is each that comes later.
    pub(in crate::engine) fn close(&self) {
        self.agenda.lock().is_closed = true;
        for hold in self.all() {
            hold.lose(LossCause::Closed);
        }
    }
}

//! The documented limits, each as the narrowest test that a history allows.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::history::{Harm, Hold, Incident, Language, Time};
use crate::plan::Fault;
use crate::workload::{Kind, LEASE, MASTERS};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    /// The masters that had the hold lost their data.
    MasterEmptied,
    /// A replica was promoted without a Java hold. Rust's wait for the replica, and get no such excuse.
    WriteNotReplicated,
    /// A Java hold's field expired while it worked.
    LeaseRanOut,
    /// A Rust holder's lease ended between its last `check` and the write that followed at once.
    PausedAfterCheck,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Excuse {
    pub limit: Limit,
    pub fault: Option<Fault>,
}

pub struct Judge<'a> {
    pub kind: Kind,
    pub incidents: &'a [Incident],
}

impl Judge<'_> {
    /// The hold that was displaced and why, if a limit allows the two to work at once. A grant can
    /// be reported late, so either may be the one.
    pub fn overlap<'h>(&self, earlier: &'h Hold, later: &'h Hold) -> Option<(&'h Hold, Excuse)> {
        let orders = [(earlier, later), (later, earlier)];
        let find = |excuse: &dyn Fn(&Hold, &Hold) -> Option<Excuse>| {
            let excused =
                |(victim, rival): (&'h Hold, &Hold)| Some((victim, excuse(victim, rival)?));
            orders.into_iter().find_map(excused)
        };
        find(&|victim, rival| self.emptied(victim, rival))
            .or_else(|| find(&|victim, rival| self.unreplicated(victim, rival)))
            .or_else(|| find(&|victim, _| self.lapsed(victim, later.granted)))
    }

    pub fn excuses_token(&self, earlier: &Hold, later: &Hold) -> bool {
        let between = earlier.asked.min(later.asked)..later.granted;
        let needed = if self.kind.needs_every_master() {
            MASTERS
        } else {
            1
        };
        self.masters_emptied(earlier.subject, &between).len() >= needed
            || self.unreplicated(earlier, later).is_some()
            || self.unreplicated(later, earlier).is_some()
    }

    fn emptied(&self, victim: &Hold, rival: &Hold) -> Option<Excuse> {
        // The members of a MultiLock are taken one by one, so the two can cross.
        let asked = match self.kind.is_multi() {
            true => victim.asked.min(rival.asked),
            false => victim.asked,
        };
        let since = match victim.language {
            // It must be told within a lease of the loss.
            Language::Rust if self.kind.has_lease() => {
                asked.max(victim.valid_until.saturating_sub(LEASE))
            }
            _ => asked,
        };
        let needed = match (self.kind.needs_every_master(), victim.language) {
            (false, _) => 1,
            // It is valid only while half of the masters confirm it.
            (true, Language::Rust) => MASTERS.div_ceil(2),
            (true, Language::Java) => MASTERS,
        };
        let emptied = self.masters_emptied(victim.subject, &(since..rival.granted));
        let last = emptied
            .values()
            .max_by_key(|incident| incident.during.start)?;
        (emptied.len() >= needed).then_some(Excuse {
            limit: Limit::MasterEmptied,
            fault: last.fault,
        })
    }

    fn masters_emptied(&self, subject: usize, span: &Range<Time>) -> BTreeMap<usize, &Incident> {
        self.during(span)
            .filter_map(|incident| match &incident.harm {
                Harm::Emptied { master, subjects } if subjects.contains(&subject) => {
                    Some((*master, incident))
                }
                // Such a master can grant nothing without a replica, but a latch that it lacks is open.
                Harm::EmptyUntilReplaced { subjects }
                    if self.kind == Kind::Latch && subjects.contains(&subject) =>
                {
                    Some((0, incident))
                }
                _ => None,
            })
            .collect()
    }

    fn unreplicated(&self, victim: &Hold, rival: &Hold) -> Option<Excuse> {
        // Once its first lease is over, a lost renewal is as bad as a lost grant.
        let last_write = match rival.granted >= victim.asked + LEASE {
            true => rival.granted.min(victim.ended).max(victim.granted),
            false => victim.granted,
        };
        let incident = self.during(&(victim.asked..last_write)).find(|incident| {
            matches!(&incident.harm, Harm::Unreplicated { subjects } if subjects.contains(&victim.subject))
        })?;
        (victim.language == Language::Java).then_some(Excuse {
            limit: Limit::WriteNotReplicated,
            fault: incident.fault,
        })
    }

    /// A hold that was no longer valid when the overlap began breaks no promise. A loaded machine
    /// can end a lease too, so there may be no fault to name.
    fn lapsed(&self, victim: &Hold, overlap: Time) -> Option<Excuse> {
        if victim.valid_until >= overlap {
            return None;
        }
        let hindrances = self.during(&(victim.asked..overlap));
        let cause = hindrances.filter(|incident| match &incident.harm {
            Harm::Hindered { worker } => *worker == victim.worker,
            Harm::Unavailable { subjects } => subjects.contains(&victim.subject),
            _ => false,
        });
        Some(Excuse {
            limit: match victim.language {
                Language::Rust => Limit::PausedAfterCheck,
                Language::Java => Limit::LeaseRanOut,
            },
            fault: cause.last().and_then(|incident| incident.fault),
        })
    }

    fn during(&self, span: &Range<Time>) -> impl Iterator<Item = &Incident> + use<'_> {
        let Range { start, end } = *span;
        let meets = move |other: &Range<Time>| start < other.end && other.start < end;
        self.incidents
            .iter()
            .filter(move |incident| meets(&incident.during))
    }
}

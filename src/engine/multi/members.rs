use std::fmt::Write;
use std::sync::Arc;

use super::quorum::{Quorum, Rule};
use crate::engine::locks::{LockSpec, OwnerSlots};
use crate::engine::meter::MULTI_LOCK;
use crate::engine::wait::LockKey;
use crate::{Error, LossCause, Result};

/// The locks of a MultiLock, checked, and in an order that does not depend on the caller's.
pub(crate) struct Members {
    pub(crate) specs: Vec<LockSpec>,
    pub(super) quorum: Quorum,
    pub(super) key: LockKey,
}

impl Members {
    pub(crate) fn new(rule: Rule, mut specs: Vec<LockSpec>) -> Result<Arc<Self>> {
        specs.sort_by_cached_key(|spec| {
            let server = spec.target.ledger().transport.label().clone();
            (LockKey::of(&spec.target), server)
        });
        let Some(first) = specs.first() else {
            return Err(Error::invalid("a MultiLock needs at least one member"));
        };
        let refuse = |spec: &LockSpec, cause: &str| Err(spec.target.about().invalid(cause));

        for spec in &specs {
            if spec.lease != first.lease {
                return refuse(spec, "the members of a MultiLock differ in their lease");
            }
            if spec.minimum_hold != first.minimum_hold {
                return refuse(
                    spec,
                    "the members of a MultiLock differ in their minimum hold",
                );
            }
            if spec.owner.as_ref().map(Arc::as_ptr) != first.owner.as_ref().map(Arc::as_ptr) {
                return refuse(spec, "the members of a MultiLock differ in their owner");
            }
            if spec.target.kind().fenced != first.target.kind().fenced {
                return refuse(spec, "only some members of a MultiLock are fenced");
            }
            if rule == Rule::Majority && LockKey::of(&spec.target) != LockKey::of(&first.target) {
                return refuse(
                    spec,
                    "a majority MultiLock needs the same name, kind and values on every master",
                );
            }
        }

        for masters in specs.chunk_by(|a, b| a.target.name() == b.target.name()) {
            for (index, spec) in masters.iter().enumerate() {
                let transport = &spec.target.ledger().transport;
                if masters.iter().take(index).any(|other| {
                    transport.shares_master(&other.target.ledger().transport, spec.target.name())
                }) {
                    return refuse(
                        spec,
                        "a MultiLock has this name twice on one master: list each lock once",
                    );
                }
            }
        }
        // Only the very same lock makes up for a lost member: a read does not keep out the rivals of
        // a write, nor one set of a group's values those of another.
        let mut names = Vec::new();
        for masters in specs.chunk_by(|a, b| LockKey::of(&a.target) == LockKey::of(&b.target)) {
            let start = names
                .last()
                .map_or(0, |previous: &std::ops::Range<usize>| previous.end);
            names.push(start..start + masters.len());
        }
        // Each length keeps a name from running into the next member's.
        let mut part = format!("{rule:?}");
        for LockSpec { target, .. } in &specs {
            let key = LockKey::of(target);
            let values = key.part.as_deref().unwrap_or_default();
            part.extend([&target.ledger().id, key.kind]);
            let _ = write!(part, "{},{}:", key.name.len(), values.len());
            part.extend([&key.name, values]);
        }
        Ok(Arc::new(Self {
            key: LockKey {
                name: first.target.name().clone(),
                kind: MULTI_LOCK,
                part: Some(part.into()),
            },
            specs,
            quorum: Quorum { rule, names },
        }))
    }

    /// There is one, and its terms are those of all.
    pub(super) fn first(&self) -> &LockSpec {
        &self.specs[0]
    }

    /// The members, to be taken by `owner`.
    pub(super) fn owned_by(&self, owner: &Arc<OwnerSlots>) -> Vec<LockSpec> {
        let owned = |spec: &LockSpec| LockSpec {
            owner: Some(owner.clone()),
            ..spec.clone()
        };
        self.specs.iter().map(owned).collect()
    }

    pub(crate) fn rule(&self) -> Rule {
        self.quorum.rule
    }

    /// All the names, for an error.
    pub(crate) fn name(&self) -> String {
        let names = self.quorum.names.iter();
        let names = names.map(|masters| &**self.specs[masters.start].target.name());
        Vec::from_iter(names).join(", ")
    }

    pub(super) fn servers(&self) -> String {
        let mut servers: Vec<_> = self
            .specs
            .iter()
            .map(|spec| &**spec.target.ledger().transport.label())
            .collect();
        servers.sort();
        servers.dedup();
        servers.join(", ")
    }

    pub(super) fn lost(&self, kind: LossCause, cause: impl ToString) -> Error {
        Error::Lost {
            name: self.name(),
            server: self.servers(),
            cause: cause.to_string(),
            kind,
        }
    }
}

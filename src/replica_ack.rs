use crate::transport::AckRule;

/// How many replicas must have a grant or a renewal before it counts.
///
/// Replication is asynchronous, so a replica that is promoted may not have the lock and may grant
/// it again. Unless this is set, one server needs no acknowledgement, and Sentinel and Cluster need
/// [`One`](Self::One).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReplicaAck {
    /// None: the master's word is enough.
    Off,
    /// One, unless a quorum of sentinels or the cluster says that the master has no replica alive.
    One,
    /// This many, whatever has become of the replicas. While fewer are in sync, no lock is granted.
    AtLeast(usize),
    /// Every replica that the sentinels or the cluster have not declared failed. On one server: the
    /// most that this client has seen connected, and at least one.
    All,
}

impl ReplicaAck {
    pub(crate) fn rule(self) -> AckRule {
        match self {
            Self::Off => AckRule::Fixed(0),
            Self::One => AckRule::OneIfAlive,
            Self::AtLeast(count) => AckRule::Fixed(count),
            Self::All => AckRule::AllAlive,
        }
    }
}

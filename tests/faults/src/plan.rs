//! The seeded order of faults. It depends on nothing that happens in a run.

use std::time::Duration;

use crate::workload::{LEASE, Topology, WORKERS};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// A worker's connections are closed, and new ones refused.
    Cut,
    /// A worker's traffic is discarded.
    Silent,
    /// A worker's traffic is kept back, and delivered when its sender has long given up.
    Late,
    Slow,
    ScriptFlush,
    FrozenHolder,
    KilledHolder,
    FrozenMaster,
    KilledMaster,
    /// The master is back, without data, before anyone can replace it.
    RestartedEmpty,
    LaggingReplica,
    /// The master dies while its replica lags.
    LaggingFailover,
    /// One worker reaches only the master, which nobody else reaches and which is replaced.
    CutOffWithMaster,
    Resharding,
    /// Every independent master in turn comes back empty.
    RollingRestart,
}

#[derive(Debug, Clone)]
pub struct Step {
    pub fault: Fault,
    pub worker: usize,
    pub length: Duration,
    /// For the choices that only some faults have.
    pub dice: fastrand::Rng,
}

pub fn faults(topology: Topology) -> Vec<Fault> {
    use Fault::*;
    let mut faults = vec![
        Cut,
        Silent,
        Late,
        Slow,
        ScriptFlush,
        FrozenHolder,
        KilledHolder,
    ];
    faults.extend([FrozenMaster, KilledMaster, RestartedEmpty]);
    if topology.is_replicated() {
        faults.extend([LaggingReplica, LaggingFailover, CutOffWithMaster]);
    }
    match topology {
        Topology::Cluster => faults.push(Resharding),
        Topology::Masters => faults.push(RollingRestart),
        Topology::Single | Topology::Sentinel => {}
    }
    faults
}

/// A topology's part of `total` faults. Failovers take seconds, so those with them get fewer.
pub fn share(topology: Topology, total: usize) -> usize {
    let percent = match topology {
        Topology::Single | Topology::Masters => 32,
        Topology::Sentinel | Topology::Cluster => 18,
    };
    (total * percent).div_ceil(100).max(faults(topology).len())
}

/// Every fault once in a random order, again and again.
pub fn steps(topology: Topology, seed: u64) -> impl Iterator<Item = Step> {
    let mut dice = fastrand::Rng::with_seed(seed ^ (topology as u64) << 56);
    let deal = move || {
        let mut faults = faults(topology);
        dice.shuffle(&mut faults);
        let step = |fault| Step {
            fault,
            worker: dice.usize(..WORKERS),
            length: LEASE.mul_f64(0.2 + 1.8 * dice.f64()),
            dice: dice.fork(),
        };
        faults.into_iter().map(step).collect::<Vec<_>>()
    };
    std::iter::repeat_with(deal).flatten()
}

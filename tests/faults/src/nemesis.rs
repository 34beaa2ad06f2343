//! Carries out the plan's faults, and records what each really did.

use std::time::Duration;

use testkit::{Direction, Redis};
use tokio::time::sleep;

use crate::crew::Crew;
use crate::deployment::{Deployment, Persistent};
use crate::history::{Harm, Incident, Time, now};
use crate::network::{Impaired, Impairment, Party};
use crate::plan::{Fault, Step};
use crate::workload::{LEASE, Topology};

const DISCARD: Impairment = Impairment::Discard(Direction::Both);

pub struct Nemesis {
    pub deployment: Deployment,
    pub crew: Crew,
    pub incidents: Vec<Incident>,
    /// The fault that is under way, and since when.
    current: (Option<Fault>, Time),
    /// How many full copies each server had sent to a replica when all was last well.
    full_syncs: Vec<String>,
}

impl Nemesis {
    pub async fn new(deployment: Deployment, crew: Crew) -> Self {
        Self {
            full_syncs: full_syncs(&deployment).await,
            deployment,
            crew,
            incidents: Vec::new(),
            current: (None, now()),
        }
    }

    /// Returns when the fault is over and the servers have recovered.
    pub async fn strike(&mut self, mut step: Step) {
        // Only the writes from before a recovery are known to have reached the replicas.
        let start = now();
        self.recover(None).await;
        self.current = (Some(step.fault), start);
        let shard = step.dice.usize(..self.deployment.masters.len());
        match step.fault {
            Fault::Cut | Fault::Silent | Fault::Late | Fault::Slow => {
                self.impair_worker(shard, step).await;
            }
            Fault::FrozenHolder => {
                self.crew.freeze(step.worker, step.length).await;
                self.record(Harm::Hindered {
                    worker: step.worker,
                });
            }
            Fault::KilledHolder => self.crew.replace(step.worker).await,
            Fault::ScriptFlush => {
                for server in self.deployment.servers() {
                    server.ask::<()>(&["SCRIPT", "FLUSH"]).await;
                }
            }
            Fault::Resharding => {
                let subject = step.dice.usize(..self.deployment.topology.subjects().len());
                self.deployment
                    .reshard(subject, step.dice.usize(1..=2), step.length)
                    .await;
                self.record(Harm::Unavailable {
                    subjects: vec![subject],
                });
            }
            _ => self.strike_master(shard, step).await,
        }
        self.recover(None).await;
        self.current = (None, now());
    }

    async fn impair_worker(&mut self, shard: usize, mut step: Step) {
        let directions = [Direction::Requests, Direction::Replies, Direction::Both];
        let direction = directions[step.dice.usize(..directions.len())];
        let impairment = match step.fault {
            Fault::Cut => Impairment::Refuse,
            Fault::Silent => Impairment::Discard(direction),
            Fault::Late => Impairment::KeepBack(direction),
            _ => Impairment::Delay(step.length / 4),
        };
        let (everywhere, new_ones) = (step.dice.u8(..3) > 0, step.dice.u8(..3) > 0);
        let (deployment, worker) = (&self.deployment, step.worker);
        let is_worker = move |party| party == Party::Worker(worker);
        let impaired: Vec<_> = (0..deployment.node_count())
            .filter(|node| everywhere || *node == deployment.masters[shard])
            .map(|node| deployment.impair(node, is_worker, impairment, new_ones))
            .collect();
        sleep(step.length).await;
        drop(impaired);
        self.record(Harm::Hindered { worker });
    }

    async fn strike_master(&mut self, shard: usize, step: Step) {
        let subjects = self.deployment.subjects_on(shard);
        let master = self.deployment.master(shard);
        let is_replicated = self.deployment.topology.is_replicated();
        match step.fault {
            Fault::FrozenMaster => {
                master.freeze().await;
                if is_replicated {
                    self.deployment.await_promotion(shard).await;
                }
                sleep(step.length).await;
                master.thaw().await;
            }
            Fault::KilledMaster if is_replicated => {
                master.kill().await;
                self.deployment.await_promotion(shard).await;
                self.revive(shard).await;
            }
            Fault::KilledMaster => self.empty(shard, step.length).await,
            Fault::RestartedEmpty => self.empty(shard, Duration::ZERO).await,
            Fault::RollingRestart => {
                for shard in 0..self.deployment.masters.len() {
                    self.empty(shard, Duration::ZERO).await;
                    sleep(step.length / 2).await;
                }
            }
            Fault::LaggingReplica => {
                let _lag = self.stop_replication(shard, Impairment::KeepBack(Direction::Both));
                sleep(step.length).await;
            }
            Fault::LaggingFailover => {
                self.fail_over_while_lagging(shard, step.length).await;
            }
            _ => self.cut_off_with_master(shard, step).await,
        }
        self.recover(None).await;
        self.record(Harm::Unavailable { subjects });
    }

    async fn empty(&mut self, shard: usize, downtime: Duration) {
        let canary = plant_canary(self.deployment.master(shard), "canary").await;
        let master = self.deployment.master(shard);
        let start = now();
        master.kill().await;
        let during = start..now();
        sleep(downtime).await;
        master.restart_empty().await;
        // A replica that is promoted in time saves the data.
        let fault = self.current.0;
        self.recover(None).await;
        let subjects = self.deployment.subjects_on(shard);
        let harm = match self.has_died(shard, &canary).await {
            true => Harm::Emptied {
                master: shard,
                subjects,
            },
            false => Harm::EmptyUntilReplaced { subjects },
        };
        self.incidents.push(Incident {
            fault,
            during,
            harm,
        });
    }

    async fn fail_over_while_lagging(&mut self, shard: usize, lag: Duration) {
        let stopped = self.stop_replication(shard, DISCARD);
        let canary = plant_canary(self.deployment.master(shard), "canary").await;
        let master = self.deployment.master(shard);
        sleep(lag).await;
        master.kill().await;
        let (fault, during) = (self.current.0, self.current.1..now());
        self.deployment.await_promotion(shard).await;
        drop(stopped);
        self.revive(shard).await;
        if self.has_died(shard, &canary).await {
            let subjects = self.deployment.subjects_on(shard);
            let harm = Harm::Unreplicated { subjects };
            self.incidents.push(Incident {
                fault,
                during,
                harm,
            });
        }
    }

    /// Restarts a master that was killed and replaced. Until it is demoted it takes itself for the
    /// master, and serves any client that has yet to follow the switch.
    async fn revive(&mut self, shard: usize) {
        let (node, start) = (self.deployment.masters[shard], now());
        let canary = match self.deployment.topology {
            Topology::Sentinel => Some(plant_canary(self.deployment.replica(shard), "heir").await),
            _ => None,
        };
        self.deployment.servers()[node].restart_empty().await;
        self.recover(Some(shard)).await;
        // Sentinels that lose sight of the successor meanwhile promote the empty server again.
        if let Some(canary) = canary
            && self.has_died(shard, &canary).await
        {
            let subjects = self.deployment.subjects_on(shard);
            self.incidents.push(Incident {
                fault: self.current.0,
                during: start..now(),
                harm: Harm::Emptied {
                    master: shard,
                    subjects,
                },
            });
        }
        let commands = self.deployment.servers()[node].report("commandstats").await;
        let ran_scripts = commands.iter().any(|(name, counts)| {
            name.starts_with("cmdstat_eval") && !counts.starts_with("calls=0,")
        });
        if ran_scripts {
            let subjects = self.deployment.subjects_on(shard);
            self.incidents.push(Incident {
                fault: self.current.0,
                during: start..now(),
                harm: Harm::Unreplicated { subjects },
            });
        }
    }

    async fn cut_off_with_master(&mut self, shard: usize, step: Step) {
        let (deployment, worker) = (&self.deployment, step.worker);
        let side = |node| {
            let is_inside = node == deployment.masters[shard];
            let is_outsider = move |party| (party == Party::Worker(worker)) != is_inside;
            deployment.impair(node, is_outsider, DISCARD, true)
        };
        let partition: Vec<_> = (0..deployment.node_count()).map(side).collect();
        if deployment.topology == Topology::Cluster {
            // The bus is not relayed, so the cluster would never notice by itself.
            sleep(LEASE).await;
            deployment
                .replica(shard)
                .run(&["CLUSTER", "FAILOVER", "TAKEOVER"])
                .await;
        }
        deployment.await_promotion(shard).await;
        sleep(step.length).await;
        drop(partition);
        self.record(Harm::Hindered { worker });
    }

    fn stop_replication(&self, shard: usize, impairment: Impairment) -> Impaired<'_> {
        let master = self.deployment.masters[shard];
        self.deployment
            .impair(master, |party| party == Party::Replica, impairment, true)
    }

    async fn has_died(&self, shard: usize, canary: &str) -> bool {
        !self
            .deployment
            .master(shard)
            .query::<bool>(&["DEL", canary])
            .await
    }

    /// Waits for the servers, and records each master that was replaced with writes of its own:
    /// only then does it need a full copy from its successor, unless it was `killed`.
    async fn recover(&mut self, killed: Option<usize>) {
        if self.deployment.topology.is_replicated() {
            let before = self.deployment.masters.clone();
            self.deployment.settle().await;
            let syncs = full_syncs(&self.deployment).await;
            for (shard, master) in self.deployment.masters.clone().into_iter().enumerate() {
                let has_diverged = syncs[master] != self.full_syncs[master];
                if master != before[shard] && has_diverged && killed != Some(shard) {
                    let subjects = self.deployment.subjects_on(shard);
                    self.record(Harm::Unreplicated { subjects });
                }
            }
            self.full_syncs = syncs;
        }
    }

    fn record(&mut self, harm: Harm) {
        let (fault, start) = self.current;
        let during = start..now();
        self.incidents.push(Incident {
            fault,
            during,
            harm,
        });
    }
}

async fn full_syncs(deployment: &Deployment) -> Vec<String> {
    let count = async |server: &Redis| server.report("stats").await["sync_full"].clone();
    futures_util::future::join_all(deployment.servers().iter().map(count)).await
}

/// Writes a key that `master` serves.
async fn plant_canary(master: &Redis, prefix: &str) -> String {
    for number in 0..1000 {
        let key = format!("{prefix}:{number}");
        if master
            .try_query::<()>(&["SET", &key, "alive"])
            .await
            .is_ok()
        {
            return key;
        }
    }
    panic!("the master at {} accepts no key", master.address());
}

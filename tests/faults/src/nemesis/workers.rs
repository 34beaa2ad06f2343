//! Faults on one worker's connections.

use tokio::time::sleep;

use super::Nemesis;
use crate::deployment::{Node, Persistent};
use crate::plan::{Fault, Step};

impl Nemesis<'_> {
    pub(super) async fn impair_worker(&self, step: &mut Step) {
        self.hinder(step.worker);
        let worker = self.crew.host(step.worker);
        let nodes: Vec<_> = match step.dice.u8(..3) {
            0 => vec![self.deployment.master(step.shard)],
            _ => self.deployment.nodes().collect(),
        };
        let hosts: Vec<_> = nodes.iter().map(|node| node.host()).collect();
        match step.fault {
            Fault::Cut => {
                self.disconnect(step.worker, &nodes).await;
                let refusal = async {
                    sleep(step.length).await;
                    // The worker may have reconnected before the refusal began. Its own host has reset
                    // those connections, and the servers would keep their subscriptions for minutes.
                    self.disconnect(step.worker, &nodes).await;
                };
                worker.refused_by(&hosts, refusal).await;
            }
            Fault::Slow => worker.throttled(sleep(step.length)).await,
            _ => {
                let directions = [0..1, 1..2, 0..2][step.dice.usize(..3)].clone();
                let flows = hosts.iter().flat_map(|host| {
                    [worker.flow_to(host), host.flow_to(worker)][directions.clone()].to_vec()
                });
                let partition = self.drop_packets(flows.collect()).await;
                sleep(step.length).await;
                if step.fault == Fault::Silent {
                    self.disconnect(step.worker, &nodes).await;
                }
                partition.mend().await;
            }
        }
    }

    async fn disconnect(&self, worker: usize, nodes: &[&Node]) {
        let prefix = format!("addr={}:", self.crew.host(worker).address());
        for node in nodes {
            let clients: String = node.redis.ask(&["CLIENT", "LIST"]).await;
            for field in clients
                .split(' ')
                .filter(|field| field.starts_with(&prefix))
            {
                let address = field.trim_start_matches("addr=");
                node.redis
                    .ask::<()>(&["CLIENT", "KILL", "ADDR", address])
                    .await;
            }
        }
    }
}

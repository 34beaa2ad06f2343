use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::transport::timer::sleep_until;
use crate::transport::topology::Topology;
use crate::transport::{Address, Backoff, Failure, FailureKind, Layout, Outcome, Request};

/// With the delays below, about two seconds: enough for nodes to agree after a failover.
const MAX_REDIRECTS: usize = 16;
/// How long a request waits for the slot map to show a master that it was sent to.
const REFRESH: Duration = Duration::from_millis(150);

/// Takes a request that the node at `asked` did not run to where the cluster sends it. Any other
/// outcome is returned as it is.
pub(in crate::transport) async fn settle(
    topology: &Topology,
    request: &Arc<Request>,
    asked: &Address,
    outcome: Outcome,
    deadline: Instant,
) -> Outcome {
    match outcome {
        Err(failure) => Box::pin(follow(topology, request, failure, asked.clone(), deadline)).await,
        reply => reply,
    }
}

async fn follow(
    topology: &Topology,
    request: &Arc<Request>,
    mut failure: Failure,
    mut asked: Address,
    deadline: Instant,
) -> Outcome {
    if !matches!(topology.layout, Layout::Cluster(_)) {
        return Err(match failure.code() {
            "MOVED" | "ASK" => failure
                .during("the server is part of a cluster, which needs a redis-cluster:// URL"),
            _ => failure,
        });
    }
    let mut backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(300));
    let mut is_migrating = false;
    for redirects in 0..MAX_REDIRECTS {
        is_migrating |= matches!(failure.code(), "ASK" | "TRYAGAIN");
        if failure.is_transient() || failure.code() == "MOVED" {
            topology.suspect_change();
        }
        // MOVED and ASK end in the address to go to.
        let named = || Address::announced(failure.cause.rsplit(' ').next()?, &asked);
        let pause = Instant::now() + backoff.next_delay() * u32::from(redirects > 1);
        let node = match (failure.code(), named()) {
            ("MOVED" | "ASK", Some(address)) => {
                let refreshed = deadline.min(Instant::now() + REFRESH);
                topology.node_at(&address, refreshed).await
            }
            ("TRYAGAIN", _) => None,
            _ => return Err(failure),
        };
        sleep_until(pause).await;
        if Instant::now() >= deadline {
            return Err(Failure {
                kind: FailureKind::Unavailable,
                ..failure
            }
            .during("timed out following redirects"));
        }
        let is_asked = node.is_some() && failure.code() == "ASK";
        let Some(node) = node.or_else(|| topology.known_master_of(request.slot)) else {
            return Err(topology.no_master_of(request.slot));
        };
        let outcome = match is_asked {
            true => node.lanes_for(request).asking.call(request, deadline).await,
            false => node.lanes_for(request).usual.call(request, deadline).await,
        };
        match outcome {
            Ok(reply) => return Ok(reply),
            Err(next) => (failure, asked) = (next, node.address.clone()),
        }
    }
    Err(match failure.code() {
        "MOVED" if !is_migrating => failure.during("gave up after too many redirects"),
        // A migration that has used up the tries ends by itself, perhaps just now.
        "MOVED" | "ASK" | "TRYAGAIN" => Failure {
            kind: FailureKind::Unavailable,
            ..failure
        }
        .during("the slot is still migrating"),
        _ => failure,
    })
}

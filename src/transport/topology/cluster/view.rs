//! Reads CLUSTER NODES, the one listing that tells a replica which the cluster has declared failed
//! from one that a single node cannot see.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::transport::Address;
use crate::transport::failover::Id;
use crate::transport::topology::Shard;

/// A time of a pong that a node has from hearsay may be this far ahead of its own clock.
const HEARSAY_MS: u64 = 500;

/// What one node knows.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct View {
    pub(super) author: Option<Address>,
    pub(super) author_id: Id,
    pub(super) epoch: u64,
    pub(super) shards: Vec<Shard>,
    /// Each replica that has not failed, after its master.
    pub(super) replicas: Vec<(Address, Address)>,
    /// The nodes that have not failed.
    pub(super) members: Vec<Address>,
    /// Every node that has an address.
    pub(super) peers: BTreeMap<Id, Peer>,
    pub(super) node_timeout: Option<Duration>,
}

/// A node, as another sees it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Peer {
    pub(super) address: Address,
    pub(super) ip_address: Address,
    /// Whose replica it is.
    pub(super) master: Option<Id>,
    pub(super) has_slots: bool,
    pub(super) is_suspected: bool,
    pub(super) has_failed: bool,
    /// If a ping is out, for how long at least.
    pub(super) unanswered_for: Option<Duration>,
}

/// One line of CLUSTER NODES.
struct Member<'a> {
    id: &'a str,
    address: Address,
    alias: Option<Address>,
    flags: Vec<&'a str>,
    master_id: &'a str,
    ping_sent: u64,
    pong_received: u64,
    epoch: u64,
    slots: Vec<RangeInclusive<u16>>,
}

/// With `prefer_host_names`, an announced host name is used in place of the IP address.
pub(super) fn parse(listing: &str, asked: &Address, prefer_host_names: bool) -> Option<View> {
    let lines = listing.lines().filter(|line| !line.trim().is_empty());
    let mut members = lines
        .map(|line| parse_member(line, asked, prefer_host_names))
        .collect::<Option<Vec<_>>>()?;
    members.retain(|member| !member.flags.contains(&"handshake"));
    members.sort_by_key(|member| member.id);

    let has_failed = |member: &Member| member.flags.contains(&"fail");
    let is_addressed = |member: &&Member| !member.flags.contains(&"noaddr");
    let masters = members
        .iter()
        .filter(is_addressed)
        .filter(|member| member.flags.contains(&"master"));
    let shards = masters
        .filter(|master| !master.slots.is_empty() || !has_failed(master))
        .map(|master| Shard {
            master: master.address.clone(),
            alias: master.alias.clone(),
            slots: master.slots.clone(),
            live_replicas: None,
        });
    // A node without an address is never pinged, and so never flagged as failed.
    let not_failed = || {
        members
            .iter()
            .filter(is_addressed)
            .filter(|member| !has_failed(member))
    };
    let replicas = not_failed().filter_map(|replica| {
        let master = members
            .iter()
            .find(|member| member.id == replica.master_id)?;
        Some((master.address.clone(), replica.address.clone()))
    });
    let author = members
        .iter()
        .find(|member| member.flags.contains(&"myself"));
    // The listing has no clock, but none of its times is in the future.
    let times = members.iter().map(|member| {
        member
            .ping_sent
            .max(member.pong_received.saturating_sub(HEARSAY_MS))
    });
    let clock = times.max()?;
    let peers = members.iter().filter(is_addressed).map(|member| {
        let addresses = [Some(&member.address), member.alias.as_ref()];
        let ip_address = addresses
            .into_iter()
            .flatten()
            .find(|address| !address.is_name());
        let peer = Peer {
            address: member.address.clone(),
            ip_address: ip_address.unwrap_or(&member.address).clone(),
            master: (!member.flags.contains(&"master")).then(|| member.master_id.into()),
            has_slots: !member.slots.is_empty(),
            is_suspected: has_failed(member) || member.flags.contains(&"fail?"),
            has_failed: has_failed(member),
            unanswered_for: (member.ping_sent != 0)
                .then(|| Duration::from_millis(clock - member.ping_sent)),
        };
        (member.id.into(), peer)
    });
    Some(View {
        author_id: author.map_or_else(|| asked.to_string().into(), |author| author.id.into()),
        peers: peers.collect(),
        node_timeout: None,
        author: author.map(|author| author.address.clone()),
        epoch: members.iter().map(|member| member.epoch).max()?,
        shards: shards.collect(),
        replicas: replicas.collect(),
        members: not_failed().map(|member| member.address.clone()).collect(),
    })
}

fn parse_member<'a>(line: &'a str, asked: &Address, prefer_host_names: bool) -> Option<Member<'a>> {
    let columns: Vec<_> = line.split_whitespace().collect();
    let [
        id,
        endpoint,
        flags,
        master_id,
        ping,
        pong,
        epoch,
        _,
        slots @ ..,
    ] = columns.as_slice()
    else {
        return None;
    };
    // ip:port@bus-port[,host name[,more]]
    let mut endpoint = endpoint.split(',');
    let address = Address::announced(endpoint.next()?.split('@').next()?, asked)?;
    let by_name = match (&address, endpoint.next()) {
        (Address::Tcp { port, .. }, Some(name)) if !name.is_empty() => {
            Some(Address::tcp(name, *port))
        }
        _ => None,
    };
    let (address, alias) = match by_name {
        Some(by_name) if prefer_host_names => (by_name, Some(address)),
        by_name => (address, by_name),
    };
    // Brackets mark a migration, which changes no ownership yet.
    let slots = slots
        .iter()
        .filter(|slots| !slots.starts_with('['))
        .map(|slots| {
            let (first, last) = slots.split_once('-').unwrap_or((slots, slots));
            Some(first.parse().ok()?..=last.parse().ok()?)
        });
    Some(Member {
        id,
        address,
        alias,
        flags: flags.split(',').collect(),
        master_id,
        ping_sent: ping.parse().ok()?,
        pong_received: pong.parse().ok()?,
        epoch: epoch.parse().ok()?,
        slots: slots.collect::<Option<_>>()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = "\
a :7001@17001,one.test myself,master - 0 0 4 connected 0-99 200 [100-<-b]
b ::1:7002@17002 master - 0 0 2 connected 100-199
c 127.0.0.1:7003@17003 slave,fail? a 0 0 4 disconnected
d 127.0.0.1:7004@17004,,shard-id=x slave,fail b 0 0 2 disconnected
e :0@0 master,fail,noaddr - 0 0 1 disconnected
f :0@0 slave,noaddr b 0 0 2 disconnected
";

    #[test]
    fn only_the_clusters_own_verdict_removes_a_replica() {
        let view = parse(LISTING, &Address::tcp("seed", 7001), false).unwrap();
        let shard = |host, port, slots: &[_]| Shard {
            master: Address::tcp(host, port),
            alias: (port == 7001).then(|| Address::tcp("one.test", port)),
            slots: slots.to_vec(),
            live_replicas: None,
        };
        assert_eq!(
            view.shards,
            [
                shard("seed", 7001, &[0..=99, 200..=200]),
                shard("::1", 7002, &[100..=199])
            ]
        );
        assert_eq!((view.epoch, view.members.len()), (4, 3));
        assert_eq!(view.author, Some(Address::tcp("seed", 7001)));
        let only_replica = (Address::tcp("seed", 7001), Address::tcp("127.0.0.1", 7003));
        assert_eq!(view.replicas, [only_replica]);
    }

    #[test]
    fn a_peer_is_suspected_by_either_flag_and_silent_for_no_longer_than_is_certain() {
        let listing = "\
a 127.0.0.1:7001@17001,one.test myself,master - 0 9500 1 connected 0-99
b 127.0.0.1:7002@17002 master,fail? - 3000 2000 2 connected 100-199
c 127.0.0.1:7003@17003 master,fail - 1000 900 3 disconnected 200-299
d 127.0.0.1:7004@17004 master - 0 9000 0 connected
e 127.0.0.1:7005@17005 master,fail - 0 900 0 disconnected
";
        let view = parse(listing, &Address::tcp("seed", 7001), true).unwrap();
        let peer = |id| (view.peers[id].is_suspected, view.peers[id].unanswered_for);
        assert_eq!(peer("a"), (false, None));
        assert_eq!(peer("b"), (true, Some(Duration::from_secs(6))));
        assert_eq!(peer("c"), (true, Some(Duration::from_secs(8))));
        assert_eq!(view.peers["a"].ip_address, Address::tcp("127.0.0.1", 7001));
        // A master keeps its slots until it is replaced, and one without any may be importing.
        let slots = view.shards.iter().map(|shard| shard.slots.len());
        assert_eq!(Vec::from_iter(slots), [1, 1, 1, 0]);
    }

    #[test]
    fn tls_uses_the_announced_host_name() {
        let view = parse(LISTING, &Address::tcp("seed", 7001), true).unwrap();
        assert_eq!(view.shards[0].master, Address::tcp("one.test", 7001));
    }

    #[test]
    fn a_malformed_listing_is_refused() {
        for listing in [
            "",
            "a b",
            "a h:x@1 master - 0 0 1 connected",
            "a h:1@1 master - 0 0 1 connected 0-99999",
        ] {
            assert_eq!(
                parse(listing, &Address::tcp("seed", 1), false),
                None,
                "{listing}"
            );
        }
    }
}

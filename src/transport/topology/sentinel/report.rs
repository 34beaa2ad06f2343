//! What one sentinel knows, and how it is asked.

use std::time::Duration;

use tokio::time::Instant;

use crate::transport::failover::Id;
use crate::transport::wire::link::Link;
use crate::transport::{Address, Failure, FailureKind, Reply};

/// A master can be declared down and replaced between two polls, but its ping is overdue before that.
const OVERDUE_PING: Duration = Duration::from_millis(400);
/// Keeps sums of times within range.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 60 * 60);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Report {
    pub(super) sentinel_id: Id,
    pub(super) epoch: i64,
    pub(super) master: Address,
    /// The server that the rest is about. After a promotion, its leader still watches the old master.
    pub(super) watched: Address,
    pub(super) failover: Failover,
    pub(super) is_master_answering: bool,
    /// How long ago the watched server last answered a ping. `None` if that no longer keeps it in place.
    pub(super) last_reply: Option<Duration>,
    pub(super) replicas: Vec<Replica>,
    /// Those with `replica-announced no`. Their state is hidden, and they can be promoted.
    pub(super) unlisted_replicas: usize,
    pub(super) peers: Vec<Peer>,
    pub(super) quorum: usize,
    pub(super) down_after: Duration,
    pub(super) failover_timeout: Duration,
}

/// How far the sentinel has got with a failover of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Failover {
    None,
    Begun,
    /// The new master is in place, and the other replicas are being told.
    Promoted,
}

/// A replica, as one sentinel lists it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Replica {
    pub(super) address: Address,
    pub(super) run_id: String,
    pub(super) is_down: bool,
    /// A switch lists the old master as a replica at once, although it is dead or still a master.
    pub(super) contact: Contact,
}

/// What a sentinel has heard from a replica since it began to list it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Contact {
    None,
    /// Enough for it to be promoted.
    Answered,
    Replicating,
}

/// Another sentinel, as one sentinel lists it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Peer {
    pub(super) id: Id,
    pub(super) address: Address,
    /// How long ago it last answered a ping or said hello.
    pub(super) last_heard: Duration,
}

pub(super) async fn ask(link: &Link, master_name: &str) -> Result<Report, Failure> {
    let (connection, deadline) = link
        .connection(Instant::now() + link.dialer.timeout)
        .await?;
    let about = |question: &'static str| {
        connection.command(
            "SENTINEL",
            vec![question.into(), master_name.into()],
            deadline,
        )
    };
    // The epoch is read before the address, so an old master is never credited with a new epoch.
    let state = about("MASTER").await;
    let state = state.map_err(|failure| failure.during("SENTINEL MASTER"))?;
    let (master, replicas, peers, id) = tokio::try_join!(
        about("GET-MASTER-ADDR-BY-NAME"),
        about("REPLICAS"),
        about("SENTINELS"),
        connection.command("SENTINEL", vec!["MYID".into()], deadline),
    )?;
    read(&state, &master, &replicas, &peers, &id).ok_or_else(|| {
        connection.failure(
            FailureKind::Refused,
            "SENTINEL gave a reply of an unknown form",
        )
    })
}

fn read(
    state: &Reply,
    master: &Reply,
    replicas: &Reply,
    peers: &Reply,
    id: &Reply,
) -> Option<Report> {
    let [host, port] = master.items()? else {
        return None;
    };
    let count = |field| usize::try_from(state.field(field)?.integer()?).ok();
    let is_down = has_flag(state, "s_down")?;
    // A master that says it is a replica is declared down in time, although it answers every ping.
    let is_demoted = text(state, "role-reported") == Some("slave");
    Some(Report {
        sentinel_id: id.text()?.into(),
        epoch: state.field("config-epoch")?.integer()?,
        master: Address::from_replies(host, port)?,
        watched: address(state)?,
        failover: match (
            has_flag(state, "failover_in_progress")?,
            text(state, "failover-state"),
        ) {
            (false, _) => Failover::None,
            (true, Some("reconf_slaves" | "update_config")) => Failover::Promoted,
            (true, _) => Failover::Begun,
        },
        is_master_answering: !is_down
            && !has_flag(state, "disconnected")?
            && millis(state, "last-ping-sent")? < OVERDUE_PING,
        last_reply: millis(state, "last-ok-ping-reply").filter(|_| !is_down && !is_demoted),
        replicas: replicas
            .items()?
            .iter()
            .map(replica)
            .collect::<Option<_>>()?,
        unlisted_replicas: count("num-slaves")?.saturating_sub(replicas.items()?.len()),
        peers: peers.items()?.iter().map(peer).collect::<Option<_>>()?,
        quorum: count("quorum")?,
        down_after: millis(state, "down-after-milliseconds")?,
        failover_timeout: millis(state, "failover-timeout")?,
    })
}

fn replica(entry: &Reply) -> Option<Replica> {
    let run_id = text(entry, "runid");
    Some(Replica {
        address: address(entry)?,
        run_id: run_id.unwrap_or_default().into(),
        is_down: has_flag(entry, "s_down")?,
        contact: match (run_id, text(entry, "master-host")) {
            (Some(""), _) => Contact::None,
            (_, Some("?")) => Contact::Answered,
            _ => Contact::Replicating,
        },
    })
}

fn peer(entry: &Reply) -> Option<Peer> {
    let ago = |field| millis(entry, field).unwrap_or_default();
    Some(Peer {
        id: text(entry, "runid")?.into(),
        address: address(entry)?,
        last_heard: ago("last-ok-ping-reply").min(ago("last-hello-message")),
    })
}

fn text<'a>(entry: &'a Reply, field: &str) -> Option<&'a str> {
    entry.field(field)?.text()
}

/// A clock that was set back makes an age negative.
fn millis(entry: &Reply, field: &str) -> Option<Duration> {
    let millis = entry.field(field)?.integer()?.try_into().unwrap_or(0);
    Some(Duration::from_millis(millis).min(LONGEST))
}

fn address(entry: &Reply) -> Option<Address> {
    Address::from_replies(entry.field("ip")?, entry.field("port")?)
}

fn has_flag(entry: &Reply, wanted: &str) -> Option<bool> {
    Some(text(entry, "flags")?.split(',').any(|flag| flag == wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Reply {
        let words = text.split(' ').map(|word| word.to_owned().into());
        Reply::Array(words.map(Reply::Text).collect())
    }

    /// Of a sound master, but for the fields in `changes`.
    fn report(changes: &str) -> Report {
        let state = words(&format!(
            "{changes} ip ::1 port 7000 flags master role-reported master last-ping-sent 0 \
             last-ok-ping-reply 700 config-epoch 2 num-slaves 0 quorum 2 \
             down-after-milliseconds 5000 failover-timeout 9000"
        ));
        let (none, id) = (Reply::Array(Vec::new()), Reply::Text("a".into()));
        read(&state, &words("::1 7000"), &none, &none, &id).unwrap()
    }

    #[test]
    fn a_reply_to_a_ping_keeps_no_master_in_place_that_is_down_or_demoted() {
        let last_reply = Some(Duration::from_millis(700));
        for (changes, expected) in [
            ("last-ping-sent 399", (true, last_reply)),
            ("last-ping-sent 400", (false, last_reply)),
            ("flags master,disconnected", (false, last_reply)),
            ("flags s_down,master", (false, None)),
            ("role-reported slave", (true, None)),
        ] {
            let report = report(changes);
            let found = (report.is_master_answering, report.last_reply);
            assert_eq!(found, expected, "{changes}");
        }
    }

    #[test]
    fn a_replica_is_replicating_once_it_has_named_its_master() {
        for (fields, contact) in [
            ("runid  master-host ?", Contact::None),
            ("runid a master-host ?", Contact::Answered),
            ("runid a master-host ::1", Contact::Replicating),
        ] {
            let entry = words(&format!("ip ::1 port 7001 flags slave {fields}"));
            assert_eq!(replica(&entry).unwrap().contact, contact);
        }
    }
}

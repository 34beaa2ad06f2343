//! Carries each key that bears on exclusion or security over to the builder, or refuses it.

use super::problem::Problem;
use super::section::{Section, Setting};
use super::servers::Sections;
use super::tls;
use super::yaml::Node;
use crate::builder::{Gap, MIN_WATCHDOG_TIMEOUT, NETWORK_TIMEOUTS};
use crate::engine::lease::{MAX_LEASE, MIN_LEASE};
use crate::{ClientBuilder, ReplicaAck};

/// Keys that name Java code, with the classes that change nothing and what any other would do.
const JAVA_CODE: [(&str, &[&str], &str); 5] = [
    (
        "commandMapper",
        &["DefaultCommandMapper"],
        "renames commands",
    ),
    (
        "credentialsResolver",
        &["DefaultCredentialsResolver"],
        "supplies the credentials",
    ),
    ("natMapper", &["DefaultNatMapper"], "redirects connections"),
    (
        "nettyHook",
        &["DefaultNettyHook"],
        "may secure or redirect connections",
    ),
    (
        "addressResolverGroupFactory",
        &[
            "DnsAddressResolverGroupFactory",
            "RoundRobinDnsAddressResolverGroupFactory",
            "SequentialDnsAddressResolverFactory",
        ],
        "decides which server a name leads to",
    ),
];

pub(super) fn builder(root: &Node) -> Result<ClientBuilder, Problem> {
    let sections = Sections::choose(Section::new(None, root)?)?;
    refuse_java_code(&sections)?;
    let deployment = sections.deployment()?;
    let encrypted = deployment.encrypted;
    let mut builder = timing(ClientBuilder::new(Ok(deployment)), &sections)?;
    tls::apply(&mut builder, &sections, encrypted)?;

    if let Some(mapper) = sections
        .each("nameMapper")
        .find(|mapper| !mapper.is_class("DefaultNameMapper"))
    {
        let refusal = mapper.problem(
            "is Java code that changes every key: give `ClientBuilder::name_mapper` the same mapping",
        );
        builder
            .gaps
            .push(Gap::new(refusal, |builder| builder.name_mapper.is_some()));
    }
    builder.has_other_codec = !sections
        .top
        .get("codec")
        .is_some_and(|codec| codec.is_class("StringCodec"));
    Ok(builder)
}

fn timing(mut builder: ClientBuilder, sections: &Sections) -> Result<ClientBuilder, Problem> {
    let Sections { top, server } = sections;
    if let Some(timeout) = top.get("lockWatchdogTimeout") {
        builder = builder.watchdog_timeout(timeout.millis(MIN_WATCHDOG_TIMEOUT..=MAX_LEASE)?);
    }
    if let Some(timeout) = top.get("fairLockWaitTimeout") {
        builder = builder.fair_wait_timeout(timeout.millis(MIN_LEASE..=MAX_LEASE)?);
    }
    if let Some(timeout) = top.get("slavesSyncTimeout") {
        builder = builder.replica_ack_timeout(timeout.millis(NETWORK_TIMEOUTS)?);
    }
    if let Some(timeout) = server.get("timeout") {
        builder = builder.response_timeout(timeout.millis(NETWORK_TIMEOUTS)?);
    }
    Ok(
        match top
            .get("checkLockSyncedSlaves")
            .as_ref()
            .map(Setting::flag)
            .transpose()?
        {
            Some(false) => builder.replica_ack(ReplicaAck::Off),
            _ if sections.lists_slaves()? => builder.replica_ack(ReplicaAck::OneIfAlive),
            _ => builder,
        },
    )
}

fn refuse_java_code(sections: &Sections) -> Result<(), Problem> {
    for (key, harmless, effect) in JAVA_CODE {
        let is_harmless = |setting: &Setting| harmless.iter().any(|class| setting.is_class(class));
        if let Some(setting) = sections.each(key).find(|setting| !is_harmless(setting)) {
            return Err(setting.problem(format_args!(
                "is not supported: it is Java code that {effect}"
            )));
        }
    }
    match sections.server.get("natMap").filter(|map| !map.is_empty()) {
        Some(map) => Err(map.problem(
            "is not supported: servers must announce addresses that this client can reach",
        )),
        None => Ok(()),
    }
}

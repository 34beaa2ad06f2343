//! Signs that the server or the key names are decided by something that cannot be read from here.

use super::properties::{Properties, Value};
use super::source::{Property, Source};
use super::{CONFIG, EXCLUDE, FILE};
use crate::config::problem::Problem;

/// What sets up a client of a configuration server, and the key below that which turns it off.
const CONFIG_SERVERS: [(&str, &str); 12] = [
    ("spring.cloud.config", "enabled"),
    ("spring.cloud.azure.appconfiguration", "enabled"),
    ("spring.cloud.consul.config", "enabled"),
    ("spring.cloud.kubernetes.config", "enabled"),
    ("spring.cloud.nacos.config", "enabled"),
    ("spring.cloud.polaris.config", "enabled"),
    ("spring.cloud.vault", "enabled"),
    ("spring.cloud.zookeeper.config", "enabled"),
    ("apollo", "bootstrap.enabled"),
    ("aws.paramstore", "enabled"),
    ("aws.secretsmanager", "enabled"),
    ("nacos.config", "bootstrap.enable"),
];
/// Keys beside `config` that a bootstrap file's client of such a server shares with service discovery.
const SHARED_ADDRESSES: [&str; 4] = ["address", "connect-string", "host", "server-addr"];
/// Keys under `spring.cloud.bootstrap` that bring in other files or code.
const OTHER_BOOTSTRAPS: [&str; 4] = ["name", "location", "additional-location", "sources"];
const SERVER_WORDS: [&str; 11] = [
    "address",
    "addresses",
    "config",
    "database",
    "file",
    "host",
    "masteraddress",
    "nodeaddresses",
    "nodes",
    "sentineladdresses",
    "url",
];

fn problem(property: &Property, cause: &str) -> Problem {
    let name = property.name.escape_debug();
    property.place.problem(format_args!("`{name}` {cause}"))
}

/// The value of `key`, if it is that `flag`.
fn set_to(flag: bool, key: &str, properties: &Properties) -> Result<Option<Value>, Problem> {
    let value = properties.given(key)?;
    Ok(value.filter(|value| value.flag() == Ok(flag)))
}

/// For an application that has bootstrap files, before its own are read.
pub(super) fn doubt_bootstrap(properties: &Properties) -> Result<(), Problem> {
    if let Some(switch) = set_to(false, "spring.cloud.bootstrap.enabled", properties)? {
        properties.findings.doubt(switch.problem(
            "leaves it to Spring Cloud's version whether the bootstrap files count: remove it, or them",
        ));
    }
    // The application's files come too late to turn off a client that these set up.
    doubt_config_servers(properties, &SHARED_ADDRESSES)
}

fn doubt_config_servers(properties: &Properties, shared: &[&str]) -> Result<(), Problem> {
    for (prefix, switch) in CONFIG_SERVERS {
        let sets_up = |(rest, _): &(&str, &Property)| {
            !rest.starts_with("server.") && !rest.starts_with("importcheck")
        };
        let is_off = set_to(false, &format!("{prefix}.{switch}"), properties)?.is_some();
        let is_springs = prefix.starts_with("spring");
        let parent = prefix.strip_suffix("config").filter(|_| is_springs);
        let find = |source| {
            let address = |key| Source::get(source, &format!("{}{key}", parent?));
            let own = Source::below(source, prefix)
                .find(sets_up)
                .map(|(_, own)| own);
            // Variables alone may be meant for another program, such as an Apollo GraphQL server.
            own.filter(|_| is_springs || !source.is_environment)
                .or_else(|| shared.iter().find_map(address))
        };
        if !is_off && let Some(property) = properties.first(find) {
            properties.findings.doubt(problem(
                property,
                "sets up a configuration server, which may change the Redis server: give this client a copy of what it serves, or a URL",
            ));
        }
    }
    Ok(())
}

/// Notes what may override any file.
pub(super) fn doubt_other_sources(properties: &Properties) -> Result<(), Problem> {
    let doubt = |problem| properties.findings.doubt(problem);
    for framework in ["quarkus", "micronaut"] {
        let in_files =
            |source| Source::first_below(source, framework).filter(|_| !source.is_environment);
        if let Some(property) = properties.first(in_files) {
            doubt(problem(
                property,
                "shows that this is a Quarkus or Micronaut file, whose rules are not known here: use Redisson's own YAML, or a URL",
            ));
        }
    }
    doubt_config_servers(properties, &[])?;
    let legacy = set_to(true, "spring.config.use-legacy-processing", properties)?;
    let bootstrap = |key| properties.given(&format!("spring.cloud.bootstrap.{key}"));
    let others = OTHER_BOOTSTRAPS.into_iter().map(bootstrap);
    for value in others.flat_map(Result::transpose).chain(legacy.map(Ok)) {
        doubt(value?.problem("changes how the service finds its properties: use a URL"));
    }
    for variable in ["VCAP_SERVICES", "SERVICE_BINDING_ROOT"] {
        let bindings = properties.first(|source| source.get_exactly(variable));
        if let Some(bindings) =
            bindings.filter(|bindings| !matches!(bindings.text.trim(), "" | "{}"))
        {
            doubt(problem(
                bindings,
                "binds the service to a platform's servers, which may include Redis: use a URL",
            ));
        }
    }
    for class in properties.list(EXCLUDE)? {
        if class.text.contains("RedissonAutoConfiguration") {
            doubt(class.problem("turns Redisson's starter off, so the service's own code chooses the server: use a URL"));
        }
    }
    Ok(())
}

/// The settings for Redisson that an application may read in its own code, such as `redisson.address` or
/// `shop.redisson.address`, whose last word is one of `words`. Each comes with the name up to `redisson`.
fn own_keys<'s>(
    source: &'s Source,
    words: &[&str],
) -> impl Iterator<Item = (&'s str, &'s Property)> {
    source.all().filter_map(|(key, property)| {
        let (owner, rest) = key.split_once("redisson.")?;
        let is_own = owner.matches('.').count() <= 1
            || matches!(owner, "spring.redis." | "spring.data.redis.");
        let word = rest
            .rsplit('.')
            .find(|word| word.parse::<usize>().is_err())?;
        (is_own && words.contains(&word) && !property.text.is_empty()).then_some((owner, property))
    })
}

/// A key that seems to name a server for Redisson, though the starter does not read it.
pub(super) fn own_server(properties: &Properties) -> Option<Problem> {
    if let Some(property) = properties.first(|source| source.first_below(CONFIG)) {
        return Some(property.place.problem(format_args!(
            "`{CONFIG}` must be text, or Spring does not pass it on: begin a block with `|`"
        )));
    }
    let (owner, property) = properties.first(|source| own_keys(source, &SERVER_WORDS).next())?;
    Some(problem(
        property,
        &format!(
            "may be for the service's own code, since Redisson's starter reads nothing under `{owner}redisson` but `{CONFIG}` and `{FILE}`: use one of those, or a URL"
        ),
    ))
}

/// A prefix that the service's own code puts before each key, as RuoYi does.
pub(super) fn own_key_prefix(properties: &Properties) -> Option<Problem> {
    let is_emptied = |property: &Property| {
        let value = properties.get(&property.name);
        matches!(value, Ok(Some(value)) if value.is_blank())
    };
    let (_, property) = properties.first(|source| {
        let mut prefixes = own_keys(source, &["keyprefix", "prefix"]).take(super::MAX_ITEMS);
        prefixes.find(|(_, property)| source.is_environment || !is_emptied(property))
    })?;
    Some(problem(
        property,
        "is for the service's own code, which may change every key: give `ClientBuilder::name_mapper` the same mapping",
    ))
}

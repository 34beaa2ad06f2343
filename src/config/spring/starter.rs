//! What Redisson's starter makes of Spring's own Redis properties.

use std::time::Duration;

use percent_encoding::percent_decode_str;

use super::locations::Folders;
use super::properties::{Properties, Value};
use crate::ClientBuilder;
use crate::builder::{Gap, NETWORK_TIMEOUTS};
use crate::config::endpoint::host_and_port;
use crate::config::problem::Problem;
use crate::config::{placeholders, report, servers, source, tls};
use crate::transport::{Address, Credentials, Deployment, Layout};

const PREFIX: &str = "spring.data.redis";
/// Before Spring Boot 3.
const OLD_PREFIX: &str = "spring.redis";

/// The properties under one prefix.
struct Redis<'a> {
    prefix: &'static str,
    properties: &'a Properties<'a>,
}

/// Where the locks go, with the values that say so.
struct Server {
    layout: Layout,
    database: u32,
    layout_values: Vec<Value>,
    database_value: Option<Value>,
    url: Option<Url>,
    warning: Option<Problem>,
}

struct Url {
    value: Value,
    address: Address,
    database: u32,
    encrypted: bool,
    login: Option<Credentials>,
}

/// `None` if the properties name no server.
pub(super) fn builder(
    properties: &Properties,
    folders: &Folders,
) -> Result<Option<ClientBuilder>, Problem> {
    let [new, old] = [PREFIX, OLD_PREFIX].map(|prefix| Redis { prefix, properties });
    let (redis, server) = match (new.server()?, old.server()?) {
        (None, None) => return Ok(None),
        (Some(server), None) => (new, server),
        (None, Some(server)) => (old, server),
        (Some(newer), Some(older)) if newer.only_feeds(&older) => (old, older),
        (Some(newer), Some(older)) => {
            let agree = (&newer.layout, newer.database) == (&older.layout, older.database);
            if !agree
                && !older.only_feeds(&newer)
                && let Some(value) = older.values().next()
            {
                return Err(value.problem(format_args!(
                    "leads elsewhere than `{PREFIX}`, which replaced it in Spring Boot 3: remove the one that the service does not use"
                )));
            }
            (new, newer)
        }
    };
    redis.builder(server, folders).map(Some)
}

impl Server {
    fn values(&self) -> impl Iterator<Item = &Value> {
        self.layout_values.iter().chain(&self.database_value)
    }

    /// Whether its values are there only for the placeholders of `other`, as in `host: ${SPRING_REDIS_HOST}`.
    fn only_feeds(&self, other: &Self) -> bool {
        let fills = |value: &Value| {
            other
                .values()
                .any(|theirs| theirs.origins[1..].contains(&value.origins[0]))
        };
        self.values().all(fills)
    }
}

impl Redis<'_> {
    fn get(&self, key: &str) -> Result<Option<Value>, Problem> {
        self.properties.get(&format!("{}.{key}", self.prefix))
    }

    fn given(&self, key: &str) -> Result<Option<Value>, Problem> {
        Ok(self.get(key)?.filter(|value| !value.is_blank()))
    }

    fn nodes(&self, key: &str) -> Result<(Vec<Address>, Vec<Value>), Problem> {
        let values = self.properties.list(&format!("{}.{key}", self.prefix))?;
        let mut nodes = Vec::new();
        for value in &values {
            let text = value.known()?;
            let node = host_and_port(text.split_once("://").map_or(text, |(_, rest)| rest));
            let node = node.ok_or_else(|| value.problem("must list each node as host:port"))?;
            if !nodes.contains(&node) {
                nodes.push(node);
            }
        }
        Ok((nodes, values))
    }

    fn server(&self) -> Result<Option<Server>, Problem> {
        let Some(url) = self.given("url")?.map(Url::read).transpose()? else {
            return self.server_by(None);
        };
        // The starter learns of a URL only from a bean that came with Spring Boot 3.1.
        let excluded = self.properties.list(super::EXCLUDE)?;
        let has_bean = |class: &Value| !class.text.ends_with("RedisAutoConfiguration");
        if self.prefix == PREFIX && excluded.iter().all(has_bean) {
            return self.server_by(Some(url));
        }
        let ignored = url.value.problem(
            "is ignored by the starter before Spring Boot 3.1, or without Spring's Redis auto-configuration: set `host`, `port` and `database` to the same",
        );
        match self.server_by(None)? {
            None => Ok(self.server_by(Some(url))?.map(|server| Server {
                warning: Some(ignored),
                ..server
            })),
            Some(server)
                if server.layout == Layout::Single(url.address)
                    && server.database == url.database =>
            {
                Ok(Some(server))
            }
            Some(_) => Err(ignored),
        }
    }

    /// The starter takes sentinels before a cluster, and a cluster before one server.
    fn server_by(&self, url: Option<Url>) -> Result<Option<Server>, Problem> {
        let (sentinels, mut values) = self.nodes("sentinel.nodes")?;
        let layout = match (self.given("sentinel.master")?, values.first()) {
            (Some(master), Some(_)) => {
                let master_name = master.known()?.into();
                values.insert(0, master);
                Layout::Sentinel {
                    master_name,
                    sentinels,
                    credentials: None,
                    only_if_asked: true,
                }
            }
            (Some(master), None) => return Err(master.problem("needs `sentinel.nodes`")),
            (None, Some(node)) => return Err(node.problem("needs `sentinel.master`")),
            (None, None) => {
                let nodes;
                (nodes, values) = self.nodes("cluster.nodes")?;
                match &url {
                    _ if !nodes.is_empty() => Layout::Cluster(nodes),
                    Some(url) => {
                        values.push(url.value.clone());
                        Layout::Single(url.address.clone())
                    }
                    None => Layout::Single(self.address(&mut values)?),
                }
            }
        };
        let mut server = Server {
            layout,
            database: 0,
            layout_values: values,
            database_value: None,
            url,
            warning: None,
        };
        if !matches!(server.layout, Layout::Cluster(_)) {
            self.choose_database(&mut server)?;
        }
        let is_named = server.values().next().is_some();
        Ok(is_named.then_some(server))
    }

    /// Adds the values that name the one server to `values`.
    fn address(&self, values: &mut Vec<Value>) -> Result<Address, Problem> {
        let port = self.get("port")?;
        let number = port
            .as_ref()
            .map_or(Ok(6379), |port| number(port, 1, 65535))?;
        let mut address = Address::tcp("localhost", number as u16);
        if let Some(host) = self.get("host")? {
            let name = host.known()?;
            let parsed = host_and_port(&format!("{name}:{number}"))
                .filter(|_| !name.contains(['/', '?', '#']));
            address = parsed.ok_or_else(|| host.problem("must be a host name or an IP address"))?;
            values.push(host);
        }
        values.extend(port);
        Ok(address)
    }

    fn choose_database(&self, server: &mut Server) -> Result<(), Problem> {
        server.database_value = self.get("database")?;
        if let Some(key) = &server.database_value {
            server.database = number(key, 0, i32::MAX as u32)?;
        }
        let Some(url) = server
            .url
            .as_ref()
            .filter(|url| url.database != server.database)
        else {
            return Ok(());
        };
        if let Some(key) = &server.database_value {
            return Err(key.problem("differs from the database in `url`, and Spring Boot 3.5 changed which one counts: make them the same"));
        }
        (server.database, server.database_value) = (url.database, Some(url.value.clone()));
        server.warning = Some(url.value.problem(
            "names a database, which Spring Boot before 3.5 ignores: set `database` to the same",
        ));
        Ok(())
    }

    fn builder(&self, mut server: Server, folders: &Folders) -> Result<ClientBuilder, Problem> {
        let (credentials, unknown_password) = match &server.url {
            Some(url) => (url.login.clone(), None),
            None => self.login("")?,
        };
        if let Layout::Sentinel {
            credentials: theirs,
            ..
        } = &mut server.layout
        {
            *theirs = match self.login("sentinel.")? {
                (_, Some(unknown)) => return Err(unknown),
                (None, _) => credentials
                    .as_ref()
                    .and_then(|login| servers::login("", &login.password)),
                (login, _) => login,
            };
        }
        let bundle = self.given("ssl.bundle")?;
        let switch = self.given("ssl.enabled")?.or(self.given("ssl")?);
        let encrypted = switch.as_ref().map_or(Ok(bundle.is_some()), Value::flag)?
            || server.url.as_ref().is_some_and(|url| url.encrypted)
            || server
                .layout_values
                .iter()
                .any(|node| node.text.starts_with("rediss://"));
        if encrypted
            && !cfg!(feature = "tls")
            && let Some(value) = server.values().next()
        {
            return Err(
                value.problem("is reached by TLS, which needs the feature `tls` of redisson-locks")
            );
        }

        let deployment = Deployment {
            layout: server.layout,
            credentials,
            database: server.database,
            encrypted,
        };
        let origins = |values: &[Value]| values.iter().flat_map(|v| v.origins.clone()).collect();
        let database = origins(server.database_value.as_slice());
        let mut builder = report::builder(deployment, origins(&server.layout_values), database);
        report::lease(&mut builder, Vec::new());
        if let Some(warning) = server.warning {
            self.properties.findings.warn(warning);
        }
        let gap = |cause: Problem| Gap::password(cause.and(": give the builder a `password`"));
        builder.gaps.extend(unknown_password.map(gap));
        builder.has_other_codec = true;
        if let Some(timeout) = self.tuning("timeout", timeout) {
            builder = builder.response_timeout(timeout);
        }
        if let Some(timeout) = self.tuning("connect-timeout", timeout) {
            builder = builder.connect_timeout(timeout);
        }
        if let Some(name) = self.tuning("client-name", |name| name.known().map(String::from)) {
            builder = builder.client_name(name);
        }
        if let Some(bundle) = bundle.filter(|_| encrypted) {
            self.apply_bundle(&bundle, &mut builder, folders)?;
        }
        Ok(builder)
    }

    /// The login whose keys begin with `within`, and why its password is not known, if it is not.
    fn login(&self, within: &str) -> Result<(Option<Credentials>, Option<Problem>), Problem> {
        let Some(password) = self.get(&format!("{within}password"))? else {
            return Ok((None, None));
        };
        // A password may hold any characters, so only a whole placeholder or token counts as one.
        let is_within =
            |start, end| password.text.starts_with(start) && password.text.ends_with(end);
        let unknown = if is_within("ENC(", ")") || is_within("{cipher}", "") {
            Some(password.problem("is encrypted"))
        } else if is_within("${", "}") || is_within("@", "@") {
            placeholders::incomplete(&password.text).map(|cause| password.problem(cause))
        } else {
            let is_damaged = password.text.contains('\u{fffd}');
            is_damaged.then(|| password.problem("is not valid text"))
        };
        let username = self.get(&format!("{within}username"))?;
        let username = username.as_ref().map_or(Ok(""), Value::known)?;
        Ok((servers::login(username, &password.text), unknown))
    }

    /// A value that changes no server, so that the default applies if it cannot be used.
    fn tuning<T>(&self, key: &str, read: fn(&Value) -> Result<T, Problem>) -> Option<T> {
        let value = self.given(key).transpose()?.and_then(|value| read(&value));
        value.map_err(Problem::warn_of_default).ok()
    }

    fn apply_bundle(
        &self,
        bundle: &Value,
        builder: &mut ClientBuilder,
        folders: &Folders,
    ) -> Result<(), Problem> {
        let name = bundle.known()?;
        let has_store = |store: &str| {
            ["pem", "jks"].iter().any(|kind| {
                let key = format!("spring.ssl.bundle.{kind}.{name}.{store}");
                self.properties
                    .first(|source| source.first_below(&key))
                    .is_some()
            })
        };
        let pem = |key: &str, is_usable: fn(&str) -> bool| {
            let key = format!("spring.ssl.bundle.pem.{name}.{key}");
            let value = self.properties.given(&key).ok()??;
            let text = match value.text.contains("-----BEGIN") {
                true => value.text,
                false => {
                    let places = folders.file(&value, "file:").ok()?;
                    String::from_utf8(source::read(&places[0]).ok()?).ok()?
                }
            };
            is_usable(&text).then_some(text)
        };
        let certificate = |key: &str| pem(key, |text| text.contains(tls::CERTIFICATE));
        let refusal = |store: &str, method: &str| {
            bundle.problem(format_args!(
                "has no {store} in PEM that can be read from here: use `ClientBuilder::{method}`"
            ))
        };
        if has_store("truststore") {
            let pem = certificate("truststore.certificate");
            tls::set_authorities(builder, pem.ok_or(refusal("trust store", "tls_ca")));
        }
        if has_store("keystore") {
            let key = pem("keystore.private-key", tls::has_key);
            let pair = certificate("keystore.certificate").zip(key);
            tls::set_identity(builder, pair.ok_or(refusal("key store", "tls_identity")));
        }
        Ok(())
    }
}

impl Url {
    /// Unlike in Redisson's addresses, the path is the database.
    fn read(value: Value) -> Result<Self, Problem> {
        let parse = |text: &str| {
            let url = url::Url::parse(text).ok()?;
            let decode = |text| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
            let (username, password) = match url.password() {
                Some(password) => (url.username(), password),
                None if text.contains(":@") => (url.username(), ""),
                None => ("", url.username()),
            };
            // An `@` after the host shows that a piece of the password was taken for it.
            let is_whole = !url[url::Position::AfterPort..].contains('@');
            Some(Self {
                value: value.clone(),
                address: host_and_port(&format!("{}:{}", url.host_str()?, url.port()?))?,
                database: match url.path().trim_start_matches('/') {
                    "" => 0,
                    number => number.parse().ok()?,
                },
                encrypted: url.scheme() == "rediss",
                login: servers::login(&decode(username)?, &decode(password)?),
            })
            .filter(|_| is_whole && matches!(url.scheme(), "redis" | "rediss"))
        };
        parse(value.known()?).ok_or_else(|| {
            value.problem("must be like redis://user:password@host:port/database, with the password percent-encoded")
        })
    }
}

fn number(value: &Value, least: u32, most: u32) -> Result<u32, Problem> {
    match value.known()?.parse() {
        Ok(number) if (least..=most).contains(&number) => Ok(number),
        _ => Err(value.problem(format_args!(
            "must be a whole number from {least} to {most}"
        ))),
    }
}

/// Milliseconds, a number with a unit such as `5s`, or ISO 8601 such as `PT1M30S`.
fn timeout(value: &Value) -> Result<Duration, Problem> {
    let text = value.known()?.to_ascii_lowercase();
    let time = match text.parse() {
        Ok(millis) => Some(Duration::from_millis(millis)),
        // The parser panics on a sum just past 2^64 seconds, which takes more characters than this.
        Err(_) if text.len() > 20 => None,
        Err(_) => humantime::parse_duration(text.trim_start_matches("pt")).ok(),
    };
    time.filter(|time| NETWORK_TIMEOUTS.contains(time))
        .ok_or_else(|| value.problem("must be a duration from 1ms to 1h"))
}

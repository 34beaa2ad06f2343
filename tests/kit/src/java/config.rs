//! Redisson configurations with pools small enough for many clients on one machine.

use crate::{Admin, Certificates, Cluster, Sentinel};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

/// A Redisson configuration.
#[derive(Clone, Debug)]
#[must_use]
pub struct JavaConfig {
    section: &'static str,
    server_settings: BTreeMap<String, String>,
    settings: BTreeMap<String, String>,
}

impl JavaConfig {
    fn new(section: &'static str, pools: &[&str], password: Option<&str>) -> Self {
        let mut config = Self {
            section,
            server_settings: BTreeMap::new(),
            settings: BTreeMap::new(),
        }
        .set("threads", 2)
        .set("nettyThreads", 2)
        // The default of 3 s is too short for a JVM that is starting on a loaded machine.
        .set_on_servers("timeout", 10_000);
        for pool in pools {
            config = config
                .set_on_servers(&format!("{pool}MinimumIdleSize"), 1)
                .set_on_servers(&format!("{pool}PoolSize"), 8);
        }
        config.with_secret("password", password)
    }

    fn replicated(section: &'static str, password: Option<&str>) -> Self {
        Self::new(section, &["masterConnection", "slaveConnection"], password)
            .set_on_servers("scanInterval", 200)
            .set_on_servers("readMode", "MASTER")
    }

    fn with_secret(self, key: &str, secret: Option<&str>) -> Self {
        match secret {
            Some(secret) => self.set_on_servers(key, quoted(secret)),
            None => self,
        }
    }

    /// One server.
    pub fn single(server: &Admin) -> Self {
        Self::new("singleServerConfig", &["connection"], server.password())
            .address(&format!("redis://{}", server.address()))
    }

    /// Reaches a single server at another URL, such as a relay's.
    pub fn address(self, url: &str) -> Self {
        self.set_on_servers("address", quoted(url))
    }

    /// The master that the sentinels name.
    pub fn sentinel(deployment: &Sentinel) -> Self {
        let sentinels = deployment.sentinels();
        Self::replicated("sentinelServersConfig", deployment.servers()[0].password())
            .set_on_servers("masterName", Sentinel::MASTER_NAME)
            .set_on_servers("sentinelAddresses", addresses(sentinels))
            .with_secret("sentinelPassword", sentinels[0].password())
    }

    /// A cluster.
    pub fn cluster(cluster: &Cluster) -> Self {
        Self::replicated("clusterServersConfig", cluster.nodes()[0].password())
            .set_on_servers("nodeAddresses", addresses(cluster.nodes()))
    }

    /// Trusts the authority and presents the client certificate. The address must be a `rediss://` one.
    pub async fn tls(self, certificates: &Certificates) -> Self {
        let [trusted, own] = certificates
            .java_stores()
            .await
            .map(|store| format!("file:{}", store.display()));
        self.set_on_servers("sslTruststore", quoted(&trusted))
            .set_on_servers("sslKeystore", quoted(&own))
            .set_on_servers("sslKeystorePassword", Certificates::KEY_STORE_PASSWORD)
    }

    /// Sets `lockWatchdogTimeout`.
    pub fn watchdog_timeout(self, timeout: Duration) -> Self {
        self.set("lockWatchdogTimeout", timeout.as_millis())
    }

    /// Uses `StringCodec` instead of Kryo.
    pub fn string_codec(self) -> Self {
        self.set("codec", "!<org.redisson.client.codec.StringCodec> {}")
    }

    /// Sets a top-level key to a YAML value.
    pub fn set(mut self, key: &str, value: impl Display) -> Self {
        self.settings.insert(key.into(), value.to_string());
        self
    }

    /// Sets a key of the server section, such as `shardedSubscriptionMode`, to a YAML value.
    pub fn set_on_servers(mut self, key: &str, value: impl Display) -> Self {
        self.server_settings.insert(key.into(), value.to_string());
        self
    }

    /// The text of the configuration file.
    pub fn to_yaml(&self) -> String {
        let lines = |settings: &BTreeMap<String, String>, indent: &str| -> String {
            settings
                .iter()
                .map(|(key, value)| format!("{indent}{key}: {value}\n"))
                .collect()
        };
        format!(
            "{}:\n{}{}",
            self.section,
            lines(&self.server_settings, "  "),
            lines(&self.settings, "")
        )
    }
}

fn addresses(servers: &[crate::Redis]) -> String {
    let urls = servers
        .iter()
        .map(|server| quoted(&format!("redis://{}", server.address())));
    format!("[{}]", urls.collect::<Vec<_>>().join(", "))
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

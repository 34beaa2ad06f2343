use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;

use super::Client;
use super::driver::{Driver, block_on};
use crate::{Credentials, ReplicaAck, Result};

/// Methods that pass a setting on to their namesake.
macro_rules! settings {
    ($($(#[$cfg:meta])* $name:ident($($arg:ident: $input:ty),+);)+) => {$(
        $(#[$cfg])*
        #[doc = concat!("See [`crate::ClientBuilder::", stringify!($name), "`].")]
        pub fn $name(self, $($arg: $input),+) -> Self {
            Self(self.0.$name($($arg),+))
        }
    )+};
}

/// The settings of a blocking [`Client`]. Any [`crate::ClientBuilder`] converts into one, such as that
/// of a Spring application or of the in-memory server.
///
/// ```no_run
/// # use std::time::Duration;
/// # fn example(from_spring: redisson_locks::ClientBuilder) -> redisson_locks::Result<()> {
/// use redisson_locks::blocking::{Client, ClientBuilder};
///
/// let client = Client::builder("redis://127.0.0.1:6379")
///     .renewal_cap(Duration::from_secs(600))
///     .connect()?;
/// let client = ClientBuilder::from(from_spring).connect()?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use = "a builder does nothing until it connects"]
pub struct ClientBuilder(crate::ClientBuilder);

impl From<crate::ClientBuilder> for ClientBuilder {
    fn from(builder: crate::ClientBuilder) -> Self {
        Self(builder)
    }
}

#[cfg(feature = "redisson-config")]
impl ClientBuilder {
    /// Begins a client from a Redisson YAML file, or from a Spring Boot application's file or folder. It
    /// needs the feature `redisson-config`.
    ///
    /// # Errors
    ///
    /// As for [`crate::ClientBuilder::from_redisson_file`].
    pub fn from_redisson_file(path: impl AsRef<std::path::Path>) -> Result<Self> {
        crate::ClientBuilder::from_redisson_file(path).map(Self)
    }

    /// Like [`from_redisson_file`](Self::from_redisson_file), for the text of such a file.
    ///
    /// ```
    /// use redisson_locks::blocking::ClientBuilder;
    ///
    /// let yaml = "singleServerConfig: {address: 'redis://127.0.0.1:6379', database: 2}";
    /// let builder = ClientBuilder::from_redisson_yaml(yaml)?;
    /// let decisions = &builder.config_report().decisions;
    /// assert!(decisions.iter().any(|it| it.setting == "database" && it.value == "2"));
    /// # Ok::<(), redisson_locks::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`crate::ClientBuilder::from_redisson_file`].
    pub fn from_redisson_yaml(yaml: &str) -> Result<Self> {
        crate::ClientBuilder::from_redisson_yaml(yaml).map(Self)
    }

    /// What the configuration file decided. See [`crate::ClientBuilder::config_report`].
    pub fn config_report(&self) -> &crate::ConfigReport {
        self.0.config_report()
    }
}

impl ClientBuilder {
    settings! {
        watchdog_timeout(timeout: Duration);
        renewal_cap(cap: Duration);
        fair_wait_timeout(timeout: Duration);
        name_mapper(map: impl Fn(&str) -> String + Send + Sync + 'static);
        client_name(name: impl Into<String>);
        response_timeout(timeout: Duration);
        connect_timeout(timeout: Duration);
        username(username: impl Into<String>);
        password(password: impl Into<String>);
        address_mapper(map: impl Fn(&str, u16) -> (String, u16) + Send + Sync + 'static);
        dns_monitoring_interval(interval: Option<Duration>);
        single_server(is_single: bool);
        replica_ack(ack: ReplicaAck);
        cluster_node_timeout(timeout: Duration);
        replica_ack_timeout(timeout: Duration);
        #[cfg(feature = "tls")]
        tls_server_name(name: impl Into<String>);
        #[cfg(feature = "tls")]
        tls_ca(pem: impl Into<Vec<u8>>);
        #[cfg(feature = "tls")]
        tls_identity(certificate_pem: impl Into<Vec<u8>>, key_pem: impl Into<Vec<u8>>);
    }

    /// Like [`crate::ClientBuilder::credentials`], but `fetch` may block: each call has a thread of its own.
    pub fn credentials<F>(self, fetch: F) -> Self
    where
        F: Fn() -> Result<Credentials, Box<dyn std::error::Error + Send + Sync>>,
        F: Send + Sync + 'static,
    {
        let fetch = Arc::new(fetch);
        Self(self.0.credentials(move || {
            let fetch = fetch.clone();
            async move { spawn_blocking(move || fetch()).await? }
        }))
    }

    /// Like [`crate::ClientBuilder::resolver`], but `resolve` may block: each call has a thread of its own.
    pub fn resolver<F>(self, resolve: F) -> Self
    where
        F: Fn(String, u16) -> io::Result<Vec<SocketAddr>> + Send + Sync + 'static,
    {
        let resolve = Arc::new(resolve);
        Self(self.0.resolver(move |host, port| {
            let resolve = resolve.clone();
            async move { spawn_blocking(move || resolve(host, port)).await? }
        }))
    }

    /// Makes the client, and returns once a master has let it in.
    ///
    /// # Errors
    ///
    /// As for [`crate::ClientBuilder::connect`].
    pub fn connect(self) -> Result<Client> {
        on_driver(self.0.connect())
    }

    /// Makes the client without waiting for a server.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::Error::InvalidInput) for a URL or setting that cannot be used.
    pub fn connect_lazily(self) -> Result<Client> {
        on_driver(async { self.0.connect_lazily() })
    }
}

fn on_driver(
    connect: impl Future<Output = Result<crate::Client>> + Send + 'static,
) -> Result<Client> {
    let driver = Driver::shared()?;
    let client = block_on(connect)?;
    client.engine.ledger().runtime_owner.get_or_init(|| driver);
    Ok(Client(client))
}

use std::fmt;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;

use crate::client::NameMapper;
use crate::engine::{Engine, EngineSettings, lease};
use crate::transport::{self, Callback, Deployment, Transport, TransportSettings, client_names};
use crate::{Client, Credentials, Error, ReplicaAck, Result};

pub(crate) const MIN_WATCHDOG_TIMEOUT: Duration = Duration::from_millis(30);
pub(crate) const NETWORK_TIMEOUTS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_secs(3600);

/// The settings of a [`Client`]. They are checked when it connects.
///
/// ```no_run
/// # use std::time::Duration;
/// # async fn example() -> redisson_locks::Result<()> {
/// let client = redisson_locks::Client::builder("redis://127.0.0.1:6379")
///     .watchdog_timeout(Duration::from_secs(10))
///     .renewal_cap(Duration::from_secs(600))
///     .connect()
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use = "a builder does nothing until it connects"]
pub struct ClientBuilder {
    /// Parsed at once, so that no copy of the URL is kept for `Debug` to print.
    deployment: Result<Deployment>,
    username: Option<String>,
    password: Option<Password>,
    client_name: Option<String>,
    pub(crate) engine: EngineSettings,
    pub(crate) transport: TransportSettings,
    pub(crate) name_mapper: Option<NameMapper>,
    pub(crate) has_other_codec: bool,
    #[cfg(feature = "redisson-config")]
    pub(crate) gaps: Vec<Gap>,
    #[cfg(feature = "redisson-config")]
    pub(crate) report: crate::config::Report,
    #[cfg(feature = "test-util")]
    pub(crate) test_server: Option<crate::test_util::Server>,
}

#[derive(Clone)]
struct Password(String);

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password")
    }
}

impl ClientBuilder {
    pub(crate) fn new(deployment: Result<Deployment>) -> Self {
        Self {
            deployment,
            username: None,
            password: None,
            client_name: None,
            name_mapper: None,
            has_other_codec: false,
            #[cfg(feature = "redisson-config")]
            gaps: Vec::new(),
            #[cfg(feature = "redisson-config")]
            report: Default::default(),
            #[cfg(feature = "test-util")]
            test_server: None,
            engine: EngineSettings {
                watchdog_timeout: Duration::from_secs(30),
                renewal_cap: None,
                fair_wait_timeout: Duration::from_secs(300),
            },
            transport: TransportSettings::default(),
        }
    }

    /// The lease of a lock that has no fixed one, renewed every third of this. It is also how long
    /// a crashed holder blocks others. The default is 30 s, as in Java, and the least is 30 ms.
    /// If Java shares a [read lock](crate::RwLock), this must be no longer than Java's.
    pub fn watchdog_timeout(mut self, timeout: Duration) -> Self {
        self.engine.watchdog_timeout = timeout;
        self
    }

    /// Stops renewing a hold this long after its grant, so that a stuck task cannot keep a lock for
    /// ever. The hold is lost when its last lease ends, within one watchdog timeout of the cap. By
    /// default there is no cap.
    pub fn renewal_cap(mut self, cap: Duration) -> Self {
        self.engine.renewal_cap = Some(cap);
        self
    }

    /// The longest that a waiter for a fair lock keeps its place in the queue after it has died,
    /// counted from the latest end of a lease that it or those ahead have seen. Several dead waiters
    /// cost no more than one. A waiter that is alive renews its place for as long as it waits. The
    /// default is 5 minutes, like Java's `fairLockWaitTimeout`.
    pub fn fair_wait_timeout(mut self, timeout: Duration) -> Self {
        self.engine.fair_wait_timeout = timeout;
        self
    }

    /// Turns every name into its key, as Java's `nameMapper` does. The two must agree, or each side
    /// has a lock of its own.
    pub fn name_mapper(mut self, map: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        self.name_mapper = Some(NameMapper(Arc::new(map)));
        self
    }

    /// The name by which others know this client when it holds a lock: see
    /// [`Holder::client_name`](crate::Holder::client_name). It may be any text, of which the first 1,024
    /// characters are kept. The default is `<program>@<host>:<process id>`.
    ///
    /// ```no_run
    /// # async fn example() -> redisson_locks::Result<()> {
    /// let builder = redisson_locks::Client::builder("redis://127.0.0.1:6379");
    /// let client = builder.client_name("orders-7f9c").connect().await?;
    /// # Ok(()) }
    /// ```
    pub fn client_name(mut self, name: impl Into<String>) -> Self {
        self.client_name = Some(name.into());
        self
    }

    /// How long one request may take, connecting included unless
    /// [`connect_timeout`](Self::connect_timeout) is longer. The default is 3 s, and the range is
    /// 1 ms to 1 h.
    pub fn response_timeout(mut self, timeout: Duration) -> Self {
        self.transport.response_timeout = timeout;
        self
    }

    /// How long opening a connection may take, from resolving the name to logging in. The default is
    /// the response timeout, and the range is 1 ms to 1 h. A request that has to connect may take
    /// longer by as much as this exceeds the response timeout.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.transport.connect_timeout = Some(timeout);
        self
    }

    /// The ACL user, in place of the URL's. It is taken as it is, with no percent-decoding.
    pub fn username(mut self, username: impl Into<String>) -> Self {
        self.username = Some(username.into());
        self
    }

    /// The password, in place of the URL's. It is taken as it is, with no percent-decoding. Under
    /// Sentinel it is the master's.
    pub fn password(mut self, password: impl Into<String>) -> Self {
        self.password = Some(Password(password.into()));
        self
    }

    /// Gets the login from a callback, for tokens that expire and passwords that rotate. It takes the
    /// place of any other login, except the sentinels' own.
    ///
    /// Credentials that say how long they are [valid for](Credentials::valid_for) are replaced when
    /// half of that has passed, on every connection. Others are asked for whenever the client
    /// connects. A callback that fails or hangs is called again, and is named in the errors meanwhile.
    /// It runs on the thread that renews the client's locks, so it must not block.
    ///
    /// ```no_run
    /// # use std::time::Duration;
    /// # use redisson_locks::{Client, Credentials};
    /// # async fn fetch_token() -> std::io::Result<String> { Ok(String::new()) }
    /// # async fn example() -> redisson_locks::Result<()> {
    /// let client = Client::builder("redis://cache.internal")
    ///     .credentials(|| async {
    ///         let token = fetch_token().await?;
    ///         Ok(Credentials::new("orders", token).valid_for(Duration::from_secs(900)))
    ///     })
    ///     .connect()
    ///     .await?;
    /// # Ok(()) }
    /// ```
    pub fn credentials<F, R>(mut self, fetch: F) -> Self
    where
        F: Fn() -> R + Send + Sync + 'static,
        R: Future<Output = Result<Credentials, Box<dyn std::error::Error + Send + Sync>>>
            + Send
            + 'static,
    {
        self.transport.credentials_callback = Some(Callback(Arc::new(move || {
            let fetched = fetch();
            Box::pin(async move {
                let given = fetched.await.map_err(|error| error.to_string())?;
                let credentials = transport::Credentials {
                    username: Some(given.username).filter(|name| !name.is_empty()),
                    password: given.password,
                };
                Ok((credentials, given.valid_for))
            })
        })));
        self
    }

    /// Translates each host and port that a sentinel or a cluster node announces into those at which
    /// that server is reached from here, as Java's `natMapper` does. The addresses in the URL are
    /// not translated. It must not block, since it also runs on the thread that renews locks.
    pub fn address_mapper(
        mut self,
        map: impl Fn(&str, u16) -> (String, u16) + Send + Sync + 'static,
    ) -> Self {
        self.transport.address_mapper = Some(Callback(Arc::new(map)));
        self
    }

    /// How often a host name is resolved again. The default is 5 s, like Java's
    /// `dnsMonitoringInterval`, the least is 1 ms, and `None` turns it off.
    ///
    /// When the name no longer leads to the connected server, the client moves to the new one. Each
    /// hold is confirmed there at once, or else lost.
    pub fn dns_monitoring_interval(mut self, interval: Option<Duration>) -> Self {
        self.transport.dns_interval = interval;
        self
    }

    /// Resolves host names in place of the system. It gets a name and a port, and gives the
    /// addresses to try, in order. It must not block, since it also runs on the thread that renews locks.
    pub fn resolver<F, R>(mut self, resolve: F) -> Self
    where
        F: Fn(String, u16) -> R + Send + Sync + 'static,
        R: Future<Output = io::Result<Vec<SocketAddr>>> + Send + 'static,
    {
        self.transport.resolver = Some(Callback(Arc::new(move |host, port| {
            Box::pin(resolve(host, port))
        })));
        self
    }

    /// Gives your word on whether one server owns every key behind the address.
    ///
    /// Requests for different locks share a script call, which is faster under load, only if it does.
    /// By default the client believes so when the server, in `CLIENT INFO`, gives the very address
    /// that was dialled as its own. Pass `true` for one server behind a published port, a tunnel or a
    /// load balancer. Never pass it for a proxy that shards keys: locks would be granted twice.
    pub fn single_server(mut self, is_single: bool) -> Self {
        self.transport.single_server = Some(is_single);
        self
    }

    /// How many replicas must have a grant or a renewal before it counts.
    pub fn replica_ack(mut self, ack: ReplicaAck) -> Self {
        self.transport.ack_rule = Some(ack.rule());
        self
    }

    /// The servers' `cluster-node-timeout`, for a cluster that refuses `CONFIG GET`.
    /// [`ReplicaAck::Auto`] needs it to know for how long a master cannot be replaced, so it must
    /// not be longer than the real one. The range is 1 ms to 1 h.
    pub fn cluster_node_timeout(mut self, timeout: Duration) -> Self {
        self.transport.node_timeout = Some(timeout);
        self
    }

    /// How long replicas have to acknowledge. The default is 1 s, and the range is 1 ms to 1 h.
    pub fn replica_ack_timeout(mut self, timeout: Duration) -> Self {
        self.transport.ack_timeout = timeout;
        self
    }

    /// Asks every server for its certificate under this name, and accepts one that has it. A
    /// certificate still passes for the server's own host, and that of an announced server for any host
    /// in the URL. It needs the feature `tls`, and a URL that asks for TLS.
    #[cfg(feature = "tls")]
    pub fn tls_server_name(mut self, name: impl Into<String>) -> Self {
        self.transport.tls.server_name = Some(name.into());
        self
    }

    /// Trusts the certificate authorities in `pem`, and not the system's. A server's self-signed
    /// certificate can be given too. It needs the feature
    /// `tls`, and a URL that asks for TLS.
    #[cfg(feature = "tls")]
    pub fn tls_ca(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.transport.tls.authorities = Some(pem.into());
        self
    }

    /// Presents a client certificate: its chain and its unencrypted key, both in PEM. It needs the
    /// feature `tls`, and a URL that asks for TLS.
    #[cfg(feature = "tls")]
    pub fn tls_identity(
        mut self,
        certificate_pem: impl Into<Vec<u8>>,
        key_pem: impl Into<Vec<u8>>,
    ) -> Self {
        self.transport.tls.identity = Some((certificate_pem.into(), key_pem.into()));
        self
    }

    /// Makes the client, and returns once a master has let it in. From then on the client
    /// reconnects by itself. It renews on a thread of its own, and closes if the current tokio runtime
    /// shuts down.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidInput`] for a URL or setting that cannot be used, and [`Error::Redis`] if
    /// the server cannot be reached, refuses the credentials, has a certificate that cannot be
    /// trusted, or is a replica or a sentinel where a master was named.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future closes whatever it had opened.
    pub async fn connect(self) -> Result<Client> {
        let client = self.connect_lazily()?;
        client
            .engine
            .ledger()
            .transport
            .connect()
            .await
            .map_err(Error::redis)?;
        Ok(client)
    }

    /// Makes the client without waiting for a server, so that a
    /// [`majority`](crate::MultiLock::majority) lock can start while some of its masters are down.
    /// A wrong address or password shows at the first request.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidInput`] for a URL or setting that cannot be used, or outside a tokio runtime.
    pub fn connect_lazily(self) -> Result<Client> {
        #[cfg(feature = "redisson-config")]
        self.gaps.iter().try_for_each(|gap| gap.check(&self))?;
        let Self {
            deployment,
            username,
            password,
            client_name,
            mut engine,
            mut transport,
            name_mapper,
            has_other_codec,
            ..
        } = self;
        let mut deployment = deployment?;
        let from_url = deployment.credentials.take();
        let (url_username, url_password) = from_url
            .map(|login| (login.username, login.password))
            .unzip();
        let username = username
            .or(url_username.flatten())
            .filter(|name| !name.is_empty());
        match password.map(|password| password.0).or(url_password) {
            Some(password) => {
                deployment.credentials = Some(transport::Credentials { username, password })
            }
            None if username.is_some() && transport.credentials_callback.is_none() => {
                return Err(Error::invalid(
                    "`username` needs a `password`: give an empty one for a user that has none",
                ));
            }
            None => {}
        }
        if engine.watchdog_timeout < MIN_WATCHDOG_TIMEOUT {
            let timeout = engine.watchdog_timeout;
            return Err(Error::invalid(format!(
                "a watchdog timeout of {timeout:?} is too short: the least is {MIN_WATCHDOG_TIMEOUT:?}"
            )));
        }
        engine.watchdog_timeout = lease::checked("a watchdog timeout", engine.watchdog_timeout)
            .map_err(Error::invalid)?;
        transport.longest_stall = engine.watchdog_timeout / 3;
        lease::checked("a fair wait timeout", engine.fair_wait_timeout).map_err(Error::invalid)?;
        for (what, timeout) in [
            ("response", transport.response_timeout),
            (
                "connect",
                transport
                    .connect_timeout
                    .unwrap_or(transport.response_timeout),
            ),
            (
                "cluster node",
                transport.node_timeout.unwrap_or(transport.response_timeout),
            ),
            ("replica acknowledgement", transport.ack_timeout),
        ] {
            if !NETWORK_TIMEOUTS.contains(&timeout) {
                return Err(Error::invalid(format!(
                    "a {what} timeout of {timeout:?} is not between 1 ms and 1 h"
                )));
            }
        }
        if transport
            .dns_interval
            .is_some_and(|interval| interval < *NETWORK_TIMEOUTS.start())
        {
            return Err(Error::invalid(
                "a DNS monitoring interval must be 1 ms at least: `None` turns it off",
            ));
        }
        let runtime = Handle::try_current()
            .map_err(|_| Error::invalid("a client must be made inside a tokio runtime"))?;
        let id: Arc<str> = uuid::Uuid::new_v4().to_string().into();
        #[cfg(feature = "test-util")]
        let (mut transport, id) = match self.test_server {
            Some(server) => server.admit(transport),
            None => (transport, id),
        };
        let client_name = client_name.unwrap_or_else(client_names::of_this_process);
        transport.connection_name = client_names::for_connections(&client_name, &id);
        let transport =
            Transport::new(deployment, &transport, runtime.clone()).map_err(Error::invalid)?;
        Ok(Client {
            engine: Engine::start(id, transport, engine, runtime),
            name_mapper,
            has_other_codec,
        })
    }
}

/// A key of Redisson's configuration that is refused on connecting, unless the builder has been given
/// an equivalent by then.
#[cfg(feature = "redisson-config")]
#[derive(Debug, Clone)]
pub(crate) struct Gap {
    is_filled: fn(&ClientBuilder) -> bool,
    refusal: Error,
}

#[cfg(feature = "redisson-config")]
impl Gap {
    pub(crate) fn new(refusal: impl Into<Error>, is_filled: fn(&ClientBuilder) -> bool) -> Self {
        let refusal = refusal.into();
        Self { is_filled, refusal }
    }

    /// For a password that the configuration does not give away.
    pub(crate) fn password(refusal: impl Into<Error>) -> Self {
        Self::new(refusal, |builder| {
            builder.password.is_some() || builder.transport.credentials_callback.is_some()
        })
    }

    fn check(&self, builder: &ClientBuilder) -> Result<()> {
        match (self.is_filled)(builder) {
            true => Ok(()),
            false => Err(self.refusal.clone()),
        }
    }
}

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use crate::transport::Reply;

/// Where one server listens.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Address {
    Tcp { host: String, port: u16 },
    Unix(PathBuf),
}

impl Address {
    /// Spells each host in one way, so that equal addresses compare equal.
    pub(crate) fn tcp(host: &str, port: u16) -> Self {
        let host = host.trim_start_matches('[').trim_end_matches(']');
        let host = host
            .parse::<IpAddr>()
            .map_or_else(|_| host.to_ascii_lowercase(), |ip| ip.to_string());
        Self::Tcp { host, port }
    }

    pub(in crate::transport) fn from_replies(host: &Reply, port: &Reply) -> Option<Self> {
        Some(Self::tcp(host.text()?, port.integer()?.try_into().ok()?))
    }

    /// Reads `host:port` as servers announce it. They leave out the host to mean their own.
    pub(in crate::transport) fn announced(text: &str, announcer: &Address) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        let host = match (host, announcer) {
            ("" | "?", Self::Tcp { host, .. }) => host,
            _ => host,
        };
        Some(Self::tcp(host, port.parse().ok()?))
    }

    #[cfg(feature = "tls")]
    pub(in crate::transport) fn host(&self) -> Option<&str> {
        match self {
            Self::Tcp { host, .. } => Some(host),
            Self::Unix(_) => None,
        }
    }

    /// Whether it must be resolved.
    pub(in crate::transport) fn is_name(&self) -> bool {
        matches!(self, Self::Tcp { .. }) && self.socket().is_none()
    }

    /// The address itself, if its host is an IP address.
    pub(in crate::transport) fn socket(&self) -> Option<SocketAddr> {
        match self {
            Self::Tcp { host, port } => Some(SocketAddr::new(host.parse().ok()?, *port)),
            Self::Unix(_) => None,
        }
    }

    /// Whether the two are plainly one server. Names are not resolved.
    pub(in crate::transport) fn is_same_server(&self, other: &Self) -> bool {
        let is_local = |host: &str| matches!(host, "localhost" | "127.0.0.1" | "::1");
        match (self, other) {
            (
                Self::Tcp { host, port },
                Self::Tcp {
                    host: other_host,
                    port: other_port,
                },
            ) => {
                port == other_port && (host == other_host || is_local(host) && is_local(other_host))
            }
            _ => self == other,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp { host, port } => write!(f, "{host}:{port}"),
            Self::Unix(path) => write!(f, "{}", path.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loopback_addresses_are_one_server_and_no_other_is_theirs() {
        let local = Address::tcp("localhost", 6379);
        assert!(local.is_same_server(&Address::tcp("::1", 6379)));
        assert!(!local.is_same_server(&Address::tcp("::1", 6380)));
        assert!(!local.is_same_server(&Address::tcp("10.0.0.1", 6379)));
    }
}

//! Reads an address as Redisson does, which differs from a URL: the port is required, the path
//! selects no database, `+` in credentials is a space, and an IPv6 host needs no brackets.

use std::net::Ipv6Addr;

use percent_encoding::percent_decode_str;

use super::problem::Problem;
use super::section::Setting;
use crate::transport::Address;

pub(super) struct Endpoint {
    pub(super) address: Address,
    pub(super) security: Security,
}

/// What an address says besides where the server is.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Security {
    pub(super) encrypted: bool,
    pub(super) username: Option<String>,
    pub(super) password: Option<String>,
}

impl Endpoint {
    pub(super) fn read(setting: Setting) -> Result<Self, Problem> {
        let text = setting.raw_text()?.trim();
        let (login, location) = text.rsplit_once('@').unzip();
        setting.check_filled(location.unwrap_or(text))?;
        let (encrypted, rest) = match text.split_once("://") {
            Some(("redis" | "valkey", rest)) => (false, rest),
            Some(("rediss" | "valkeys", rest)) => (true, rest),
            Some(("redis+uds" | "valkey+uds", path)) if !path.is_empty() && !path.contains(':') => {
                return Ok(Self {
                    address: Address::Unix(path.into()),
                    security: Security::default(),
                });
            }
            _ => {
                return Err(setting.problem(
                    "must begin with redis://, rediss://, valkey://, valkeys:// or redis+uds://",
                ));
            }
        };
        if encrypted && !cfg!(feature = "tls") {
            return Err(
                setting.problem("asks for TLS, which needs the feature `tls` of redisson-locks")
            );
        }

        let login = login.and_then(|login| Some(login.split_once("://")?.1));
        if login.is_some_and(|login| login.contains(['/', '?', '#', '@'])) {
            return Err(setting.problem(
                "has a `/`, `?`, `#` or `@` in its credentials, which must be percent-encoded",
            ));
        }
        let (username, password) =
            match login.map(|login| login.split_once(':').unwrap_or(("", login))) {
                Some((username, password)) => (
                    Some(username).filter(|name| !name.is_empty()),
                    Some(password),
                ),
                None => (None, None),
            };
        let decode = |text: &str| {
            let unfilled = |_| setting.problem(super::placeholders::IN_LOGIN);
            setting.check_secret_filled(text).map_err(unfilled)?;
            let text = text.replace('+', " ");
            let decoded = percent_decode_str(&text).decode_utf8();
            decoded
                .map(String::from)
                .map_err(|_| setting.problem("has a percent-escape that is not UTF-8"))
        };
        let security = Security {
            encrypted,
            username: username.map(decode).transpose()?,
            password: password.map(decode).transpose()?,
        };
        let address = host_and_port(location.unwrap_or(rest)).ok_or_else(|| {
            setting.problem("needs one host and a port, as in redis://127.0.0.1:6379")
        })?;
        Ok(Self { address, security })
    }
}

pub(super) fn host_and_port(location: &str) -> Option<Address> {
    let (host, port) = location.split(['/', '?', '#']).next()?.rsplit_once(':')?;
    let is_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
    let is_host = !host.is_empty() && host.chars().all(is_name)
        || host.trim_matches(['[', ']']).parse::<Ipv6Addr>().is_ok();
    let port = port.parse().ok().filter(|port| *port != 0)?;
    is_host.then(|| Address::tcp(host, port))
}

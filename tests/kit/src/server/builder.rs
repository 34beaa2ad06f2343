//! A server's options.

use super::container::Engine;
use super::launch::{Host, Running};
use super::{Admin, Redis};
use crate::port::Port;
use crate::tools;
use crate::wait::unblocked;
use parking_lot::Mutex;
use std::io;
use std::sync::Arc;

const PORT_RACES: usize = 5;

/// The options of a [`Redis`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RedisBuilder {
    password: Option<String>,
    arguments: Vec<String>,
    local: bool,
}

impl RedisBuilder {
    /// Requires `password` of clients, and gives it to a master that this server replicates.
    pub fn password(mut self, password: &str) -> Self {
        self.password = Some(password.into());
        self.args(["--requirepass", password, "--masterauth", password])
    }

    /// Adds to the server's command line, as in `["--maxmemory", "1mb"]`.
    pub fn args(mut self, arguments: impl IntoIterator<Item: Into<String>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Runs a local process even where a container is to be had.
    pub fn local(mut self) -> Self {
        self.local = true;
        self
    }

    /// Starts the server and waits until it listens.
    pub async fn start(self) -> Redis {
        self.try_start()
            .await
            .unwrap_or_else(|error| panic!("{error}"))
    }

    /// Like [`start`](Self::start), but returns the reason for a failure.
    pub async fn try_start(self) -> io::Result<Redis> {
        unblocked(move || {
            let engine = if self.local { None } else { Engine::chosen()? };
            let host = match engine {
                Some(engine) => Host::Container(engine),
                None => Host::Local(tools::redis_server()?),
            };
            for _ in 0..PORT_RACES {
                match self.launch(&host) {
                    Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
                    outcome => return outcome,
                }
            }
            self.launch(&host)
        })
        .await
    }

    fn launch(&self, host: &Host) -> io::Result<Redis> {
        let port = Port::reserve()?;
        let dir = tempfile::Builder::new().prefix("testkit-").tempdir()?;
        let mut arguments = ["--bind", "127.0.0.1", "--port", &port.number.to_string()]
            .map(String::from)
            .to_vec();
        arguments.extend(["--save", "", "--repl-diskless-sync-delay", "0"].map(String::from));
        arguments.extend(self.arguments.iter().cloned());
        let running = Running::start(host, &arguments, dir.path())?;
        Ok(Redis {
            admin: Admin::new(port.number, self.password.clone()),
            running: Mutex::new(Some(Arc::new(running))),
            host: host.clone(),
            arguments,
            dir,
            _port: port,
        })
    }
}

//! Choosing a container engine, and running a server in it.

use super::launch::{Launcher, Running};
use crate::port::Port;
use crate::process::{Process, run};
use crate::tools::{announce, once, setting};
use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;
use std::sync::OnceLock;

const OFFICIAL_IMAGE: &str = "redis:8";

#[derive(Clone, Debug)]
pub(super) struct Engine {
    command_line: Vec<String>,
    image: String,
}

impl Engine {
    /// The engine that this process runs its servers in, or `None` for local processes.
    pub(super) fn chosen() -> io::Result<Option<Self>> {
        static CHOSEN: OnceLock<Result<Option<Engine>, String>> = OnceLock::new();
        once(&CHOSEN, Self::choose)
    }

    fn choose() -> io::Result<Option<Self>> {
        let (named, image) = (setting("TESTKIT_ENGINE"), setting("TESTKIT_IMAGE"));
        if named.as_deref() == Some("none") || setting("TESTKIT_SERVER").is_some() {
            return Ok(None);
        }
        let candidates = named
            .as_deref()
            .map_or(vec!["docker", "podman"], |engine| vec![engine]);
        let mut failures = String::new();
        for candidate in candidates {
            let engine = Self {
                command_line: candidate.split(' ').map(String::from).collect(),
                image: image.as_deref().unwrap_or(OFFICIAL_IMAGE).into(),
            };
            match engine.try_out() {
                Ok(()) => {
                    announce(format_args!(
                        "running Redis from {} in {candidate}",
                        engine.image
                    ));
                    return Ok(Some(engine));
                }
                Err(error) => failures += &format!("\n{error}"),
            }
        }
        if named.is_some() || image.is_some() {
            return Err(io::Error::other(format!(
                "cannot run Redis in a container:{failures}"
            )));
        }
        announce(format_args!(
            "no container engine can run {OFFICIAL_IMAGE}; using local processes"
        ));
        Ok(None)
    }

    fn try_out(&self) -> io::Result<()> {
        if run(self.command().args(["image", "inspect", &self.image])).is_err() {
            run(self.command().arg("version"))?;
            announce(format_args!(
                "pulling {} with {}",
                self.image, self.command_line[0]
            ));
            run(self.command().args(["pull", &self.image]))?;
        }
        // An engine inside a virtual machine starts the server, but on another loopback than ours.
        let (port, dir) = (Port::reserve()?, tempfile::tempdir()?);
        let arguments =
            ["--bind", "127.0.0.1", "--port", &port.number.to_string()].map(String::from);
        let _server = Running::start(&Launcher::Container(self.clone()), &arguments, dir.path())?;
        TcpStream::connect((Ipv4Addr::LOCALHOST, port.number)).map(drop)
    }

    /// Starts a container called `name`. The process is the engine's client, which ends with it.
    pub(super) fn spawn(&self, name: &str, arguments: &[String], log: File) -> io::Result<Process> {
        let client = self
            .command()
            .args(["run", "--rm", "--name", name, "--network", "host"])
            // Otherwise `rm --force` would give a frozen server ten seconds to shut down.
            .args(["--stop-signal", "KILL"])
            // An engine's default limits can exceed what a sandboxed host lets it grant.
            .args([
                "--ulimit",
                "nofile=4096:4096",
                "--ulimit",
                "nproc=1024:1024",
            ])
            .args([&self.image, "redis-server"])
            .args(arguments)
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        let engine = self.command_line.iter().map(String::as_str);
        Process::ended_by(client, engine.chain(["rm", "--force", name]))
    }

    pub(super) fn signal(&self, name: &str, signal: &str) -> io::Result<()> {
        run(self.command().args(["kill", "--signal", signal, name])).map(drop)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.command_line[0]);
        command.args(&self.command_line[1..]);
        command
    }
}

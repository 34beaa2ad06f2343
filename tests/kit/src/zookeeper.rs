//! One ZooKeeper server.

use crate::port::Port;
use crate::process::Process;
use crate::tools;
use std::{fs, io};
use tempfile::TempDir;

/// An empty standalone ZooKeeper on a free port of 127.0.0.1. Dropping it kills it.
#[derive(Debug)]
pub struct ZooKeeper {
    _process: Process,
    port: Port,
    _dir: TempDir,
}

impl ZooKeeper {
    /// Blocks until the server accepts sessions.
    pub fn start() -> io::Result<Self> {
        let (dir, port) = (tempfile::tempdir()?, Port::reserve()?);
        // The admin server would listen on every address.
        let configuration = format!(
            "dataDir=./data\nclientPortAddress=127.0.0.1\nclientPort={}\nadmin.enableServer=false\n",
            port.number
        );
        fs::write(dir.path().join("zoo.cfg"), configuration)?;
        let mut server = tools::zookeeper()?;
        server.arg("./zoo.cfg").current_dir(&dir);
        // The container manager is the last part to start.
        Ok(Self {
            _process: Process::serve(&mut server, dir.path(), "Using checkIntervalMs")?,
            port,
            _dir: dir,
        })
    }

    /// Its host and port.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port.number)
    }
}

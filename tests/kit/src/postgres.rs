//! One PostgreSQL server.

use crate::port::Port;
use crate::process::{Process, run};
use crate::tools;
use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use tempfile::TempDir;

const NOBODY: u32 = 65534;

/// An empty PostgreSQL server on a free port of 127.0.0.1. Dropping it ends it.
#[derive(Debug)]
pub struct Postgres {
    process: Process,
    password: String,
    port: Port,
    _dir: TempDir,
}

impl Postgres {
    /// Blocks until the server accepts connections.
    pub fn start() -> io::Result<Self> {
        let (dir, port) = (tempfile::tempdir()?, Port::reserve()?);
        let password = format!("{:032x}", fastrand::u128(..));
        let password_file = dir.path().join("password");
        fs::write(&password_file, &password)?;
        // PostgreSQL refuses to run as root.
        let is_root = dir.path().metadata()?.uid() == 0;
        if is_root {
            for path in [dir.path(), &password_file] {
                chown(path, Some(NOBODY), Some(NOBODY))?;
            }
        }
        let command = |program| {
            let mut command = tools::postgres(program)?.command();
            command.current_dir(&dir).args(["-D", "data"]);
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            io::Result::Ok(command)
        };
        run(command("initdb")?
            .args([
                "--username=postgres",
                "--auth=password",
                "--pwfile=password",
            ])
            .args(["--no-sync", "--no-locale", "--encoding=UTF8"]))?;

        let mut server = command("postgres")?;
        server.args(["-h", "127.0.0.1", "-k", "", "-p", &port.number.to_string()]);
        let ready = "ready to accept connections";
        Ok(Self {
            process: Process::serve(&mut server, dir.path(), ready)?,
            password,
            port,
            _dir: dir,
        })
    }

    /// The URL of its one database, for the superuser.
    pub fn url(&self) -> String {
        let (password, port) = (&self.password, self.port.number);
        format!("postgres://postgres:{password}@127.0.0.1:{port}/postgres?sslmode=disable")
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Unlike KILL, this lets the server end its children and free its shared memory.
        if self.process.signal("QUIT").is_ok() {
            let _ = self.process.child().wait();
        }
    }
}

//! PostgreSQL and ZooKeeper, whose locks the flash sale compares with those in Redis.

use super::install::{entries, unpacked};
use super::{Package, Tool, installed, java};
use std::path::Path;
use std::process::Command;
use std::{env, io};

/// One of PostgreSQL's server programs, which Debian keeps off the PATH.
pub(crate) fn postgres(program: &str) -> io::Result<Tool> {
    let debian = entries(Path::new("/usr/lib/postgresql"))
        .into_iter()
        .map(|version| version.join("bin").join(program))
        .filter(|program| program.exists())
        .max();
    match debian {
        Some(program) => Ok(Tool::at(program)),
        None => installed(program).or_else(|_| {
            Package {
                title: "PostgreSQL",
                program,
                conda: "postgresql",
                debian: Some("postgresql"),
            }
            .provide()
        }),
    }
}

/// A command that runs a standalone ZooKeeper, once it is given a configuration file.
pub(crate) fn zookeeper() -> io::Result<Command> {
    let system = Path::new("/usr/share/java");
    // The jar's manifest names the system's copies of its dependencies, but no logger.
    let mut jars = vec![
        system.join("slf4j-simple.jar"),
        system.join("zookeeper.jar"),
    ];
    if !system.join("zookeeper.jar").exists() {
        let own = unpacked("libzookeeper-java")?.join("usr/share/java");
        jars.extend([own.join("slf4j-simple.jar"), own.join("*")]);
    }
    let mut command = java()?.command();
    command
        .args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp"])
        .arg(env::join_paths(jars).map_err(io::Error::other)?)
        .arg("org.apache.zookeeper.server.ZooKeeperServerMain");
    Ok(command)
}

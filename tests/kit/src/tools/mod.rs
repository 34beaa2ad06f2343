//! Finds the servers, a JDK and Maven, or installs them under `target/` without root.
//!
//! What is installed on the machine comes first, then an earlier copy under `target/`.

mod install;
mod other_servers;
mod python;

pub(crate) use other_servers::{postgres, zookeeper};
pub use python::python_with;

use crate::process::run;
use install::Package;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fmt};

const OLDEST_JDK: u32 = 17;

/// A program, with the environment that it needs.
#[derive(Clone, Debug)]
pub struct Tool {
    program: PathBuf,
    env: Vec<(&'static str, OsString)>,
}

impl Tool {
    fn at(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            env: Vec::new(),
        }
    }

    /// A command that runs it.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.envs(self.env.iter().cloned());
        command
    }

    fn version(&self) -> io::Result<String> {
        run(self.command().arg("--version"))
    }
}

/// The Redis server: the one that `TESTKIT_SERVER` selects, or else any.
pub fn redis_server() -> io::Result<Tool> {
    static FOUND: OnceLock<Result<Tool, String>> = OnceLock::new();
    once(&FOUND, || match setting("TESTKIT_SERVER") {
        Some(path) if path.contains('/') => Ok(Tool::at(path)),
        Some(spec) => {
            let program = if spec.starts_with("valkey") {
                "valkey-server"
            } else {
                "redis-server"
            };
            Package {
                title: &spec,
                program,
                conda: &spec,
                debian: None,
            }
            .provide()
        }
        None => installed("redis-server")
            .or_else(|_| installed("valkey-server"))
            .or_else(|_| {
                let name = "redis-server";
                Package {
                    title: "Redis",
                    program: name,
                    conda: name,
                    debian: Some(name),
                }
                .provide()
            }),
    })
}

/// The `java` launcher of a JDK.
pub fn java() -> io::Result<Tool> {
    static FOUND: OnceLock<Result<Tool, String>> = OnceLock::new();
    once(&FOUND, || {
        let in_java_home = setting("JAVA_HOME").map(|home| Path::new(&home).join("bin/java"));
        let mut candidates = in_java_home.into_iter().chain(["java".into()]);
        match candidates.find_map(|java| of_recent_jdk(Tool::at(java))) {
            Some(java) => Ok(java),
            None => {
                let java = Package {
                    title: &format!("a JDK ({OLDEST_JDK} or later)"),
                    program: "java",
                    conda: "openjdk=21",
                    debian: Some("default-jdk-headless"),
                }
                .provide()?;
                of_recent_jdk(java).ok_or_else(|| {
                    io::Error::other(format!("please install a JDK, {OLDEST_JDK} or later"))
                })
            }
        }
    })
}

/// Maven, set to run on the JDK of [`java`].
pub fn maven() -> io::Result<Tool> {
    static FOUND: OnceLock<Result<Tool, String>> = OnceLock::new();
    once(&FOUND, || {
        let java = java()?;
        let on_jdk = |mut maven: Tool| {
            maven.env.extend(java.env.iter().cloned());
            maven
        };
        let maven = on_jdk(Tool::at("mvn"));
        if maven.version().is_ok() {
            return Ok(maven);
        }
        Package {
            title: "Maven",
            program: "mvn",
            conda: "maven",
            debian: Some("maven"),
        }
        .provide()
        .map(on_jdk)
    })
}

/// The `openssl` command.
pub(crate) fn openssl() -> io::Result<Tool> {
    let (name, openssl) = ("openssl", Tool::at("openssl"));
    match run(openssl.command().arg("version")) {
        Ok(_) => Ok(openssl),
        Err(_) => Package {
            title: "OpenSSL",
            program: name,
            conda: name,
            debian: Some(name),
        }
        .provide(),
    }
}

/// Converts a bundle of PEM certificates to a Java trust store.
pub(crate) fn write_trust_store(java: &Tool, bundle: &Path, store: &Path) -> io::Result<()> {
    let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/tools/TrustStore.java");
    run(java
        .command()
        .arg("-XX:TieredStopAtLevel=1")
        .arg(program)
        .arg(bundle)
        .arg(store))
    .map(drop)
}

fn installed(program: &str) -> io::Result<Tool> {
    let tool = Tool::at(program);
    tool.version().map(|_| tool)
}

/// `java` with its `JAVA_HOME`, if it comes with a compiler and is recent enough.
fn of_recent_jdk(mut java: Tool) -> Option<Tool> {
    let output = java
        .command()
        .args(["-XshowSettings:properties", "-version"])
        .output()
        .ok()?;
    let settings = String::from_utf8_lossy(&output.stderr);
    let property = |name: &str| {
        settings
            .lines()
            .find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(" = "))
    };
    let home = Path::new(property("java.home")?);
    let version: u32 = property("java.specification.version")?.parse().ok()?;
    java.env.push(("JAVA_HOME", home.into()));
    (version >= OLDEST_JDK && home.join("bin/javac").exists()).then_some(java)
}

/// The root of the repository.
pub fn workspace_dir() -> &'static Path {
    let kit = Path::new(env!("CARGO_MANIFEST_DIR"));
    kit.ancestors().nth(2).expect("the kit is in tests/kit")
}

/// Where the kit keeps what it installs and builds.
pub(crate) fn cache_dir() -> PathBuf {
    let target = setting("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into());
    workspace_dir().join(target).join("testkit")
}

/// Has `fill` make the contents of `dir`, unless a process has done so or is doing so now.
pub(crate) fn fill_once(dir: &Path, fill: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let mut lock_file = dir.as_os_str().to_owned();
    lock_file.push(".lock");
    fs::create_dir_all(dir.parent().unwrap_or(dir))?;
    let turn = File::create(lock_file)?;
    turn.lock()?;
    let complete = dir.join(".complete");
    if !complete.exists() {
        if dir.exists() {
            fs::remove_dir_all(dir)?;
        }
        fill()?;
        File::create(complete)?;
    }
    Ok(())
}

pub(crate) fn once<T: Clone>(
    cell: &OnceLock<Result<T, String>>,
    find: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    cell.get_or_init(|| find().map_err(|error| error.to_string()))
        .clone()
        .map_err(io::Error::other)
}

pub(crate) fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Tells the user what is going on. Unlike `eprintln!`, this is not captured by the test harness.
pub(crate) fn announce(message: fmt::Arguments<'_>) {
    let _ = io::stderr().write_all(format!("testkit: {message}\n").as_bytes());
}

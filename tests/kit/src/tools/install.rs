//! Installing a package under `target/`, from conda-forge or from the system's APT sources.

use super::{Tool, announce, cache_dir, fill_once, installed, write_trust_store};
use crate::process::run;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const TRUST_STORE: &str = "authorities.jks";
const SYSTEM_AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";

pub(super) struct Package<'a> {
    pub(super) title: &'a str,
    pub(super) program: &'a str,
    pub(super) conda: &'a str,
    pub(super) debian: Option<&'a str>,
}

impl Package<'_> {
    /// The copy under `target/`, which is installed first if need be.
    pub(super) fn provide(&self) -> io::Result<Tool> {
        let folder = self
            .conda
            .replace(|c: char| !c.is_alphanumeric() && c != '.', "-");
        let prefix = cache_dir().join("tools").join(folder);
        fill_once(&prefix, || {
            self.install(&prefix)?;
            // An unpacked JDK trusts no authority, or not the machine's own, so Maven could fetch nothing.
            let authorities = Path::new(SYSTEM_AUTHORITIES);
            if self.program == "java" && authorities.exists() {
                write_trust_store(
                    &self.locate(&prefix)?,
                    authorities,
                    &prefix.join(TRUST_STORE),
                )?;
            }
            Ok(())
        })?;
        self.locate(&prefix)
    }

    fn install(&self, prefix: &Path) -> io::Result<()> {
        let mut failures = String::new();
        for manager in ["micromamba", "mamba", "conda", "apt-get"] {
            let package = if manager == "apt-get" {
                self.debian
            } else {
                Some(self.conda)
            };
            let Some(package) = package.filter(|_| installed(manager).is_ok()) else {
                continue;
            };
            announce(format_args!(
                "installing {} in {} with {manager}",
                self.title,
                prefix.display()
            ));
            let outcome = match manager {
                "apt-get" => unpack_from_apt(package, prefix),
                _ => create_conda_environment(manager, package, prefix),
            };
            match outcome {
                Ok(()) => return Ok(()),
                Err(error) => failures += &format!("\n{error}"),
            }
            let _ = fs::remove_dir_all(prefix);
        }
        Err(io::Error::other(format!(
            "please install {} and put `{}` on the PATH, or install micromamba, which can fetch it{failures}",
            self.title, self.program
        )))
    }

    fn locate(&self, prefix: &Path) -> io::Result<Tool> {
        let versioned = ["usr/lib/jvm", "usr/lib/postgresql"].map(|dir| entries(&prefix.join(dir)));
        let program = ["", "usr", "usr/share/maven"]
            .map(|home| prefix.join(home))
            .into_iter()
            .chain(versioned.concat())
            .map(|home| home.join("bin").join(self.program))
            .find(|program| program.exists())
            .ok_or_else(|| {
                io::Error::other(format!("no `{}` in {}", self.program, prefix.display()))
            })?;
        let mut tool = Tool::at(program);
        let libraries: Vec<_> = entries(&prefix.join("usr/lib"))
            .into_iter()
            .filter(|dir| dir.to_string_lossy().contains("-linux-gnu"))
            .collect();
        if !libraries.is_empty() {
            tool.env.push((
                "LD_LIBRARY_PATH",
                env::join_paths(libraries).map_err(io::Error::other)?,
            ));
        }
        let trust_store = prefix.join(TRUST_STORE);
        if trust_store.exists() {
            let own = env::var("MAVEN_OPTS").unwrap_or_default();
            let options = format!("-Djavax.net.ssl.trustStore={} {own}", trust_store.display());
            tool.env.push(("MAVEN_OPTS", options.into()));
        }
        Ok(tool)
    }
}

/// The root of a copy of a Debian package that conda-forge lacks, which is unpacked first if need be.
pub(super) fn unpacked(package: &str) -> io::Result<PathBuf> {
    let prefix = cache_dir().join("tools").join(package);
    fill_once(&prefix, || {
        announce(format_args!(
            "installing {package} in {} with apt-get",
            prefix.display()
        ));
        unpack_from_apt(package, &prefix)
    })?;
    Ok(prefix)
}

fn create_conda_environment(manager: &str, package: &str, prefix: &Path) -> io::Result<()> {
    run(Command::new(manager)
        .args([
            "create",
            "--yes",
            "--override-channels",
            "--channel",
            "conda-forge",
            "--prefix",
        ])
        .arg(prefix)
        .arg(package)
        .env("CONDA_PKGS_DIRS", cache_dir().join("conda")))
    .map(drop)
}

/// Unpacks `package` and whatever it needs that the system lacks. APT's own state is left alone.
fn unpack_from_apt(package: &str, prefix: &Path) -> io::Result<()> {
    let state = tempfile::tempdir_in(cache_dir())?;
    let (lists, archives) = (state.path().join("lists"), state.path().join("archives"));
    fs::create_dir_all(lists.join("partial"))?;
    fs::create_dir_all(archives.join("partial"))?;
    let apt_get = |arguments: &[&str]| {
        run(Command::new("apt-get")
            .arg(format!("-oDir::State::Lists={}", lists.display()))
            .arg(format!("-oDir::Cache={}", state.path().display()))
            .arg("-oDebug::NoLocking=1")
            .args(arguments))
    };
    apt_get(&["update"])?;
    apt_get(&[
        "install",
        "--yes",
        "--download-only",
        "--reinstall",
        "--no-install-recommends",
        package,
    ])?;
    fs::create_dir_all(prefix)?;
    for archive in entries(&archives) {
        if archive
            .extension()
            .is_some_and(|extension| extension == "deb")
        {
            run(Command::new("dpkg").arg("-x").arg(archive).arg(prefix))?;
        }
    }
    relink(prefix, prefix)
}

/// Debian's links assume one tree at `/`. Points each at the unpacked file, or else at the system's.
fn relink(dir: &Path, prefix: &Path) -> io::Result<()> {
    for path in entries(dir) {
        if let Ok(target) = fs::read_link(&path) {
            let target = lexically_normal(&dir.join(target));
            let relative = target
                .strip_prefix(prefix)
                .or(target.strip_prefix("/"))
                .unwrap_or(&target);
            let unpacked = prefix.join(relative);
            let root = if unpacked.symlink_metadata().is_ok() {
                prefix
            } else {
                Path::new("/")
            };
            fs::remove_file(&path)?;
            std::os::unix::fs::symlink(root.join(relative), &path)?;
        } else if path.is_dir() {
            relink(&path, prefix)?;
        }
    }
    Ok(())
}

fn lexically_normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path {
        if part == ".." {
            normal.pop();
        } else {
            normal.push(part);
        }
    }
    normal
}

pub(super) fn entries(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect()
}

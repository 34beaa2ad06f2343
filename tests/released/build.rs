//! Takes the released source out of git history. As a member of the workspace, it is then compiled
//! against the dependencies that today's source has already built.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const COMMIT: &str = include_str!("commit").trim_ascii();

fn main() -> io::Result<()> {
    println!("cargo::rustc-check-cfg=cfg(has_history)");
    if run(git().args(["cat-file", "-e", COMMIT])).is_err() {
        // No such file exists, so the next build looks again.
        println!("cargo::rerun-if-changed=missing-history");
        println!("cargo::warning=no git history with {COMMIT}: the released version is not tested");
        return Ok(());
    }
    println!("cargo::rerun-if-changed=commit");
    println!("cargo::rustc-cfg=has_history");

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let archive = out.join("source.tar");
    let mut export = git();
    export.args(["archive", "--output"]).arg(&archive);
    run(export.args([COMMIT, "src", "lua"]))?;
    let mut unpack = Command::new("tar");
    run(unpack.arg("-xf").arg(archive).current_dir(&out))?;

    // A file that is included cannot have the crate's docs, and the scripts are now here too.
    replace(&out.join("src/lib.rs"), "//!", "//")?;
    let scripts = out.join("src/transport/request.rs");
    replace(&scripts, "CARGO_MANIFEST_DIR", "OUT_DIR")
}

fn git() -> Command {
    let mut git = Command::new("git");
    git.current_dir("../..");
    git
}

fn run(command: &mut Command) -> io::Result<()> {
    match command.status()? {
        status if status.success() => Ok(()),
        status => Err(io::Error::other(format!("{command:?}: {status}"))),
    }
}

fn replace(file: &Path, from: &str, to: &str) -> io::Result<()> {
    fs::write(file, fs::read_to_string(file)?.replace(from, to))
}

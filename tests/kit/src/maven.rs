//! Building a Maven project under `target/`, and running it.

use crate::process::run;
use crate::tools::{self, Tool, announce, cache_dir, fill_once};
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

/// These JVMs live for seconds and run side by side, so start-up matters more than peak speed.
const QUICK_START: [&str; 3] = [
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
];

/// A compiled Maven project.
#[derive(Clone, Debug)]
pub struct MavenProject {
    java: Tool,
    class_path: String,
}

impl MavenProject {
    /// Compiles the `pom.xml` and `src` in `dir`, which may be relative to the repository's root.
    ///
    /// The build runs on a copy under `target/` and is reused until a source or one of the Maven
    /// `properties` changes. This blocks, and installs a JDK and Maven if need be.
    pub fn build(dir: impl AsRef<Path>, properties: &[(&str, &str)]) -> io::Result<Self> {
        let dir = tools::workspace_dir().join(dir);
        let mut sources = BTreeMap::new();
        read_tree(&dir, "pom.xml".into(), &mut sources)?;
        read_tree(&dir, "src".into(), &mut sources)?;
        let mut hasher = DefaultHasher::new();
        (&sources, properties).hash(&mut hasher);
        let copy = cache_dir().join(format!("java/{:016x}", hasher.finish()));

        fill_once(&copy, || {
            let mut maven = tools::maven()?.command();
            announce(format_args!("building {} with Maven", dir.display()));
            for (path, content) in &sources {
                let path = copy.join(path);
                fs::create_dir_all(path.parent().unwrap_or(&copy))?;
                fs::write(path, content)?;
            }
            run(maven
                .current_dir(&copy)
                .args([
                    "--batch-mode",
                    "--quiet",
                    "compile",
                    "dependency:build-classpath",
                ])
                .arg("-Dmdep.outputFile=dependencies")
                .args(
                    properties
                        .iter()
                        .map(|(name, value)| format!("-D{name}={value}")),
                ))
            .map(drop)
        })?;

        let dependencies = fs::read_to_string(copy.join("dependencies"))?;
        let class_path = format!("{}/target/classes:{}", copy.display(), dependencies.trim());
        Ok(Self {
            java: tools::java()?,
            class_path,
        })
    }

    /// A command that runs `main_class`. Arguments added to it go to the program.
    pub fn java(&self, main_class: &str) -> Command {
        let mut command = self.jvm();
        command
            .args(QUICK_START)
            .args(["-cp", &self.class_path, main_class]);
        command
    }

    /// Like [`java`](Self::java), but with the JVM's default compiler and collector.
    pub fn java_at_full_speed(&self, main_class: &str) -> Command {
        let mut command = self.jvm();
        command.args(["-cp", &self.class_path, main_class]);
        command
    }

    /// Without a UTF-8 locale, Java cannot name a file outside ASCII.
    fn jvm(&self) -> Command {
        let mut command = self.java.command();
        command.env("LC_ALL", "C.UTF-8");
        command
    }
}

fn read_tree(root: &Path, path: PathBuf, files: &mut BTreeMap<PathBuf, Vec<u8>>) -> io::Result<()> {
    let full = root.join(&path);
    if full.is_dir() {
        for entry in fs::read_dir(full)? {
            read_tree(root, path.join(entry?.file_name()), files)?;
        }
    } else {
        let content = fs::read(&full).map_err(|error| {
            io::Error::other(format!("cannot read {}: {error}", full.display()))
        })?;
        files.insert(path, content);
    }
    Ok(())
}

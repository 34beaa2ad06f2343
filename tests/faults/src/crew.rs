//! The worker processes of one topology.
//!
//! A worker prints `ready`, and then its holds. At a line of input it finishes them and prints
//! `idle`. At the end of its input it drops its clients and prints `tasks <how many are left>`.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::TempDir;
use testkit::{MavenProject, Process, within};
use tokio::sync::mpsc;

use crate::deployment::Deployment;
use crate::history::{Hold, Language};
use crate::workload::{CROWD_NAMES, LEASE, Topology, spelled};

/// A JVM that starts beside a dozen others can take this long.
const PATIENCE: Duration = Duration::from_secs(120);

struct Worker {
    process: Process,
    announcements: mpsc::UnboundedReceiver<String>,
}

pub struct Crew {
    pub holds: Arc<Mutex<Vec<Hold>>>,
    languages: Vec<Language>,
    workers: Vec<Worker>,
    java: MavenProject,
    topology: Topology,
    ports: String,
    counters: TempDir,
    dice: fastrand::Rng,
}

impl Crew {
    pub async fn start(deployment: &Deployment, languages: &[Language], seed: u64) -> Self {
        let build = tokio::task::spawn_blocking(|| MavenProject::build("tests/faults/java", &[]));
        let java = build.await.expect("the build does not panic");
        let ports: Vec<_> = deployment.entrances().iter().map(u16::to_string).collect();
        let mut crew = Self {
            holds: Arc::default(),
            languages: languages.into(),
            workers: Vec::new(),
            java: java.unwrap_or_else(|error| panic!("{error}")),
            topology: deployment.topology,
            ports: ports.join(","),
            counters: TempDir::new().expect("a directory for the counters"),
            dice: fastrand::Rng::with_seed(seed),
        };
        for subject in 0..crew.topology.subjects().len() {
            let counter = crew.counters.path().join(subject.to_string());
            std::fs::write(counter, 1_u64.to_be_bytes().repeat(CROWD_NAMES as usize))
                .expect("a counter can be written");
        }
        crew.workers = (0..languages.len())
            .map(|index| crew.spawn(index))
            .collect();
        for worker in &mut crew.workers {
            worker.expect("ready").await;
        }
        crew
    }

    pub async fn freeze(&self, index: usize, length: Duration) {
        let process = &self.workers[index].process;
        process.signal("STOP").expect("the worker is running");
        tokio::time::sleep(length).await;
        process.signal("CONT").expect("the worker is running");
    }

    /// Kills a worker in the midst of its holds, and starts another.
    pub async fn replace(&mut self, index: usize) {
        let child = self.workers[index].process.child();
        assert!(
            matches!(child.try_wait(), Ok(None)),
            "worker {index} has crashed"
        );
        child.kill().expect("the worker is running");
        self.workers[index] = self.spawn(index);
        self.workers[index].expect("ready").await;
    }

    /// Ends the contention of one language. The Rust clients stay connected; Java's exit.
    pub async fn rest(&mut self, language: Language) {
        let workers = self.workers.iter_mut().zip(&self.languages);
        for (worker, _) in workers.filter(|(_, own)| **own == language) {
            let input = worker.process.child().stdin.as_mut().expect("it is piped");
            writeln!(input, "rest").expect("the worker is running");
            worker.expect("idle").await;
        }
    }

    /// How many tasks outlive the clients.
    pub async fn dismiss(&mut self) -> usize {
        let mut tasks = 0;
        for (worker, language) in self.workers.iter_mut().zip(&self.languages) {
            worker.process.child().stdin.take();
            if *language == Language::Rust {
                tasks += worker
                    .expect("tasks ")
                    .await
                    .parse::<usize>()
                    .expect("a count");
            }
        }
        tasks
    }

    fn spawn(&mut self, index: usize) -> Worker {
        let language = self.languages[index];
        let mut command = match language {
            Language::Java => self.java.java("faults.Worker"),
            Language::Rust => Command::new(std::env::current_exe().expect("the suite has a path")),
        };
        command
            .args((language == Language::Rust).then_some("worker"))
            .args([index.to_string(), self.dice.u32(..).to_string()])
            .args([&spelled(self.topology), &self.ports])
            .arg(self.counters.path());
        if language == Language::Java {
            let subjects = self.topology.subjects().into_iter();
            let names = subjects.map(|subject| match subject.kind.runs_in_java() {
                true => subject.name(),
                false => format!("-{}", subject.name()),
            });
            command.arg(LEASE.as_millis().to_string()).args(names);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn(&mut command).unwrap_or_else(|error| panic!("{error}"));
        let output = process.child().stdout.take().expect("it is piped");
        let (announce, announcements) = mpsc::unbounded_channel();
        let holds = self.holds.clone();
        std::thread::spawn(move || listen(output, index, language, &holds, &announce));
        Worker {
            process,
            announcements,
        }
    }
}

impl Worker {
    /// What follows `prefix` in the worker's next announcement.
    async fn expect(&mut self, prefix: &str) -> String {
        let line = within(PATIENCE, prefix, self.announcements.recv()).await;
        let rest = line.as_deref().and_then(|line| line.strip_prefix(prefix));
        rest.unwrap_or_else(|| panic!("a worker said {line:?} in place of {prefix:?}"))
            .into()
    }
}

fn listen(
    output: ChildStdout,
    index: usize,
    language: Language,
    holds: &Mutex<Vec<Hold>>,
    announce: &mpsc::UnboundedSender<String>,
) {
    let mut places = HashMap::new();
    for line in BufReader::new(output).lines().map_while(Result::ok) {
        let Some(hold) = Hold::parse(&line, index, language) else {
            let _ = announce.send(line);
            continue;
        };
        let mut holds = holds.lock();
        let place = *places.entry(hold.serial).or_insert(holds.len());
        match holds.get_mut(place) {
            Some(earlier) => *earlier = hold,
            None => holds.push(hold),
        }
    }
}

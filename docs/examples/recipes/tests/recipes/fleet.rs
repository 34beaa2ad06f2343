//! Instances of one program, and the lines that they print.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use testkit::{PATIENCE, Process, Redis, within};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

pub struct Fleet {
    pub instances: Vec<Process>,
    lines: UnboundedReceiver<(usize, String)>,
}

impl Fleet {
    pub fn start(redis: &Redis, commands: impl IntoIterator<Item = Command>) -> Self {
        let (sender, lines) = unbounded_channel();
        let start = |(instance, mut command): (usize, Command)| {
            command.env("REDIS_URL", redis.url()).stdout(Stdio::piped());
            let mut process = Process::spawn(&mut command).unwrap();
            let output = BufReader::new(process.child().stdout.take().unwrap());
            let sender = sender.clone();
            std::thread::spawn(move || {
                let mut lines = output.lines().map_while(Result::ok);
                lines.try_for_each(|line| sender.send((instance, line)))
            });
            process
        };
        let instances = commands.into_iter().enumerate().map(start).collect();
        Self { instances, lines }
    }

    /// The next line from any instance, with that instance's index.
    pub async fn line(&mut self) -> (usize, String) {
        let line = within(PATIENCE, "a line is printed", self.lines.recv()).await;
        line.expect("every instance has ended")
    }
}

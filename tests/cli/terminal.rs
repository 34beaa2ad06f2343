//! `rlock run` typed into an interactive shell, on a pseudo-terminal.

use nix::unistd::Pid;
use testkit::{Redis, eventually};

use crate::support::*;

const CTRL_C: &str = "\x03";
const CTRL_Z: &str = "\x1a";
/// Prints `id=` and its process id, and then answers a line.
const ASKS: &str = r#"sh -c 'echo id=$$; read answer </dev/tty; echo got=$answer'"#;

struct Shell(Running);

impl Shell {
    async fn start(redis: &Redis) -> Self {
        let bash = "exec bash --norc --noprofile --noediting -i";
        let mut script = command(&redis.url());
        script
            .args(["script", "--quiet", "--command", bash, "/dev/null"])
            .envs([("SHELL", "/bin/sh"), ("HISTFILE", ""), ("RLOCK", RLOCK)]);
        let mut shell = Self(Running::start(&mut script));
        // Without an echo, all output is a program's.
        shell.enter("stty -echo; PS1=; echo re''ady=").await;
        shell.value("ready").await;
        shell
    }

    async fn enter(&mut self, line: &str) {
        self.0.send(&format!("{line}\n")).await;
    }

    /// Skips the output up to `name=`, and returns the rest of that line.
    async fn value(&mut self, name: &str) -> String {
        loop {
            let line = self.0.line().await;
            println!("{line}");
            if let Some((_, value)) = line.split_once(&format!("{name}=")) {
                return value.into();
            }
        }
    }

    async fn id(&mut self) -> Pid {
        Pid::from_raw(self.value("id").await.parse().unwrap())
    }

    async fn status(&mut self) -> String {
        self.enter("echo status=$?").await;
        self.value("status").await
    }
}

#[tokio::test]
async fn the_command_starts_in_the_foreground() {
    let redis = Redis::start().await;
    let mut shell = Shell::start(&redis).await;
    let groups = r#"awk '{ print "foreground=" ($5 == $8) }' /proc/self/stat"#;
    shell.enter(&format!("$RLOCK run job -- {groups}")).await;
    assert_eq!(shell.value("foreground").await, "1");
}

#[tokio::test]
async fn the_command_reads_the_terminal_also_in_a_pipeline() {
    let redis = Redis::start().await;
    let mut shell = Shell::start(&redis).await;
    for line in [
        format!("$RLOCK run job -- {ASKS}"),
        format!("true | $RLOCK run job -- {ASKS} | cat"),
    ] {
        shell.enter(&line).await;
        shell.id().await;
        shell.enter("yes").await;
        assert_eq!(shell.value("got").await, "yes");
        assert_eq!(shell.status().await, "0");
    }
}

#[tokio::test]
async fn a_script_gets_the_terminal_back() {
    let redis = Redis::start().await;
    let mut shell = Shell::start(&redis).await;
    shell
        .enter(&format!("($RLOCK run job -- true; {ASKS})"))
        .await;
    shell.id().await;
    shell.enter("yes").await;
    assert_eq!(shell.value("got").await, "yes");
}

#[tokio::test]
async fn ctrl_c_ends_the_command_and_the_script_around_it() {
    let redis = Redis::start().await;
    let mut shell = Shell::start(&redis).await;
    for input in ["/dev/tty", "/dev/null"] {
        let job = r#"$RLOCK run job -- sh -c "echo id=\$\$; exec sleep 90""#;
        shell
            .enter(&format!("bash -c '{job} <{input}; exit 1'"))
            .await;
        let command = shell.id().await;
        shell.0.send(CTRL_C).await;
        dies(command).await;
        assert_eq!(shell.status().await, "130", "{input}");
        assert!(!redis.exists("job").await);
    }
}

#[tokio::test]
async fn ctrl_z_returns_to_the_shell_and_fg_to_the_command() {
    let redis = Redis::start().await;
    let mut shell = Shell::start(&redis).await;
    shell.enter(&format!("$RLOCK run job -- {ASKS}")).await;
    let command = shell.id().await;
    shell.0.send(CTRL_Z).await;
    stops(command).await;
    assert_eq!(shell.status().await, "148");

    shell.enter("fg >/dev/null\nyes").await;
    assert_eq!(shell.value("got").await, "yes");
    assert_eq!(shell.status().await, "0");
}

#[tokio::test]
async fn a_background_job_that_wants_the_terminal_stops_until_fg() {
    let redis = Redis::start().await;
    let mut shell = Shell::start(&redis).await;
    shell.enter(&format!("$RLOCK run job -- {ASKS} &")).await;
    shell.id().await;
    eventually("the shell sees the job stop", async || {
        shell
            .enter("jobs >/dev/null; echo stopped=$(jobs -sp)")
            .await;
        !shell.value("stopped").await.is_empty()
    })
    .await;

    shell.enter("fg >/dev/null\nyes").await;
    assert_eq!(shell.value("got").await, "yes");
}

//! Three owners that lock, re-enter, unlock, inspect and force.

use super::{Run, SEEDS, STEPS};
use crate::kind::Kind::{self, *};
use crate::kind::release_is_before;
use crate::site::Site;
use crate::support::LONG_LEASE;
use redisson_locks::{Error, Guard, Lock, Owner};
use testkit::{JavaException, JavaLock};

#[derive(Debug, PartialEq)]
enum Answer {
    Done,
    Busy,
    /// Java's `IllegalMonitorStateException`.
    Refused,
}

impl Answer {
    fn ours(outcome: Result<(), Error>) -> Self {
        match outcome {
            Ok(()) => Self::Done,
            Err(Error::Busy { .. }) => Self::Busy,
            Err(Error::InvalidInput { .. } | Error::Lost { .. }) => Self::Refused,
            Err(other) => panic!("{other}"),
        }
    }

    fn theirs(outcome: Result<bool, JavaException>) -> Self {
        match outcome {
            Ok(true) => Self::Done,
            Ok(false) => Self::Busy,
            Err(thrown) if thrown.is("IllegalMonitorStateException") => Self::Refused,
            Err(other) => panic!("{other}"),
        }
    }
}

/// One actor's handle on one kind, in both languages.
struct Hand {
    actor: usize,
    kind: Kind,
    rust: Lock,
    java: JavaLock,
    guards: Vec<Guard>,
}

impl Hand {
    async fn lock(&mut self, run: &mut Run<'_>) {
        let is_reentry = !self.guards.is_empty();
        let ours = Answer::ours(
            self.rust
                .try_lock()
                .await
                .map(|guard| self.guards.push(guard)),
        );
        let theirs = Answer::theirs(self.java.try_lock().outcome().await);
        if self.kind == Fenced && is_reentry {
            // Java draws a token on re-entry, and we do not.
            let counter = format!("redisson_lock_token:{{{}}}", run.theirs.name);
            run.theirs.master.run(&["DECR", &counter]).await;
        }
        if self.kind == Write && is_reentry {
            // Java adds the lease to what is left, and we count it from now.
            let lease = LONG_LEASE.as_millis().to_string();
            run.theirs
                .master
                .run(&["PEXPIRE", &run.theirs.name, &lease])
                .await;
        }
        run.compare(self.actor, &format!("lock {:?}", self.kind), ours, theirs)
            .await;
    }

    async fn unlock(&mut self, run: &mut Run<'_>) {
        if let Some(guard) = self.guards.pop() {
            let ours = Answer::ours(guard.unlock().await);
            let theirs = Answer::theirs(self.java.unlock().outcome().await.map(|()| true));
            run.compare(self.actor, &format!("unlock {:?}", self.kind), ours, theirs)
                .await;
        }
    }

    async fn inspect(&self, run: &mut Run<'_>) {
        let ours = self.rust.inspect().await.unwrap().is_locked();
        // The oldest releases do not count a writer's own read.
        let mode = run.ours.master.hash(&run.ours.name).await.remove("mode");
        let is_overlooked =
            self.kind == Read && mode.as_deref() == Some("write") && release_is_before([3, 24]);
        let ours = ours && !is_overlooked;
        run.compare(
            self.actor,
            &format!("is {:?} locked", self.kind),
            ours,
            self.java.is_locked().await,
        )
        .await;
    }

    async fn force(&self, run: &mut Run<'_>) -> bool {
        let ours = self.rust.force_unlock().await.unwrap();
        run.compare(
            self.actor,
            &format!("force {:?}", self.kind),
            ours,
            self.java.force_unlock().await,
        )
        .await;
        ours
    }
}

/// Ends the holds that were forced open. Java's answer varies with the kind and release, and it
/// leaves its readers' hold keys to expire.
async fn forget_holds(hands: &mut [Hand], run: &Run<'_>) {
    for hand in hands {
        while let Some(guard) = hand.guards.pop() {
            assert_eq!(Answer::ours(guard.unlock().await), Answer::Refused);
            Answer::theirs(hand.java.unlock().outcome().await.map(|()| true));
        }
    }
    for keys in [&run.ours, &run.theirs] {
        let pattern = format!("*{}*:rwlock_timeout:*", keys.name);
        for key in keys.master.query::<Vec<String>>(&["KEYS", &pattern]).await {
            keys.master.run(&["DEL", &key]).await;
        }
    }
}

async fn agree(kinds_of_actors: [&[Kind]; 3]) {
    let site = Site::one_server().await;
    if kinds_of_actors[0][0].is_missing_from(&site.java).await {
        return;
    }
    for seed in SEEDS {
        let mut run = Run::new(&site, seed).await;
        let mut hands = Vec::new();
        for (actor, kinds) in kinds_of_actors.into_iter().enumerate() {
            let (owner, thread) = (
                Owner::new(),
                site.java.on_thread(&format!("{} {actor}", site.name)),
            );
            for &kind in kinds {
                let rust = kind.rust(&site.rust, &run.ours.name).owned_by(&owner);
                let java = kind.java(&thread, &run.theirs.name).await;
                hands.push(Hand {
                    actor,
                    kind,
                    rust,
                    java,
                    guards: Vec::new(),
                });
            }
        }
        for _ in 0..STEPS * kinds_of_actors[0].len() {
            let index = run.random.usize(..hands.len());
            let hand = &mut hands[index];
            match run.random.u8(..20) {
                0..8 => hand.lock(&mut run).await,
                8..17 => hand.unlock(&mut run).await,
                // Java's force unlock of a group fails on a value that is free.
                17 if !matches!(hand.kind, Group(_)) => {
                    if hand.force(&mut run).await {
                        forget_holds(&mut hands, &run).await;
                    }
                }
                _ => hand.inspect(&mut run).await,
            }
        }
        for hand in &mut hands {
            while !hand.guards.is_empty() {
                hand.unlock(&mut run).await;
            }
        }
    }
}

macro_rules! agreements {
    ($($test:ident: $kinds_of_actors:expr;)*) => {$(
        #[tokio::test]
        async fn $test() {
            agree($kinds_of_actors).await;
        }
    )*};
}

agreements! {
    reentrant_locks_agree: [&[Reentrant]; 3];
    fair_locks_agree: [&[Fair]; 3];
    fenced_locks_agree: [&[Fenced]; 3];
    spin_locks_agree: [&[Spin]; 3];
    non_reentrant_locks_agree: [&[NonReentrant]; 3];
    non_reentrant_fair_locks_agree: [&[NonReentrantFair]; 3];
    read_write_locks_agree: [&[Read, Write]; 3];
    group_locks_agree: [&[Group(&["a", "b"])], &[Group(&["b", "c"])], &[Group(&["c", "d", "e"])]];
}

//! The kinds of lock, as each language makes them.

use redisson_locks::{Client, Lock};
use std::io::{self, Write};
use std::{env, thread};
use testkit::{Argument, JavaClient, JavaLock};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Reentrant,
    Fair,
    Fenced,
    Spin,
    NonReentrant,
    NonReentrantFair,
    Read,
    Write,
    Group(&'static [&'static str]),
}

impl Kind {
    pub fn rust(self, client: &Client, name: &str) -> Lock {
        match self {
            Self::Reentrant => client.mutex(name),
            Self::Fair => client.fair_mutex(name),
            Self::Fenced => client.fenced_mutex(name),
            Self::Spin => client.spin_mutex(name),
            Self::NonReentrant => client.non_reentrant_mutex(name),
            Self::NonReentrantFair => client.non_reentrant_fair_mutex(name),
            Self::Read => client.rw_lock(name).reader(),
            Self::Write => client.rw_lock(name).writer(),
            Self::Group(values) => client.group_mutex(name, values),
        }
    }

    pub async fn java(self, client: &JavaClient, name: &str) -> JavaLock {
        match self {
            Self::Reentrant => client.lock(name).await,
            Self::Fair => client.fair_lock(name).await,
            Self::Fenced => client.fenced_lock(name).await,
            Self::Spin => client.spin_lock(name).await,
            Self::NonReentrant => client.non_reentrant_lock(name).await,
            Self::NonReentrantFair => client.non_reentrant_fair_lock(name).await,
            Self::Read => client.read_lock(name).await,
            Self::Write => client.write_lock(name).await,
            Self::Group(values) => client.faster_multi_lock(name, values).await,
        }
    }

    /// Whether the release under test is older than this kind. If so, this checks that Java has no
    /// such method, and says so in the output of the run.
    pub async fn is_missing_from(self, java: &JavaClient) -> bool {
        let name = Argument::text("any");
        let (since, getter, arguments) = match self {
            Self::NonReentrant => ([4, 4], "getNonReentrantLock", vec![name]),
            Self::NonReentrantFair => ([4, 4], "getNonReentrantFairLock", vec![name]),
            Self::Group(values) => ([3, 38], "getMultiLock", vec![name, Argument::texts(values)]),
            _ => return false,
        };
        if !release_is_before(since) {
            return false;
        }
        let refusal = java
            .call::<()>(getter, &arguments)
            .outcome()
            .await
            .unwrap_err();
        assert!(refusal.is("NoSuchMethodException"), "{refusal}");
        let test = thread::current();
        let test = test.name().unwrap_or_default();
        // Unlike eprintln!, this also shows when the test passes.
        let report = format!("NOT TESTED: this Redisson has no {self:?} lock ({test})\n");
        io::stderr().write_all(report.as_bytes()).unwrap();
        true
    }
}

/// Whether the peer runs a release older than this major and minor version. Its default is not.
pub fn release_is_before(version: [u32; 2]) -> bool {
    env::var("TESTKIT_REDISSON").is_ok_and(|release| {
        let numbers = release.split_terminator('.').take(2);
        !release.is_empty()
            && numbers
                .map(|number| number.parse::<u32>().unwrap())
                .lt(version)
    })
}

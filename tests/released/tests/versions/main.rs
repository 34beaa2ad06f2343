//! The released client and today's on the same servers, as during a rolling upgrade.

#[cfg(has_history)]
mod fair;
#[cfg(has_history)]
mod party;
#[cfg(has_history)]
mod stored;
#[cfg(has_history)]
mod waiter;
#[cfg(has_history)]
mod waking;

#[cfg(not(has_history))]
#[test]
#[ignore = "needs a clone with the git history"]
fn the_released_version_is_at_hand() {
    panic!("the released commit is missing: try `git fetch --unshallow`");
}

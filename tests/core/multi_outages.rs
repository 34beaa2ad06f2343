//! A MultiLock's endless wait, for every combination of what can be wrong with three masters.

use redisson_locks::{Error, Guard, MultiLock};
use testkit::{Direction, Fault, PATIENCE, Trigger, eventually, within};
use tokio::time::sleep;

use self::State::{Down, Free, Refusing, SlowToRefuse, Taken};
use crate::site::{Masters, Site};
use crate::support::*;

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
enum State {
    Free,
    Taken,
    Down,
    Refusing,
    /// Slower than a round waits for a member that it can do without.
    SlowToRefuse,
}

impl State {
    fn combinations() -> impl Iterator<Item = [Self; 3]> {
        let all = [Free, Taken, Down, Refusing, SlowToRefuse];
        (0..125).map(move |number| [25, 5, 1].map(|place| all[number / place % 5]))
    }

    /// Gives the rival's guard, if there is one.
    async fn impose(self, master: &Site) -> Option<Guard> {
        match self {
            Free => {}
            Taken => return Some(master.lock().await.lock().await.unwrap()),
            Down => master.relay.refuse(),
            Refusing | SlowToRefuse => {
                let refusal = Fault::Error("NOPERM never".into());
                master.relay.always(Trigger::script(), refusal);
            }
        }
        if self == SlowToRefuse {
            master.relay.delay(Direction::Replies, ms(300));
        }
        None
    }
}

async fn wait_among(masters: Masters, states: [State; 3], needs_all: bool) {
    let members = masters.members(Site::relayed).await;
    let (multi, needed) = match needs_all {
        true => (MultiLock::all(members), 3),
        false => (MultiLock::majority(members), 2),
    };
    let case = format!("a wait for {needed} of {states:?}");
    let mut rivals = Vec::new();
    for (state, master) in states.iter().zip(masters.iter()) {
        rivals.extend(state.impose(master).await);
    }
    let are_enough =
        |kinds: &[State]| states.iter().filter(|state| kinds.contains(state)).count() >= needed;
    let is_hopeless = !are_enough(&[Free, Taken, Down]);
    let waiter = enqueue(multi.unwrap().lock()).await;

    // Whoever needs all may be waiting at one master, and so not hear that another refuses.
    if !are_enough(&[Free]) && (needs_all || !is_hopeless) {
        sleep(ms(400)).await;
        assert!(is_hopeless || !waiter.is_finished(), "{case} ended");
        let scripts = masters.iter().map(Site::scripts).sum::<usize>();
        assert!(scripts <= 50, "{case} sent {scripts} scripts");
        rivals.clear();
        for (state, master) in states.iter().zip(masters.iter()) {
            (*state == Down).then(|| master.relay.heal());
        }
    }
    match within(PATIENCE, &case, waiter).await.unwrap() {
        Ok(_) => assert!(!is_hopeless, "{case} was granted"),
        Err(error) => {
            let is_refusal =
                matches!(error, Error::Redis { .. }) && error.to_string().contains("NOPERM");
            assert!(is_hopeless && is_refusal, "{case}: {error}");
        }
    }
    rivals.clear();
    eventually(&format!("{case} leaves no key"), async || {
        masters.locked().await == [false; 3]
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_all_is_quiet_and_ends_when_the_passing_troubles_do() {
    for states in State::combinations() {
        wait_among(Masters::in_memory().await, states, true).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_a_majority_is_quiet_and_ends_as_soon_as_it_is_decided() {
    // A majority waits at every master at once, so their order is of little account.
    for states in State::combinations().filter(|states| states.is_sorted()) {
        wait_among(Masters::in_memory().await, states, false).await;
    }
}

#[tokio::test]
async fn real_masters_in_each_state_are_waited_for_alike() {
    for states in [[Free, Taken, Down], [Down, Refusing, SlowToRefuse]] {
        for needs_all in [true, false] {
            wait_among(Masters::new().await, states, needs_all).await;
        }
    }
}

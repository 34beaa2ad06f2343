//! The same seeded operations, done by Java under one name and by us under another, give the same
//! answers and leave the same keys. What is left out or evened out is in docs/java-interop.md.

mod counters;
mod keys;
mod locks;

use crate::site::Site;
use keys::Keys;

const SEEDS: [u64; 2] = [1, 2];
const STEPS: usize = 80;

/// One seed's run.
struct Run<'a> {
    random: fastrand::Rng,
    ours: Keys<'a>,
    theirs: Keys<'a>,
    history: String,
}

impl<'a> Run<'a> {
    async fn new(site: &'a Site, seed: u64) -> Self {
        let master = site.master().await;
        let java_owner = site.java.owner().await;
        let (java_id, _) = java_owner.rsplit_once(':').unwrap();
        Self {
            random: fastrand::Rng::with_seed(seed),
            ours: Keys::new(master, format!("{}ours{seed}.", site.name), site.rust.id()),
            theirs: Keys::new(master, format!("{}theirs{seed}.", site.name), java_id),
            history: format!("seed {seed}:"),
        }
    }

    /// Compares the answers to one step by `actor`, and the keys after it.
    async fn compare<T: PartialEq + std::fmt::Debug>(
        &mut self,
        actor: usize,
        step: &str,
        ours: T,
        theirs: T,
    ) {
        self.history += &format!("\n{actor}: {step} -> {theirs:?}");
        assert_eq!(
            ours, theirs,
            "our answer (left) is not Java's; {}",
            self.history
        );
        let (ours, theirs) = tokio::join!(self.ours.read(actor), self.theirs.read(actor));
        assert_eq!(
            ours, theirs,
            "our keys (left) are not Java's; {}",
            self.history
        );
    }
}

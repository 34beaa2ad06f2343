use std::sync::Arc;

use tokio::time::Instant;

use super::wait::{Attempt, Contender};
use super::{CounterTarget, Patience};
use crate::Result;
use crate::protocol::Effect;

impl CounterTarget {
    /// The waiters form no line: all must see the zero before the latch is set again.
    pub(crate) async fn wait_for_zero(&self, patience: &Patience) -> Result<()> {
        self.admit()?;
        self.engine
            .wait(self.name(), None, Onlooker(self), patience)
            .await
    }
}

struct Onlooker<'a>(&'a CounterTarget);

impl Contender for Onlooker<'_> {
    type Prize = ();

    fn is_exclusive(&self) -> bool {
        false
    }

    fn channel(&self) -> Option<String> {
        Some(self.0.counter.channel.clone())
    }

    async fn attempt(&mut self, deadline: Instant) -> Result<Attempt<()>> {
        Ok(
            match self
                .0
                .engine
                .ask(Arc::new(self.0.counter.read()), deadline, Effect::read)
                .await
            {
                Ok(count) if count.number > 0 => Attempt::Refused(None),
                Ok(_) => Attempt::Won(()),
                Err(failure) => Attempt::Failed(failure),
            },
        )
    }
}

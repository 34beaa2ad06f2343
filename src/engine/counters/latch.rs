use super::CounterTarget;
use crate::Result;
use crate::engine::lifecycle::{Limits, Purpose};
use crate::engine::wait::{Attempt, Contender};
use crate::protocol::Effect;

pub(super) struct LatchWaiter<'a>(pub(super) &'a CounterTarget);

impl Contender for LatchWaiter<'_> {
    type Prize = ();

    fn channel(&self) -> Option<String> {
        Some(self.0.counter.channel.clone())
    }

    async fn attempt(&mut self, limits: Limits) -> Result<Attempt<()>> {
        let (request, purpose) = (self.0.counter.read(), Purpose::Read(limits.answer));
        Ok(
            match self.0.ledger.send(request, purpose, Effect::read).await {
                Ok(count) if count.value.number > 0 => Attempt::Refused(None),
                Ok(_) => Attempt::Won(()),
                Err(failure) => Attempt::Failed(failure),
            },
        )
    }
}

//! Waiting until a lock is free, without taking it.
//!
//! An *observer* must not be mistaken for a waiter. It has a queue of its own, so it is handed nothing
//! and heads no waiter. And since a client that releases gives each subscriber a turn, one that only
//! observes also subscribes to a second channel, whose subscribers the release does not count.

use super::{LockSpec, survey};
use crate::Result;
use crate::engine::hold::Target;
use crate::engine::lifecycle::{Limits, Purpose};
use crate::engine::wait::{Attempt, Contender, LockKey, WaitDeadline, wait};
use crate::protocol::{Holders, Queueing, observers_channel};
use crate::transport::{Listener, Reception};

impl LockSpec {
    pub(crate) async fn wait_until_free(&self, deadline: &WaitDeadline) -> Result<()> {
        let target = &self.target;
        survey::admit(target)?;
        let mut key = LockKey::of(target);
        key.part = Some(format!("observers of {}", key.part.unwrap_or_default()).into());
        let place = (!deadline.has_ended()).then(|| self.queues.join(key, None));
        let mut observer = Observer { target, mark: None };
        let freed = wait(
            target.ledger(),
            target.name(),
            place,
            &mut observer,
            deadline,
        )
        .await;
        freed.map_err(|error| target.name_own_holder_of_this_side(error))
    }
}

struct Observer<'a> {
    target: &'a Target,
    /// The subscription which says that this client wants no turn.
    mark: Option<Listener>,
}

impl Contender for Observer<'_> {
    type Prize = ();

    /// A fair lock wakes only the next in its queue.
    fn channel(&self) -> Option<String> {
        let is_for_all = self.target.kind().queueing != Queueing::InRedis;
        self.target.primitive.channel("").filter(|_| is_for_all)
    }

    fn listens_with(&mut self, listener: &Listener) {
        if listener.reception() != Reception::Live || !listener.is_alone() {
            self.mark = None;
        } else if self.mark.is_none() {
            let channel = self.channel().as_deref().map(observers_channel);
            self.mark = channel.map(|channel| self.target.ledger().transport.listen(channel));
        }
    }

    async fn attempt(&mut self, limits: Limits) -> Result<Attempt<()>> {
        let (target, purpose) = (self.target, Purpose::Read(limits.answer));
        let request = target.primitive.inspect();
        Ok(
            match target.ledger().send(request, purpose, Holders::read).await {
                Ok(found) if found.value.holders.is_empty() => Attempt::Won(()),
                Ok(found) => Attempt::Refused(found.value.ttl),
                Err(failure) => Attempt::Failed(failure),
            },
        )
    }
}

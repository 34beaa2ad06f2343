use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::engine::wait::when;
use crate::{Error, Result};

/// How long members that are not needed for a decision are still waited for.
pub(super) const GRACE: Duration = Duration::from_millis(50);

/// Each member's answer, if it was asked and answered in time.
pub(super) struct Answers<T>(pub(super) Vec<Option<Result<T>>>);

impl<T> Answers<T> {
    pub(super) fn succeeded(&self, member: usize) -> bool {
        matches!(self.0.get(member), Some(Some(Ok(_))))
    }

    pub(super) fn error(&self, member: usize) -> Option<&Error> {
        self.0.get(member)?.as_ref()?.as_ref().err()
    }

    pub(super) fn errors(&self) -> impl Iterator<Item = &Error> {
        (0..self.0.len()).filter_map(|member| self.error(member))
    }
}

/// Asks the members in parallel, and has `hear` take each answer. The step ends after `ends_in`, or as
/// soon as `hear` says. `decided` is then cancelled, and the rest get `grace` more, or up to four times
/// that if the step was slow, and are then dropped: a silent master must not set the pace.
pub(super) async fn fan_out<T>(
    requests: Vec<Option<impl Future<Output = T>>>,
    grace: Duration,
    ends_in: Option<Duration>,
    decided: Option<CancellationToken>,
    mut hear: impl FnMut(usize, T) -> Option<Duration>,
) {
    let started = Instant::now();
    let mut unanswered = FuturesUnordered::new();
    for (member, request) in requests.into_iter().enumerate() {
        unanswered.extend(request.map(|request| request.map(move |answer| (member, answer))));
    }
    let mut end = ends_in.map(|delay| started + delay);
    while end.is_none_or(|end| Instant::now() < end) {
        tokio::select! {
            biased;
            next = unanswered.next() => {
                let Some((member, answer)) = next else { return };
                let sooner = hear(member, answer).map(|delay| Instant::now() + delay);
                end = end.into_iter().chain(sooner).min();
            }
            () = when(end.map(sleep_until)) => {}
        }
    }
    decided.inspect(CancellationToken::cancel);
    let cut_off = Instant::now() + started.elapsed().clamp(grace, grace * 4);
    while let Ok(Some((member, answer))) = timeout_at(cut_off, unanswered.next()).await {
        hear(member, answer);
    }
}

/// Gathers the answers until `is_decided`, and for the grace after that.
pub(super) async fn gather<T>(
    requests: Vec<Option<impl Future<Output = Result<T>>>>,
    grace: Duration,
    is_decided: impl Fn(&Answers<T>) -> bool,
) -> Answers<T> {
    let mut answers = Answers(requests.iter().map(|_| None).collect());
    let hear = |member: usize, answer| {
        answers.0[member] = Some(answer);
        is_decided(&answers).then_some(Duration::ZERO)
    };
    fan_out(requests, grace, None, None, hear).await;
    answers
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which members are heard, if they answer after these many graces and two of them decide.
    async fn heard(delays: [f64; 4]) -> [bool; 4] {
        let requests = delays.map(|graces| {
            Some(async move {
                tokio::time::sleep(GRACE.mul_f64(graces)).await;
                Ok(())
            })
        });
        let answers = gather(requests.into(), GRACE, |answers| answers.succeeded(1)).await;
        std::array::from_fn(|member| answers.succeeded(member))
    }

    #[tokio::test(start_paused = true)]
    async fn after_the_decision_the_rest_get_as_long_as_it_took_within_limits() {
        let all_but_the_last = [true, true, true, false];
        assert_eq!(heard([0.0, 0.1, 1.0, 1.2]).await, all_but_the_last);
        assert_eq!(heard([0.0, 2.0, 3.9, 4.1]).await, all_but_the_last);
        assert_eq!(heard([0.0, 10.0, 13.9, 14.1]).await, all_but_the_last);
    }
}

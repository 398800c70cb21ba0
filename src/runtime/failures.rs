//! Runs of failures or of panics.

use std::time::{Duration, Instant};

/// Counts things that come in close succession. A success in between does not end the run: only
/// time does, so that something that keeps flapping goes on backing off.
pub(super) struct Streak {
    /// The run ends after this long without another.
    calm: Duration,
    count: u32,
    last: Option<Instant>,
}

impl Streak {
    pub fn new(calm: Duration) -> Self {
        Self {
            calm,
            count: 0,
            last: None,
        }
    }

    pub fn length_at(&self, now: Instant) -> u32 {
        let is_running = self.last.is_some_and(|last| now - last < self.calm);
        if is_running { self.count } else { 0 }
    }

    /// Returns how many came before this one.
    pub fn add(&mut self, now: Instant) -> u32 {
        let earlier = self.length_at(now);
        self.count = earlier.saturating_add(1);
        self.last = Some(now);
        earlier
    }
}

/// Decides which failures to log: the first of a run, and a change of cause, but not each retry.
#[derive(Default)]
pub(super) struct FailureLog {
    /// The cause last logged, and when. `None` while the actor works.
    logged: Option<(String, Instant)>,
}

impl FailureLog {
    const MIN_INTERVAL: Duration = Duration::from_secs(5);

    /// Returns whether to log it.
    pub fn failed(&mut self, cause: &str, now: Instant) -> bool {
        let is_news = match &self.logged {
            None => true,
            Some((logged, at)) => logged != cause && now - *at > Self::MIN_INTERVAL,
        };
        if is_news {
            self.logged = Some((cause.to_owned(), now));
        }
        is_news
    }

    /// Returns whether that ends a run of failures.
    pub fn worked(&mut self) -> bool {
        self.logged.take().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::seconds;

    #[test]
    fn a_streak_ends_only_after_a_calm() {
        let start = Instant::now();
        let mut streak = Streak::new(seconds(10));
        assert_eq!([0, 9, 18, 28].map(|at| streak.add(start + seconds(at))), [0, 1, 2, 0]);
        assert_eq!([37, 38].map(|at| streak.length_at(start + seconds(at))), [1, 0]);
    }

    #[test]
    fn a_retry_is_logged_only_for_a_new_cause_and_not_too_often() {
        let start = Instant::now();
        let mut log = FailureLog::default();
        let failures = [("a", 0), ("b", 1), ("a", 60), ("b", 61), ("a", 62)];
        let logged = failures.map(|(cause, at)| log.failed(cause, start + seconds(at)));
        assert_eq!(logged, [true, false, false, true, false]);
        assert_eq!([log.worked(), log.worked()], [true, false]);
        assert!(log.failed("b", start + seconds(63)));
    }
}

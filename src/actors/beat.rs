//! The *beat*: moments 50 ms apart by Postgres's clock, and so the same on every pod.
//!
//! Under steady traffic all pods' readers queue on the beat, so that one claim, one write and one refresh
//! serve them all. A record on a quiet pod, and a backlog, go at once.

use std::time::Duration;

use crate::time::Time;

const BEAT: Duration = Duration::from_millis(50);

/// How long after each beat a stage acts.
#[derive(Clone, Copy)]
pub(super) struct Phase(pub Duration);

impl Phase {
    pub const QUEUE: Self = Self(Duration::ZERO);
    /// By now the other pods' tasks have landed. Whoever claims takes them all, and one large feed
    /// row costs every pod fewer bytes than several small ones.
    pub const CLAIM: Self = Self(Duration::from_millis(8));
    /// By now the other pods' writes have usually landed.
    pub const REFRESH: Self = Self(Duration::from_millis(25));

    /// The time until it next comes.
    pub fn due_in(self, now: Time) -> Duration {
        let since_last = (now - self.0).0.unsigned_abs() % BEAT.as_nanos() as u64;
        BEAT - Duration::from_nanos(since_last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phase_comes_once_in_each_beat() {
        let due_in = |millis| Phase::CLAIM.due_in(Time::from_millis(millis)).as_millis();
        assert_eq!([1000, 1007, 1008, 1049].map(due_in), [8, 1, 50, 9]);
    }
}

//! The *beat*: moments 31 ms apart by Postgres's clock, and so the same on every pod.
//!
//! Under steady traffic all pods' readers queue on the beat, so that one claim, one write and one refresh
//! serve them all. A record on a quiet pod, and a backlog, go at once.

use std::time::Duration;

use crate::time::Time;

/// An event waits half of this on average. Postgres's load is nearly in proportion to the number of beats.
const BEAT: Duration = Duration::from_millis(31);

/// How long after each beat a stage acts.
#[derive(Clone, Copy)]
pub(super) struct Phase(pub Duration);

fn since_beat(now: Time) -> Duration {
    Duration::from_nanos(now.0.unsigned_abs() % BEAT.as_nanos() as u64)
}

impl Phase {
    pub const QUEUE: Self = Self(Duration::ZERO);
    /// By now the other pods' tasks have landed. Whoever claims takes them all, and one large feed
    /// row costs every pod fewer bytes than several small ones.
    pub const CLAIM: Self = Self(Duration::from_millis(3));

    /// The time until it next comes.
    pub fn due_in(self, now: Time) -> Duration {
        BEAT - since_beat(now - self.0)
    }
}

/// When a refresher looks at the feed. It learns how long after the beat the write has usually landed, which
/// depends on the network and the disks.
pub(super) struct Looks {
    phase: Phase,
}

impl Default for Looks {
    fn default() -> Self {
        Self {
            phase: Phase(Self::EARLIEST),
        }
    }
}

impl Looks {
    const EARLIEST: Duration = Duration::from_millis(5);
    const LATEST: Duration = Duration::from_millis(27);
    /// With these steps, about one look in twenty comes too early.
    const STEP_LATER: Duration = Duration::from_micros(500);
    const STEP_EARLIER: Duration = Duration::from_micros(25);
    const SOONEST_AGAIN: Duration = Duration::from_millis(1);

    /// The pause after a look. `looked` is its time, and `oldest_read` is when the oldest task that it saw was queued.
    pub fn pause_after(&mut self, looked: Time, oldest_read: Option<Time>, now: Time) -> Duration {
        // An older task belongs to a backlog or is stuck, and looking more often would not help.
        let being_written = oldest_read.map(|queued| looked.since(queued)).filter(|&age| age < BEAT);
        let mut beat = looked - since_beat(looked);
        match being_written {
            Some(age) if since_beat(looked) >= self.phase.0 => {
                self.phase.0 = (self.phase.0 + Self::STEP_LATER).min(Self::LATEST);
                return (age / 2).max(Self::SOONEST_AGAIN);
            }
            // Any earlier, and the beat's tasks might be yet to come.
            None if since_beat(looked) >= Self::EARLIEST => {
                self.phase.0 = (self.phase.0 - Self::STEP_EARLIER).max(Self::EARLIEST);
                beat = beat + BEAT;
            }
            _ => {}
        }
        (beat + self.phase.0).since(now).max(Self::SOONEST_AGAIN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phase_comes_once_in_each_beat() {
        let due_in = |millis| Phase::CLAIM.due_in(Time::from_millis(millis)).as_millis();
        assert_eq!([930, 932, 933, 960].map(due_in), [3, 1, 31, 4]);
    }

    /// How many looks 1,000 beats take, and how long after landing their writes are seen on average.
    fn follow(writes_take: Duration, tasks_wait: Duration) -> (u32, Duration) {
        const BEATS: u32 = 1000;
        let start = Time::from_millis(930);
        let mut looks = Looks::default();
        let mut now = start;
        let (mut count, mut seen, mut lateness) = (0, 0, Duration::ZERO);
        while seen < BEATS {
            count += 1;
            let landing = |beat: u32| start + BEAT * beat + writes_take;
            while landing(seen) <= now {
                lateness += now.since(landing(seen));
                seen += 1;
            }
            let queued = start + BEAT * seen;
            now = now + looks.pause_after(now, (queued <= now).then(|| queued - tasks_wait), now);
        }
        (count, lateness / BEATS)
    }

    #[test]
    fn a_refresher_learns_to_look_once_a_beat_just_after_the_write_whether_postgres_is_quick_or_slow() {
        for millis in [4, 6, 9, 16, 25] {
            let (looks, lateness) = follow(Duration::from_millis(millis), Duration::ZERO);
            assert!(
                looks < 1100 && lateness < Duration::from_millis(2),
                "{millis}: {looks} {lateness:?}"
            );
        }
    }

    #[test]
    fn a_slow_postgres_gets_at_most_two_looks_a_beat() {
        for millis in [28, 35, 50, 80] {
            let (looks, _) = follow(Duration::from_millis(millis), Duration::ZERO);
            assert!(looks < 2100, "{millis}: {looks}");
        }
    }

    #[test]
    fn a_backlog_is_no_reason_to_look_more_often() {
        let (looks, _) = follow(Duration::from_millis(20), Duration::from_secs(1));
        assert!(looks < 1010, "{looks}");
    }
}

//! Whether the actors are alive. It is judged from outside their threads, so a blocked thread shows too.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::failures::Streak;

/// Longer than any turn can take in an outage, since each of its waits has a deadline.
const HUNG_AFTER: Duration = Duration::from_secs(60);
/// This many panics, each within `CALM` of the last, is an actor that keeps dying.
const DYING_AFTER: u32 = 5;
const CALM: Duration = Duration::from_secs(15);

struct Signs {
    last_alive: Instant,
    panics: Streak,
    trouble: Option<String>,
}

/// One actor's signs of life.
pub struct Vitals {
    actor: &'static str,
    signs: Mutex<Signs>,
}

impl Vitals {
    /// Each turn counts as this. A turn that may take minutes must call it along the way.
    pub fn report_alive(&self) {
        self.signs.lock().last_alive = Instant::now();
    }

    /// Returns how many came shortly before it.
    pub(super) fn report_panic(&self, now: Instant) -> u32 {
        self.signs.lock().panics.add(now)
    }

    /// Why the actor's turns fail, if they do.
    pub(super) fn report_trouble(&self, trouble: Option<String>) {
        self.signs.lock().trouble = trouble;
    }

    fn fault(&self, now: Instant) -> Option<String> {
        let signs = self.signs.lock();
        if signs.panics.length_at(now) >= DYING_AFTER {
            Some(format!("the {} actor keeps panicking", self.actor))
        } else if now - signs.last_alive > HUNG_AFTER {
            Some(format!("the {} actor hangs", self.actor))
        } else {
            None
        }
    }
}

/// The vitals of all the actors that are running.
#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<Vec<Weak<Vitals>>>>);

impl Health {
    /// The actor counts until its vitals are dropped.
    pub(super) fn register(&self, actor: &'static str) -> Arc<Vitals> {
        let signs = Mutex::new(Signs {
            last_alive: Instant::now(),
            panics: Streak::new(CALM),
            trouble: None,
        });
        let vitals = Arc::new(Vitals { actor, signs });
        let mut all = self.0.lock();
        all.retain(|vitals| vitals.strong_count() > 0);
        all.push(Arc::downgrade(&vitals));
        vitals
    }

    fn running(&self) -> Vec<Arc<Vitals>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Why the process should be replaced, if it should.
    pub fn fault(&self, now: Instant) -> Option<String> {
        self.running().iter().find_map(|vitals| vitals.fault(now))
    }

    /// Why the last turn of an actor with this name failed, if it did.
    pub fn trouble(&self, actor: &str) -> Option<String> {
        let mut named = self.running().into_iter().filter(|vitals| vitals.actor == actor);
        named.find_map(|vitals| vitals.signs.lock().trouble.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_actor_is_at_fault_while_it_hangs_or_keeps_panicking_and_not_once_it_has_stopped() {
        let health = Health::default();
        let vitals = health.register("writer");
        let now = Instant::now();
        let much_later = now + 2 * HUNG_AFTER;
        assert_eq!(health.fault(much_later).unwrap(), "the writer actor hangs");

        for _ in 0..DYING_AFTER {
            assert_eq!(health.fault(now), None);
            vitals.report_panic(now);
        }
        assert_eq!(health.fault(now).unwrap(), "the writer actor keeps panicking");
        assert_eq!(health.fault(now + CALM), None);
        drop(vitals);
        assert_eq!(health.fault(much_later), None);
    }
}

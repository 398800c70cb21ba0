//! Whether the actors are alive. It is judged from outside their threads, so a blocked thread shows too.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Longer than any turn can take in an outage, since each of its waits has a deadline.
const HUNG_AFTER: Duration = Duration::from_secs(60);
/// This many panics, each within `CALM` of the last, is an actor that keeps dying.
const DYING_AFTER: u32 = 5;
const CALM: Duration = Duration::from_secs(15);

struct Signs {
    beat: Instant,
    panics: u32,
    last_panic: Instant,
    trouble: Option<String>,
}

/// One actor's signs of life, across its restarts.
pub struct Pulse {
    actor: &'static str,
    signs: Mutex<Signs>,
}

impl Pulse {
    pub fn beat(&self) {
        self.signs.lock().beat = Instant::now();
    }

    /// Returns how many panics have come in close succession.
    pub fn panicked(&self) -> u32 {
        let mut signs = self.signs.lock();
        signs.panics = if signs.last_panic.elapsed() < CALM {
            signs.panics + 1
        } else {
            1
        };
        signs.last_panic = Instant::now();
        signs.panics
    }

    /// Sets why the actor's turns fail, and returns the earlier reason.
    pub fn set_trouble(&self, trouble: Option<String>) -> Option<String> {
        std::mem::replace(&mut self.signs.lock().trouble, trouble)
    }
}

#[derive(Default)]
pub struct Health(Mutex<Vec<Weak<Pulse>>>);

impl Health {
    /// The actor counts until its pulse is dropped.
    pub fn register(&self, actor: &'static str) -> Arc<Pulse> {
        let signs = Signs {
            beat: Instant::now(),
            panics: 0,
            last_panic: Instant::now(),
            trouble: None,
        };
        let pulse = Arc::new(Pulse {
            actor,
            signs: Mutex::new(signs),
        });
        let mut pulses = self.0.lock();
        pulses.retain(|pulse| pulse.strong_count() > 0);
        pulses.push(Arc::downgrade(&pulse));
        pulse
    }

    fn pulses(&self) -> impl Iterator<Item = Arc<Pulse>> {
        self.0.lock().clone().into_iter().filter_map(|pulse| pulse.upgrade())
    }

    /// Why the pod should be replaced, if it should.
    pub fn fault(&self) -> Option<String> {
        self.pulses().find_map(|pulse| {
            let signs = pulse.signs.lock();
            if signs.panics >= DYING_AFTER && signs.last_panic.elapsed() < CALM {
                return Some(format!("the {} actor keeps panicking", pulse.actor));
            }
            (signs.beat.elapsed() > HUNG_AFTER).then(|| format!("the {} actor hangs", pulse.actor))
        })
    }

    /// Why the last turn of such an actor failed, if it did.
    pub fn trouble(&self, actor: &str) -> Option<String> {
        self.pulses()
            .filter(|pulse| pulse.actor == actor)
            .find_map(|pulse| pulse.signs.lock().trouble.clone())
    }
}

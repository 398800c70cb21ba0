//! Keeps a follower's clock by Postgres's, and passes on that a client is waiting.

use std::sync::Arc;
use std::time::Duration;

use super::messages::ClientWaiting;
use crate::runtime::{Delivery, Job, Pause, Receive};
use crate::upstream::{Link, TIMEKEEPING_EVERY};

/// However many clients wait, the upstream hears of it only this often.
const MIN_PAUSE: Duration = Duration::from_millis(10);

pub struct Timekeeper {
    pub link: Arc<Link>,
}

#[derive(Default)]
pub struct State {
    is_client_waiting: bool,
}

impl Receive<ClientWaiting> for Timekeeper {
    fn receive(&mut self, state: &mut State, _: Delivery<ClientWaiting>) {
        state.is_client_waiting = true;
    }
}

impl Job for Timekeeper {
    const NAME: &str = "timekeeper";
    type State = State;

    async fn turn(&mut self, state: &mut State) -> anyhow::Result<Pause> {
        // The follower reports an upstream that fails. Meanwhile, ages only grow more cautious.
        _ = self.link.keep_time(std::mem::take(&mut state.is_client_waiting)).await;
        Ok(Pause::between(MIN_PAUSE, TIMEKEEPING_EVERY))
    }
}

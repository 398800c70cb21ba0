//! Keeps actors working: gives each one turn after another, and backs off when a turn fails or panics.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::dev::channel::{AddressReceiver, channel};
use actix::{Addr, ArbiterHandle, Context};
use prometheus::IntCounterVec;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::actor::{Ending, Finish, Supervised, Turn};
use super::failures::{FailureLog, Streak};
use super::health::{Health, Vitals};
use super::job::{Job, Pause, Receive};
use super::mailbox::{Mailbox, Message};
use crate::back_off::back_off;

const LONGEST_AFTER_FAILURE: Duration = Duration::from_secs(1);
const LONGEST_AFTER_PANIC: Duration = Duration::from_secs(5);
/// An actor that has not failed for this long backs off from the start again.
const CALM_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// Each has one label, the actor's name.
#[derive(Clone)]
pub struct Counters {
    pub errors: IntCounterVec,
    pub restarts: IntCounterVec,
}

/// Makes actors, and watches over them.
#[derive(Clone)]
pub struct Supervisor {
    health: Health,
    counters: Counters,
    is_fatal: fn(&anyhow::Error) -> bool,
    fatal: mpsc::Sender<anyhow::Error>,
}

impl Supervisor {
    /// Also returns where the first error that `is_fatal` arrives: one that trying again cannot mend.
    pub fn new(counters: Counters, is_fatal: fn(&anyhow::Error) -> bool) -> (Self, mpsc::Receiver<anyhow::Error>) {
        let (fatal, fatal_errors) = mpsc::channel(1);
        let supervisor = Self {
            health: Health::default(),
            counters,
            is_fatal,
            fatal,
        };
        (supervisor, fatal_errors)
    }

    pub fn health(&self) -> Health {
        self.health.clone()
    }

    pub fn actor<J: Job>(&self) -> Actor<J> {
        // No limit here, since each `Mailbox` has its own.
        let (sender, inbox) = channel(0);
        Actor {
            address: Addr::new(sender),
            inbox,
            vitals: self.health.register(J::NAME),
            supervisor: self.clone(),
        }
    }
}

/// An actor that has not started. It has its mailboxes already, so actors can be wired in a circle.
pub struct Actor<J: Job> {
    address: Addr<Supervised<J>>,
    inbox: AddressReceiver<Supervised<J>>,
    vitals: Arc<Vitals>,
    supervisor: Supervisor,
}

impl<J: Job> Actor<J> {
    /// A new mailbox. Senders that are to share one bound must share clones of it.
    pub fn mailbox<M: Message>(&self) -> Mailbox<M>
    where
        J: Receive<M>,
    {
        Mailbox::new(J::NAME, self.address.clone().recipient())
    }

    pub fn vitals(&self) -> Arc<Vitals> {
        self.vitals.clone()
    }

    pub fn start(self, thread: &ArbiterHandle, job: J) -> Child {
        let (stop, stopping) = oneshot::channel();
        let (done, stopped) = oneshot::channel();
        thread.spawn_fn(move || {
            let mail = Rc::new(Notify::new());
            Context::with_receiver(self.inbox).run(Supervised::new(job, mail.clone()));
            let driver = Driver {
                address: self.address,
                mail,
                vitals: self.vitals,
                supervisor: self.supervisor,
                failures: Streak::new(CALM_AFTER_FAILURE),
                log: FailureLog::default(),
            };
            actix::spawn(async move {
                driver.run(stopping).await;
                _ = done.send(());
            });
        });
        Child { stop, stopped }
    }
}

/// A running actor. Dropping this stops it after its current turn.
pub struct Child {
    stop: oneshot::Sender<()>,
    stopped: oneshot::Receiver<()>,
}

impl Child {
    pub async fn stop(self) {
        drop(self.stop);
        _ = self.stopped.await;
    }
}

/// Gives one actor its turns.
struct Driver<J: Job> {
    address: Addr<Supervised<J>>,
    mail: Rc<Notify>,
    vitals: Arc<Vitals>,
    supervisor: Supervisor,
    failures: Streak,
    log: FailureLog,
}

impl<J: Job> Driver<J> {
    async fn run(mut self, mut stopping: oneshot::Receiver<()>) {
        loop {
            let pause = match self.address.send(Turn).await {
                Ok(Ending::Worked(pause)) => self.worked(pause),
                Ok(Ending::Failed(error)) => self.failed(error),
                // An actor that is gone for good then looks like one that keeps panicking.
                Ok(Ending::Panicked) | Err(_) => self.panicked(),
            };
            self.vitals.report_alive();
            tokio::select! {
                biased;
                _ = &mut stopping => break,
                () = self.wait(pause) => {}
            }
        }
        _ = self.address.send(Finish).await;
    }

    fn worked(&mut self, pause: Pause) -> Pause {
        if self.log.worked() {
            self.vitals.report_trouble(None);
            tracing::info!(actor = J::NAME, "working again");
        }
        pause
    }

    fn failed(&mut self, error: anyhow::Error) -> Pause {
        let now = Instant::now();
        if (self.supervisor.is_fatal)(&error) {
            _ = self.supervisor.fatal.try_send(error);
        } else {
            self.supervisor.counters.errors.with_label_values(&[J::NAME]).inc();
            let cause = format!("{error:#}");
            if self.log.failed(&cause, now) {
                tracing::warn!(actor = J::NAME, "{cause}; will keep trying");
            }
            self.vitals.report_trouble(Some(cause));
        }
        Pause::exactly(back_off(self.failures.add(now), LONGEST_AFTER_FAILURE))
    }

    fn panicked(&self) -> Pause {
        self.supervisor.counters.restarts.with_label_values(&[J::NAME]).inc();
        tracing::error!(actor = J::NAME, "the actor panicked, and starts afresh");
        let earlier_panics = self.vitals.report_panic(Instant::now());
        Pause::exactly(back_off(earlier_panics, LONGEST_AFTER_PANIC))
    }

    async fn wait(&self, pause: Pause) {
        if !pause.at_least.is_zero() {
            sleep(pause.at_least).await;
        }
        if pause.at_most > pause.at_least {
            _ = timeout(pause.at_most - pause.at_least, self.mail.notified()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use actix::Arbiter;
    use futures_util::future::join_all;
    use prometheus::Opts;

    use super::*;
    use crate::runtime::{Delivery, Pending};

    /// Asks for the size of the batch that it is served in.
    enum Request {
        Plain,
        Panic,
        Fatal,
    }

    impl Message for Request {
        type Reply = usize;
        const CAPACITY: usize = 3;
    }

    struct Batcher;

    impl Receive<Request> for Batcher {
        fn receive(&mut self, pending: &mut Pending<Request>, delivery: Delivery<Request>) {
            pending.push(delivery);
        }
    }

    impl Job for Batcher {
        const NAME: &str = "batcher";
        type State = Pending<Request>;

        async fn turn(&mut self, pending: &mut Self::State) -> anyhow::Result<Pause> {
            if let Some((batch, replies)) = pending.take_batch(|_, _| true) {
                match batch[0] {
                    Request::Plain => replies.send_all(batch.len()),
                    Request::Panic => panic!("as asked"),
                    Request::Fatal => anyhow::bail!("fatal"),
                }
            }
            // Only a message can end this within a test.
            Ok(Pause::up_to(Duration::from_secs(3600)))
        }
    }

    fn counters() -> Counters {
        let counter = || IntCounterVec::new(Opts::new("name", "help"), &["actor"]).unwrap();
        Counters {
            errors: counter(),
            restarts: counter(),
        }
    }

    fn with_batcher(test: impl AsyncFnOnce(Mailbox<Request>, Counters, mpsc::Receiver<anyhow::Error>)) {
        actix::System::new().block_on(async {
            let counters = counters();
            let (supervisor, fatal) = Supervisor::new(counters.clone(), |error| error.to_string() == "fatal");
            let batcher = supervisor.actor::<Batcher>();
            let mailbox = batcher.mailbox();
            let child = batcher.start(&Arbiter::current(), Batcher);
            let deadline = Duration::from_secs(60);
            timeout(deadline, test(mailbox.clone(), counters, fatal)).await.unwrap();
            child.stop().await;
            assert!(timeout(deadline, mailbox.ask(Request::Plain)).await.unwrap().is_err());
        });
    }

    #[test]
    fn requests_are_served_together_but_no_more_than_the_mailbox_holds() {
        with_batcher(async |mailbox, _, _| {
            let sizes = join_all((0..20).map(|_| mailbox.ask(Request::Plain))).await;
            assert_eq!(sizes.into_iter().map(Result::unwrap).max(), Some(Request::CAPACITY));
            assert_eq!(
                [(); 4].map(|()| mailbox.tell(Request::Plain)),
                [true, true, true, false]
            );
        });
    }

    #[test]
    fn a_panic_fails_the_requests_in_hand_and_the_mailbox_goes_on_working() {
        with_batcher(async |mailbox, counters, _| {
            assert!(mailbox.ask(Request::Panic).await.is_err());
            assert_eq!(mailbox.ask(Request::Plain).await.unwrap(), 1);
            assert_eq!(counters.restarts.with_label_values(&["batcher"]).get(), 1);
        });
    }

    #[test]
    fn an_actor_whose_state_cannot_be_made_keeps_panicking_and_so_is_at_fault() {
        struct Unborn;

        impl Default for Unborn {
            fn default() -> Self {
                panic!("as asked")
            }
        }

        impl Job for Unborn {
            const NAME: &str = "unborn";
            type State = Self;

            async fn turn(&mut self, _: &mut Self) -> anyhow::Result<Pause> {
                Ok(Pause::NONE)
            }
        }

        actix::System::new().block_on(async {
            let (supervisor, _) = Supervisor::new(counters(), |_| false);
            let _child = supervisor.actor().start(&Arbiter::current(), Unborn);
            let is_found = async {
                while supervisor.health().fault(Instant::now()).is_none() {
                    sleep(Duration::from_millis(10)).await;
                }
            };
            timeout(Duration::from_secs(30), is_found).await.unwrap();
        });
    }

    #[test]
    fn a_fatal_error_reaches_whoever_runs_the_supervisor() {
        with_batcher(async |mailbox, _, mut fatal| {
            mailbox.tell(Request::Fatal);
            assert_eq!(fatal.recv().await.unwrap().to_string(), "fatal");
        });
    }
}

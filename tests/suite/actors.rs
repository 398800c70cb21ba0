//! Actors by themselves, on a real Postgres, with the test in the place of their neighbours.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use actix::{ArbiterHandle, System};
use cart_replica::actors::messages::{
    Apply, Decoded, NeedsLoad, Progress, QueuePost, Replace, StoreChanged, TasksWaiting, Write,
};
use cart_replica::actors::{CacheMailboxes, Enqueuer, Refresher, Writer};
use cart_replica::cache::{self, Edit};
use cart_replica::event::{Batch, Outcome, Record, Rules, Source};
use cart_replica::holes::{Evidence, Loss};
use cart_replica::metrics::Metrics;
use cart_replica::postgres::dead_letters::Letter;
use cart_replica::postgres::queue::{self, Holder, NewTask, TaskId};
use cart_replica::postgres::store::{self, News};
use cart_replica::postgres::{self, Database, Mode};
use cart_replica::runtime::{AnyOf, Child, Delivery, Job, Mailbox, Message, Pause, Receive, Supervisor, new_thread};
use cart_replica::time::Time;
use cart_replica::wire::Names;
use futures_util::future::join_all;

use crate::harness::{cart, database, news, posted, seconds, write};
use crate::support::pod::Replica;
use crate::support::{block_on, until};

const DEADLINE: Duration = seconds(90);

/// Hands the test whatever it is sent.
struct Listener<M: Message>(mpsc::Sender<Delivery<M>>);

impl<M: Message> Job for Listener<M> {
    const NAME: &str = "listener";
    type State = ();

    async fn turn(&mut self, _: &mut ()) -> anyhow::Result<Pause> {
        Ok(Pause::up_to(seconds(1)))
    }
}

impl<M: Message> Receive<M> for Listener<M> {
    fn receive(&mut self, _: &mut (), delivery: Delivery<M>) {
        _ = self.0.send(delivery);
    }
}

struct Heard<M: Message>(mpsc::Receiver<Delivery<M>>);

impl<M: Message> Heard<M> {
    fn next(&self) -> Delivery<M> {
        self.0.recv_timeout(DEADLINE).unwrap()
    }
}

/// A thread with a supervisor, and a schema.
struct Stage {
    children: Vec<Child>,
    thread: ArbiterHandle,
    supervisor: Supervisor,
    metrics: Metrics,
    database: Database,
    replica: Replica,
}

impl Stage {
    fn new() -> Self {
        let replica = Replica::without_kafka("");
        let metrics = Metrics::default();
        Self {
            children: Vec::new(),
            thread: System::new().block_on(async { new_thread() }),
            supervisor: Supervisor::new(metrics.supervisor.clone(), |_| false).0,
            metrics,
            database: database(&replica),
            replica,
        }
    }

    fn listener<M: Message>(&mut self) -> (Mailbox<M>, Heard<M>) {
        let (sender, receiver) = mpsc::channel();
        let actor = self.supervisor.actor::<Listener<M>>();
        let mailbox = actor.mailbox();
        self.children.push(actor.start(&self.thread, Listener(sender)));
        (mailbox, Heard(receiver))
    }

    /// Starts the actor only once all the requests are in its mailbox, and returns their replies.
    fn serve<J: Receive<M>, M: Message>(&mut self, job: J, requests: Vec<M>) -> Vec<M::Reply> {
        let actor = self.supervisor.actor::<J>();
        let mailbox = actor.mailbox();
        let asking = join_all(requests.into_iter().map(|request| mailbox.ask(request)));
        let starting = async { self.children.push(actor.start(&self.thread, job)) };
        // Each request is delivered when it is first polled, which is before `starting` is.
        let together = async { tokio::join!(biased; tokio::task::unconstrained(asking), starting).0 };
        let replies = block_on(async { tokio::time::timeout(DEADLINE, together).await }).unwrap();
        replies.into_iter().map(Result::unwrap).collect()
    }

    /// Queues and claims this many empty tasks.
    fn tasks<const N: usize>(&self) -> [TaskId; N] {
        block_on(async {
            let tx = self.database.begin(Mode::Lazy).await.unwrap();
            queue::enqueue_posted(&tx, &[&[(); N].map(|()| task_of(&[]))])
                .await
                .unwrap();
            let claim = queue::claim(&tx, Holder::random()).await.unwrap();
            tx.commit().await.unwrap();
            std::array::from_fn(|nth| claim.tasks[nth].id.clone())
        })
    }

    fn write(&mut self, writes: Vec<Write>) -> (Vec<postgres::Result<Progress>>, Heard<StoreChanged>) {
        let (refresher, heard) = self.listener();
        let writer = Writer {
            database: self.database.clone(),
            rules: Arc::default(),
            refresher,
            metrics: self.metrics.writer.clone(),
        };
        (self.serve(writer, writes), heard)
    }

    fn store(&self, event: &str) {
        block_on(async {
            let tx = self.database.begin(Mode::Lazy).await.unwrap();
            write(&tx, posted(0, event)).await.unwrap();
            tx.commit().await.unwrap();
        });
    }

    fn rows(&self, table: &str) -> i64 {
        self.replica.sql().number(&format!("SELECT count(*) FROM {table}"))
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.thread.stop();
    }
}

fn task_of(events: &[&str]) -> NewTask {
    let record = |(offset, event): (i64, &&str)| Record::posted(offset, event.to_string());
    NewTask::from(&Batch {
        source: Source::Post,
        records: (0..).zip(events).map(record).collect(),
    })
}

fn write_of(task: &TaskId, id: &str, alone: bool) -> Write {
    let decoded = Decoded {
        events: vec![posted(0, &cart(id, 1, "w1"))],
        ..Decoded::nothing_of(task.clone())
    };
    Write {
        tasks: vec![decoded],
        alone,
    }
}

#[test]
fn the_writer_commits_waiting_writes_together_and_each_task_once_and_tells_the_refresher() {
    let mut stage = Stage::new();
    let [first, second] = stage.tasks();
    let with_letter = || {
        let mut write = write_of(&second, "c2", false);
        write.tasks[0].letters.push(Letter {
            remains: Default::default(),
            cause: "unreadable".to_owned(),
            arrived: Time::system(),
            source: Source::Post,
            record: Record::posted(0, "{"),
        });
        write
    };
    // The second task has outlived its lease, and so comes from two workers.
    let (replies, refresher) = stage.write(vec![write_of(&first, "c1", false), with_letter(), with_letter()]);
    assert!(replies.iter().all(Result::is_ok));
    refresher.next();
    let rows = ["tasks", "carts", "feed", "dead_letters"].map(|table| stage.rows(table));
    assert_eq!(rows, [0, 2, 1, 1]);
    assert_eq!(stage.metrics.writer.events.with(Outcome::Applied).get(), 2);
    assert_eq!(stage.metrics.writer.tasks_done.get(), 2);
}

#[test]
fn a_write_that_must_go_alone_fails_alone_and_leaves_its_task() {
    let mut stage = Stage::new();
    let [before, failing, after] = stage.tasks();
    stage.replica.sql().run("ALTER TABLE carts ADD CHECK (id <> 'bad')");
    let (replies, _) = stage.write(vec![
        write_of(&before, "c1", false),
        write_of(&failing, "bad", true),
        write_of(&after, "c2", false),
    ]);
    assert!(matches!(replies[..], [Ok(_), Err(postgres::Error::Rejected(_)), Ok(_)]));
    assert_eq!(["tasks", "carts"].map(|table| stage.rows(table)), [1, 2]);
}

#[test]
fn the_enqueuer_gives_waiting_posts_one_commit_and_keeps_their_order() {
    let mut stage = Stage::new();
    let (worker, heard) = stage.listener::<TasksWaiting>();
    let enqueuer = Enqueuer {
        database: stage.database.clone(),
        workers: AnyOf(vec![worker]),
    };
    // Each post has two tasks, whose size tells which post it is.
    let post = |size| QueuePost(vec![task_of(&[&"x".repeat(size)]), task_of(&[&"x".repeat(size)])]);
    let replies = stage.serve(enqueuer, (1..=100).map(post).collect());
    assert!(replies.iter().all(Result::is_ok));
    heard.next();

    let sql = stage.replica.sql();
    assert_eq!(sql.number("SELECT count(DISTINCT xmin::text) FROM tasks"), 1);
    let sizes = sql.run("SELECT sum(size) FROM tasks GROUP BY base_offset ORDER BY base_offset");
    assert_eq!(sizes, Vec::from_iter((1..=100).map(|size| (2 * size).to_string())));
}

/// What the refresher has sent. The test plays the cache writer, so the refresher waits for it at each step.
struct CacheSide {
    writer: cache::Writer,
    replaces: Heard<Replace>,
    applies: Heard<Apply>,
    workers: Heard<TasksWaiting>,
}

impl CacheSide {
    fn start(stage: &mut Stage) -> Self {
        let rules = Arc::new(Rules::default());
        let writer = cache::Writer::new(rules.clone(), Arc::new(Names::new(&rules, "carts")), seconds(7200));
        let (replace, replaces) = stage.listener();
        let (apply, applies) = stage.listener();
        let (worker, workers) = stage.listener();
        let actor = stage.supervisor.actor::<Refresher>();
        let refresher = Refresher {
            database: stage.database.clone(),
            rules,
            judge: stage.replica.config().judge(),
            topic: None,
            clock: Arc::default(),
            cache: writer.cache().clone(),
            cache_writer: CacheMailboxes { replace, apply },
            workers: AnyOf(vec![worker]),
            vitals: actor.vitals(),
            metrics: stage.metrics.refresher.clone(),
        };
        stage.children.push(actor.start(&stage.thread, refresher));
        Self {
            writer,
            replaces,
            applies,
            workers,
        }
    }

    /// Takes a full load, and returns how many carts it has.
    fn take_load(&mut self) -> usize {
        let Delivery { message, reply } = self.replaces.next();
        self.writer.replace(message.0, message.1, message.2);
        reply.send(());
        self.writer.cache().summary().carts
    }
}

#[test]
fn the_refresher_loads_and_then_sends_each_change_with_its_holes_and_the_time_that_covers_it() {
    let mut stage = Stage::new();
    stage.store(&cart("loaded", 1, "w1"));
    let mut cache = CacheSide::start(&mut stage);
    assert_eq!(cache.take_load(), 1);

    let loss = Evidence::of_loss(Loss::Damaged, Time::system());
    for (id, evidence, holes) in [("opens", loss.clone(), 1), ("closes", loss.acceptance(Time(0)), 0)] {
        let idle = cache.applies.next();
        block_on(async {
            let tx = stage.database.begin(Mode::Lazy).await.unwrap();
            let news = News {
                evidence,
                ..news(vec![posted(0, &cart(id, 1, "w1"))])
            };
            store::write(&tx, &Rules::default(), news).await.unwrap();
            tx.commit().await.unwrap();
        });
        let written = Time::system();
        assert!(as_of(&idle.message) < written);
        idle.reply.send(Ok(0));

        let Delivery { message, reply } = cache.applies.next();
        let [Edit::Upsert(stamp, cart)] = &message.0.edits[..] else {
            panic!("{:?}", message.0)
        };
        assert_eq!((&*cart.id, message.0.holes.all().len()), (id, holes));
        assert!(message.0.toward.has(*stamp) && !idle.message.0.toward.has(*stamp));
        assert!(as_of(&message) > written);
        cache.writer.update(message.0, message.1, written).unwrap();
        reply.send(Ok(0));
    }
}

fn as_of(Apply(_, arrival): &Apply) -> Time {
    arrival.as_ref().unwrap().freshness.as_ref().unwrap().as_of
}

#[test]
fn the_refresher_loads_again_if_the_cache_writer_has_lost_track_or_the_epoch_has_ended() {
    let mut stage = Stage::new();
    let mut cache = CacheSide::start(&mut stage);
    assert_eq!(cache.take_load(), 0);

    let idle = cache.applies.next();
    stage.store(&cart("c1", 1, "w1"));
    idle.reply.send(Ok(0));
    // As if it had panicked halfway through the changes.
    drop(cache.applies.next());
    assert_eq!(cache.take_load(), 1);

    cache.applies.next().reply.send(Err(NeedsLoad::Panicked));
    assert_eq!(cache.take_load(), 1);

    let idle = cache.applies.next();
    stage.replica.sql().run("DELETE FROM epoch; DELETE FROM carts");
    idle.reply.send(Ok(0));
    assert_eq!(cache.take_load(), 0);
}

#[test]
fn a_waiting_task_holds_back_the_refresher_s_as_of_time_and_a_worker_is_told() {
    let mut stage = Stage::new();
    let [_] = stage.tasks();
    let queued = Time::system();
    stage.replica.sql().run("UPDATE tasks SET due_at = now()");
    let mut cache = CacheSide::start(&mut stage);
    cache.take_load();
    until("a worker is told", || {
        let Delivery { message, reply } = cache.applies.next();
        assert!(as_of(&message) < queued);
        reply.send(Ok(0));
        cache.workers.0.try_recv().is_ok()
    });
}

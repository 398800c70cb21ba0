//! The only wiring: what starts, on which thread, and whom it sends to. This is a pod's. Its [`front`], from the
//! cache writer on, is the same in a [`follower`].
//!
//! ```text
//! Kafka ─► reader ─┐
//! POST ────────────┴─► enqueuer ─► workers ─► writer ─► refresher ─► cache writer ─► views ─► HTTP
//! ```

pub mod follower;
mod front;
mod running;

use std::sync::Arc;

use actix::{Arbiter, ArbiterHandle};
pub use running::Pod;

use self::front::{Back, Front, cores, listen};
use crate::actors::messages::TasksWaiting;
use crate::actors::{
    CacheMailboxes, CacheWriter, Collector, Enqueuer, Monitor, Partitions, Prober, ReaderHandles, Refresher, Worker,
    Writer,
};
use crate::cache::Cache;
use crate::config::Config;
use crate::diagnosis::Observations;
use crate::event::Rules;
use crate::kafka;
use crate::metrics::Metrics;
use crate::postgres::queue::Holder;
use crate::postgres::upkeep::Collection;
use crate::postgres::{self, Access, Database};
use crate::runtime::{self, Actor, AnyOf, Child, Supervisor};
use crate::time::Clock;

const MIN_WORKERS: usize = 2;
const MAX_WORKERS: usize = 4;

/// Returns at once. Until Postgres and Kafka answer, the actors retry and the pod is not ready.
pub fn start(config: Config) -> anyhow::Result<Pod> {
    // Each stage that computes has its own thread, and those that only wait share the main one.
    let main_thread = Arbiter::current();
    let postgres_thread = runtime::new_io_thread("postgres")?;
    let intake_thread = runtime::new_thread();
    let writer_thread = runtime::new_thread();
    // The refresher packs a full load, and the allocator reuses that memory only on the same thread.
    let cache_thread = runtime::new_thread();

    let database = config.database(Access::Pod, postgres_thread)?;
    let (listener, address) = listen(&config)?;

    let metrics = Arc::new(Metrics::default());
    let (supervisor, fatal_errors) = Supervisor::new(metrics.supervisor.clone(), postgres::Error::is_mismatch);
    let (observations_sender, observations) = Observations::channel();
    let (front, cache) = Front::new(config, Arc::default(), supervisor.clone(), metrics.clone());
    let handles = Handles {
        config: front.config.clone(),
        rules: Arc::new(front.config.rules().clone()),
        database,
        cache: front.cache.clone(),
        clock: front.clock.clone(),
        observations,
        supervisor: supervisor.clone(),
        metrics,
    };

    // First the actors' addresses, since messages go round in a circle.
    let enqueuer = supervisor.actor::<Enqueuer>();
    let writer = supervisor.actor::<Writer>();
    let refresher = supervisor.actor::<Refresher>();
    let cache_writer = supervisor.actor::<CacheWriter>();
    let monitor = supervisor.actor::<Monitor>();
    let collector = supervisor.actor::<Collector>();
    let mut others = Vec::new();
    let mut can_hurry = vec![refresher.mailbox()];

    let mut partitions = None;
    let mut to_partitions = None;
    if let Some(kafka) = &handles.config.kafka {
        let actor = supervisor.actor::<Partitions>();
        to_partitions = Some(actor.mailbox());
        partitions = Some(handles.start_partitions(actor, kafka, &intake_thread, &enqueuer));

        let prober = supervisor.actor::<Prober>();
        can_hurry.push(prober.mailbox());
        others.push(prober.start(&main_thread, handles.prober(kafka, &monitor, &refresher)));
    }
    let (workers, to_workers) = handles.start_workers(&writer);
    let back = Back {
        database: handles.database.clone(),
        observations: handles.observations.clone(),
        enqueuer: enqueuer.mailbox(),
    };
    let api = front.api(&cache_writer, can_hurry, Some(back));
    let to_cache_writer = cache_writer.mailbox();

    let job = Enqueuer {
        database: handles.database.clone(),
        workers: to_workers.clone(),
    };
    others.push(enqueuer.start(&intake_thread, job));

    let job = Writer {
        database: handles.database.clone(),
        rules: handles.rules.clone(),
        refresher: refresher.mailbox(),
        metrics: handles.metrics.writer.clone(),
    };
    others.push(writer.start(&writer_thread, job));

    let job = handles.refresher(&refresher, &cache_writer, to_workers);
    others.push(refresher.start(&cache_thread, job));

    others.push(cache_writer.start(&cache_thread, front.cache_writer(cache)));

    let job = Monitor {
        database: handles.database.clone(),
        observations: observations_sender,
        partitions: to_partitions,
        metrics: handles.metrics.monitor.clone(),
    };
    others.push(monitor.start(&main_thread, job));
    others.push(collector.start(&main_thread, handles.collector()));

    let server = api.serve(listener, cores())?;
    let server_handle = server.handle();
    actix::spawn(server);
    Ok(Pod {
        address,
        readiness: front.readiness,
        fatal_errors,
        server: server_handle,
        database: handles.database,
        cache_writer: to_cache_writer,
        partitions,
        workers,
        others,
    })
}

/// What there is to hand out. It lasts only while the pod starts, and no actor sees it.
struct Handles {
    config: Arc<Config>,
    rules: Arc<Rules>,
    database: Database,
    cache: Cache,
    clock: Arc<Clock>,
    observations: Observations,
    supervisor: Supervisor,
    metrics: Arc<Metrics>,
}

impl Handles {
    fn start_partitions(
        &self,
        actor: Actor<Partitions>,
        kafka: &kafka::Settings,
        thread: &ArbiterHandle,
        enqueuer: &Actor<Enqueuer>,
    ) -> Child {
        let job = Partitions {
            settings: kafka.clone(),
            database: self.database.clone(),
            observations: self.observations.clone(),
            own_mailbox: actor.mailbox(),
            supervisor: self.supervisor.clone(),
            for_reader: ReaderHandles {
                database: self.database.clone(),
                clock: self.clock.clone(),
                observations: self.observations.clone(),
                enqueuer: enqueuer.mailbox(),
                metrics: self.metrics.reader.clone(),
            },
            assigned_partitions: self.metrics.assigned_partitions.clone(),
        };
        actor.start(thread, job)
    }

    fn prober(&self, kafka: &kafka::Settings, monitor: &Actor<Monitor>, refresher: &Actor<Refresher>) -> Prober {
        Prober {
            database: self.database.clone(),
            settings: kafka.clone(),
            retention: self.config.store.retention,
            observations: self.observations.clone(),
            monitor: monitor.mailbox(),
            refresher: refresher.mailbox(),
            duration: self.metrics.probe_duration.clone(),
        }
    }

    /// Each has a thread of its own.
    fn start_workers(&self, writer: &Actor<Writer>) -> (Vec<(Child, Holder)>, AnyOf<TasksWaiting>) {
        let count = cores().clamp(MIN_WORKERS, MAX_WORKERS);
        let actors: Vec<Actor<Worker>> = (0..count).map(|_| self.supervisor.actor()).collect();
        let all_workers = AnyOf(actors.iter().map(Actor::mailbox).collect());
        let to_writer = writer.mailbox();
        let mut workers = Vec::new();
        for (number, actor) in actors.into_iter().enumerate() {
            let mut other_workers = all_workers.clone();
            other_workers.0.remove(number);
            let holder = Holder::random();
            let job = Worker {
                database: self.database.clone(),
                catalog: self.config.catalog.clone(),
                clock: self.clock.clone(),
                holder,
                writer: to_writer.clone(),
                other_workers,
                metrics: self.metrics.worker.clone(),
            };
            workers.push((actor.start(&runtime::new_thread(), job), holder));
        }
        (workers, all_workers)
    }

    fn refresher(
        &self,
        actor: &Actor<Refresher>,
        cache_writer: &Actor<CacheWriter>,
        workers: AnyOf<TasksWaiting>,
    ) -> Refresher {
        Refresher {
            database: self.database.clone(),
            rules: self.rules.clone(),
            judge: self.config.judge(),
            topic: self.config.topic().map(str::to_owned),
            clock: self.clock.clone(),
            cache: self.cache.clone(),
            cache_writer: CacheMailboxes {
                replace: cache_writer.mailbox(),
                apply: cache_writer.mailbox(),
            },
            workers,
            vitals: actor.vitals(),
            metrics: self.metrics.refresher.clone(),
        }
    }

    fn collector(&self) -> Collector {
        Collector {
            database: self.database.clone(),
            collection: Collection {
                every: self.config.store.gc_every,
                retention: self.config.store.retention,
                window: self.config.cache.window,
            },
            metrics: self.metrics.collector.clone(),
        }
    }
}

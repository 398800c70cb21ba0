//! What a pod and a follower have in common: cache writer ─► views ─► HTTP.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;

use crate::actors::CacheWriter;
use crate::actors::messages::{ClientWaiting, QueuePost};
use crate::cache::{self, Answers, Cache};
use crate::config::Config;
use crate::diagnosis::{Diagnoser, Observations, Readiness};
use crate::http::{self, Api, Follows, Gate, Intake, Probes, Reads, Reporter, Sending, Watches};
use crate::metrics::Metrics;
use crate::postgres::Database;
use crate::runtime::{Actor, Mailbox, Offload, Supervisor};
use crate::time::Clock;
use crate::wire::Names;

/// The memory for rendered answers, unless the carts take more.
const ANSWER_BYTES: usize = 64 << 20;
const MAX_RENDERING_THREADS: usize = 4;
const MAX_WAIT_FOR_RENDERING: Duration = Duration::from_secs(10);

pub(super) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub(super) fn listen(config: &Config) -> anyhow::Result<(TcpListener, SocketAddr)> {
    let listen = config.http.listen;
    let listener = http::listen(listen).with_context(|| format!("cannot listen on {listen} (`http.listen`)"))?;
    let address = listener.local_addr()?;
    tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), "listening");
    Ok((listener, address))
}

/// What HTTP needs of the rest of a pod. A follower has none of it.
pub(super) struct Back {
    pub database: Database,
    pub observations: Observations,
    pub enqueuer: Mailbox<QueuePost>,
}

pub(super) struct Front {
    pub config: Arc<Config>,
    pub cache: Cache,
    pub clock: Arc<Clock>,
    pub readiness: Readiness,
    names: Arc<Names>,
    supervisor: Supervisor,
    metrics: Arc<Metrics>,
}

impl Front {
    /// With the one writer of its cache.
    pub fn new(
        config: Config,
        clock: Arc<Clock>,
        supervisor: Supervisor,
        metrics: Arc<Metrics>,
    ) -> (Self, cache::Writer) {
        let rules = Arc::new(config.rules().clone());
        let names = Arc::new(Names::new(&rules, &config.http.list_name));
        let writer = cache::Writer::new(rules, names.clone(), config.cache.window);
        let front = Self {
            config: Arc::new(config),
            cache: writer.cache().clone(),
            clock,
            readiness: Readiness::default(),
            names,
            supervisor,
            metrics,
        };
        (front, writer)
    }

    pub fn cache_writer(&self, writer: cache::Writer) -> CacheWriter {
        CacheWriter {
            writer,
            clock: self.clock.clone(),
            max_staleness: self.config.cache.max_staleness,
            readiness: self.readiness.clone(),
            is_ready_when_stale: self.config.upstream.is_some(),
            watchers: self.metrics.watchers.clone(),
            followers: self.metrics.followers.clone(),
        }
    }

    pub fn api(
        &self,
        cache_writer: &Actor<CacheWriter>,
        can_hurry: Vec<Mailbox<ClientWaiting>>,
        back: Option<Back>,
    ) -> Api {
        let max_staleness = self.config.cache.max_staleness;
        let database = back.as_ref().map(|back| back.database.clone());
        let observations = back
            .as_ref()
            .map_or_else(|| Observations::channel().1, |back| back.observations.clone());
        let diagnoser = Diagnoser {
            observations,
            is_follower: back.is_none(),
            health: self.supervisor.health(),
            max_staleness,
            uses_kafka: self.config.kafka.is_some(),
            catalog: self.config.catalog.clone(),
        };
        // Half of the cores are left to the light requests.
        let rendering = Offload::new((cores() / 2).clamp(1, MAX_RENDERING_THREADS), MAX_WAIT_FOR_RENDERING);
        let gate = Gate {
            cache: self.cache.clone(),
            clock: self.clock.clone(),
            max_staleness,
            can_hurry,
            diagnoser: diagnoser.clone(),
            shows_errors: self.config.auth.is_local(),
            incomplete_reads: self.metrics.incomplete_reads.clone(),
            offload: rendering.clone(),
        };
        let answers = Arc::new(Answers::new(&self.cache, self.names.clone(), ANSWER_BYTES));
        let sending = Sending::new(self.cache.clone(), rendering.clone());
        Api {
            config: self.config.clone(),
            reads: Reads {
                gate: gate.clone(),
                cache: self.cache.clone(),
                answers: answers.clone(),
                sending: sending.clone(),
                metrics: self.metrics.reads.clone(),
            },
            watches: Watches {
                gate: gate.clone(),
                sending: sending.clone(),
                cache_writer: cache_writer.mailbox(),
                shed: self.metrics.shed_watchers.clone(),
            },
            follows: Follows {
                terms: Arc::new(self.config.terms()),
                gate: gate.clone(),
                readiness: self.readiness.clone(),
                sending: sending.clone(),
                cache_writer: cache_writer.mailbox(),
            },
            knows_routes: true,
            intake: back.map(
                |Back {
                     database,
                     observations,
                     enqueuer,
                 }| {
                    Intake::new(
                        database,
                        self.clock.clone(),
                        observations,
                        enqueuer,
                        self.metrics.posts.clone(),
                    )
                },
            ),
            probes: Probes {
                health: self.supervisor.health(),
                readiness: self.readiness.clone(),
                gate,
                metrics: self.metrics.clone(),
                cache: self.cache.clone(),
                answers,
                sending,
                database: database.clone(),
                started: Instant::now(),
            },
            reporter: Reporter {
                config: self.config.clone(),
                metrics: self.metrics.clone(),
                cache: self.cache.clone(),
                clock: self.clock.clone(),
                diagnoser,
                database,
                asking: Arc::default(),
                offload: rendering,
            },
        }
    }
}

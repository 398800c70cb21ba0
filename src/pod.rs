//! The only wiring: what starts, on which thread, and in which order it stops.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use actix::Arbiter;
use actix_web::dev::ServerHandle;
use anyhow::Context;
use futures_util::future::join_all;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{sleep, timeout};

use crate::actors::{
    Child, Collector, Enqueuer, Monitor, Partitions, Prober, Refresher, Shared, Supervisor, Sweeper, Worker, Writer,
};
use crate::config::Config;
use crate::postgres::queue::{self, Holder};
use crate::postgres::{self, Mode};
use crate::{http, memory};

/// How long a pod goes on serving after `/readyz` fails, for load balancers to notice.
const DRAIN: Duration = Duration::from_secs(3);

/// SIGTERM and SIGINT, caught from the moment this is made.
pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    pub fn catch() -> std::io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }
}

pub struct Pod {
    pub shared: Arc<Shared>,
    pub address: SocketAddr,
    server: ServerHandle,
    partitions: Option<Child>,
    workers: Vec<(Child, Holder)>,
    others: Vec<Child>,
}

impl Pod {
    /// Returns at once. Until Postgres and Kafka answer, the actors retry and the pod is not ready.
    pub fn start(config: Config) -> anyhow::Result<Self> {
        let shared = Arc::new(Shared::new(config)?);
        let listen = shared.config.http.listen;
        let listener =
            TcpListener::bind(listen).with_context(|| format!("cannot listen on {listen} (`http.listen`)"))?;
        let address = listener.local_addr()?;
        let server = http::serve(shared.clone(), listener)?;
        let (handle, _task) = (server.handle(), actix::spawn(server));
        tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), "listening");

        // Each stage that computes has its own thread. Those that only wait share this one.
        let (bells, no_bell, here) = (&shared.bells, &Arc::default(), &Arbiter::current());
        let thread = || {
            let thread = Arbiter::new().handle();
            thread.spawn(memory::hand_in());
            thread
        };
        here.spawn(memory::hand_in());
        Arbiter::new().spawn(memory::give_back());

        let refresher = Supervisor::new(&shared, &bells.refresher);
        let pulse = refresher.pulse();
        let writer = Supervisor::new(&shared, &bells.writer);
        let link = writer.link();
        let mut others = vec![
            refresher.start(&thread(), move |shared| Refresher::new(shared, pulse.clone())),
            writer.start(&thread(), Writer::new),
            Supervisor::new(&shared, &bells.monitor).start(here, Monitor::new),
            Supervisor::new(&shared, no_bell).start(here, Collector::new),
            Supervisor::new(&shared, no_bell).start(here, Sweeper::new),
        ];

        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let worker = |_| {
            let (link, holder) = (link.clone(), Holder(fastrand::i64(..)));
            let fresh = move |shared| Worker::new(shared, link.clone(), holder);
            (Supervisor::new(&shared, &bells.worker).start(&thread(), fresh), holder)
        };
        let workers = (0..cores.clamp(2, 4)).map(worker).collect();

        let partitions = shared.config.kafka.clone().map(|kafka| {
            let settings = kafka.clone();
            others.push(
                Supervisor::new(&shared, &bells.prober)
                    .start(here, move |shared| Prober::new(shared, settings.clone())),
            );
            let (thread, enqueuer) = (thread(), Supervisor::new(&shared, &bells.enqueuer));
            let link = enqueuer.link();
            others.push(enqueuer.start(&thread, Enqueuer::new));
            Supervisor::new(&shared, &bells.partitions).start(&thread, move |shared| {
                Partitions::new(shared, kafka.clone(), link.clone())
            })
        });
        Ok(Self {
            shared,
            address,
            server: handle,
            partitions,
            workers,
            others,
        })
    }

    /// Serves until a signal comes, and then stops within 10 s. SIGINT skips the drain.
    pub async fn run(self, mut signals: Signals) -> Result<(), postgres::Error> {
        let mut mismatch = self.shared.mismatch.subscribe();
        let drain = tokio::select! {
            _ = signals.terminate.recv() => if self.shared.is_ready() { DRAIN } else { Duration::ZERO },
            _ = signals.interrupt.recv() => Duration::ZERO,
            Ok(found) = mismatch.wait_for(Option::is_some) => return found.clone().map_or(Ok(()), Err),
        };
        self.stop(drain).await;
        Ok(())
    }

    /// Each step has its own bound. What one leaves undone, leases and timeouts settle as after a crash.
    async fn stop(self, drain: Duration) {
        let Self {
            shared,
            server,
            partitions,
            workers,
            others,
            ..
        } = self;
        tracing::info!("stopping");
        shared.start_draining();
        let leave_group = timeout(DRAIN, join_all(partitions.map(Child::stop)));
        let finish_requests = async {
            sleep(drain).await;
            shared.cache.end_watches();
            _ = timeout(Duration::from_secs(4), server.stop(true)).await;
        };
        _ = tokio::join!(leave_group, finish_requests);

        let (workers, holders): (Vec<_>, Vec<_>) = workers.into_iter().unzip();
        _ = timeout(Duration::from_secs(1), join_all(workers.into_iter().map(Child::stop))).await;
        drop(others);
        let release = async {
            let tx = shared.database.begin(Mode::Lazy).await?;
            queue::release(&tx, &holders).await?;
            tx.commit().await
        };
        _ = timeout(Duration::from_secs(1), release).await;
    }
}

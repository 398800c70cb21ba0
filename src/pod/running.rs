//! A pod that has started, and the order in which it stops.

use std::net::SocketAddr;
use std::time::Duration;

use actix_web::dev::ServerHandle;
use futures_util::future::{OptionFuture, join_all};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::actors::messages::ShuttingDown;
use crate::diagnosis::Readiness;
use crate::postgres::queue::{self, Holder};
use crate::postgres::{self, Database, Mode};
use crate::runtime::{Child, Mailbox, Signal, Signals};

/// How long a pod goes on serving after `/readyz` fails, for load balancers to notice.
pub(super) const DRAIN: Duration = Duration::from_secs(3);
/// The bounds on the other steps, which keep the whole within 10 s. The first runs beside the drain.
const LEAVE_GROUP: Duration = Duration::from_secs(3);
const FINISH_REQUESTS: Duration = Duration::from_secs(4);
const FINISH_WRITES: Duration = Duration::from_secs(1);
const RELEASE_LEASES: Duration = Duration::from_secs(1);

pub struct Pod {
    pub address: SocketAddr,
    pub readiness: Readiness,
    pub database: Database,
    pub(super) fatal_errors: mpsc::Receiver<anyhow::Error>,
    pub(super) server: ServerHandle,
    pub(super) cache_writer: Mailbox<ShuttingDown>,
    pub(super) partitions: Option<Child>,
    pub(super) workers: Vec<(Child, Holder)>,
    pub(super) others: Vec<Child>,
}

impl Pod {
    /// Serves until a signal comes, or until the schema turns out not to fit the settings. SIGINT skips the drain.
    pub async fn run(mut self, mut signals: Signals) -> anyhow::Result<()> {
        let signal = tokio::select! {
            signal = signals.next() => signal,
            Some(error) = self.fatal_errors.recv() => return Err(error),
        };
        let drain = drain_after(signal, &self.readiness);
        self.stop(drain).await;
        Ok(())
    }

    /// What a step leaves undone, leases and timeouts settle as after a crash.
    async fn stop(self, drain: Duration) {
        tracing::info!("stopping");
        self.readiness.start_draining();
        let leave_group = timeout(LEAVE_GROUP, OptionFuture::from(self.partitions.map(Child::stop)));
        _ = tokio::join!(leave_group, finish_requests(&self.server, &self.cache_writer, drain));

        let (workers, holders): (Vec<Child>, Vec<Holder>) = self.workers.into_iter().unzip();
        _ = timeout(FINISH_WRITES, join_all(workers.into_iter().map(Child::stop))).await;
        drop(self.others);
        _ = timeout(RELEASE_LEASES, release_leases(&self.database, &holders)).await;
    }
}

pub(super) fn drain_after(signal: Signal, readiness: &Readiness) -> Duration {
    match signal {
        Signal::Terminate if readiness.is_ready() => DRAIN,
        Signal::Terminate | Signal::Interrupt => Duration::ZERO,
    }
}

pub(super) async fn finish_requests(server: &ServerHandle, cache_writer: &Mailbox<ShuttingDown>, drain: Duration) {
    sleep(drain).await;
    cache_writer.tell(ShuttingDown);
    _ = timeout(FINISH_REQUESTS, server.stop(true)).await;
}

async fn release_leases(database: &Database, holders: &[Holder]) -> postgres::Result<()> {
    let tx = database.begin(Mode::Lazy).await?;
    queue::release(&tx, holders).await?;
    tx.commit().await
}

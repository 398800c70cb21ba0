//! Opens connections, trying each host and each of its addresses in turn, and closes them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use deadpool_postgres::ClientWrapper;
use futures_util::future::{BoxFuture, join_all};
use tokio::net::lookup_host;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::config::{Host, LoadBalanceHosts, SslMode as Wire};
use tokio_postgres::{Client, Config, Error, NoTls};
use tokio_util::task::AbortOnDropHandle;

use super::servers::{Servers, is_socket};
use super::settings::Settings;
use super::url::SslMode;
use crate::secrets::{Renewed, WrongSetting};

/// For each server, unless the URL names another. The driver's own limit covers only the TCP handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Any longer, and whoever waits for the connection would give up before the next server is tried.
const LONGEST_CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);

type Connected = Result<(Client, JoinHandle<()>), Error>;

#[derive(Clone)]
pub(super) struct Connector {
    pub servers: Arc<Renewed<Servers>>,
    /// The place of the server to try first: the one that last worked, or the one after those that failed.
    first: Arc<AtomicUsize>,
    /// Where the connections' I/O runs.
    driver: Handle,
}

impl Connector {
    /// Reads the files that the settings name.
    pub fn new(settings: Settings, driver: Handle) -> Result<Self, WrongSetting> {
        let servers = Renewed::new("[postgres]", move |files| Servers::new(&settings, files))?;
        let is_random = servers.get().hosts[0].get_load_balance_hosts() == LoadBalanceHosts::Random;
        let first = if is_random { fastrand::u16(..) } else { 0 };
        Ok(Self {
            servers,
            first: Arc::new(usize::from(first).into()),
            driver,
        })
    }

    /// The last server has no time limit but the caller's.
    async fn open_any(self) -> Connected {
        let servers = join_all(self.servers.get().hosts.iter().map(servers_of)).await.concat();
        let mut place = self.first.load(Ordering::Relaxed) % servers.len();
        for _ in 1..servers.len() {
            let server = &servers[place];
            if let Ok(Ok(connected)) = timeout(time_limit(server), self.open(server.clone())).await {
                return Ok(connected);
            }
            place = (place + 1) % servers.len();
            self.first.store(place, Ordering::Relaxed);
        }
        self.open(servers[place].clone()).await
    }

    async fn open(&self, mut server: Config) -> Connected {
        let (first, second) = match self.servers.get().mode {
            _ if is_socket(&server) => (Wire::Disable, None),
            SslMode::Disable => (Wire::Disable, None),
            SslMode::Allow => (Wire::Disable, Some(Wire::Require)),
            SslMode::Prefer => (Wire::Prefer, Some(Wire::Disable)),
            SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => (Wire::Require, None),
        };
        match (self.attempt(&mut server, first).await, second) {
            (Err(error), Some(second)) => self.attempt(&mut server, second).await.map_err(|_| error),
            (outcome, _) => outcome,
        }
    }

    async fn attempt(&self, server: &mut Config, wire: Wire) -> Connected {
        server.ssl_mode(wire);
        match &self.servers.get().tls {
            Some(tls) => server.connect(tls.clone()).await.map(drive),
            None => server.connect(NoTls).await.map(drive),
        }
    }

    /// A backend that waits for a standby or a lock does not notice that its client has gone. The
    /// connection stays open meanwhile, since a pooler passes on a cancel only for a client that it has.
    pub fn cancel_and_close(&self, connection: ClientWrapper) {
        let tls = self.servers.get().tls.clone();
        let cancel = async move {
            match tls {
                Some(tls) => connection.cancel_token().cancel_query(tls).await,
                None => connection.cancel_token().cancel_query(NoTls).await,
            }
        };
        self.driver.spawn(async { timeout(CANCEL_TIMEOUT, cancel).await });
    }
}

fn time_limit(server: &Config) -> Duration {
    let wanted = server.get_connect_timeout().copied();
    wanted.unwrap_or(CONNECT_TIMEOUT).min(LONGEST_CONNECT_TIMEOUT)
}

/// One for each of the host's addresses. If none is found, the driver looks again and says why.
async fn servers_of(host: &Config) -> Vec<Config> {
    let mut servers = Vec::new();
    if let ([Host::Tcp(name)], []) = (host.get_hosts(), host.get_hostaddrs())
        && let Ok(Ok(addresses)) = timeout(CONNECT_TIMEOUT, lookup_host((name.as_str(), 0))).await
    {
        servers.extend(addresses.map(|address| host.clone().hostaddr(address.ip()).clone()));
    }
    if servers.is_empty() {
        servers.push(host.clone());
    }
    servers
}

/// A connection's error also reaches whoever is using its client, so it is not reported here.
fn drive((client, connection): (Client, impl Future + Send + 'static)) -> (Client, JoinHandle<()>) {
    let task = tokio::spawn(async {
        connection.await;
    });
    (client, task)
}

impl deadpool_postgres::Connect for Connector {
    fn connect(&self, _: &Config) -> BoxFuture<'_, Connected> {
        let task = AbortOnDropHandle::new(self.driver.spawn(self.clone().open_any()));
        Box::pin(async move {
            match task.await {
                Ok(connected) => connected,
                // The runtime is shutting down, and the caller's deadline ends this wait.
                Err(_) => std::future::pending().await,
            }
        })
    }
}

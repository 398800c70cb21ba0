//! The connections of one pod or tool.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use deadpool_postgres::{Manager, ManagerConfig, Object, PoolError, QueueMode, Status};
use tokio::runtime::Handle;

use super::connect::Connector;
use super::error::{Error, Result};
use super::settings::Settings;

/// For a free connection, or a new one.
const CHECKOUT_TIMEOUT: Duration = Duration::from_secs(5);
/// For each host, so that a dead one leaves time to try the next.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A firewall may silently drop a connection that has been idle for minutes.
const MAX_IDLE: Duration = Duration::from_secs(60);

pub(super) struct Pool {
    connections: deadpool_postgres::Pool,
    pub schema: String,
    /// False after any failure, until a whole transaction has found the known epoch again.
    epoch_confirmed: AtomicBool,
}

impl Pool {
    pub fn new(settings: &Settings, driver: Handle) -> anyhow::Result<Self> {
        let mut config = settings.url.config.clone();
        if config.get_application_name().is_none() {
            config.application_name("cart-replica");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        let connector = Connector::new(&settings.url, driver)?;
        let manager = Manager::from_connect(config, connector, ManagerConfig::default());
        let connections = deadpool_postgres::Pool::builder(manager)
            .max_size(settings.pool_size)
            // The session that was used last is the one still in the processor's caches.
            .queue_mode(QueueMode::Lifo)
            .build()?;
        Ok(Self {
            connections,
            schema: settings.schema.clone(),
            epoch_confirmed: AtomicBool::new(false),
        })
    }

    pub async fn checkout(&self) -> Result<Object> {
        match tokio::time::timeout(CHECKOUT_TIMEOUT, self.connections.get()).await {
            Ok(Ok(connection)) => Ok(connection),
            Ok(Err(PoolError::Backend(error))) => Err(error.into()),
            Ok(Err(error)) => Err(Error::unavailable(error)),
            Err(_) => Err(Error::Unavailable(format!("no connection within {CHECKOUT_TIMEOUT:?}"))),
        }
    }

    /// Closes a connection on which something went wrong.
    pub fn discard(&self, connection: Object) {
        drop(Object::take(connection));
        self.set_epoch_confirmed(false);
    }

    pub fn close_long_idle(&self) {
        self.connections.retain(|_, usage| usage.last_used() < MAX_IDLE);
    }

    pub fn close_all_idle(&self) {
        self.connections.retain(|_, _| false);
    }

    pub fn status(&self) -> Status {
        self.connections.status()
    }

    pub fn is_epoch_confirmed(&self) -> bool {
        self.epoch_confirmed.load(Ordering::Relaxed)
    }

    pub fn set_epoch_confirmed(&self, confirmed: bool) {
        self.epoch_confirmed.store(confirmed, Ordering::Relaxed);
    }
}

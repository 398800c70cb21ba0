//! The connections of one pod or tool.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use deadpool_postgres::{Manager, ManagerConfig, Object, PoolError, QueueMode, Status};
use tokio::runtime::Handle;
use tokio_postgres::Config;

use super::connect::Connector;
use super::error::{Error, Result};
use super::settings::Settings;
use crate::secrets::{Renew, WrongSetting};

/// For a free connection, or a new one.
const CHECKOUT_TIMEOUT: Duration = Duration::from_secs(5);
/// A firewall may silently drop a connection that has been idle for minutes.
const MAX_IDLE: Duration = Duration::from_secs(60);

pub(super) struct Pool {
    connections: deadpool_postgres::Pool,
    connector: Connector,
    pub schema: String,
    /// False after any failure, until a whole transaction has found the known epoch again, and a server
    /// whose transactions are READ COMMITTED unless they say otherwise.
    allows_one_call: AtomicBool,
}

impl Pool {
    pub fn new(settings: &Settings, driver: Handle) -> std::result::Result<Self, WrongSetting> {
        let connector = Connector::new(settings.clone(), driver)?;
        // The connector has the URL's hosts, and takes no notice of this one.
        let manager = Manager::from_connect(Config::new(), connector.clone(), ManagerConfig::default());
        let connections = deadpool_postgres::Pool::builder(manager)
            .max_size(settings.pool_size)
            // The session that was used last is the one still in the processor's caches.
            .queue_mode(QueueMode::Lifo)
            .build()
            .expect("it has no timeouts, and so needs no runtime");
        Ok(Self {
            connections,
            connector,
            schema: settings.schema.clone(),
            allows_one_call: AtomicBool::new(false),
        })
    }

    pub async fn checkout(&self) -> Result<Object> {
        match tokio::time::timeout(CHECKOUT_TIMEOUT, self.current_connection()).await {
            Ok(Ok(connection)) => Ok(connection),
            Ok(Err(PoolError::Backend(error))) => Err(error.into()),
            Ok(Err(error)) => Err(Error::unavailable(error)),
            Err(_) => Err(Error::Unavailable(format!("no connection within {CHECKOUT_TIMEOUT:?}"))),
        }
    }

    /// Closes those that it meets on the way which were made with earlier credentials.
    async fn current_connection(&self) -> std::result::Result<Object, PoolError> {
        loop {
            let connection = self.connections.get().await?;
            if Object::metrics(&connection).created >= self.connector.servers.since() {
                return Ok(connection);
            }
            drop(Object::take(connection));
        }
    }

    /// Closes a connection on which something went wrong. `is_busy`: a statement may still be running.
    pub fn discard(&self, connection: Object, is_busy: bool) {
        let connection = Object::take(connection);
        if is_busy {
            self.connector.cancel_and_close(connection);
        }
        self.set_allows_one_call(false);
    }

    /// Those that have long been idle, and the idle ones that were made with earlier credentials.
    pub fn close_outdated(&self) {
        let renewed = self.connector.servers.since();
        self.connections
            .retain(|_, usage| usage.last_used() < MAX_IDLE && usage.created >= renewed);
    }

    pub fn secrets(&self) -> Arc<dyn Renew> {
        self.connector.servers.clone()
    }

    pub fn close_all_idle(&self) {
        self.connections.retain(|_, _| false);
    }

    pub fn status(&self) -> Status {
        self.connections.status()
    }

    pub fn allows_one_call(&self) -> bool {
        self.allows_one_call.load(Ordering::Relaxed)
    }

    pub fn set_allows_one_call(&self, allows: bool) {
        self.allows_one_call.store(allows, Ordering::Relaxed);
    }
}

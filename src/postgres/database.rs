//! The pool, and transactions that are bounded in time and run only in a vetted schema.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use deadpool_postgres::{Manager, ManagerConfig, Object, Pool, PoolError, QueueMode};
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Row, SimpleQueryMessage};

use super::connect::Connector;
use super::param::Param;
use super::{Error, Result, Settings, schema};
use crate::event::Rules;

/// For a whole transaction. The server's own limits, set by `enter`, are shorter.
const PATIENCE: Duration = Duration::from_secs(10);
const CONNECT_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Creates and migrates the schema.
    Pod,
    /// Works only with a schema that a pod has made.
    Tool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Its commit is as durable as the server makes it.
    Durable,
    /// Its commit does not wait for the disk: for writes that a crash may lose harmlessly.
    Lazy,
    /// All its statements see one snapshot.
    Snapshot,
    /// Like `Lazy`, for one call of `advance`, `claim` or `follow` and nothing else. It takes one round trip.
    OneCall,
}

/// An unbroken run of the database's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch(pub(super) i64);

pub struct Database {
    pool: Pool,
    pub(super) schema: String,
    pub(super) rules: Rules,
    pub(super) access: Access,
    pub(super) vetted: Mutex<Option<Epoch>>,
    /// False after any failure, until a whole transaction has found the vetted epoch again.
    undoubted: AtomicBool,
    /// Since when a schema that was once there has been missing.
    pub(super) missing_since: Mutex<Option<Instant>>,
}

impl Database {
    /// Connects to nothing yet. Fails if the URL names certificates that cannot be read.
    pub fn new(settings: &Settings, rules: &Rules, access: Access) -> anyhow::Result<Self> {
        let mut config = settings.url.config.clone();
        if config.get_application_name().is_none() {
            config.application_name("cart-replica");
        }
        if config.get_connect_timeout().is_none() {
            // For each host, so that a dead one leaves time to try the next.
            config.connect_timeout(Duration::from_secs(2));
        }
        let manager = Manager::from_connect(config, Connector::new(&settings.url)?, ManagerConfig::default());
        Ok(Self {
            // The session that was used last is the one still in the processor's caches.
            pool: Pool::builder(manager)
                .max_size(settings.pool_size)
                .queue_mode(QueueMode::Lifo)
                .build()?,
            schema: settings.schema.clone(),
            rules: rules.clone(),
            access,
            vetted: Mutex::default(),
            undoubted: AtomicBool::default(),
            missing_since: Mutex::default(),
        })
    }

    pub fn pool_status(&self) -> deadpool_postgres::Status {
        self.pool.status()
    }

    /// A firewall may silently drop a connection that has been idle for minutes.
    pub fn close_idle(&self) {
        self.pool
            .retain(|_, connection| connection.last_used() < Duration::from_secs(60));
    }

    /// If the database is not the one last seen (it is new, restarted, restored or emptied), this
    /// first migrates the schema and checks its rules.
    pub async fn begin(&self, mode: Mode) -> Result<Tx<'_>> {
        if let Some(tx) = self.enter(mode).await? {
            return Ok(tx);
        }
        let epoch = schema::open(self).await?;
        *self.vetted.lock() = Some(epoch);
        self.enter(mode)
            .await?
            .ok_or_else(|| Error::Unavailable("the schema changed while it was being opened".to_owned()))
    }

    async fn enter(&self, mode: Mode) -> Result<Option<Tx<'_>>> {
        let Some(vetted) = *self.vetted.lock() else {
            return Ok(None);
        };
        let mut tx = self.connection().await?;
        tx.epoch = vetted;
        if mode == Mode::OneCall && self.undoubted.load(Ordering::Relaxed) {
            tx.begun = false;
            return Ok(Some(tx));
        }
        let isolation = if mode == Mode::Snapshot {
            "REPEATABLE READ"
        } else {
            "READ COMMITTED"
        };
        // The settings admit only letters, digits, `_` and `-` in a schema's name.
        let begin = format!(
            r#"BEGIN ISOLATION LEVEL {isolation}; SELECT "{0}".enter('{0}', {1})"#,
            self.schema,
            mode == Mode::Durable
        );
        let missing = [
            SqlState::INVALID_SCHEMA_NAME,
            SqlState::UNDEFINED_FUNCTION,
            SqlState::UNDEFINED_TABLE,
        ];
        let entered = async {
            match tx.client().simple_query(&begin).await {
                Err(error) if error.code().is_some_and(|code| missing.contains(code)) => Ok(Vec::new()),
                other => other,
            }
        };
        let current = tx.bounded(entered).await?.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0)?.parse().ok().map(Epoch),
            _ => None,
        });
        self.undoubted.store(current == Some(vetted), Ordering::Relaxed);
        Ok((current == Some(vetted)).then_some(tx))
    }

    /// A connection on which nothing has begun.
    pub(super) async fn connection(&self) -> Result<Tx<'_>> {
        let connection = match tokio::time::timeout(CONNECT_PATIENCE, self.pool.get()).await {
            Ok(Ok(connection)) => connection,
            Ok(Err(PoolError::Backend(error))) => return Err(error.into()),
            Ok(Err(error)) => return Err(Error::Unavailable(error.to_string())),
            Err(_) => return Err(Error::Unavailable(format!("no connection within {CONNECT_PATIENCE:?}"))),
        };
        let began = Instant::now();
        Ok(Tx {
            database: self,
            connection: Some(connection),
            began,
            deadline: began + PATIENCE,
            epoch: Epoch(0),
            begun: true,
        })
    }
}

/// Dropping a transaction closes its connection, which rolls it back. A statement that timed out
/// may still be running, and a server that refused one may have been demoted.
pub struct Tx<'a> {
    database: &'a Database,
    connection: Option<Object>,
    began: Instant,
    deadline: Instant,
    epoch: Epoch,
    /// False if there was no `BEGIN`, and so there is no search path either.
    begun: bool,
}

impl Tx<'_> {
    /// After an error, whether the transaction committed is unknown.
    pub async fn commit(self) -> Result<()> {
        self.end("COMMIT").await
    }

    pub async fn roll_back(self) -> Result<()> {
        self.end("ROLLBACK").await
    }

    pub(super) async fn end(mut self, statement: &str) -> Result<()> {
        if self.begun {
            self.script(statement).await?;
        }
        self.connection = None;
        Ok(())
    }

    /// A moment no later than the transaction's `now()`.
    pub fn began(&self) -> Instant {
        self.began
    }

    pub(super) fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub(super) fn schema(&self) -> &str {
        &self.database.schema
    }

    /// Moves the deadline to `patience` from now.
    pub(super) fn extend(&mut self, patience: Duration) {
        self.deadline = Instant::now() + patience;
    }

    fn client(&self) -> &Client {
        assert!(self.begun, "only a call may run outside a transaction");
        self.connection()
    }

    fn connection(&self) -> &Client {
        self.connection
            .as_ref()
            .expect("a transaction has its connection until it ends")
    }

    async fn bounded<T>(&self, work: impl Future<Output = std::result::Result<T, tokio_postgres::Error>>) -> Result<T> {
        let Ok(outcome) = tokio::time::timeout_at(self.deadline.into(), work).await else {
            // The idle connections lead to the same silent server, and each would cost this wait again.
            self.database.pool.retain(|_, _| false);
            return Err(Error::Unavailable("no answer in time".to_owned()));
        };
        Ok(outcome?)
    }

    pub(super) async fn script(&self, sql: &str) -> Result<()> {
        self.bounded(self.client().batch_execute(sql)).await
    }

    pub(super) async fn query(&self, sql: &str, params: &[&dyn Param]) -> Result<Vec<Row>> {
        let params: Vec<_> = params.iter().map(|param| param.typed()).collect();
        self.bounded(self.client().query_typed(sql, &params)).await
    }

    /// Calls one of the functions that take the schema's name and the epoch first.
    pub(super) async fn call(&self, function: &str, params: &[&dyn Param]) -> Result<Vec<Row>> {
        let schema = self.schema();
        let params: Vec<_> = [&schema as &dyn Param, &self.epoch.0]
            .into_iter()
            .chain(params.iter().copied())
            .map(Param::typed)
            .collect();
        let places: Vec<_> = (1..=params.len()).map(|nth| format!("${nth}")).collect();
        let sql = format!(r#"SELECT * FROM "{schema}".{function}({})"#, places.join(","));
        self.bounded(self.connection().query_typed(&sql, &params)).await
    }

    pub(super) async fn one(&self, sql: &str, params: &[&dyn Param]) -> Result<Row> {
        self.query(sql, params)
            .await?
            .pop()
            .ok_or_else(|| Error::Unavailable("the schema has lost a row".to_owned()))
    }

    /// Returns how many rows the statement changed.
    pub(super) async fn execute(&self, sql: &str, params: &[&dyn Param]) -> Result<u64> {
        let params: Vec<_> = params.iter().map(|param| param.typed()).collect();
        self.bounded(self.client().execute_typed(sql, &params)).await
    }

    /// Streams any number of rows. The deadline is for each row, not for all.
    pub(super) async fn scan(
        &mut self,
        sql: &str,
        params: &[&dyn Param],
        mut each: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        self.script("SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0")
            .await?;
        let rows = self
            .bounded(
                self.client()
                    .query_typed_raw(sql, params.iter().map(|param| param.typed())),
            )
            .await?;
        let mut chunks = pin!(rows.ready_chunks(1024));
        while let Some(chunk) = self.bounded(async { Ok(chunks.next().await) }).await? {
            chunk.into_iter().try_for_each(|row| each(row?))?;
            self.extend(PATIENCE);
        }
        Ok(())
    }
}

impl Drop for Tx<'_> {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            drop(Object::take(connection));
            self.database.undoubted.store(false, Ordering::Relaxed);
        }
    }
}

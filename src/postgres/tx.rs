//! One transaction, bounded in time.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use deadpool_postgres::Object;
use futures_util::StreamExt;
use tokio_postgres::{Client, Row};

use super::error::{Error, Result};
use super::param::{Param, typed};
use super::pool::Pool;
use crate::time::Time;

/// For a whole transaction. The server's own limits, set by `enter`, are shorter.
const TIMEOUT: Duration = Duration::from_secs(10);
/// A scan moves its deadline after at most this many rows.
const SCAN_ROWS: usize = 1024;

/// The number of migrations. A schema with more is used as it is, unless its `enter` fences this release off.
pub(super) const SCHEMA_VERSION: i32 = 2;

/// An unbroken run of the database's history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Epoch(pub i64);

/// Dropping a transaction closes its connection, which rolls it back. A statement that is still
/// running is cancelled, and a server that refused one may have been demoted.
pub struct Tx {
    pool: Arc<Pool>,
    connection: Option<Object>,
    began: Instant,
    deadline: Instant,
    /// Statements that were sent and have not been answered.
    unanswered: AtomicUsize,
    /// The epoch that the transaction must run in.
    pub(super) epoch: Epoch,
    /// There is no `BEGIN`, and so no search path either: one `call` is the whole transaction.
    pub(super) is_one_call: bool,
}

impl Tx {
    /// A connection on which nothing has begun yet.
    pub(super) async fn checkout(pool: &Arc<Pool>) -> Result<Self> {
        let connection = pool.checkout().await?;
        let began = Instant::now();
        Ok(Self {
            pool: pool.clone(),
            connection: Some(connection),
            began,
            deadline: began + TIMEOUT,
            unanswered: AtomicUsize::new(0),
            epoch: Epoch::default(),
            is_one_call: false,
        })
    }

    /// After an error, whether the transaction committed is unknown.
    pub async fn commit(self) -> Result<()> {
        self.end("COMMIT").await
    }

    pub async fn roll_back(self) -> Result<()> {
        self.end("ROLLBACK").await
    }

    /// Runs a last statement, and returns the connection to the pool.
    pub(super) async fn end(mut self, statement: &str) -> Result<()> {
        if !self.is_one_call {
            self.script(statement).await?;
        }
        self.connection = None;
        Ok(())
    }

    /// A moment no later than the transaction's `now()`.
    pub fn began(&self) -> Instant {
        self.began
    }

    /// When it began, by Postgres's clock.
    pub async fn now(&self) -> Result<Time> {
        Ok(self.one("SELECT now()", &[]).await?.get(0))
    }

    pub(super) fn schema(&self) -> &str {
        &self.pool.schema
    }

    /// Moves the deadline to `timeout` from now.
    pub(super) fn extend(&mut self, timeout: Duration) {
        self.deadline = Instant::now() + timeout;
    }

    /// Gives it as long again as it had when it began.
    pub(super) fn renew(&mut self) {
        self.extend(TIMEOUT);
    }

    pub(super) fn client(&self) -> &Client {
        assert!(!self.is_one_call, "only a call may run outside a transaction");
        self.connection()
    }

    fn connection(&self) -> &Client {
        self.connection
            .as_ref()
            .expect("a transaction has its connection until it ends")
    }

    /// Gives up on the work at the deadline.
    pub(super) async fn bounded<T>(
        &self,
        work: impl Future<Output = std::result::Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        self.unanswered.fetch_add(1, Ordering::Relaxed);
        let Ok(outcome) = tokio::time::timeout_at(self.deadline.into(), work).await else {
            // The idle connections lead to the same silent server, and each would cost this wait again.
            self.pool.close_all_idle();
            return Err(Error::unavailable("no answer in time"));
        };
        self.unanswered.fetch_sub(1, Ordering::Relaxed);
        Ok(outcome?)
    }

    pub(super) async fn script(&self, sql: &str) -> Result<()> {
        self.bounded(self.client().batch_execute(sql)).await
    }

    pub(super) async fn query(&self, sql: &str, params: &[&dyn Param]) -> Result<Vec<Row>> {
        self.bounded(self.client().query_typed(sql, &typed(params))).await
    }

    pub(super) async fn optional(&self, sql: &str, params: &[&dyn Param]) -> Result<Option<Row>> {
        Ok(self.query(sql, params).await?.pop())
    }

    pub(super) async fn one(&self, sql: &str, params: &[&dyn Param]) -> Result<Row> {
        let row = self.optional(sql, params).await?;
        row.ok_or_else(Error::lost_row)
    }

    /// Returns how many rows the statement changed.
    pub(super) async fn execute(&self, sql: &str, params: &[&dyn Param]) -> Result<u64> {
        self.bounded(self.client().execute_typed(sql, &typed(params))).await
    }

    /// Calls one of the functions that first take the schema's name, its version and the epoch.
    pub(super) async fn call(&self, function: &str, params: &[&dyn Param]) -> Result<Vec<Row>> {
        let schema = self.schema();
        let first: [&dyn Param; 3] = [&schema, &SCHEMA_VERSION, &self.epoch.0];
        let params = typed(&[&first, params].concat());
        let places: Vec<String> = (1..=params.len()).map(|nth| format!("${nth}")).collect();
        let sql = format!(r#"SELECT * FROM "{schema}".{function}({})"#, places.join(","));
        self.bounded(self.connection().query_typed(&sql, &params)).await
    }

    /// Streams any number of rows. The deadline is for each row, not for all.
    pub(super) async fn scan<E: From<Error>>(
        &mut self,
        sql: &str,
        params: &[&dyn Param],
        mut each: impl FnMut(Row) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.script("SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0")
            .await?;
        let rows = self.bounded(self.client().query_typed_raw(sql, typed(params))).await?;
        let mut pages = pin!(rows.ready_chunks(SCAN_ROWS));
        while let Some(page) = self.bounded(async { Ok(pages.next().await) }).await? {
            for row in page {
                each(row.map_err(Error::from)?)?;
            }
            // The next page is usually there already, and other actors share the caller's thread.
            tokio::task::yield_now().await;
            self.renew();
        }
        Ok(())
    }
}

impl Drop for Tx {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            self.pool.discard(connection, *self.unanswered.get_mut() > 0);
        }
    }
}

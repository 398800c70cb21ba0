//! Begins transactions, and only in a schema that has been opened in the current epoch.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio_postgres::SimpleQueryMessage;
use tokio_postgres::error::SqlState;

use super::error::{Error, Result};
use super::pool::Pool;
use super::schema::Schema;
use super::settings::{Purpose, Settings};
use super::tx::{Epoch, SCHEMA_VERSION, Tx};
use crate::event::Decoder;
use crate::secrets::{Renew, WrongSetting};

/// What calling `enter` gives in a schema that is absent, half restored, or not yet migrated.
const NOT_THERE: [SqlState; 3] = [
    SqlState::INVALID_SCHEMA_NAME,
    SqlState::UNDEFINED_FUNCTION,
    SqlState::UNDEFINED_TABLE,
];

const DEFAULT_ISOLATION: &str = "current_setting('default_transaction_isolation') AS isolation";

/// What a transaction needs from the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Its commit waits for the disk, even on a server where others do not.
    Durable,
    /// Its commit does not wait for the disk: for writes that a crash may lose harmlessly.
    Lazy,
    /// All its statements see one snapshot.
    Snapshot,
    /// Like `Lazy`, for one call of `advance`, `claim`, `follow` or `overview` and nothing else. It takes one round trip,
    /// if the server allows.
    OneCall,
}

/// The way into one schema. Its clones share one pool.
#[derive(Clone)]
pub struct Database {
    pub(super) pool: Arc<Pool>,
    schema: Arc<Schema>,
}

impl Database {
    /// Connects to nothing yet. Fails if the settings name files that cannot be used.
    ///
    /// Every connection's I/O runs on `driver`, so that no caller's busy thread stalls another's query.
    pub fn new(settings: &Settings, purpose: Purpose, driver: Handle) -> std::result::Result<Self, WrongSetting> {
        Ok(Self {
            pool: Arc::new(Pool::new(settings, driver)?),
            schema: Arc::new(Schema::new(purpose)),
        })
    }

    pub fn pool_status(&self) -> deadpool_postgres::Status {
        self.pool.status()
    }

    pub fn secrets(&self) -> Arc<dyn Renew> {
        self.pool.secrets()
    }

    /// Closes the idle connections that are of no more use.
    pub fn close_outdated(&self) {
        self.pool.close_outdated();
    }

    /// If the database is not the one last seen (it is new, restarted, restored or emptied), this
    /// first migrates the schema and checks its rules.
    pub async fn begin(&self, mode: Mode) -> Result<Tx> {
        if let Some(tx) = self.enter(mode).await? {
            return Ok(tx);
        }
        self.schema.open(Tx::checkout(&self.pool).await?).await?;
        let tx = self.enter(mode).await?;
        tx.ok_or_else(|| Error::unavailable("the schema changed while it was being opened"))
    }

    /// It keeps and refuses by the rules that the schema was made with. Only the first call may need Postgres.
    pub async fn decoder(&self) -> Result<Arc<Decoder>> {
        if self.schema.decoder().is_none() {
            self.begin(Mode::Lazy).await?.commit().await?;
        }
        Ok(self.schema.decoder().expect("the schema has been opened"))
    }

    /// `None` if the schema must be opened first.
    async fn enter(&self, mode: Mode) -> Result<Option<Tx>> {
        let Some(known) = self.schema.epoch() else {
            return Ok(None);
        };
        let mut tx = Tx::checkout(&self.pool).await?;
        tx.epoch = known;
        if mode == Mode::OneCall && self.pool.allows_one_call() {
            tx.is_one_call = true;
            return Ok(Some(tx));
        }
        let entered = begin_and_enter(&tx, mode).await?;
        let is_confirmed = entered.epoch == Some(known);
        self.pool
            .set_allows_one_call(is_confirmed && entered.defaults_to_read_committed);
        Ok(is_confirmed.then_some(tx))
    }
}

/// What a transaction finds as it begins.
#[derive(Default)]
struct Entered {
    /// The current one, if there is one.
    epoch: Option<Epoch>,
    /// A call that is a whole transaction cannot choose its isolation.
    defaults_to_read_committed: bool,
}

async fn begin_and_enter(tx: &Tx, mode: Mode) -> Result<Entered> {
    let schema = tx.schema();
    let durable = mode == Mode::Durable;
    let isolation = match mode {
        Mode::Snapshot => "REPEATABLE READ",
        _ => "READ COMMITTED",
    };
    let sql = format!(
        r#"BEGIN ISOLATION LEVEL {isolation}; SELECT "{schema}".enter('{schema}', {durable}, {SCHEMA_VERSION}), {DEFAULT_ISOLATION}"#
    );
    let entering = async {
        match tx.client().simple_query(&sql).await {
            Err(error) if error.code().is_some_and(|code| NOT_THERE.contains(code)) => Ok(Vec::new()),
            other => other,
        }
    };
    let messages = tx.bounded(entering).await?;
    let entered = messages.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => Some(Entered {
            epoch: row.get("enter").and_then(|id| id.parse().ok()).map(Epoch),
            defaults_to_read_committed: row.get("isolation") == Some("read committed"),
        }),
        _ => None,
    });
    Ok(entered.unwrap_or_default())
}

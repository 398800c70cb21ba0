//! Opens the schema: migrates it, checks its rules, and starts an epoch if the last has ended.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::error::{Error, Result};
use super::settings::{Access, Purpose};
use super::tx::{Epoch, SCHEMA_VERSION, Tx};
use super::{feed, migrations, rules};
use crate::event::Decoder;

/// A restore drops the schema before it makes it again. A running pod leaves it this long to do so.
const RESTORE_GRACE: Duration = Duration::from_secs(3);

/// Trying to migrate holds up the running pods, so while that keeps failing they get this long between tries.
const BETWEEN_MIGRATIONS: Duration = Duration::from_secs(5);

/// What this process expects of the schema, and what it last found.
pub(super) struct Schema {
    purpose: Purpose,
    epoch: Mutex<Option<Epoch>>,
    replica_id: Mutex<Option<String>>,
    decoder: Mutex<Option<Arc<Decoder>>>,
    /// Since when a schema that was once there has been missing.
    missing_since: Mutex<Option<Instant>>,
    /// When a migration began that has not succeeded.
    migration_tried: Mutex<Option<Instant>>,
}

impl Schema {
    pub fn new(purpose: Purpose) -> Self {
        Self {
            purpose,
            epoch: Mutex::default(),
            replica_id: Mutex::default(),
            decoder: Mutex::default(),
            missing_since: Mutex::default(),
            migration_tried: Mutex::default(),
        }
    }

    /// The epoch in which it was last opened.
    pub fn epoch(&self) -> Option<Epoch> {
        *self.epoch.lock()
    }

    /// For the rules that it had then.
    pub fn decoder(&self) -> Option<Arc<Decoder>> {
        self.decoder.lock().clone()
    }

    /// It is one transaction, so a pod with other rules migrates nothing.
    pub async fn open(&self, mut tx: Tx) -> Result<()> {
        let name = tx.schema();
        let begin = format!(
            r#"BEGIN ISOLATION LEVEL READ COMMITTED;
               SET LOCAL search_path = "{name}";
               SET LOCAL lock_timeout = '8s';
               SET LOCAL idle_in_transaction_session_timeout = '5s';
               SELECT pg_advisory_xact_lock(hashtextextended('cart-replica {name}', 0))"#
        );
        tx.script(&begin).await?;
        let found = migrations::inspect(&tx).await?;
        if found.version < SCHEMA_VERSION {
            self.check_may_migrate(tx.schema(), found.version)?;
            if found.version > 0 {
                self.pace_migrations(tx.schema())?;
            }
            migrations::apply(&mut tx, &found, &self.purpose).await?;
        }
        *self.missing_since.lock() = None;
        *self.migration_tried.lock() = None;
        let known_id = self.replica_id.lock().clone();
        let recorded = rules::check(&mut tx, &self.purpose, known_id.as_deref()).await?;
        let epoch = current_epoch(&tx).await?;
        tx.commit().await?;
        *self.decoder.lock() = Some(Arc::new(self.purpose.decoder.for_schema(recorded.rules)));
        *self.epoch.lock() = Some(epoch);
        *self.replica_id.lock() = Some(recorded.replica_id);
        Ok(())
    }

    fn check_may_migrate(&self, name: &str, version: i32) -> Result<()> {
        let is_allowed = match self.purpose.access {
            Access::Pod => true,
            Access::ToolThatCreates => version == 0,
            Access::Tool => false,
        };
        if !is_allowed {
            let fault = format!("`postgres.schema` is {name}, which no pod of this release has served");
            return Err(Error::Mismatch(fault));
        }
        if self.epoch().is_some() {
            let missing_since = *self.missing_since.lock().get_or_insert_with(Instant::now);
            if missing_since.elapsed() < RESTORE_GRACE {
                return Err(Error::Unavailable(format!("schema {name} has gone")));
            }
        }
        Ok(())
    }

    fn pace_migrations(&self, name: &str) -> Result<()> {
        let mut tried = self.migration_tried.lock();
        if tried.is_some_and(|tried| tried.elapsed() < BETWEEN_MIGRATIONS) {
            let fault = format!("schema {name} is not migrated yet; a dump, an export or a load may be in the way");
            return Err(Error::Unavailable(fault));
        }
        *tried = Some(Instant::now());
        Ok(())
    }
}

/// Starts a new one if the last has ended.
async fn current_epoch(tx: &Tx) -> Result<Epoch> {
    let sql = "SELECT id FROM epoch WHERE server = server() AND recovered_at IS NOT DISTINCT FROM recovered_at()";
    if let Some(row) = tx.optional(sql, &[]).await? {
        return Ok(Epoch(row.get("id")));
    }
    // Feed rows from another server would be replayed once this one's transaction ids reached theirs.
    tx.script("DELETE FROM epoch").await?;
    feed::empty(tx).await?;
    let id = fastrand::i64(..);
    let sql = "INSERT INTO epoch (id, server, recovered_at) VALUES ($1, server(), recovered_at())";
    tx.execute(sql, &[&id]).await?;
    Ok(Epoch(id))
}

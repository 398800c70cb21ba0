//! Which version a schema has, and the scripts that bring it to this release's.

use std::time::Duration;

use super::error::{Error, Result};
use super::evidence;
use super::settings::Purpose;
use super::tx::{SCHEMA_VERSION, Tx};

const MIGRATIONS: [&str; SCHEMA_VERSION as usize] = [
    include_str!("../../migrations/0001_schema.sql"),
    include_str!("../../migrations/0002_kept_documents.sql"),
];
const FUNCTIONS: &str = include_str!("../../migrations/functions.sql");

const OLDEST_SERVER: i32 = 14_00_00;
const TIMEOUT: Duration = Duration::from_secs(30);

/// What the database has under the schema's name.
pub(super) struct Found {
    exists: bool,
    /// 0 if it has no tables yet.
    pub version: i32,
}

pub(super) async fn inspect(tx: &Tx) -> Result<Found> {
    let name = tx.schema();
    let sql = "
        SELECT current_setting('server_version_num')::integer AS server,
               EXISTS (SELECT FROM pg_namespace WHERE nspname = $1) AS exists,
               count(*) FILTER (WHERE relname = 'schema_version') > 0 AS has_version,
               count(*) FILTER (WHERE relkind = 'r') > 0 AS has_tables,
               count(*) FILTER (WHERE relkind = 'r' AND NOT EXISTS
                   (SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary)) > 0 AS lacks_keys
        FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE nspname = $1
          AND relname IN ('schema_version', 'replica', 'epoch', 'topics', 'positions', 'probes',
                          'tasks', 'carts', 'feed', 'dead_letters', 'evidence', 'record_keys', 'keyed_carts',
                          'erasures', 'erased_indexes')";
    let row = tx.one(sql, &[&name]).await?;
    if row.get::<_, i32>("server") < OLDEST_SERVER {
        let fault = "`postgres.url` leads to a server older than PostgreSQL 14";
        return Err(Error::Mismatch(fault.to_owned()));
    }
    let has_version: bool = row.get("has_version");
    let has_tables: bool = row.get("has_tables");
    if row.get("lacks_keys") || has_version != has_tables {
        let fault = format!("schema {name} is being restored, or holds another program's tables");
        return Err(Error::Unavailable(fault));
    }
    let version: i32 = match has_version {
        true => tx.one("SELECT version FROM schema_version", &[]).await?.get("version"),
        false => 0,
    };
    Ok(Found {
        exists: row.get("exists"),
        version,
    })
}

/// Also ends the epoch, which empties the feed of rows in an earlier format.
pub(super) async fn apply(tx: &mut Tx, found: &Found, purpose: &Purpose) -> Result<()> {
    tx.extend(TIMEOUT);
    // The running pods queue up behind a lock that is waited for.
    tx.script("SET LOCAL lock_timeout = '1s'").await?;
    // IF NOT EXISTS would need the right to create schemas even when there is nothing to create.
    if !found.exists {
        tx.script(&format!(r#"CREATE SCHEMA "{}""#, tx.schema())).await?;
    }
    let tell_topic = "SELECT set_config('cart_replica.topic', $1, true)";
    tx.query(tell_topic, &[&purpose.topic.as_deref().unwrap_or_default()])
        .await?;
    for migration in &MIGRATIONS[found.version as usize..] {
        tx.script(migration).await?;
    }
    tx.script(FUNCTIONS).await?;
    if found.version == 1 {
        evidence::inherit(tx, purpose.retention).await?;
    }
    // A view, so that emptying every table does not forget it.
    let record_version = format!("CREATE OR REPLACE VIEW schema_version AS SELECT {SCHEMA_VERSION} AS version");
    tx.script(&record_version).await?;
    tx.script("DELETE FROM epoch").await
}

//! Opens the schema: migrates it, checks its rules, and starts an epoch if the last has ended.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Map, Value};

use super::database::{Access, Database, Epoch, Tx};
use super::{Error, Result};

/// A schema with more migrations than these is accepted, so that old and new pods can overlap.
const MIGRATIONS: [&str; 1] = [include_str!("../../migrations/0001_schema.sql")];

/// A restore drops the schema before it makes it again. A running pod leaves it this long to do so.
const RESTORE_GRACE: Duration = Duration::from_secs(3);

pub async fn open(database: &Database) -> Result<Epoch> {
    let mut tx = database.connection().await?;
    tx.script(&format!(
        r#"BEGIN ISOLATION LEVEL READ COMMITTED;
           SET LOCAL search_path = "{0}";
           SET LOCAL lock_timeout = '8s';
           SET LOCAL idle_in_transaction_session_timeout = '5s';
           SELECT pg_advisory_xact_lock(hashtextextended('cart-replica {0}', 0))"#,
        database.schema
    ))
    .await?;
    migrate(&mut tx, database).await?;
    check_rules(&tx, database).await?;
    let epoch = epoch(&tx).await?;
    tx.commit().await?;
    Ok(epoch)
}

async fn migrate(tx: &mut Tx<'_>, database: &Database) -> Result<()> {
    let name = database.schema.as_str();
    let found = tx
        .one(
            "SELECT current_setting('server_version_num')::integer,
                    EXISTS (SELECT FROM pg_namespace WHERE nspname = $1),
                    count(*) FILTER (WHERE relname = 'schema_version') > 0,
                    count(*) FILTER (WHERE relkind = 'r') > 0,
                    count(*) FILTER (WHERE relkind = 'r' AND NOT EXISTS
                        (SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary)) > 0
             FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
             WHERE nspname = $1
               AND relname IN ('schema_version', 'replica', 'epoch', 'topics', 'positions', 'probes',
                               'tasks', 'carts', 'feed', 'dead_letters')",
            &[&name],
        )
        .await?;
    let (server, exists, versioned, has_tables, lacks_keys): (i32, bool, bool, bool, bool) =
        (found.get(0), found.get(1), found.get(2), found.get(3), found.get(4));
    if server < 140_000 {
        return Err(Error::Mismatch(
            "`postgres.url` leads to a server older than PostgreSQL 14".to_owned(),
        ));
    }
    if lacks_keys || versioned != has_tables {
        return Err(Error::Unavailable(format!(
            "schema {name} is being restored, or holds another program's tables"
        )));
    }

    let version = if versioned {
        tx.one("SELECT version FROM schema_version", &[])
            .await?
            .get::<_, i32>(0) as usize
    } else {
        0
    };
    if version >= MIGRATIONS.len() {
        *database.missing_since.lock() = None;
        return Ok(());
    }
    if database.access == Access::Tool {
        return Err(Error::Mismatch(format!(
            "`postgres.schema` is {name}, which no pod of this release has served"
        )));
    }
    if database.vetted.lock().is_some()
        && database.missing_since.lock().get_or_insert_with(Instant::now).elapsed() < RESTORE_GRACE
    {
        return Err(Error::Unavailable(format!("schema {name} has gone")));
    }

    tx.extend(Duration::from_secs(30));
    // IF NOT EXISTS would need the right to create schemas even when there is nothing to create.
    if !exists {
        tx.script(&format!(r#"CREATE SCHEMA "{name}""#)).await?;
    }
    for migration in &MIGRATIONS[version..] {
        tx.script(migration).await?;
    }
    // A view, so that emptying every table does not forget it.
    tx.script(&format!(
        "CREATE OR REPLACE VIEW schema_version AS SELECT {} AS version",
        MIGRATIONS.len()
    ))
    .await?;
    *database.missing_since.lock() = None;
    Ok(())
}

async fn check_rules(tx: &Tx<'_>, database: &Database) -> Result<()> {
    let ours = database.rules.record();
    if database.access == Access::Pod {
        tx.execute(
            "INSERT INTO replica SELECT left(md5(gen_random_uuid()::text), 12), $1 WHERE NOT EXISTS (SELECT FROM replica)",
            &[&Value::from(ours.clone()).to_string().as_str()],
        )
        .await?;
    }
    let theirs: Map<String, Value> = serde_json::from_str(tx.one("SELECT rules FROM replica", &[]).await?.get(0))
        .map_err(|error| Error::Mismatch(format!("the schema's recorded rules are damaged: {error}")))?;

    let show = |value: Option<&Value>| value.map_or("unset".to_owned(), Value::to_string);
    let names: BTreeSet<_> = ours
        .keys()
        .chain(theirs.keys())
        .filter(|&name| ours.get(name) != theirs.get(name))
        .collect();
    let differences: Vec<_> = names
        .iter()
        .map(|&name| {
            format!(
                "`{name}` is {} here and {} there",
                show(ours.get(name)),
                show(theirs.get(name))
            )
        })
        .collect();
    if differences.is_empty() {
        return Ok(());
    }
    Err(Error::Mismatch(format!(
        "schema {} was filled under other rules: {}. To change the rules, give the new pods a new `postgres.schema`: \
         it fills itself from the topic while the old pods keep serving. Carts that came by POST must be sent again, \
         or carried over with `cart-replica export`.",
        database.schema,
        differences.join("; ")
    )))
}

async fn epoch(tx: &Tx<'_>) -> Result<Epoch> {
    if let Some(row) = tx
        .query("SELECT id FROM epoch WHERE server = server()", &[])
        .await?
        .pop()
    {
        return Ok(Epoch(row.get(0)));
    }
    // Feed rows from another server would be replayed once this one's transaction ids reached theirs.
    tx.script("DELETE FROM epoch; DELETE FROM feed").await?;
    let id = fastrand::i64(..);
    tx.execute("INSERT INTO epoch (id, server) VALUES ($1, server())", &[&id])
        .await?;
    Ok(Epoch(id))
}

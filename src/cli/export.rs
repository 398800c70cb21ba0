//! `export`: what the store has that the topic cannot give a new schema, from one snapshot.
//!
//! A state from Kafka is left out. Posted again, it would beat the topic's own, which may have more fields.

use std::io::{self, BufWriter, Write};
use std::time::{Duration, Instant};

use super::connect::connect;
use crate::config::Config;
use crate::postgres::{Database, Mode, Tx, queue, store};

const MAX_WAIT_FOR_QUEUE: Duration = Duration::from_secs(15);
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

pub async fn run(config: &Config) -> anyhow::Result<()> {
    let database = connect(config)?;
    let mut tx = snapshot_with_all_posts(&database).await?;
    let decoder = database.decoder().await?;
    let mut out = BufWriter::new(io::stdout().lock());
    let mut is_whole = true;
    store::scan_all(&mut tx, |stored| {
        match &stored.entry {
            Ok(entry) => {
                for event in decoder.export(stored.id, entry) {
                    writeln!(out, "{event}")?;
                }
            }
            Err(damaged) => {
                is_whole = false;
                eprintln!("cart-replica: {damaged}");
            }
        }
        anyhow::Ok(())
    })
    .await?;
    out.flush()?;
    tx.commit().await?;
    anyhow::ensure!(is_whole, "the export lacks the carts whose entries are damaged");
    Ok(())
}

/// One that has every event for which a POST got 202 before this call.
async fn snapshot_with_all_posts(database: &Database) -> anyhow::Result<Tx> {
    let began = Instant::now();
    let mut tx = database.begin(Mode::Snapshot).await?;
    let asked = tx.now().await?;
    while queue::has_posted_before(&tx, asked).await? {
        tx.commit().await?;
        anyhow::ensure!(
            began.elapsed() < MAX_WAIT_FOR_QUEUE,
            "posted events are still in the queue, and the export would lack them: let a pod work them off first"
        );
        tokio::time::sleep(BETWEEN_LOOKS).await;
        tx = database.begin(Mode::Snapshot).await?;
    }
    Ok(tx)
}

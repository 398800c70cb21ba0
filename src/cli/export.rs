//! `export`: what the store has that the topic cannot give a new schema, from one snapshot.
//!
//! A state from Kafka is left out. Posted again, it would beat the topic's own, which may have more fields.

use std::io::{self, BufWriter, Write};

use super::connect::{connect, wait_for_queue};
use crate::config::Config;
use crate::postgres::queue::Tasks;
use crate::postgres::{Mode, store};

pub async fn run(config: &Config) -> anyhow::Result<()> {
    let database = connect(config)?;
    anyhow::ensure!(
        wait_for_queue(&database, Tasks::Posted).await?,
        "posted events are still in the queue, and the export would lack them: let a pod work them off first"
    );
    let mut tx = database.begin(Mode::Snapshot).await?;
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

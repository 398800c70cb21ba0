//! Warns when the active carts of a warehouse hold more of a SKU than it has in stock.
//!
//! It keeps a mirror of just that warehouse, so each change costs it a count in memory and no request. The replica
//! needs the index `sku = ["warehouse_id", "items.sku"]` and the sum `items.quantity`, as the demo has them.

use std::collections::BTreeSet;
use std::error::Error;
use std::pin::pin;

use cart_replica::mirror::{self, Change, Mirror};
use clap::Parser;
use futures_util::StreamExt;

#[derive(Parser)]
struct Settings {
    /// Pods or followers
    #[arg(long, default_value = "http://127.0.0.1:8080")]
    replica: Vec<String>,
    #[arg(long, env = "REPLICA_TOKEN", hide_env_values = true)]
    token: Option<String>,
    #[arg(long)]
    warehouse: String,
    /// A SKU and the units in stock, such as milk=40
    #[arg(long, required = true, value_parser = sku_and_units)]
    stock: Vec<(String, f64)>,
}

fn sku_and_units(text: &str) -> Result<(String, f64), Box<dyn Error + Send + Sync>> {
    let (sku, units) = text.rsplit_once('=').ok_or("expected SKU=UNITS")?;
    Ok((sku.to_owned(), units.parse()?))
}

/// Prints each SKU that has run short, or no longer is. `short` are those that were.
fn review(mirror: &Mirror, settings: &Settings, short: &mut BTreeSet<String>) -> Result<(), mirror::Error> {
    for (sku, stock) in &settings.stock {
        let answer = mirror.count("sku", &[("warehouse_id", &settings.warehouse), ("items_sku", sku)])?;
        let carts = answer.value.count;
        let Some(units) = answer.value.sum("items.quantity") else {
            return Err(mirror::Error::Wrong(
                "the replica does not add up `items.quantity`".to_owned(),
            ));
        };
        if f64::from(units) > *stock {
            if short.insert(sku.clone()) {
                println!("short of {sku}: {carts} carts hold {units} of {stock}");
            }
        } else if short.remove(sku) {
            println!("enough of {sku}: {carts} carts hold {units} of {stock}");
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let settings = Settings::parse();
    let mut builder = Mirror::following(&settings.replica).only("sku", [&settings.warehouse]);
    if let Some(token) = &settings.token {
        builder = builder.token(token);
    }
    let mirror = builder.start()?;

    let mut changes = pin!(mirror.changes("sku", &[("warehouse_id", &settings.warehouse), ("fields", "version")]));
    let mut short = BTreeSet::new();
    let mut is_synced = false;
    while let Some(change) = changes.next().await {
        match change {
            Ok(Change::Reset) => is_synced = false,
            Ok(Change::Synced) => is_synced = true,
            Ok(_) => {}
            Err(error) => {
                eprintln!("not watching: {error}");
                continue;
            }
        }
        if is_synced && let Err(error) = review(&mirror, &settings, &mut short) {
            eprintln!("no count: {error}");
        }
    }
    Ok(())
}

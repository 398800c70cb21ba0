//! The store equals the sequential model, whatever the order, batching and duplication.

use std::collections::BTreeMap;

use cart_replica::blob::Blob;
use cart_replica::event::{Change, Changes, Entry, Reading};
use cart_replica::postgres::feed::{self, Cursor, Progress, Rows};
use cart_replica::postgres::{Database, Mode, store};
use fastrand::Rng;

use crate::harness::{database, news};
use crate::model::{SETTINGS, delivered, history, lives, model};
use crate::support::block_on;
use crate::support::pod::Replica;

async fn follow(database: &Database, from: Option<&Cursor>) -> Progress {
    let tx = database.begin(Mode::Snapshot).await.unwrap();
    let progress = feed::follow(&tx, None, from).await.unwrap();
    tx.commit().await.unwrap();
    progress
}

fn version(json: &str) -> i64 {
    serde_json::from_str::<serde_json::Value>(json).unwrap()["version"]
        .as_i64()
        .unwrap()
}

/// Each cart's JSON by its id, after these rows of the feed. No version may go back without a removal.
fn applied(rows: &[Vec<u8>]) -> BTreeMap<String, String> {
    let mut carts = BTreeMap::new();
    for change in rows.iter().flat_map(|row| Changes::from_blob(row).unwrap().carts) {
        match change {
            Change::Upsert(cart) => {
                let earlier = carts.insert(cart.id.to_string(), cart.json.to_string());
                assert!(
                    earlier.as_deref().map(version) <= Some(version(&cart.json)),
                    "{cart:?} went back"
                );
            }
            Change::Remove(id, _) => _ = carts.remove(&id),
        }
    }
    carts
}

#[test]
fn the_store_and_its_feed_equal_the_model_in_any_order_and_batching_with_concurrent_writers() {
    let replica = Replica::without_kafka(SETTINGS);
    let config = replica.config();
    let database = database(&replica);
    let write = async |batches: Vec<Vec<Reading>>| {
        for batch in batches {
            let tx = database.begin(Mode::Lazy).await.unwrap();
            let events = batch.iter().flat_map(|reading| &reading.events);
            let nulls = batch.iter().filter_map(|reading| reading.null_by_key);
            let met = store::meet(&tx, events.clone(), nulls).await.unwrap();
            let events = events.cloned().chain(met.nulls).collect();
            store::write(&tx, config.rules(), news(events)).await.unwrap();
            tx.commit().await.unwrap();
        }
    };
    for seed in 0..120 {
        let rng = &mut Rng::with_seed(seed);
        let history = match seed % 2 {
            0 => history(rng, &format!("{seed}-"), 12, 90),
            _ => lives(rng, &format!("{seed}-"), 20).0,
        };
        let events = delivered(rng, &history);
        let batches: Vec<_> = events.chunk_by(|_, _| rng.u64(..=seed % 10) > 0).collect();
        let mut writers = vec![Vec::new(); 4];
        for batch in batches {
            writers[rng.usize(..4)].push(batch.to_vec());
        }

        block_on(async {
            let before = follow(&database, None).await.cursor;
            futures_util::future::join_all(writers.into_iter().map(write)).await;

            let tx = database.begin(Mode::Snapshot).await.unwrap();
            for (id, entry) in Entry::of_all(&events) {
                assert_eq!(store::entry(&tx, &id).await.unwrap(), Some(entry), "seed {seed}, {id}");
            }
            tx.commit().await.unwrap();

            let Rows::Here(rows) = follow(&database, Some(&before)).await.rows else {
                panic!("the feed should have them")
            };
            let expected = model(&history).into_iter().map(|(id, cart)| (id, cart.json));
            assert_eq!(
                applied(&Vec::from_iter(rows.into_iter().map(|(_, blob)| blob))),
                expected.collect(),
                "seed {seed}"
            );
        });
    }
}

//! Publishes the outbox. A row is deleted only after Kafka has acknowledged it, so a crash can
//! repeat a state but not lose one. The replica minds neither repeats nor their order.

use std::time::Duration;

use deadpool_postgres::Pool;
use futures_util::future::try_join_all;
use rdkafka::producer::{FutureProducer, FutureRecord};

const BATCH: i64 = 500;

pub async fn relay(pool: Pool, producer: FutureProducer, topic: String) {
    let mut failing = false;
    loop {
        let outcome = publish_batch(&pool, &producer, &topic).await;
        if let (false, Err(error)) = (std::mem::replace(&mut failing, outcome.is_err()), &outcome) {
            eprintln!("cannot publish, and will keep trying: {error:#}");
        }
        if !matches!(outcome, Ok(BATCH)) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

async fn publish_batch(pool: &Pool, producer: &FutureProducer, topic: &str) -> anyhow::Result<i64> {
    let mut connection = pool.get().await?;
    let transaction = connection.transaction().await?;
    let rows = transaction
        .query(
            "WITH batch AS MATERIALIZED (SELECT id FROM cart.outbox ORDER BY id LIMIT $1 FOR UPDATE SKIP LOCKED)
             DELETE FROM cart.outbox USING batch WHERE outbox.id = batch.id RETURNING cart_id, state",
            &[&BATCH],
        )
        .await?;
    let records = rows
        .iter()
        .map(|row| FutureRecord::<str, str>::to(topic).key(row.get(0)).payload(row.get(1)));
    try_join_all(records.map(|record| producer.send(record, Duration::ZERO)))
        .await
        .map_err(|(error, _)| error)?;
    transaction.commit().await?;
    Ok(rows.len() as i64)
}

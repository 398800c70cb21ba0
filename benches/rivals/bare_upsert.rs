//! The least that Postgres could do for an event: one guarded upsert into a table with only a primary key.

use crate::shop::Shop;
use crate::stage::Stage;
use crate::support::{block_on, postgres};

/// Postgres's CPU for the whole backlog, in seconds.
pub fn cost(stage: &Stage, shop: &Shop) -> f64 {
    stage.database.settle();
    let before = stage.database.cpu();
    fill_bare_table(stage, shop);
    let cpu = stage.database.cpu() - before;

    let sql = stage.database.sql();
    let stored = sql.run("SELECT convert_from(state, 'UTF8') FROM bare ORDER BY warehouse, id");
    let expected = (0..shop.workload.warehouses.len()).flat_map(|warehouse| shop.workload.kept_in(warehouse));
    assert!(stored.into_iter().eq(expected));
    sql.run("DROP TABLE bare");
    cpu
}

/// Writes the backlog's kept states into the table `bare`, a thousand to a prepared, guarded upsert.
fn fill_bare_table(stage: &Stage, shop: &Shop) {
    block_on(async {
        let client = postgres::client(&stage.database.url()).await.unwrap();
        let table = "CREATE TABLE bare (id bytea PRIMARY KEY, version bigint, updated_at timestamptz, warehouse text, state bytea)
                     WITH (fillfactor = 80)";
        client.batch_execute(table).await.unwrap();
        let upsert = "INSERT INTO bare SELECT unnest($1::bytea[]), unnest($2::bigint[]), unnest($3::timestamptz[]), unnest($4::text[]), unnest($5::bytea[])
                      ON CONFLICT (id) DO UPDATE
                      SET version = excluded.version, updated_at = excluded.updated_at, warehouse = excluded.warehouse, state = excluded.state
                      WHERE excluded.version > bare.version";
        let upsert = client.prepare(upsert).await.unwrap();
        let mut carts = shop.workload.backlog().map(|(_, cart)| cart).peekable();
        while carts.peek().is_some() {
            let mut batch: Vec<_> = carts.by_ref().take(1000).collect();
            batch.sort_by(|a, b| a.id.cmp(&b.id));
            let (ids, versions): (Vec<_>, Vec<_>) = batch
                .iter()
                .map(|cart| (cart.id.as_bytes(), i64::from(cart.version)))
                .unzip();
            let (times, warehouses): (Vec<_>, Vec<_>) =
                batch.iter().map(|cart| (cart.updated_at, &cart.warehouse)).unzip();
            let states: Vec<_> = batch.iter().map(|cart| cart.json().0.into_bytes()).collect();
            client
                .execute(&upsert, &[&ids, &versions, &times, &warehouses, &states])
                .await
                .unwrap();
        }
    });
}

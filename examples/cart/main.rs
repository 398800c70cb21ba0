//! The service that owns the carts. It publishes every change, knows nothing of its readers, and
//! keeps no cart in memory. It has no authentication: put your own in front.
//!
//!     PUT  /carts/{id}            {"user_id":"u1","warehouse_id":"w1","delivery_cents":199,"items":[…]}
//!     POST /carts/{id}/checkout
//!     GET  /carts/{id}

mod outbox;

use std::net::SocketAddr;

use actix_web::error::{ErrorBadRequest, ErrorConflict, ErrorNotFound, ErrorServiceUnavailable};
use actix_web::{App, HttpResponse, HttpServer, Result, web};
use clap::Parser;
use deadpool_postgres::{Manager, Pool};
use rdkafka::ClientConfig;
use serde::{Deserialize, Serialize};
use tokio_postgres::NoTls;
use tokio_postgres::types::ToSql;

#[derive(Parser)]
struct Settings {
    #[arg(long, default_value = "127.0.0.1:8081")]
    listen: SocketAddr,
    #[arg(long, env = "POSTGRES_URL", hide_env_values = true)]
    postgres: String,
    #[arg(long, default_value = "127.0.0.1:9092")]
    brokers: String,
    #[arg(long, default_value = "carts")]
    topic: String,
}

#[derive(Deserialize, Serialize)]
struct Item {
    sku: String,
    quantity: u16,
    price_cents: u32,
}

#[derive(Deserialize)]
struct Contents {
    user_id: String,
    warehouse_id: String,
    /// The delivery price that the shopper was shown.
    delivery_cents: u32,
    items: Vec<Item>,
}

/// Runs a statement that returns a cart as JSON, or no row.
async fn cart_from(pool: &Pool, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> Result<Option<HttpResponse>> {
    let connection = pool.get().await.map_err(ErrorServiceUnavailable)?;
    let row = connection
        .query_opt(sql, parameters)
        .await
        .map_err(ErrorServiceUnavailable)?;
    Ok(row.map(|row| {
        HttpResponse::Ok()
            .content_type("application/json")
            .body(row.get::<_, String>(0))
    }))
}

async fn put(pool: web::Data<Pool>, id: web::Path<String>, cart: web::Json<Contents>) -> Result<HttpResponse> {
    if [&*id, &cart.warehouse_id, &cart.user_id]
        .iter()
        .any(|key| !(1..=512).contains(&key.len()) || key.contains('\0'))
    {
        return Err(ErrorBadRequest("ids must be 1 to 512 bytes, with no NUL"));
    }
    let total: i64 = cart
        .items
        .iter()
        .map(|item| i64::from(item.quantity) * i64::from(item.price_cents))
        .sum();
    let (delivery, items) = (i64::from(cart.delivery_cents), serde_json::to_string(&cart.items)?);
    let sql = "INSERT INTO cart.carts (cart_id, warehouse_id, user_id, total_cents, delivery_cents, items)
               VALUES ($1, $2, $3, $4, $5, $6::text::jsonb)
               ON CONFLICT (cart_id) DO UPDATE
               SET version = carts.version + 1, updated_at = clock_timestamp(), warehouse_id = $2, user_id = $3,
                   total_cents = $4, delivery_cents = $5, items = excluded.items
               WHERE carts.status = 'active'
               RETURNING row_to_json(carts)::text";
    let cart = cart_from(
        &pool,
        sql,
        &[&*id, &cart.warehouse_id, &cart.user_id, &total, &delivery, &items],
    )
    .await?;
    cart.ok_or_else(|| ErrorConflict("the cart has been checked out"))
}

async fn checkout(pool: web::Data<Pool>, id: web::Path<String>) -> Result<HttpResponse> {
    let sql = "UPDATE cart.carts SET version = version + 1, updated_at = clock_timestamp(), status = 'checked_out'
               WHERE cart_id = $1 RETURNING row_to_json(carts)::text";
    cart_from(&pool, sql, &[&*id])
        .await?
        .ok_or_else(|| ErrorNotFound("no such cart"))
}

async fn get(pool: web::Data<Pool>, id: web::Path<String>) -> Result<HttpResponse> {
    let sql = "SELECT row_to_json(carts)::text FROM cart.carts WHERE cart_id = $1";
    cart_from(&pool, sql, &[&*id])
        .await?
        .ok_or_else(|| ErrorNotFound("no such cart"))
}

#[actix::main]
async fn main() -> anyhow::Result<()> {
    let settings = Settings::parse();
    let pool = Pool::builder(Manager::new(settings.postgres.parse()?, NoTls))
        .max_size(8)
        .build()?;
    pool.get().await?.batch_execute(include_str!("schema.sql")).await?;
    let producer = ClientConfig::new()
        .set("bootstrap.servers", &settings.brokers)
        .set("acks", "all")
        .set("compression.type", "lz4")
        .set("message.timeout.ms", "10000")
        .create()?;
    actix::spawn(outbox::relay(pool.clone(), producer, settings.topic));

    let pool = web::Data::new(pool);
    let app = move || {
        App::new()
            .app_data(pool.clone())
            // Well below Kafka's default limit of 1 MB, or one cart could block the outbox.
            .app_data(web::JsonConfig::default().limit(256 << 10))
            .service(web::resource("/carts/{id}").put(put).get(get))
            .service(web::resource("/carts/{id}/checkout").post(checkout))
    };
    Ok(HttpServer::new(app).bind(settings.listen)?.run().await?)
}

//! Prices delivery by how many active carts each courier would have to carry.
//!
//!     GET /prices    {"as_of":"…","stale":false,"warehouses":{"w1":{"carts":9,"couriers":2,"price_cents":349}}}
//!
//! When the replica cannot vouch for its counts, the last prices stay and `stale` is true: a
//! stalled replica would otherwise look like falling demand.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use actix_web::{App, HttpResponse, HttpServer, web};
use anyhow::Context;
use clap::Parser;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// Each price, and the carts for each courier from which it applies.
const STEPS: [(u32, f64); 3] = [(199, 0.0), (349, 4.0), (499, 8.0)];
/// A price ends only once demand is this far below where it began, so that it does not flap.
const RELEASE: f64 = 0.75;

#[derive(Parser)]
struct Settings {
    #[arg(long, default_value = "127.0.0.1:8082")]
    listen: SocketAddr,
    #[arg(long, default_value = "http://127.0.0.1:8080")]
    replica: String,
    #[arg(long, env = "REPLICA_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A warehouse and its couriers, such as w1=2
    #[arg(long, required = true, value_parser = warehouse_and_couriers)]
    couriers: Vec<(String, u32)>,
    #[arg(long, default_value = "1s")]
    every: humantime::Duration,
    /// The oldest counts to act on
    #[arg(long, default_value = "30s")]
    max_staleness: String,
}

fn warehouse_and_couriers(text: &str) -> anyhow::Result<(String, u32)> {
    let (warehouse, couriers) = text.rsplit_once('=').context("expected WAREHOUSE=COURIERS")?;
    Ok((warehouse.to_owned(), couriers.parse()?))
}

#[derive(Deserialize)]
struct Counts {
    groups: Vec<Count>,
}

#[derive(Deserialize)]
struct Count {
    warehouse_id: String,
    count: u32,
}

#[derive(Serialize)]
struct Price {
    carts: u32,
    couriers: u32,
    price_cents: u32,
}

#[derive(Serialize)]
struct Prices {
    as_of: String,
    stale: bool,
    warehouses: BTreeMap<String, Price>,
}

fn next_price(current: u32, carts: u32, couriers: u32) -> u32 {
    let applies = |&&(price, from): &&(u32, f64)| {
        f64::from(carts) >= f64::from(couriers) * from * if price <= current { RELEASE } else { 1.0 }
    };
    STEPS.iter().rfind(applies).unwrap_or(&STEPS[0]).0
}

/// Returns the counts' as-of time, and the counts.
async fn count(http: &reqwest::Client, settings: &Settings) -> anyhow::Result<(String, BTreeMap<String, u32>)> {
    let mut request = http.get(format!("{}/count/by-warehouse", settings.replica));
    if let Some(token) = &settings.token {
        request = request.bearer_auth(token);
    }
    let response = request
        .query(&[("max_staleness", &settings.max_staleness)])
        .send()
        .await?
        .error_for_status()?;
    let as_of = response
        .headers()
        .get("replica-as-of")
        .context("no Replica-As-Of")?
        .to_str()?
        .to_owned();
    let counts: Counts = response.json().await?;
    Ok((
        as_of,
        counts
            .groups
            .into_iter()
            .map(|group| (group.warehouse_id, group.count))
            .collect(),
    ))
}

fn reprice(old: Option<&Prices>, as_of: String, counts: &BTreeMap<String, u32>, settings: &Settings) -> Prices {
    let price = |(warehouse, couriers): &(String, u32)| {
        let carts = counts.get(warehouse).copied().unwrap_or(0);
        let current = old.map_or(0, |old| old.warehouses[warehouse].price_cents);
        let price_cents = next_price(current, carts, *couriers);
        if price_cents != current {
            println!("{warehouse}: {carts} carts for {couriers} couriers, so delivery costs {price_cents} cents");
        }
        (
            warehouse.clone(),
            Price {
                carts,
                couriers: *couriers,
                price_cents,
            },
        )
    };
    Prices {
        as_of,
        stale: false,
        warehouses: settings.couriers.iter().map(price).collect(),
    }
}

async fn follow(http: reqwest::Client, settings: Settings, prices: web::Data<Mutex<Option<Prices>>>) {
    loop {
        match (count(&http, &settings).await, &mut *prices.lock()) {
            (Ok((as_of, counts)), prices) => *prices = Some(reprice(prices.as_ref(), as_of, &counts, &settings)),
            (Err(error), Some(prices)) if !prices.stale => {
                println!("the replica is stale or away, so the prices are held: {error:#}");
                prices.stale = true;
            }
            (Err(_), _) => {}
        }
        tokio::time::sleep(*settings.every).await;
    }
}

async fn prices(prices: web::Data<Mutex<Option<Prices>>>) -> HttpResponse {
    match &*prices.lock() {
        Some(prices) => HttpResponse::Ok().json(prices),
        None => HttpResponse::ServiceUnavailable().body("the replica has given no counts yet"),
    }
}

#[actix::main]
async fn main() -> anyhow::Result<()> {
    let settings = Settings::parse();
    let (listen, state) = (settings.listen, web::Data::new(Mutex::new(None)));
    // The replica may wait 5 s before it says that it is stale.
    let http = reqwest::Client::builder().timeout(Duration::from_secs(7)).build()?;
    actix::spawn(follow(http, settings, state.clone()));
    let app = move || {
        App::new()
            .app_data(state.clone())
            .route("/prices", web::get().to(prices))
    };
    Ok(HttpServer::new(app).bind(listen)?.run().await?)
}

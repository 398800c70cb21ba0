//! The old design's two services, in Rust and on the same HTTP server as a pod.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};
use bytes::Bytes;
use futures_util::TryStreamExt;
use lru::LruCache;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::MissedTickBehavior;

use crate::kept::{cents_of, count_answer};
use crate::support::postgres;

pub const APPLICATION_NAME: &str = "old cart";
/// Where each service says how often it has done its work.
pub const COUNTERS: &str = "/counters";

/// `cart` holds whole carts, and sends its clients the part that they need.
#[derive(Deserialize, Serialize)]
struct Cart {
    cart_id: Box<str>,
    version: u32,
    updated_at: Box<str>,
    warehouse_id: Box<str>,
    user_id: Box<str>,
    status: Box<str>,
    item_count: u32,
    total: Box<RawValue>,
    delivery: Box<RawValue>,
    #[serde(rename = "items", skip_serializing)]
    _items: Box<RawValue>,
    #[serde(rename = "address", skip_serializing)]
    _address: Box<RawValue>,
    #[serde(rename = "app", skip_serializing)]
    _app: Box<RawValue>,
}

#[derive(Serialize)]
struct List<'a> {
    warehouse_id: &'a str,
    count: usize,
    carts: &'a [Cart],
}

#[derive(Default)]
struct Recent {
    by_warehouse: RwLock<HashMap<Box<str>, Vec<Cart>>>,
    reloads: AtomicU64,
}

async fn reload(client: &tokio_postgres::Client, recent: &Recent) {
    let sql = "SELECT state FROM old_carts WHERE updated_at > now() - interval '2 h'";
    let mut rows = std::pin::pin!(client.query_raw(sql, [0; 0]).await.unwrap());
    let mut fresh = HashMap::<_, Vec<Cart>>::new();
    while let Some(row) = rows.try_next().await.unwrap() {
        let cart: Cart = serde_json::from_str(row.get(0)).unwrap();
        fresh.entry(cart.warehouse_id.clone()).or_default().push(cart);
    }
    for carts in fresh.values_mut() {
        carts.sort_by(|a, b| a.cart_id.cmp(&b.cart_id));
    }
    // Freed once the lock is let go.
    let _old = std::mem::replace(&mut *recent.by_warehouse.write(), fresh);
    recent.reloads.fetch_add(1, Ordering::Relaxed);
}

async fn from_memory(request: HttpRequest, recent: web::Data<Recent>) -> HttpResponse {
    if request.path() == COUNTERS {
        return HttpResponse::Ok().json(&recent.reloads);
    }
    let warehouse_id = request.query_string().trim_start_matches("warehouse_id=");
    let by_warehouse = recent.by_warehouse.read();
    let carts = by_warehouse.get(warehouse_id).map_or(&[][..], Vec::as_slice);
    let count = carts.len();
    if request.path().starts_with("/count") {
        let cents = carts.iter().map(|cart| cents_of(&cart.total)).sum();
        return HttpResponse::Ok().body(count_answer(warehouse_id, count, cents));
    }
    HttpResponse::Ok().json(List {
        warehouse_id,
        count,
        carts,
    })
}

/// `cart` re-reads all recent carts, again and again.
pub fn play_cart(port: u16, postgres_url: &str, reload_every: Duration) {
    let recent = web::Data::new(Recent::default());
    actix::System::new().block_on(async {
        let client = postgres::client(postgres_url).await.unwrap();
        let name = format!("SET application_name = '{APPLICATION_NAME}'");
        client.batch_execute(&name).await.unwrap();
        let mut ticks = tokio::time::interval(reload_every);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        ticks.tick().await;
        reload(&client, &recent).await;

        let shared = recent.clone();
        let app = move || {
            App::new()
                .app_data(shared.clone())
                .default_service(web::to(from_memory))
        };
        actix::spawn(
            HttpServer::new(app)
                .tcp_nodelay(true)
                .bind(("127.0.0.1", port))
                .unwrap()
                .run(),
        );
        loop {
            ticks.tick().await;
            reload(&client, &recent).await;
        }
    });
}

struct ReadThrough {
    upstream: String,
    lifetime: Duration,
    answers: Mutex<LruCache<String, (Instant, Bytes)>>,
    /// Since the last look at them.
    misses: AtomicU64,
    requests: AtomicU64,
}

async fn through_cache(
    request: HttpRequest,
    cache: web::Data<ReadThrough>,
    http: web::Data<reqwest::Client>,
) -> HttpResponse {
    if request.path() == COUNTERS {
        let counters = [&cache.misses, &cache.requests];
        return HttpResponse::Ok().json(counters.map(|counter| counter.swap(0, Ordering::Relaxed)));
    }
    cache.requests.fetch_add(1, Ordering::Relaxed);
    let target = request.uri().path_and_query().unwrap().as_str();
    let cached = cache.answers.lock().get(target).cloned();
    let body = match cached {
        Some((fetched, body)) if fetched.elapsed() < cache.lifetime => body,
        _ => {
            cache.misses.fetch_add(1, Ordering::Relaxed);
            let response = http.get(format!("{}{target}", cache.upstream)).send().await.unwrap();
            let body = response.bytes().await.unwrap();
            cache
                .answers
                .lock()
                .put(target.to_owned(), (Instant::now(), body.clone()));
            body
        }
    };
    HttpResponse::Ok().content_type("application/json").body(body)
}

/// An LRU in front of `cart`, with room for every warehouse.
pub fn play_cache(port: u16, upstream: &str, lifetime: Duration) {
    let cache = web::Data::new(ReadThrough {
        upstream: upstream.to_owned(),
        lifetime,
        answers: LruCache::new(10_000.try_into().unwrap()).into(),
        misses: AtomicU64::default(),
        requests: AtomicU64::default(),
    });
    let app = move || {
        let http = web::Data::new(reqwest::Client::new());
        App::new()
            .app_data(cache.clone())
            .app_data(http)
            .default_service(web::to(through_cache))
    };
    let serve = async {
        HttpServer::new(app)
            .tcp_nodelay(true)
            .bind(("127.0.0.1", port))?
            .run()
            .await
    };
    actix::System::new().block_on(serve).unwrap();
}

//! The design that cart-replica replaces: `cart` pods that re-read all recent carts every two
//! minutes, behind an LRU read-through cache. Both are in Rust, on the same HTTP server.

use std::collections::HashMap;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};
use bytes::Bytes;
use futures_util::TryStreamExt;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::client::{http, mean_latency};
use crate::figures::Figures;
use crate::stage::{Shop, Stage, becomes_ready};
use crate::support::pod::{Client, Reply, example};
use crate::support::process::Process;
use crate::support::proxy::Proxy;
use crate::support::{block_on, eventually, kafka::Topic, port, postgres};
use crate::{backlog, bare};

const RELOAD_EVERY: Duration = Duration::from_secs(120);
const LIFETIME: Duration = Duration::from_secs(10);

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
struct Answer<'a> {
    warehouse_id: &'a str,
    count: usize,
    carts: &'a [Cart],
}

type Recent = RwLock<HashMap<Box<str>, Vec<Cart>>>;

async fn reload(url: &str, recent: &Recent) {
    let client = postgres::client(url).await.unwrap();
    let rows = client
        .query_raw(
            "SELECT state FROM old_carts WHERE updated_at > now() - interval '2 h'",
            [0; 0],
        )
        .await
        .unwrap();
    let (mut rows, mut fresh) = (std::pin::pin!(rows), HashMap::<_, Vec<Cart>>::new());
    while let Some(row) = rows.try_next().await.unwrap() {
        let cart: Cart = serde_json::from_str(row.get(0)).unwrap();
        fresh.entry(cart.warehouse_id.clone()).or_default().push(cart);
    }
    fresh
        .values_mut()
        .for_each(|carts| carts.sort_by(|a, b| a.cart_id.cmp(&b.cart_id)));
    let _old = std::mem::replace(&mut *recent.write(), fresh);
}

async fn from_memory(request: HttpRequest, recent: web::Data<Recent>) -> HttpResponse {
    let (warehouse_id, recent) = (
        request.query_string().trim_start_matches("warehouse_id="),
        recent.read(),
    );
    let carts = recent.get(warehouse_id).map_or(&[][..], Vec::as_slice);
    HttpResponse::Ok().json(Answer {
        warehouse_id,
        count: carts.len(),
        carts,
    })
}

struct ReadThrough {
    upstream: String,
    answers: Mutex<lru::LruCache<String, (Instant, Bytes)>>,
    /// Misses and hits.
    counts: [AtomicU64; 2],
}

async fn through_cache(
    request: HttpRequest,
    cache: web::Data<ReadThrough>,
    http: web::Data<reqwest::Client>,
) -> HttpResponse {
    let query = request.query_string();
    if query.is_empty() {
        return HttpResponse::Ok().json(cache.counts.each_ref().map(|count| count.swap(0, Ordering::Relaxed)));
    }
    let cached = cache
        .answers
        .lock()
        .get(query)
        .filter(|(fetched, _)| fetched.elapsed() < LIFETIME)
        .map(|(_, body)| body.clone());
    cache.counts[usize::from(cached.is_some())].fetch_add(1, Ordering::Relaxed);
    let body = match cached {
        Some(body) => body,
        None => {
            let body = http
                .get(format!("{}?{query}", cache.upstream))
                .send()
                .await
                .unwrap()
                .bytes()
                .await
                .unwrap();
            cache
                .answers
                .lock()
                .put(query.to_owned(), (Instant::now(), body.clone()));
            body
        }
    };
    HttpResponse::Ok().content_type("application/json").body(body)
}

pub fn play(role: &str, port: u16, upstream: &str) {
    let (recent, is_cart) = (web::Data::new(Recent::default()), role == "cart");
    let answers = lru::LruCache::new(10_000.try_into().unwrap()).into();
    let cache = web::Data::new(ReadThrough {
        upstream: upstream.to_owned(),
        answers,
        counts: Default::default(),
    });
    actix::System::new().block_on(async {
        if is_cart {
            reload(upstream, &recent).await;
        }
        let shared = recent.clone();
        let app = move || {
            let app = App::new()
                .app_data(shared.clone())
                .app_data(cache.clone())
                .app_data(web::Data::new(reqwest::Client::new()));
            app.default_service(if is_cart {
                web::to(from_memory)
            } else {
                web::to(through_cache)
            })
        };
        actix::spawn(
            HttpServer::new(app)
                .tcp_nodelay(true)
                .bind(("127.0.0.1", port))
                .unwrap()
                .run(),
        );
        loop {
            tokio::time::sleep(RELOAD_EVERY).await;
            if is_cart {
                reload(upstream, &recent).await;
            }
        }
    });
}

fn start(role: &str, upstream: &str) -> (Process, Client) {
    let client = Client::at(port());
    let mut process = Process::start(Command::new(std::env::current_exe().unwrap()).args([
        "--play",
        role,
        &client.port.to_string(),
        upstream,
    ]));
    assert!(becomes_ready(&mut process, &client));
    (process, client)
}

pub fn measure(stage: &Stage, shop: &Shop, figures: &mut Figures) {
    println!("The old design");
    block_on(async {
        let client = postgres::client(&stage.postgres.url()).await.unwrap();
        let states: Vec<_> = shop.workload.carts.iter().map(|cart| cart.json().1).collect();
        client
            .execute(
                "CREATE TABLE old_carts AS SELECT now() AS updated_at, unnest($1::text[]) AS state",
                &[&states],
            )
            .await
            .unwrap();
    });
    for _ in 0..stage.plan.runs {
        let proxy = Proxy::to(stage.postgres.port);
        let (process, cart) = start("cart", &proxy.url_for(&stage.postgres));
        figures.add(
            "Database traffic for each pod, old design",
            "kB/s",
            proxy.bytes() as f64 / RELOAD_EVERY.as_secs_f64() / 1e3,
        );
        shop.check(&cart);
        figures.add(
            "Memory of cart, old design",
            "MB",
            process.memory_bytes("VmRSS") as f64 / 1e6,
        );
        figures.add("Memory of cart, new design", "MB", new_cart_memory(stage, shop) / 1e6);
    }

    let (_cart, cart) = start("cart", &stage.postgres.url());
    let (_cache, cache) = start("cache", &cart.url("/get/by-warehouse"));
    let requests = http(&shop.workload.paths());
    shop.check(&cache);
    let replica = stage.replica(shop);
    let (pods, _) = backlog::start(&replica, 1);
    shop.check(&pods[0]);
    let ports = [
        cache.port,
        pods[0].port,
        bare::serve(&shop.workload.answer(shop.workload.typical())),
    ];
    mean_latency(ports, &requests, stage.plan.beat * 5);
    cache.get("/");
    for _ in 0..stage.plan.runs {
        let means = mean_latency(ports, &requests, stage.plan.beat * 10);
        for (name, mean) in ["old design", "cart-replica", "bare loop"].into_iter().zip(means) {
            figures.add(&format!("Mean latency, {name}"), "µs", mean);
        }
        let [misses, hits]: [f64; 2] = serde_json::from_value(cache.get("/").json()).unwrap();
        figures.add("Hit rate, old design", "%", 100.0 * hits / (hits + misses));
    }
    stage.sql().run("DROP TABLE old_carts");
}

/// `examples/cart`, after it has taken some changes.
fn new_cart_memory(stage: &Stage, shop: &Shop) -> f64 {
    let (client, topic) = (Client::at(port()), Topic::new(&stage.broker.address(), 1));
    let arguments = [
        &format!("--listen=127.0.0.1:{}", client.port),
        "--brokers",
        &topic.brokers,
        "--topic",
        &topic.name,
    ];
    let process = Process::start(
        example("cart")
            .args(arguments)
            .env("POSTGRES_URL", stage.postgres.url()),
    );
    eventually(|| client.get("/carts/none").having(404));
    let items = vec![serde_json::json!({"sku": "p00001", "quantity": 2, "price_cents": 249}); 6];
    for cart in shop.workload.carts.iter().take(stage.plan.carts / 100) {
        let contents =
            serde_json::json!({"user_id": "u1", "warehouse_id": cart.warehouse, "delivery_cents": 199, "items": items});
        Reply::to(client.request("PUT", &format!("/carts/{}", cart.id)).json(&contents))
            .having(200)
            .unwrap();
    }
    process.memory_bytes("VmRSS") as f64
}

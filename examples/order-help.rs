//! Tells a shopper, once, when delivery has become cheaper than it was when they last looked.
//!
//! It watches only the carts whose shoppers saw a raised price, and takes the prices from `surge`. Whom it
//! has told is kept in memory, so a webhook should use `idempotency_key` to outlast a restart.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::{Context, bail};
use clap::Parser;
use eventsource_stream::Eventsource;
use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{from_str, json};

#[derive(Parser)]
struct Settings {
    #[arg(long, default_value = "http://127.0.0.1:8080")]
    replica: String,
    #[arg(long, env = "REPLICA_TOKEN", hide_env_values = true)]
    token: Option<String>,
    #[arg(long, default_value = "http://127.0.0.1:8082")]
    surge: String,
    /// The price of delivery when there is no surge, in cents
    #[arg(long, default_value_t = 199)]
    base_cents: u32,
    /// Where to POST each notification; without it, they go to standard output
    #[arg(long)]
    webhook: Option<String>,
}

#[derive(Deserialize)]
struct Cart {
    cart_id: String,
    version: u64,
    updated_at: Timestamp,
    warehouse_id: String,
    user_id: String,
    /// The price that the shopper last saw.
    delivery_cents: u32,
}

#[derive(Deserialize)]
struct Snapshot {
    carts: Vec<Cart>,
}

#[derive(Deserialize)]
struct Removal {
    cart_id: String,
}

#[derive(Deserialize)]
struct Progress {
    as_of: Timestamp,
}

#[derive(Deserialize)]
struct Prices {
    as_of: Timestamp,
    stale: bool,
    warehouses: HashMap<String, Price>,
}

#[derive(Deserialize)]
struct Price {
    price_cents: u32,
}

struct Helper {
    settings: Settings,
    http: reqwest::Client,
    /// Each cart whose shopper has been told, with the price that they had seen. It outlasts a stream.
    told: HashSet<(String, u32)>,
}

impl Helper {
    /// Follows one stream until it ends. The next starts with a new snapshot, so nothing is missed.
    async fn follow(&mut self) -> anyhow::Result<()> {
        let url = format!(
            "{}/watch/by-warehouse?delivery_cents.gt={}&fields=version,updated_at,warehouse_id,user_id,delivery_cents",
            self.settings.replica, self.settings.base_cents
        );
        let mut request = self.http.get(url);
        if let Some(token) = &self.settings.token {
            request = request.bearer_auth(token);
        }
        let mut events = request.send().await?.error_for_status()?.bytes_stream().eventsource();
        let (mut carts, mut prices) = (HashMap::new(), None::<Prices>);
        let by_id = |cart: Cart| (cart.cart_id.clone(), cart);
        while let Some(event) = events.try_next().await? {
            match event.event.as_str() {
                "snapshot" => carts.extend(from_str::<Snapshot>(&event.data)?.carts.into_iter().map(by_id)),
                "upsert" => carts.extend([by_id(from_str(&event.data)?)]),
                "remove" => _ = carts.remove(&from_str::<Removal>(&event.data)?.cart_id),
                "progress" => {
                    // Prices wait until the carts are as new as they are, or a shopper whose own
                    // checkout lowered the price would be told of it.
                    let as_of = from_str::<Progress>(&event.data)?.as_of;
                    if let Some(prices) = prices.take_if(|prices| prices.as_of <= as_of) {
                        self.tell_all(&carts, &prices).await?;
                    }
                    if prices.is_none() {
                        prices = self.prices().await.ok().filter(|prices| !prices.stale);
                    }
                }
                _ => {}
            }
        }
        bail!("the stream ended")
    }

    async fn prices(&self) -> reqwest::Result<Prices> {
        self.http
            .get(format!("{}/prices", self.settings.surge))
            .send()
            .await?
            .error_for_status()?
            .json()
            .await
    }

    async fn tell_all(&mut self, carts: &HashMap<String, Cart>, prices: &Prices) -> anyhow::Result<()> {
        self.told
            .retain(|(id, seen)| carts.get(id).is_some_and(|cart| cart.delivery_cents == *seen));
        // A shopper who looked after these prices were set has seen newer ones.
        for cart in carts.values().filter(|cart| cart.updated_at < prices.as_of) {
            let Some(&Price { price_cents }) = prices.warehouses.get(&cart.warehouse_id) else {
                continue;
            };
            let terms = (cart.cart_id.clone(), cart.delivery_cents);
            if price_cents < cart.delivery_cents && !self.told.contains(&terms) {
                self.tell(cart, price_cents).await.context("the webhook failed")?;
                self.told.insert(terms);
            }
        }
        Ok(())
    }

    async fn tell(&self, cart: &Cart, price_cents: u32) -> reqwest::Result<()> {
        let notification = json!({
            "idempotency_key": format!("{}:{}", cart.cart_id, cart.version),
            "user_id": cart.user_id,
            "cart_id": cart.cart_id,
            "was_cents": cart.delivery_cents,
            "now_cents": price_cents,
        });
        match &self.settings.webhook {
            Some(url) => {
                _ = self
                    .http
                    .post(url)
                    .json(&notification)
                    .send()
                    .await?
                    .error_for_status()?;
            }
            None => println!("{notification}"),
        }
        Ok(())
    }
}

#[actix::main]
async fn main() -> anyhow::Result<()> {
    // A live stream says something at least every 5 s.
    let http = reqwest::Client::builder()
        .read_timeout(Duration::from_secs(10))
        .build()?;
    let mut helper = Helper {
        settings: Settings::parse(),
        http,
        told: HashSet::new(),
    };
    let mut last_cause = String::new();
    loop {
        if let Err(error) = helper.follow().await
            && std::mem::replace(&mut last_cause, format!("{error:#}")) != last_cause
        {
            eprintln!("reconnecting: {last_cause}");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

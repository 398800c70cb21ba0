//! Simulated shoppers. They fill carts and check out, and rushes move from warehouse to warehouse.

use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use crate::time::Time;

const WAREHOUSES: [&str; 8] = [
    "riverside",
    "old-town",
    "harbour",
    "university",
    "airport",
    "north-park",
    "market",
    "hillside",
];
/// Each with its SKU, its title and its price in cents.
const PRODUCTS: [(&str, &str, u32); 8] = [
    ("bread", "Rye bread", 249),
    ("milk", "Whole milk", 129),
    ("eggs", "Eggs", 319),
    ("bananas", "Bananas", 179),
    ("cream", "Crème fraîche", 215),
    ("buckwheat", "Buckwheat", 189),
    ("water", "Sparkling water", 85),
    ("chocolate", "Dark chocolate", 275),
];
const ACTIONS_PER_SECOND: f64 = 200.0;
const CROWD: usize = 1000;

struct Shopper {
    number: u32,
    warehouse: &'static str,
    version: u32,
    quantities: [u32; PRODUCTS.len()],
}

impl Shopper {
    /// The cart's id and its whole state.
    fn event(&self, status: &str, now: Time) -> (String, String) {
        let id = format!("c{:06}", self.number);
        let mut items = Vec::new();
        let mut cents = 0;
        for ((sku, title, price), quantity) in PRODUCTS.into_iter().zip(self.quantities) {
            if quantity > 0 {
                items.push(json!({"sku": sku, "title": title, "quantity": quantity, "cents": price}));
                cents += quantity * price;
            }
        }
        let event = format!(
            r#"{{"cart_id":"{id}","version":{},"updated_at":"{now:.3}","warehouse_id":"{}","user_id":"u{}","status":"{status}","total":{}.{:02},"items":{}}}"#,
            self.version,
            self.warehouse,
            self.number % 9973,
            cents / 100,
            cents % 100,
            json!(items)
        );
        (id, event)
    }
}

#[derive(Default)]
pub struct Shoppers {
    rng: Rng,
    shopping: Vec<Shopper>,
    arrivals: u32,
}

impl Shoppers {
    /// The crowd that is there at the start, and one event with a misspelt field, to show a dead letter.
    pub fn arrive(&mut self, now: Time) -> impl Iterator<Item = (String, String)> {
        let mut events: Vec<_> = (0..CROWD).map(|_| self.enter(now)).collect();
        events.push((
            "c0".to_owned(),
            format!(r#"{{"cart_id":"c0","version":1,"updated_at":"{now}","status":"active","warehouseId":"market"}}"#),
        ));
        events.into_iter()
    }

    /// What they do in the next `span`.
    pub fn act(&mut self, now: Time, span: Duration) -> Vec<(String, String)> {
        (0..(ACTIONS_PER_SECOND * span.as_secs_f64()) as usize)
            .map(|_| self.act_once(now))
            .collect()
    }

    fn enter(&mut self, now: Time) -> (String, String) {
        let rush = |nth: usize| (1.25 + (now.seconds() / 25.0 + nth as f64 * 2.4).sin()) / (2.0 + nth as f64 * 0.3);
        let mut draw = self.rng.f64() * (0..WAREHOUSES.len()).map(rush).sum::<f64>();
        let nth = (0..WAREHOUSES.len()).find(|&nth| {
            draw -= rush(nth);
            draw <= 0.0
        });
        self.arrivals += 1;
        self.shopping.push(Shopper {
            number: self.arrivals,
            warehouse: WAREHOUSES[nth.unwrap_or(0)],
            version: 0,
            quantities: Default::default(),
        });
        self.pick(self.shopping.len() - 1, now)
    }

    fn pick(&mut self, at: usize, now: Time) -> (String, String) {
        let shopper = &mut self.shopping[at];
        shopper.version += 1;
        shopper.quantities[self.rng.usize(..PRODUCTS.len())] += 1;
        shopper.event("active", now)
    }

    fn act_once(&mut self, now: Time) -> (String, String) {
        let draw = self.rng.usize(..4 * CROWD);
        if draw < CROWD || self.shopping.is_empty() {
            return self.enter(now);
        }
        let at = self.rng.usize(..self.shopping.len());
        // The larger the crowd, the more of it checks out, which keeps its size steady.
        if draw < CROWD + self.shopping.len() {
            let mut shopper = self.shopping.swap_remove(at);
            shopper.version += 1;
            return shopper.event("checked_out", now);
        }
        self.pick(at, now)
    }
}

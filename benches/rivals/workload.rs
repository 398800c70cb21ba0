//! A seeded stream of cart states, and the model that every contender's answers must equal.
//! A cart has 1 to 12 lines, and the busiest warehouse holds about five times the mean.

use std::time::Duration;

use cart_replica::time::Time;
use fastrand::Rng;
use serde_json::Value;

use crate::support::kafka::Message;

pub const VERSIONS: u32 = 3;
pub const SETTINGS: &str =
    "events.keep = ['user_id', 'status', 'item_count', 'total', 'delivery']\nevents.sum = ['total']";
const PRODUCTS: [&str; 8] = [
    "Oat biscuits",
    "Кефир 2,5%",
    "Pain d'épices",
    "Apricots",
    "Sourdough",
    "Mineral water",
    "Пшено",
    "Figs",
];

#[derive(Clone)]
pub struct Cart {
    pub id: String,
    pub warehouse: String,
    pub version: u32,
    pub updated_at: Time,
    seed: u64,
}

fn money(cents: u32) -> String {
    (f64::from(cents) / 100.0).to_string()
}

pub fn cents_in(money: &Value) -> i64 {
    (money.as_f64().unwrap() * 100.0).round() as i64
}

impl Cart {
    /// What clients need, and the whole event.
    pub fn json(&self) -> (String, String) {
        let rng = &mut Rng::with_seed(self.seed ^ u64::from(self.version) << 32);
        let (mut count, mut total, mut items) = (0, 0, Vec::new());
        for _ in 0..rng.u8(1..=12) {
            let (quantity, cents, title) = (rng.u32(1..=4), rng.u32(49..2000), PRODUCTS[rng.usize(..8)]);
            (count, total) = (count + quantity, total + quantity * cents);
            items.push(format!(
                r#"{{"product_id":"p{:05}","title":"{title}","quantity":{quantity},"price":{}}}"#,
                rng.u32(..50_000),
                money(cents)
            ));
        }
        let Self {
            id,
            warehouse,
            version,
            updated_at,
            ..
        } = self;
        let kept = format!(
            r#"{{"cart_id":"{id}","version":{version},"updated_at":"{updated_at:.3}","warehouse_id":"{warehouse}","user_id":"u{id:.8}","status":"active","item_count":{count},"total":{},"delivery":{{"price":{},"eta_minutes":{}}}"#,
            money(total),
            money([0, 99, 199, 299][rng.usize(..4)]),
            rng.u8(10..=45),
        );
        let event = format!(
            r#"{kept},"items":[{}],"address":{{"street":"{} Sample Crescent","flat":"{}"}},"app":{{"platform":"{}","build":{}}}}}"#,
            items.join(","),
            rng.u8(1..=200),
            rng.u16(1..=300),
            ["ios", "android", "web"][rng.usize(..3)],
            rng.u16(4000..=4200),
        );
        (kept + "}", event)
    }

    pub fn cents(&self) -> i64 {
        cents_in(&self.json().0.parse::<Value>().unwrap()["total"])
    }

    pub fn message(&self) -> Message {
        Message::new(&self.id, self.json().1)
    }
}

pub struct Workload {
    /// Each at its latest version.
    pub carts: Vec<Cart>,
    /// Each warehouse's name, and its carts' places in `carts` in the order of their ids.
    pub warehouses: Vec<(String, Vec<usize>)>,
    /// If it is set, this warehouse takes a fifth of the changes.
    watched: Option<usize>,
    started: Time,
    /// How many changes the carts have had in turn, and how many those of the watched warehouse.
    changed: usize,
    changed_in_watched: usize,
    rng: Rng,
}

impl Workload {
    pub fn new(carts: usize, warehouses: usize) -> Self {
        let rng = &mut Rng::with_seed(1);
        let weights = (1..=warehouses).scan(0.0, |sum, rank| {
            *sum += (rank as f64).powf(-0.3);
            Some(*sum)
        });
        let weights: Vec<f64> = weights.collect();
        let mut warehouses: Vec<_> = (0..warehouses)
            .map(|number| (format!("w{number:04}"), Vec::new()))
            .collect();
        let cart = |place| {
            let draw = rng.f64() * weights[weights.len() - 1];
            let (warehouse, members) = &mut warehouses[weights.partition_point(|&weight| weight < draw)];
            members.push(place);
            let id = format!(
                "{:08x}-{:04x}-4{:03x}-{:04x}-{:012x}",
                rng.u32(..),
                rng.u16(..),
                rng.u16(..1 << 12),
                rng.u16(0x8000..0xc000),
                rng.u64(..1 << 48)
            );
            Cart {
                id,
                warehouse: warehouse.clone(),
                version: 0,
                updated_at: Time(0),
                seed: rng.u64(..),
            }
        };
        let carts: Vec<_> = (0..carts).map(cart).collect();
        warehouses
            .iter_mut()
            .for_each(|(_, members)| members.sort_by_key(|&place| &carts[place].id));
        let mut workload = Self {
            carts,
            warehouses,
            started: Time::system() - Duration::from_secs(600),
            watched: None,
            changed: 0,
            changed_in_watched: 0,
            rng: Rng::with_seed(2),
        };
        let last: Vec<_> = workload
            .backlog()
            .skip(workload.events() - workload.carts.len())
            .collect();
        last.into_iter().for_each(|(place, cart)| workload.carts[place] = cart);
        workload
    }

    pub fn events(&self) -> usize {
        self.carts.len() * VERSIONS as usize
    }

    /// Every cart at version 1, then every cart at version 2 in another order, and so on, over ten minutes.
    pub fn backlog(&self) -> impl Iterator<Item = (usize, Cart)> {
        let step = Duration::from_secs(600) / self.events() as u32;
        let order = (1..=VERSIONS).flat_map(|version| {
            let mut places: Vec<_> = (0..self.carts.len()).collect();
            Rng::with_seed(version.into()).shuffle(&mut places);
            places.into_iter().map(move |place| (place, version))
        });
        (0..).zip(order).map(move |(nth, (place, version))| {
            (
                place,
                Cart {
                    version,
                    updated_at: self.started + step * nth,
                    ..self.carts[place].clone()
                },
            )
        })
    }

    /// Returns the name of the warehouse that is watched from now on.
    pub fn watch_one(&mut self) -> String {
        let last = *self.watched.insert(self.warehouses.len() - 1);
        self.warehouses[last].0.clone()
    }

    /// Raises the version of the next cart in turn.
    pub fn change(&mut self, at: Time) -> &Cart {
        let place = match self.watched.filter(|_| self.rng.u8(..5) == 0) {
            Some(warehouse) => {
                let members = &self.warehouses[warehouse].1;
                self.changed_in_watched += 1;
                members[self.changed_in_watched % members.len()]
            }
            None => {
                self.changed += 1;
                self.changed % self.carts.len()
            }
        };
        let cart = &mut self.carts[place];
        (cart.version, cart.updated_at) = (cart.version + 1, at);
        cart
    }

    pub fn kept_in(&self, warehouse: usize) -> Vec<String> {
        self.warehouses[warehouse]
            .1
            .iter()
            .map(|&place| self.carts[place].json().0)
            .collect()
    }

    pub fn answer(&self, warehouse: usize) -> String {
        let carts = self.kept_in(warehouse);
        format!(
            r#"{{"warehouse_id":"{}","count":{},"carts":[{}]}}"#,
            self.warehouses[warehouse].0,
            carts.len(),
            carts.join(",")
        )
    }

    /// The sum of its carts' totals.
    pub fn cents_in(&self, warehouse: usize) -> i64 {
        let members = &self.warehouses[warehouse].1;
        members.iter().map(|&place| self.carts[place].cents()).sum()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.warehouses.iter().map(|(name, _)| name.as_str())
    }

    /// The warehouse whose size is nearest to 200 carts.
    pub fn typical(&self) -> usize {
        (0..self.warehouses.len())
            .min_by_key(|&warehouse| self.warehouses[warehouse].1.len().abs_diff(200))
            .unwrap()
    }

    pub fn kept_bytes(&self) -> f64 {
        self.carts.iter().map(|cart| cart.json().0.len()).sum::<usize>() as f64
    }
}

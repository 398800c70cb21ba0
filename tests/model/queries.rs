//! Random carts and random queries, and the answers that the manual promises. It shares nothing with the product:
//! a cart is a struct, and each answer walks all of them.

use std::collections::{BTreeMap, BTreeSet};

use cart_replica::time::Time;
use fastrand::Rng;
use serde_json::{Value, json};

use super::seconds;

pub const SETTINGS: &str = "
    events.sum = ['total', 'items.quantity']
    indexes = { sku = ['warehouse_id', 'items.sku'], warehouse = 'warehouse_id' }";
/// Each index's parameters, in the order of the rules.
const KEYS: [&[&str]; 2] = [&["warehouse_id", "items_sku"], &["warehouse_id"]];
/// Some are the start of others. No cart has the last.
const VALUES: [&[&str]; 2] = [&["w", "w1", "x", "y"], &["s", "s1", "s2", "t", "u"]];

pub struct Cart {
    pub id: String,
    version: i64,
    time: Time,
    warehouse: Option<&'static str>,
    total: Option<i64>,
    items: Vec<(&'static str, i64)>,
    note: String,
}

fn held_value(rng: &mut Rng, place: usize) -> &'static str {
    VALUES[place][rng.usize(..VALUES[place].len() - 1)]
}

impl Cart {
    pub fn random(rng: &mut Rng, id: String, version: i64, time: Time, note_bytes: usize) -> Self {
        Self {
            id,
            version,
            time,
            warehouse: (rng.u8(..10) > 0).then(|| held_value(rng, 0)),
            total: (rng.u8(..5) > 0).then(|| rng.i64(-2..12)),
            items: (0..rng.u8(..5)).map(|_| (held_value(rng, 1), rng.i64(1..12))).collect(),
            note: "x".repeat(rng.usize(..=note_bytes)),
        }
    }

    pub fn json(&self) -> Value {
        let items: Value = self
            .items
            .iter()
            .map(|(sku, quantity)| json!({"sku": sku, "quantity": quantity}))
            .collect();
        // Some producers quote their numbers.
        let total = self.total.map(|total| {
            if total % 2 == 0 {
                json!(total)
            } else {
                json!(total.to_string())
            }
        });
        json!({
            "cart_id": self.id, "version": self.version, "updated_at": self.time.millis(),
            "warehouse_id": self.warehouse, "total": total, "items": items, "note": self.note,
        })
    }

    fn keys(&self, index: usize) -> BTreeSet<Vec<&'static str>> {
        let Some(warehouse) = self.warehouse else {
            return BTreeSet::new();
        };
        match KEYS[index].len() {
            1 => BTreeSet::from([vec![warehouse]]),
            _ => self.items.iter().map(|&(sku, _)| vec![warehouse, sku]).collect(),
        }
    }

    /// A field's values as text that sorts as they do.
    fn sortable(&self, field: &str) -> Vec<String> {
        match field {
            "total" => self.total.map(sortable).into_iter().collect(),
            "updated_at" => vec![sortable(self.time.millis())],
            "items.quantity" => self.items.iter().map(|&(_, quantity)| sortable(quantity)).collect(),
            _ => self.items.iter().map(|(sku, _)| sku.to_string()).collect(),
        }
    }
}

fn sortable(number: i64) -> String {
    format!("{:020}", number + 100)
}

struct Condition {
    field: &'static str,
    operator: &'static str,
    /// Each as it is written, and as it sorts.
    operands: Vec<(String, String)>,
}

impl Condition {
    fn random(rng: &mut Rng, field: &'static str, now: Time) -> Self {
        let operator = rng.choice(["eq", "ne", "gt", "ge", "lt", "le", "in"]).unwrap();
        let count = if operator == "in" { rng.u8(1..5) } else { 1 };
        let operand = |_| match (field, rng.i64(0..12)) {
            ("items.sku", _) => {
                let sku = held_value(rng, 1);
                (sku.to_owned(), sku.to_owned())
            }
            ("updated_at", age) => {
                let time = now - seconds(age as u64 * 30);
                (time.to_string(), sortable(time.millis()))
            }
            (_, number) => (
                format!("{number}{}", rng.choice(["", ".0", "e0"]).unwrap()),
                sortable(number),
            ),
        };
        let operands = (0..count).map(operand).collect();
        Self {
            field,
            operator,
            operands,
        }
    }

    fn passes(&self, cart: &Cart) -> bool {
        let values = cart.sortable(self.field);
        let passes = |value: &String| {
            self.operands.iter().any(|(_, operand)| match self.operator {
                "ne" => value != operand,
                "gt" => value > operand,
                "ge" => value >= operand,
                "lt" => value < operand,
                "le" => value <= operand,
                _ => value == operand,
            })
        };
        values.iter().any(passes) || (values.is_empty() && self.operator == "ne")
    }
}

/// The times that an answer goes by.
#[derive(Clone, Copy)]
pub struct Moment {
    pub now: Time,
    pub as_of: Time,
    pub window_seconds: u64,
}

pub struct Query {
    pub index: usize,
    /// For each key that is given: whether with `.in`, and its values.
    keys: Vec<(bool, BTreeSet<&'static str>)>,
    conditions: Vec<Condition>,
    within: Option<u64>,
    idle: Option<u64>,
    has_fields: bool,
    limit: Option<usize>,
    pub after: Option<String>,
}

impl Query {
    /// `route` is `get`, `count` or `watch`.
    pub fn random(rng: &mut Rng, route: &str, now: Time) -> Self {
        let index = rng.usize(..KEYS.len());
        let given = if route == "get" {
            KEYS[index].len()
        } else {
            rng.usize(..=KEYS[index].len())
        };
        let key = |place: usize| {
            let count = rng.u8(1..4);
            let values = (0..count).map(|_| *rng.choice(VALUES[place]).unwrap()).collect();
            (count > 1, values)
        };
        let keys = (0..given).map(key).collect();
        let mut conditions = Vec::new();
        for field in ["total", "items.sku", "items.quantity", "updated_at"] {
            conditions.extend((rng.u8(..5) == 0).then(|| Condition::random(rng, field, now)));
        }
        Self {
            index,
            keys,
            conditions,
            within: (rng.u8(..3) == 0).then(|| rng.u64(200..500)),
            idle: (rng.u8(..3) == 0).then(|| rng.u64(..200)),
            has_fields: route != "count" && rng.bool(),
            limit: (route == "get" && rng.bool()).then(|| rng.usize(1..12)),
            after: (route == "get" && rng.u8(..3) == 0).then(|| format!("c{}", rng.u8(..60))),
        }
    }

    pub fn text(&self) -> String {
        let mut parameters = Vec::new();
        for (name, (is_list, values)) in KEYS[self.index].iter().zip(&self.keys) {
            let ending = if *is_list { ".in" } else { "" };
            parameters.extend(values.iter().rev().map(|value| format!("{name}{ending}={value}")));
        }
        for Condition {
            field,
            operator,
            operands,
        } in &self.conditions
        {
            parameters.extend(
                operands
                    .iter()
                    .map(|(written, _)| format!("{field}.{operator}={written}")),
            );
        }
        parameters.extend(self.within.map(|within| format!("within={within}s")));
        parameters.extend(self.idle.map(|idle| format!("idle={idle}s")));
        parameters.extend(self.has_fields.then(|| "fields=items.sku,version".to_owned()));
        parameters.extend(self.limit.map(|limit| format!("limit={limit}")));
        parameters.extend(self.after.as_ref().map(|after| format!("after={after}")));
        parameters.join("&")
    }

    fn passes(&self, cart: &Cart, moment: Moment) -> bool {
        let is_recent = cart.time >= moment.now - seconds(self.within.unwrap_or(moment.window_seconds));
        let is_idle = self.idle.is_none_or(|idle| cart.time <= moment.as_of - seconds(idle));
        is_recent && is_idle && self.conditions.iter().all(|condition| condition.passes(cart))
    }

    fn names_all_keys(&self) -> bool {
        self.keys.len() == KEYS[self.index].len()
    }

    fn groups<'a>(
        &self,
        carts: &'a BTreeMap<String, Cart>,
        moment: Moment,
    ) -> BTreeMap<Vec<&'static str>, Vec<&'a Cart>> {
        let mut groups = BTreeMap::new();
        if self.names_all_keys() {
            let mut keys = vec![Vec::new()];
            for (_, values) in &self.keys {
                keys = keys
                    .iter()
                    .flat_map(|start| values.iter().map(|value| [&start[..], &[*value]].concat()))
                    .collect();
            }
            groups.extend(keys.into_iter().map(|key| (key, Vec::new())));
        }
        for cart in carts.values().filter(|cart| self.passes(cart, moment)) {
            for key in cart.keys(self.index) {
                if self
                    .keys
                    .iter()
                    .zip(&key)
                    .all(|((_, values), value)| values.contains(value))
                {
                    groups.entry(key).or_default().push(cart);
                }
            }
        }
        groups
    }

    fn show(&self, cart: &Cart) -> Value {
        if !self.has_fields {
            return cart.json();
        }
        let items: Value = cart.items.iter().map(|(sku, _)| json!({"sku": sku})).collect();
        json!({"cart_id": cart.id, "version": cart.version, "items": items})
    }

    fn answer(
        &self,
        groups: BTreeMap<Vec<&str>, Vec<&Cart>>,
        name: &str,
        content: impl Fn(&[&str], &[&Cart]) -> Value,
    ) -> Value {
        let mut shown = Vec::new();
        for (key, carts) in groups {
            let mut group: Value = KEYS[self.index].iter().copied().zip(key.iter().copied()).collect();
            group["count"] = json!(carts.len());
            group[name] = content(&key, &carts);
            shown.push(group);
        }
        match self.names_all_keys() && self.keys.iter().all(|(is_list, _)| !is_list) {
            true => shown.remove(0),
            false => json!({"groups": shown}),
        }
    }

    pub fn count(&self, carts: &BTreeMap<String, Cart>, moment: Moment) -> Value {
        self.answer(self.groups(carts, moment), "sum", |key, carts| {
            let lines = carts.iter().flat_map(|cart| &cart.items);
            let own_lines = lines.filter(|(sku, _)| key.get(1).is_none_or(|wanted| sku == wanted));
            json!({
                "items.quantity": own_lines.map(|(_, quantity)| quantity).sum::<i64>(),
                "total": carts.iter().filter_map(|cart| cart.total).sum::<i64>(),
            })
        })
    }

    pub fn get(&self, carts: &BTreeMap<String, Cart>, moment: Moment) -> Value {
        let mut page: Vec<String> = self.watched(carts, moment).into_keys().collect();
        page.retain(|id| Some(id) > self.after.as_ref());
        let has_more = self.limit.is_some_and(|limit| page.len() > limit);
        page.truncate(self.limit.unwrap_or(usize::MAX));
        let mut answer = self.answer(self.groups(carts, moment), "carts", |_, carts| {
            carts
                .iter()
                .filter(|cart| page.contains(&cart.id))
                .map(|cart| self.show(cart))
                .collect()
        });
        if has_more {
            answer["next"] = json!(page.last());
        }
        answer
    }

    /// The data of a watch's snapshots.
    pub fn snapshots(&self, carts: &BTreeMap<String, Cart>, moment: Moment) -> Vec<Value> {
        let answer = self.get(carts, moment);
        answer["groups"].as_array().cloned().unwrap_or(vec![answer])
    }

    /// What a watcher holds, by id.
    pub fn watched(&self, carts: &BTreeMap<String, Cart>, moment: Moment) -> BTreeMap<String, Value> {
        let members = self.groups(carts, moment).into_values().flatten();
        members.map(|cart| (cart.id.clone(), self.show(cart))).collect()
    }
}

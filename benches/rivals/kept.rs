//! The part of a cart that clients need, as the rivals that are written in Rust read and write it.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

#[derive(Deserialize, Serialize)]
pub struct Kept {
    pub cart_id: Box<str>,
    pub version: u32,
    updated_at: Box<str>,
    pub warehouse_id: Box<str>,
    user_id: Box<str>,
    status: Box<str>,
    item_count: u32,
    pub total: Box<RawValue>,
    delivery: Box<RawValue>,
}

pub fn cents_of(money: &RawValue) -> i64 {
    (money.get().parse::<f64>().unwrap() * 100.0).round() as i64
}

pub fn count_answer(warehouse: &str, count: usize, cents: i64) -> String {
    let total = format!("{}.{:02}", cents / 100, cents % 100);
    format!(r#"{{"warehouse_id":"{warehouse}","count":{count},"sum":{{"total":{total}}}}}"#)
}

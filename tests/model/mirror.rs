//! The state that applying a `/watch` stream gives.

use std::collections::BTreeMap;

use serde_json::Value;

/// Carts by id, kept as a client would. It checks what a stream promises.
#[derive(Default)]
pub struct Mirror {
    pub carts: BTreeMap<String, Value>,
    versions: BTreeMap<String, i64>,
    /// Whether the carts' versions may start again. Even then, a cart must be removed first.
    pub allows_restarts: bool,
    /// Whether the index goes through an array, so that a cart may be in several snapshots.
    pub allows_several_groups: bool,
    /// Until `synced`, a `remove` may name any cart.
    is_resuming: bool,
}

impl Mirror {
    pub fn apply(&mut self, name: &str, data: Value) {
        match name {
            "snapshot" => {
                for cart in data["carts"].as_array().unwrap() {
                    assert!(
                        self.allows_several_groups || !self.carts.contains_key(cart["cart_id"].as_str().unwrap()),
                        "{cart} is in two groups"
                    );
                    self.apply("upsert", cart.clone());
                }
            }
            "upsert" => {
                let (id, version) = (
                    data["cart_id"].as_str().unwrap().to_owned(),
                    data["version"].as_i64().unwrap(),
                );
                assert!(
                    self.versions.insert(id.clone(), version) <= Some(version),
                    "{data} went back"
                );
                self.carts.insert(id, data);
            }
            "remove" => {
                if self.allows_restarts {
                    self.versions.remove(data["cart_id"].as_str().unwrap());
                }
                assert!(
                    self.carts.remove(data["cart_id"].as_str().unwrap()).is_some() || self.is_resuming,
                    "{data} was never there"
                );
            }
            "resumed" | "synced" => self.is_resuming = name == "resumed",
            _ => assert!(["progress", "end"].contains(&name)),
        }
    }
}

//! What has been sent about each cart and when it was acknowledged, which every answer is held to.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use cart_replica::time::Time;
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::Value;

use super::{cart, deleted};
use crate::model::WAREHOUSES;
use crate::support::kafka::Message;

/// One thing said about a cart. Its place in the cart's history is its version.
#[derive(Clone)]
pub(super) struct Step {
    /// `None` is a null value.
    pub json: Option<String>,
    /// `None` is a removal.
    pub warehouse: Option<&'static str>,
    pub acknowledged: Option<Time>,
    /// Until the original is worked, nothing tells such a copy from a state that brings the cart back.
    is_copied_after_null: bool,
}

pub(super) struct History {
    pub id: String,
    /// `None` if the cart comes by POST.
    pub partition: Option<i32>,
    /// Step 0 stands for the time before the cart existed.
    pub steps: Vec<Step>,
}

impl History {
    pub fn extend(&mut self, rng: &mut Rng) -> usize {
        let (version, warehouse) = (self.steps.len(), WAREHOUSES[rng.usize(..WAREHOUSES.len())]);
        let stays = self.steps[version - 1]
            .warehouse
            .filter(|_| rng.u8(..4) > 0)
            .unwrap_or(warehouse);
        let (json, warehouse) = match rng.u8(..10) {
            0 if self.partition.is_some() => (None, None),
            0 | 1 => (Some(deleted(&self.id, version as i64)), None),
            _ => (Some(cart(&self.id, version as i64, stays)), Some(stays)),
        };
        self.steps.push(Step {
            json,
            warehouse,
            acknowledged: None,
            is_copied_after_null: false,
        });
        version
    }

    /// A new step that has a version, and so outranks all before it even if those are lost.
    pub fn extend_with_version(&mut self, rng: &mut Rng) -> usize {
        loop {
            let step = self.extend(rng);
            if self.steps[step].json.is_some() {
                return step;
            }
            self.steps.pop();
        }
    }

    pub fn message(&self, step: usize) -> Message {
        Message {
            partition: self.partition,
            value: self.steps[step].json.clone().map(Into::into),
            ..Message::null(&self.id)
        }
    }

    /// A new step, or now and then an old state again, as a producer's retry would send it.
    pub fn next_to_send(&mut self, rng: &mut Rng) -> usize {
        let old = rng.usize(..self.steps.len());
        if rng.u8(..5) == 0 && self.steps[old].json.is_some() {
            self.steps[old].is_copied_after_null = self.steps[old..].iter().any(|step| step.json.is_none());
            old
        } else {
            self.extend(rng)
        }
    }
}

#[derive(Default)]
pub(super) struct Record {
    pub carts: Mutex<Vec<History>>,
    /// Odd while the database is going back in time, which may lose posted events and lower versions.
    pub rewinds: AtomicU64,
    /// When the last rewind ended.
    pub rewound_at: Mutex<Time>,
    /// Odd while there may be a hole. At any other time, one is a false alarm.
    pub holes: AtomicU64,
    /// Since when the replica has had all that it takes to know that nothing can be read.
    pub garbled_at: Mutex<Option<Time>>,
    pub stop_publishing: AtomicBool,
    pub stop_posting: AtomicBool,
    pub stop_reading: AtomicBool,
    pub events: AtomicU64,
    pub answers: AtomicU64,
    pub resumes: AtomicU64,
}

impl Record {
    pub fn add_carts(&self, partition: Option<i32>) {
        let mut carts = self.carts.lock();
        for number in carts.len()..carts.len() + 20 {
            let before = Step {
                json: None,
                warehouse: None,
                acknowledged: Some(Time::MIN),
                is_copied_after_null: false,
            };
            carts.push(History {
                id: format!("c{number}"),
                partition,
                steps: vec![before],
            });
        }
    }

    pub fn acknowledge(&self, cart: usize, step: usize) {
        self.carts.lock()[cart].steps[step]
            .acknowledged
            .get_or_insert_with(Time::system);
        self.events.fetch_add(1, SeqCst);
    }

    /// Holds a warehouse's answer to the record. `floors` are the steps that this pod has shown.
    pub fn check(
        &self,
        warehouse: &str,
        carts: &[Value],
        as_of: Time,
        floors: &mut HashMap<usize, usize>,
        posts_count: bool,
    ) {
        let knows_of_losses = self.garbled_at.lock().is_some_and(|time| time < as_of);
        assert!(
            !knows_of_losses,
            "broken promise: a 200 as of {as_of}, when every event is refused"
        );
        let mut shown: HashMap<_, _> = carts
            .iter()
            .map(|cart| (cart["cart_id"].as_str().unwrap(), cart))
            .collect();
        for (number, History { id, partition, steps }) in self.carts.lock().iter().enumerate() {
            let counts = partition.is_some() || posts_count;
            let promised = steps
                .iter()
                .rposition(|step| counts && step.acknowledged.is_some_and(|time| time < as_of))
                .unwrap_or(0);
            let seen = floors.get(&number).copied().unwrap_or(0);
            let least = promised.max(seen);
            let cart = shown.remove(id.as_str());
            let step = match cart {
                Some(cart) => Some(cart["version"].as_u64().unwrap() as usize).filter(|&step| {
                    let sent = steps
                        .get(step)
                        .filter(|step| step.warehouse == Some(warehouse))
                        .and_then(|step| step.json.as_ref());
                    let is_as_sent = sent.is_some_and(|sent| serde_json::from_str::<Value>(sent).unwrap() == *cart);
                    is_as_sent && (step >= least || (step > promised && steps[step].is_copied_after_null))
                }),
                None => (least..steps.len()).find(|&step| steps[step].warehouse != Some(warehouse)),
            };
            let broken = || {
                panic!(
                    "broken promise: as of {as_of}, {id} had reached step {promised} and the pod had shown step {seen}, but {warehouse} has {cart:?}"
                )
            };
            floors.insert(number, step.unwrap_or_else(broken).max(least));
        }
        assert!(shown.is_empty(), "broken promise: nobody sent {shown:?}");
        self.answers.fetch_add(1, SeqCst);
    }
}

//! A real schema registry.

use std::process::Command;
use std::sync::LazyLock;

use parking_lot::{Mutex, MutexGuard};
use reqwest::blocking::Client;

use super::process::Process;
use super::{ROOT, eventually, port};

/// The registry for all tests. Each has its own subjects.
pub fn shared_registry() -> &'static str {
    static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::start);
    &REGISTRY.url
}

/// Hold it while registering. Apicurio fails one of two requests that bring the same content at once.
pub fn turn_to_register() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock()
}

pub fn web() -> Client {
    Client::builder().no_proxy().build().unwrap()
}

struct Registry {
    url: String,
    _process: Process,
}

impl Registry {
    fn start() -> Self {
        let port = port();
        let process = Process::start(Command::new(format!("{ROOT}/scripts/registry")).arg(port.to_string()));
        let url = format!("http://127.0.0.1:{port}/apis/ccompat/v6");
        eventually(|| web().get(format!("{url}/subjects")).send()?.error_for_status());
        Self { url, _process: process }
    }
}

/// Returns the five bytes that start a record with this schema.
pub fn register(subject: &str, schema_type: &str, schema: &str) -> Vec<u8> {
    let _turn = turn_to_register();
    let request = web().post(format!("{}/subjects/{subject}/versions", shared_registry()));
    let reply = request
        .json(&serde_json::json!({"schemaType": schema_type, "schema": schema}))
        .send();
    let reply: serde_json::Value = reply.unwrap().json().unwrap();
    let id = reply["id"].as_i64().unwrap_or_else(|| panic!("{reply}"));
    [&[0][..], &i32::try_from(id).unwrap().to_be_bytes()].concat()
}

//! Headless Chromium, driven through chromedriver.

use std::process::Command;

use base64::Engine;
use serde_json::{Value, json};

use crate::support::pod::{Client, Reply};
use crate::support::process::Process;
use crate::support::{ROOT, eventually, port};

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";

pub struct Browser {
    driver: Client,
    session: String,
    _process: Process,
    _scratch: tempfile::TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let (driver, scratch) = (Client::at(port()), tempfile::tempdir().unwrap());
        let process = Process::start(
            Command::new("chromedriver")
                .arg(format!("--port={}", driver.port))
                .env("TMPDIR", scratch.path()),
        );
        eventually(|| driver.get("/status").having(200));
        let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
        let mut arguments: Vec<_> = quiet
            .split(' ')
            .chain([
                "--hide-scrollbars",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            ])
            .collect();
        // Chromium's sandbox refuses to run as root.
        arguments.extend(nix::unistd::Uid::effective().is_root().then_some("--no-sandbox"));
        let wanted = json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": arguments}}}});
        let created = Reply::to(driver.request("POST", "/session").json(&wanted))
            .having(200)
            .unwrap()
            .json();
        Self {
            driver,
            session: created["value"]["sessionId"].as_str().unwrap().to_owned(),
            _process: process,
            _scratch: scratch,
        }
    }

    fn command(&self, path: &str, body: &Value) -> Value {
        let request = self
            .driver
            .request("POST", &format!("/session/{}/{path}", self.session))
            .json(body);
        Reply::to(request).having(200).unwrap().json()["value"].take()
    }

    fn devtools(&self, command: &str, parameters: &Value) -> Value {
        self.command("goog/cdp/execute", &json!({"cmd": command, "params": parameters}))
    }

    pub fn open(&self, url: &str) {
        self.command("url", &json!({"url": url}));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.command(
            "execute/sync",
            &json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    pub fn reload(&self) {
        self.command("refresh", &json!({}));
    }

    /// Later commands go to it.
    pub fn open_window(&self, url: &str) {
        let window = self.command("window/new", &json!({"type": "window"}));
        self.command("window", &json!({"handle": window["handle"]}));
        self.open(url);
    }

    /// The path of the commands for it.
    fn element(&self, selector: &str) -> String {
        let found = self.command("element", &json!({"using": "css selector", "value": selector}));
        format!(
            "element/{}",
            found.as_object().unwrap().values().next().unwrap().as_str().unwrap()
        )
    }

    /// Types into a field, in place of what it has.
    pub fn fill(&self, selector: &str, text: &str) {
        let element = self.element(selector);
        self.command(&format!("{element}/clear"), &json!({}));
        self.command(&format!("{element}/value"), &json!({"text": text}));
    }

    pub fn submit(&self, selector: &str, text: &str) {
        self.fill(selector, &format!("{text}{ENTER}"));
    }

    pub fn click(&self, selector: &str) {
        self.command(&format!("{}/click", self.element(selector)), &json!({}));
    }

    pub fn tap(&self, selector: &str) {
        let middle = self.evaluate(&format!(
            "(e => (e.scrollIntoView({{block: 'end'}}), e = e.getBoundingClientRect(), {{x: e.x + e.width / 2, y: e.y + e.height / 2}}))
             (document.querySelector(`{selector}`))"
        ));
        for (kind, points) in [("touchStart", json!([middle])), ("touchEnd", json!([]))] {
            self.devtools(
                "Input.dispatchTouchEvent",
                &json!({"type": kind, "touchPoints": points}),
            );
        }
    }

    /// For whatever has the focus.
    pub fn press(&self, key: &str) {
        let strokes = ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        self.command(
            "actions",
            &json!({"actions": [{"type": "key", "id": "keys", "actions": strokes}]}),
        );
    }

    /// The text of each element that the selector finds.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let texts = self.evaluate(&format!(
            "[...document.querySelectorAll(`{selector}`)].map(e => e.textContent)"
        ));
        serde_json::from_value(texts).unwrap()
    }

    /// Waits until the element is visible and has all of the words.
    #[track_caller]
    pub fn shows(&self, selector: &str, words: &[&str]) {
        eventually(|| {
            let text = self.evaluate(&format!(
                "(e => e?.checkVisibility() ? e.innerText : '')(document.querySelector(`{selector}`))"
            ));
            if words.iter().all(|word| text.as_str().unwrap().contains(word)) {
                Ok(())
            } else {
                Err(text)
            }
        });
    }

    pub fn emulate(&self, width: u32, height: u32, scheme: &str) {
        self.devtools(
            "Emulation.setDeviceMetricsOverride",
            &json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}),
        );
        self.devtools(
            "Emulation.setEmulatedMedia",
            &json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    /// Saves target/screenshots/NAME.png, for a person to look at.
    pub fn screenshot(&self, name: &str) {
        let picture = self.devtools("Page.captureScreenshot", &json!({}));
        std::fs::create_dir_all(format!("{ROOT}/target/screenshots")).unwrap();
        let bytes = base64::prelude::BASE64_STANDARD
            .decode(picture["data"].as_str().unwrap())
            .unwrap();
        std::fs::write(format!("{ROOT}/target/screenshots/{name}.png"), bytes).unwrap();
    }
}

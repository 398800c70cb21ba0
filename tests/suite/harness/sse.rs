//! A `/watch` stream.

use std::io::{BufRead, BufReader, Lines, Read};
use std::time::Duration;

use serde_json::Value;

use crate::model::Mirror;
use crate::support::pod::Client;

pub struct Stream(Lines<BufReader<Box<dyn Read>>>);

impl Stream {
    pub fn try_open(client: &Client, path: &str, patience: Duration) -> Option<Self> {
        let response = client
            .request("GET", path)
            .timeout(patience)
            .send()
            .ok()?
            .error_for_status()
            .ok()?;
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Some(Self::of(Box::new(response)))
    }

    pub fn of(text: Box<dyn Read>) -> Self {
        Self(BufReader::new(text).lines())
    }

    /// Whether nothing follows, not even an error.
    pub fn ends_cleanly(mut self) -> bool {
        self.0.next().is_none()
    }

    pub fn open(client: &Client, path: &str) -> Self {
        Self::try_open(client, path, crate::model::seconds(90)).unwrap()
    }

    /// The next event that is not `progress`.
    pub fn change(&mut self) -> (String, Value) {
        self.find(|(name, _)| name != "progress").expect("the stream ended")
    }
}

impl Iterator for Stream {
    type Item = (String, Value);

    fn next(&mut self) -> Option<(String, Value)> {
        let name = self.0.next()?.ok()?.strip_prefix("event: ").unwrap().to_owned();
        let mut data = Vec::new();
        loop {
            match self.0.next()?.ok()?.as_str() {
                "" => return Some((name, serde_json::from_str(&data.join("\n")).unwrap())),
                line => data.push(line.strip_prefix("data: ").unwrap().to_owned()),
            }
        }
    }
}

/// A client that keeps its carts and its cursor from one stream to the next.
pub struct Watcher {
    pub mirror: Mirror,
    path: String,
    cursor: String,
}

impl Watcher {
    /// `path` must have a `?`.
    pub fn new(path: &str) -> Self {
        Self {
            mirror: Mirror::default(),
            path: path.to_owned(),
            cursor: String::new(),
        }
    }

    pub fn next_path(&self) -> String {
        format!("{}&resume={}", self.path, self.cursor)
    }

    /// `is_first` of its stream.
    pub fn apply(&mut self, name: &str, data: &Value, is_first: bool) {
        if is_first && name != "resumed" {
            self.cursor.clear();
            self.mirror = Mirror::default();
            self.mirror.allows_several_groups = true;
            self.mirror.allows_restarts = true;
        }
        if name == "progress" {
            self.cursor = data["cursor"].as_str().unwrap().to_owned();
        }
        self.mirror.apply(name, data.clone());
    }

    /// Reads a stream up to its first cursor, and returns the names of the events before that.
    pub fn visit(&mut self, client: &Client) -> Vec<String> {
        let mut names = Vec::new();
        for (name, data) in Stream::open(client, &format!("{}&max_staleness=0s", self.next_path())) {
            self.apply(&name, &data, names.is_empty());
            if name == "progress" {
                return names;
            }
            names.push(name);
        }
        panic!("the stream ended after {names:?}");
    }
}

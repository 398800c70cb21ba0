//! A `/watch` stream.

use std::io::{BufRead, BufReader, Lines, Read};
use std::time::Duration;

use serde_json::Value;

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

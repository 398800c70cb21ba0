//! A `/watch` stream.

use std::io::{BufRead, BufReader, Lines};
use std::time::Duration;

use serde_json::Value;

use crate::support::pod::Client;

pub struct Stream(Lines<BufReader<reqwest::blocking::Response>>);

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
        Some(Self(BufReader::new(response).lines()))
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
        let [name, data, blank] = [(); 3].map(|()| self.0.next()?.ok());
        assert_eq!(blank?, "");
        Some((
            name?.strip_prefix("event: ").unwrap().to_owned(),
            serde_json::from_str(data?.strip_prefix("data: ").unwrap()).unwrap(),
        ))
    }
}

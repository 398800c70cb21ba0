//! The upstreams' addresses, which of them is in use, and Postgres's time as they tell it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::{Client, RequestBuilder, Url};

use super::Error;
use super::terms::{CLOCK_PATH, ClockReading, FOLLOW_PATH, Greeting, Terms};
use crate::cache::relay::{PROTOCOL, Times};
use crate::cache::{Arrival, Freshness};
use crate::secrets::{Files, Renew, Renewed, WrongSetting};
use crate::time::{Clock, Time};
use crate::web;
use crate::wire::Problem;

pub const TIMEKEEPING_EVERY: Duration = Duration::from_secs(5);
const SMALL_REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
/// Two machines' clocks run apart by less than one part in this many.
const DRIFT: u32 = 2000;

/// Where to follow.
#[derive(Clone, Default)]
pub struct Settings {
    /// Pods or followers, or one address that balances them.
    pub urls: Vec<String>,
    /// A read token.
    pub token: Option<String>,
    pub token_file: Option<PathBuf>,
    /// A PEM file with the certificates to trust in place of the system's.
    pub ca: Option<PathBuf>,
}

/// The token, and clients that trust the right certificates.
struct Access {
    token: Option<String>,
    /// It keeps no connection, so a balancer chooses anew for each stream.
    for_streams: Client,
    for_clock: Client,
}

impl Access {
    fn new(settings: &Settings, files: &mut Files) -> Result<Self, WrongSetting> {
        let token = files.secret(
            "upstream.token",
            settings.token.as_deref(),
            settings.token_file.as_deref(),
        )?;
        let token = token.map(|token| token.trim().to_owned());
        if !token.as_deref().is_none_or(web::is_token) {
            return Err(WrongSetting::new(
                "upstream.token",
                "it must be one token of visible ASCII",
            ));
        }
        let ca = settings.ca.as_deref().map(|path| files.note(path));
        let client = |kept_connections| {
            let builder = web::builder(ca)?.pool_max_idle_per_host(kept_connections);
            builder.build().map_err(|error| web::cause(&error))
        };
        let wrong_ca = |fault: String| WrongSetting::new("upstream.ca", fault);
        Ok(Self {
            token,
            for_streams: client(0).map_err(wrong_ca)?,
            for_clock: client(1).map_err(wrong_ca)?,
        })
    }
}

/// Postgres's time was no later than the reading at some moment after `asked`.
#[derive(Clone, Copy)]
struct Sample {
    reading: ClockReading,
    asked: Instant,
}

pub struct Link {
    urls: Vec<Url>,
    access: Arc<Renewed<Access>>,
    /// Counts up from a random start, so that followers spread over a list.
    turn: AtomicUsize,
    sample: Mutex<Option<Sample>>,
    /// For the window.
    pub clock: Arc<Clock>,
}

impl Link {
    pub fn new(settings: Settings) -> Result<Self, WrongSetting> {
        let urls: Result<Vec<Url>, String> = settings.urls.iter().map(|url| web::url(url)).collect();
        let urls = urls.map_err(|fault| WrongSetting::new("upstream.url", fault))?;
        let has_credentials = |url: &Url| !url.username().is_empty() || url.password().is_some();
        if urls.is_empty() || urls.iter().any(has_credentials) {
            let fault = "it must be one address or more, with no user or password: a token goes in `upstream.token`";
            return Err(WrongSetting::new("upstream.url", fault));
        }
        Ok(Self {
            turn: fastrand::usize(..urls.len()).into(),
            urls,
            access: Renewed::new("[upstream]", move |files| Access::new(&settings, files))?,
            sample: Mutex::default(),
            clock: Arc::default(),
        })
    }

    pub fn secrets(&self) -> Arc<dyn Renew> {
        self.access.clone()
    }

    /// The one in use, or being tried.
    pub fn url(&self) -> &str {
        let url = &self.urls[self.turn.load(Ordering::Relaxed) % self.urls.len()];
        url.as_str().trim_end_matches('/')
    }

    /// `fault` follows the upstream's name in a sentence.
    pub(super) fn error(&self, fault: impl Into<String>) -> Error {
        Error::Unavailable {
            url: self.url().to_owned(),
            fault: fault.into(),
        }
    }

    /// To the next address.
    pub fn move_on(&self) {
        self.turn.fetch_add(1, Ordering::Relaxed);
    }

    fn get(&self, path: &str, request: Option<&str>) -> RequestBuilder {
        let access = self.access.get();
        let client = if path == CLOCK_PATH {
            &access.for_clock
        } else {
            &access.for_streams
        };
        let query = request.map_or(String::new(), |request| format!("?request={request}"));
        let builder = client.get(format!("{}{path}{query}", self.url()));
        match &access.token {
            Some(token) => builder.bearer_auth(token),
            None => builder,
        }
    }

    pub(super) fn stream(&self, request: &str) -> RequestBuilder {
        self.get(FOLLOW_PATH, Some(request))
    }

    pub(super) fn refusal(&self, status: u16, body: &[u8]) -> Error {
        let detail =
            serde_json::from_slice(body).map_or(String::new(), |problem: Problem| format!(": {:.500}", problem.detail));
        let hint = match status {
            401 | 403 => "; `upstream.token` must be one of its read tokens",
            _ => "",
        };
        self.error(format!("answers {status}{detail}{hint}"))
    }

    async fn fetch(&self, request: RequestBuilder) -> Result<Vec<u8>, Error> {
        let outcome = web::fetch(request.timeout(SMALL_REQUEST_TIMEOUT)).await;
        let (status, body) = outcome.map_err(|fault| self.error(fault))?;
        if status.is_success() {
            Ok(body)
        } else {
            Err(self.refusal(status.as_u16(), &body))
        }
    }

    pub(super) fn read_greeting(&self, line: &[u8]) -> Result<Greeting, Error> {
        let greeting = serde_json::from_slice(line)
            .ok()
            .filter(|greeting: &Greeting| greeting.protocol == PROTOCOL);
        greeting.ok_or_else(|| self.error("is not a cart-replica whose stream this release can read"))
    }

    /// After a failure, the next call tries the next upstream.
    pub async fn terms(&self) -> Result<Terms, Error> {
        let body = self.fetch(self.get(FOLLOW_PATH, None)).await;
        let greeting = body.and_then(|body| self.read_greeting(&body));
        greeting.map(|greeting| greeting.terms).inspect_err(|_| self.move_on())
    }

    /// Asks for the time. With `hurries`, the upstream also makes haste to a later as-of time.
    pub async fn keep_time(&self, hurries: bool) -> Result<(), Error> {
        let asked = Instant::now();
        let body = self.fetch(self.get(CLOCK_PATH, hurries.then_some("hurry"))).await?;
        let reading: ClockReading = serde_json::from_slice(&body).map_err(|_| self.error("does not tell the time"))?;
        if self
            .sample
            .lock()
            .is_some_and(|known| known.reading.epoch == reading.epoch)
        {
            self.set_time(reading, asked);
        }
        Ok(())
    }

    pub(super) fn set_time(&self, reading: ClockReading, asked: Instant) {
        *self.sample.lock() = Some(Sample { reading, asked });
        self.clock.set(reading.now, asked);
    }

    /// A frame may have lain in a buffer for any time, so its own `now` is only the least that it can be.
    pub(super) fn arrival(&self, times: Times) -> Arrival {
        let received = Instant::now();
        let by_sample = self.sample.lock().map_or(Time::MIN, |Sample { reading, asked }| {
            let since = received - asked;
            reading.now + since + since / DRIFT
        });
        let freshness = |as_of| Freshness::new(as_of, times.now.max(by_sample), received);
        Arrival {
            read: freshness(times.read),
            freshness: times.as_of.map(freshness),
        }
    }
}

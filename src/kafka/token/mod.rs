//! Tokens for SASL's OAUTHBEARER. librdkafka would fetch them with libcurl, or ask for them only while it is
//! polled. So each client has a thread that hands them in.

mod source;

use std::ffi::{CString, c_char};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::bindings as c;
use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR;

use self::source::{Source, Token};
pub use self::source::{TokenCommand, is_token_property};
use super::settings::Settings;
use super::sign_in::{Credentials, wrong_property};
use crate::secrets::WrongSetting;
use crate::time::Time;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// No token is fetched sooner after the last, whether that worked or not.
const MIN_BETWEEN_FETCHES: Duration = Duration::from_secs(2);
const SHARE_OF_LIFE_BEFORE_RENEWAL: f64 = 0.7;

struct Fetched {
    outcome: Result<Token, String>,
    at: Instant,
}

impl Fetched {
    fn is_due(&self) -> bool {
        let life = self.outcome.as_ref().map_or(Duration::ZERO, |token| token.life);
        self.at.elapsed() >= life.mul_f64(SHARE_OF_LIFE_BEFORE_RENEWAL).max(MIN_BETWEEN_FETCHES)
    }
}

/// All of a process's clients share one token.
pub struct Tokens {
    source: Source,
    /// Names and values in turn.
    extensions: Vec<CString>,
    latest: Mutex<Option<Arc<Fetched>>>,
}

impl Tokens {
    /// `None` if the settings need none.
    pub fn of(settings: &Credentials) -> Result<Option<Self>, WrongSetting> {
        let Some(source) = Source::of(settings)? else {
            return Ok(None);
        };
        let name = "sasl.oauthbearer.extensions";
        let extensions = extensions(settings.properties.get(name).map_or("", String::as_str));
        let fault = "it must be pairs such as logicalCluster=lkc-1, with commas between them";
        Ok(Some(Self {
            source,
            extensions: extensions.ok_or_else(|| wrong_property(name, fault))?,
            latest: Mutex::default(),
        }))
    }

    /// Blocks.
    fn current(&self) -> Arc<Fetched> {
        let mut latest = self.latest.lock();
        if let Some(fetched) = latest.as_ref().filter(|fetched| !fetched.is_due()) {
            return fetched.clone();
        }
        let at = Instant::now();
        let outcome = self.source.fetch();
        // A failure's pause counts from its end, and a token's life from before it was asked for.
        let at = if outcome.is_ok() { at } else { Instant::now() };
        latest.insert(Arc::new(Fetched { outcome, at })).clone()
    }

    /// A failure leaves the client the token that it has, and reaches it as an error.
    fn hand_in(&self, client: &Client<impl ClientContext>, fetched: &Fetched) {
        let outcome = fetched.outcome.as_ref().map_err(String::clone);
        if let Err(fault) = outcome.and_then(|token| self.set(client, token, fetched.at)) {
            let fault = CString::new(fault.replace('\0', "")).unwrap_or_default();
            // SAFETY: the client is alive, and the text is copied.
            unsafe { c::rd_kafka_oauthbearer_set_token_failure(client.native_ptr(), fault.as_ptr()) };
        }
    }

    fn set(&self, client: &Client<impl ClientContext>, token: &Token, fetched_at: Instant) -> Result<(), String> {
        let value = CString::new(token.value.as_str()).map_err(|_| "the token holds a NUL")?;
        let expires = Time::system() + token.life - fetched_at.elapsed();
        let mut extensions: Vec<*const c_char> = self.extensions.iter().map(|text| text.as_ptr()).collect();
        let mut fault = [0_u8; 256];
        // SAFETY: the client is alive, each pointer has the length that comes with it, and all is copied.
        let code = unsafe {
            c::rd_kafka_oauthbearer_set_token(
                client.native_ptr(),
                value.as_ptr(),
                expires.millis(),
                c"cart-replica".as_ptr(),
                extensions.as_mut_ptr(),
                extensions.len(),
                fault.as_mut_ptr().cast(),
                fault.len(),
            )
        };
        match code {
            NO_ERROR => Ok(()),
            _ => Err(String::from_utf8_lossy(&fault).into_owned()),
        }
    }
}

fn extensions(pairs: &str) -> Option<Vec<CString>> {
    let mut texts = Vec::new();
    for pair in pairs.split(',').filter(|pair| !pair.trim().is_empty()) {
        let (name, value) = pair.split_once('=')?;
        texts.extend([CString::new(name.trim()).ok()?, CString::new(value.trim()).ok()?]);
    }
    Some(texts)
}

/// Keeps the client in tokens for as long as it lives, if the settings need any.
pub(super) fn keep_signed_in<C: ConsumerContext + 'static>(settings: &Settings, client: &Arc<BaseConsumer<C>>) {
    let Some(tokens) = settings.sign_in.get().tokens.clone() else {
        return;
    };
    let client = Arc::downgrade(client);
    std::thread::spawn(move || {
        let mut handed_in = None;
        while client.strong_count() > 0 {
            let fetched = tokens.current();
            if let Some(client) = client.upgrade().filter(|_| handed_in != Some(fetched.at)) {
                tokens.hand_in(client.client(), &fetched);
                handed_in = Some(fetched.at);
            }
            std::thread::sleep(LOOK_EVERY);
        }
    });
}

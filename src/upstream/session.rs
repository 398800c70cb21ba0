//! One stream from one upstream.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use reqwest::Response;
use tokio::time::timeout;

use super::Error;
use super::link::Link;
use super::terms::{Terms, request_to_text};
use crate::cache::relay::{Frame, Request, Times};
use crate::cache::{Arrival, Cache, Edit, Horizon, Loaded, Loader, Update};
use crate::holes::Holes;
use crate::query::Subject;
use crate::web;

/// A frozen upstream still takes connections.
const MAX_WAIT_FOR_HEAD: Duration = Duration::from_secs(5);
/// An upstream says something every second.
const MAX_SILENCE: Duration = Duration::from_secs(3);
/// One that has not read the store for this long may be cut off, so another is tried. The same again at most is added as jitter.
const PATIENCE_MILLIS: u64 = 4000;
/// The same state looks a little fresher upstream, by the time that its frames take.
const MIN_GAIN: Duration = Duration::from_millis(500);
const MAX_GREETING_BYTES: usize = 1 << 20;

/// What to do to the cache.
pub enum Step {
    Replace(Loaded, Arrival, Holes),
    Update(Update, Option<Arrival>),
}

/// The bytes of the stream.
struct Incoming {
    link: Arc<Link>,
    response: Response,
    received: BytesMut,
}

impl Incoming {
    async fn receive(&mut self) -> Result<(), Error> {
        let chunk = timeout(MAX_SILENCE, self.response.chunk()).await;
        let chunk = chunk.map_err(|_| self.link.error("has gone silent"))?;
        let chunk = chunk.map_err(|error| self.link.error(web::failed(error)))?;
        self.received
            .extend_from_slice(&chunk.ok_or_else(|| self.link.error("has ended the stream"))?);
        Ok(())
    }

    async fn line(&mut self) -> Result<BytesMut, Error> {
        loop {
            match memchr::memchr(b'\n', &self.received) {
                Some(end) => return Ok(self.received.split_to(end + 1)),
                None if self.received.len() > MAX_GREETING_BYTES => return Ok(self.received.split()),
                None => self.receive().await?,
            }
        }
    }

    async fn frame(&mut self) -> Result<Frame, Error> {
        loop {
            match Frame::take(&mut self.received) {
                Ok(Some(frame)) => return Ok(frame),
                Ok(None) => self.receive().await?,
                Err(_) => return Err(self.link.error("has sent a frame that cannot be read")),
            }
        }
    }
}

pub struct Session {
    incoming: Incoming,
    /// While a full load is under way.
    loading: Option<(Loader, Horizon)>,
    /// When the opening ended.
    opened: Option<Instant>,
    patience: Duration,
}

impl Session {
    /// With `resumes`, it goes on from what the cache has, if the upstream can. After any failure, of this or of the
    /// session, the next one is with the next upstream.
    pub async fn open(
        link: &Arc<Link>,
        terms: &Terms,
        subject: Option<Subject>,
        cache: &Cache,
        resumes: bool,
    ) -> Result<Self, Error> {
        let known = cache.cursor().zip(cache.standing()).filter(|_| resumes);
        let request = Request {
            subject,
            known: known.map(|(cursor, standing)| (cursor, standing.toward)),
        };
        let session = Self::try_open(link, terms, &request, cache).await;
        session.inspect_err(|error| {
            if !matches!(error, Error::OtherTerms(_)) {
                link.move_on();
            }
        })
    }

    async fn try_open(link: &Arc<Link>, terms: &Terms, request: &Request, cache: &Cache) -> Result<Self, Error> {
        let asked = Instant::now();
        let response = timeout(MAX_WAIT_FOR_HEAD, link.stream(&request_to_text(request)).send()).await;
        let response = response.map_err(|_| link.error("does not answer in time"))?;
        let mut incoming = Incoming {
            link: link.clone(),
            response: response.map_err(|error| link.error(web::failed(error)))?,
            received: BytesMut::new(),
        };
        let status = incoming.response.status();
        if !status.is_success() {
            _ = incoming.receive().await;
            return Err(link.refusal(status.as_u16(), &incoming.received));
        }
        let greeting = link.read_greeting(&incoming.line().await?)?;
        if greeting.terms != *terms {
            return Err(Error::OtherTerms(greeting.terms.into()));
        }
        let loading = match incoming.frame().await? {
            Frame::Load { times, .. } if request.known.is_some() && !is_fresher(times, cache) => {
                return Err(link.error("has a state that is no fresher than this one"));
            }
            Frame::Load { kept, horizon, .. } => {
                Some((Loader::new(Arc::new(terms.rules()), Arc::new(kept), cache), horizon))
            }
            _ => None,
        };
        link.set_time(greeting.clock, asked);
        Ok(Self {
            incoming,
            loading,
            opened: None,
            patience: Duration::from_millis(fastrand::u64(PATIENCE_MILLIS..2 * PATIENCE_MILLIS)),
        })
    }

    /// False from when the step that ends a full load has been given, and for a resume.
    pub fn is_loading(&self) -> bool {
        self.loading.is_some()
    }

    /// Takes one frame, which need not give a step.
    pub async fn next(&mut self, cache: &Cache) -> Result<Option<Step>, Error> {
        let step = self.try_next(cache).await;
        step.inspect_err(|_| self.incoming.link.move_on())
    }

    async fn try_next(&mut self, cache: &Cache) -> Result<Option<Step>, Error> {
        let is_cut_off = || {
            cache
                .standing()
                .is_none_or(|standing| standing.read.age() > self.patience)
        };
        if self.opened.is_some_and(|opened| opened.elapsed() > self.patience) && is_cut_off() {
            return Err(self.incoming.link.error("has not read the store lately"));
        }
        let Frame::Update(update, times) = self.incoming.frame().await? else {
            return Ok(None);
        };
        let arrival = times.map(|times| self.incoming.link.arrival(times));
        if arrival.is_some() {
            self.opened.get_or_insert_with(Instant::now);
        }
        let Some((mut loader, horizon)) = self.loading.take() else {
            return Ok(Some(Step::Update(update, arrival)));
        };
        update
            .departures
            .into_iter()
            .for_each(|departure| loader.add_departure(departure));
        for edit in &update.edits {
            if let Edit::Upsert(stamp, cart) = edit {
                loader.add(cart, *stamp);
            }
        }
        let Some(arrival) = arrival else {
            self.loading = Some((loader, horizon));
            return Ok(None);
        };
        Ok(Some(Step::Replace(
            loader.finish(update.toward, horizon),
            arrival,
            update.holes,
        )))
    }
}

/// An upstream of another epoch may be one that has yet to hear of the cache's. Ages compare where clocks may not.
fn is_fresher(times: Times, cache: &Cache) -> bool {
    let age = times.now.since(times.read);
    let has_as_of = times.as_of.is_some();
    cache
        .standing()
        .is_none_or(|own| has_as_of && age + MIN_GAIN < own.read.age())
}

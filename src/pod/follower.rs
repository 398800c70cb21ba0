//! A follower's wiring.
//!
//! ```text
//! upstream ─► follower ─► cache writer ─► views ─► HTTP
//! ```
//!
//! The routes and the cache are made for one set of terms. When the upstream has others, a new *generation* of both
//! loads beside the old one, and then takes over the listener.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use actix::{Arbiter, ArbiterHandle};
use actix_web::dev::ServerHandle;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::front::{Front, cores, listen};
use super::running::{DRAIN, drain_after, finish_requests};
use crate::actors::messages::ShuttingDown;
use crate::actors::{CacheMailboxes, CacheWriter, Follower, Timekeeper};
use crate::back_off::back_off;
use crate::cache::Cache;
use crate::config::Config;
use crate::http::Api;
use crate::metrics::Metrics;
use crate::runtime::{self, Child, Mailbox, Signal, Supervisor};
use crate::upstream::{Link, Terms};

/// As a rule the first generation has its terms, and need not be replaced. Connections wait in the listener meanwhile.
const MAX_WAIT_FOR_TERMS: Duration = Duration::from_secs(1);
const LONGEST_BETWEEN_GENERATIONS: Duration = Duration::from_secs(5);
const MAX_LAG_OF_SUCCESSOR: Duration = Duration::from_millis(200);

/// What the generations share.
pub struct Following {
    pub address: SocketAddr,
    config: Config,
    link: Arc<Link>,
    listener: TcpListener,
    cache_thread: ArbiterHandle,
    metrics: Arc<Metrics>,
}

struct Generation {
    front: Front,
    api: Api,
    other_terms: watch::Receiver<Option<Terms>>,
    cache_writer: Mailbox<ShuttingDown>,
    /// They stop when it is dropped.
    _actors: [Child; 3],
}

impl Following {
    pub fn listen(config: Config, link: Arc<Link>) -> anyhow::Result<Self> {
        let (listener, address) = listen(&config)?;
        Ok(Self {
            address,
            config,
            link,
            listener,
            cache_thread: runtime::new_thread(),
            metrics: Arc::default(),
        })
    }

    /// Serves until the signal comes. Until an upstream answers, it keeps trying and is not ready.
    pub async fn run(self, signal: impl Future<Output = Signal>) -> anyhow::Result<()> {
        let mut signal = std::pin::pin!(signal);
        let terms = timeout(MAX_WAIT_FOR_TERMS, self.link.terms()).await;
        let mut current = self.generation(terms.ok().and_then(Result::ok))?;
        let mut server = self.serve(&current)?;
        loop {
            let next = tokio::select! {
                next = self.successor(&mut current) => next?,
                signal = &mut signal => {
                    tracing::info!("stopping");
                    let drain = drain_after(signal, &current.front.readiness);
                    current.stop(server, drain).await;
                    return Ok(());
                }
            };
            let old_server = std::mem::replace(&mut server, self.serve(&next)?);
            old_server.pause().await;
            actix::spawn(std::mem::replace(&mut current, next).stop(old_server, DRAIN));
        }
    }

    /// Returns once an upstream has other terms, and a generation for those is fit to take over. Meanwhile the current
    /// one goes on with any upstream that suits it.
    async fn successor(&self, current: &mut Generation) -> anyhow::Result<Generation> {
        let mut attempts = 0;
        loop {
            let terms = other_terms(&mut current.other_terms).await;
            tracing::info!("taking an upstream's rules");
            let mut next = self.generation(Some(terms))?;
            tokio::select! {
                () = is_as_fresh(&next.front.cache, &current.front.cache) => return Ok(next),
                // In a rollout, upstreams differ.
                _ = other_terms(&mut next.other_terms) => drop(next),
            }
            sleep(back_off(attempts, LONGEST_BETWEEN_GENERATIONS)).await;
            attempts += 1;
        }
    }

    fn generation(&self, terms: Option<Terms>) -> anyhow::Result<Generation> {
        let config = match &terms {
            Some(terms) => self.config.with_terms(terms)?,
            None => self.config.clone(),
        };
        let (supervisor, _) = Supervisor::new(self.metrics.supervisor.clone(), |_| false);
        let (front, cache) = Front::new(
            config,
            self.link.clock.clone(),
            supervisor.clone(),
            self.metrics.clone(),
        );
        let follower = supervisor.actor::<Follower>();
        let timekeeper = supervisor.actor::<Timekeeper>();
        let cache_writer = supervisor.actor::<CacheWriter>();
        let api = Api {
            knows_routes: terms.is_some(),
            ..front.api(&cache_writer, vec![timekeeper.mailbox()], None)
        };

        let (tell_terms, other_terms) = watch::channel(None);
        let job = Follower {
            link: self.link.clone(),
            terms,
            other_terms: tell_terms,
            cache: front.cache.clone(),
            cache_writer: CacheMailboxes {
                replace: cache_writer.mailbox(),
                apply: cache_writer.mailbox(),
            },
            metrics: self.metrics.refresher.clone(),
        };
        let link = self.link.clone();
        Ok(Generation {
            cache_writer: cache_writer.mailbox(),
            _actors: [
                follower.start(&self.cache_thread, job),
                timekeeper.start(&Arbiter::current(), Timekeeper { link }),
                cache_writer.start(&self.cache_thread, front.cache_writer(cache)),
            ],
            front,
            api,
            other_terms,
        })
    }

    fn serve(&self, generation: &Generation) -> anyhow::Result<ServerHandle> {
        let server = generation.api.clone().serve(self.listener.try_clone()?, cores())?;
        let handle = server.handle();
        actix::spawn(server);
        Ok(handle)
    }
}

/// The next that the follower tells of.
async fn other_terms(told: &mut watch::Receiver<Option<Terms>>) -> Terms {
    let terms = told.changed().await.ok().and_then(|()| told.borrow().clone());
    match terms {
        Some(terms) => terms,
        None => std::future::pending().await,
    }
}

/// Returns once `next` is loaded, and has read the store about as lately as `current`.
async fn is_as_fresh(next: &Cache, current: &Cache) {
    let age = |cache: &Cache| cache.standing().map(|standing| standing.read.age());
    let will_do = |_: &()| {
        age(next).is_some_and(|next| age(current).is_none_or(|current| next <= current + MAX_LAG_OF_SUCCESSOR))
    };
    _ = next.refreshes().wait_for(will_do).await;
}

impl Generation {
    async fn stop(self, server: ServerHandle, drain: Duration) {
        self.front.readiness.start_draining();
        finish_requests(&server, &self.cache_writer, drain).await;
    }
}

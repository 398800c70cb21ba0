//! The settings, checked and ready to use.

use std::path::Path;
use std::sync::Arc;

use tokio::runtime::Handle;

use super::auth::Auth;
use super::certificate::{Certificate, certificate};
use super::check::{check_catalog, check_holes, check_http, check_kafka, check_postgres, check_rules, ensure};
use super::error::Error;
use super::sections::{self, Cache, Http, Log, Store, Written};
use super::source;
use crate::catalog::Catalog;
use crate::event::{Decoder, Rules};
use crate::holes::{self, Judge};
use crate::kafka;
use crate::postgres::{self, Access, Database, Purpose};
use crate::secrets::Renew;
use crate::upstream::{self, Link, Terms};

/// `[upstream]`, checked.
#[derive(Clone)]
pub struct Upstream {
    pub link: Arc<Link>,
    /// If not, `cache.max_staleness` is the upstream's.
    has_own_bound: bool,
}

#[derive(Clone)]
pub struct Config {
    pub http: Http,
    /// `None` for plain HTTP.
    pub certificate: Option<Certificate>,
    pub auth: Auth,
    /// Only for a follower.
    pub upstream: Option<Upstream>,
    /// `check` works without it.
    postgres: Option<postgres::Settings>,
    /// `None` if events come by POST alone.
    pub kafka: Option<kafka::Settings>,
    pub decoder: Arc<Decoder>,
    pub catalog: Catalog,
    pub cache: Cache,
    pub store: Store,
    pub holes: holes::Settings,
    pub log: Log,
}

impl Config {
    /// Reads the file, if one is given, and the environment over it.
    pub fn load(file: Option<&Path>) -> Result<Self, Error> {
        Self::load_with(file, [])
    }

    /// The same, with further variables over the environment.
    pub fn load_with(file: Option<&Path>, more: impl IntoIterator<Item = (String, String)>) -> Result<Self, Error> {
        let text = file.map(source::read).transpose()?.unwrap_or_default();
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let environment = std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value)));
        Self::parse(&text, environment.chain(more))
    }

    pub fn parse(toml: &str, environment: impl IntoIterator<Item = (String, String)>) -> Result<Self, Error> {
        Self::check(source::parse(toml, environment)?)
    }

    fn check(written: Written) -> Result<Self, Error> {
        let auth = Auth::new(written.auth)?;
        check_http(&written.http, &auth)?;
        let outlasts_window = written.store.retention >= written.cache.window;
        ensure(outlasts_window, "store.retention", "it must be at least `cache.window`")?;

        let mut rules = written.events;
        if !written.indexes.is_empty() {
            rules.indexes = written.indexes;
        }
        check_rules(&rules, &written.http.list_name)?;
        check_holes(&written.holes, &rules)?;
        let catalog = check_catalog(&written.registry, &rules)?;
        let decoder = Decoder::new(rules).map_err(|wrong| Error::new(wrong.setting, wrong.fault))?;
        Ok(Self {
            decoder: Arc::new(decoder),
            upstream: written.upstream.map(check_upstream).transpose()?,
            postgres: check_postgres(written.postgres)?,
            kafka: check_kafka(written.kafka)?,
            catalog,
            certificate: certificate(&written.http)?,
            http: written.http,
            auth,
            cache: written.cache,
            store: written.store,
            holes: written.holes,
            log: written.log,
        })
    }

    /// What only making the clients shows, such as a certificate that cannot be read. Connects to nothing.
    pub fn check_clients(&self) -> Result<(), Error> {
        if let Some(settings) = &self.kafka {
            settings.sign_in.get().check()?;
        }
        if self.postgres.is_some() {
            self.database(Access::Tool, Handle::current())?;
        }
        Ok(())
    }

    /// All that comes from files, but for what a [`Database`] has.
    pub fn secrets(&self) -> Vec<Arc<dyn Renew>> {
        let mut secrets: Vec<Arc<dyn Renew>> = vec![self.auth.read.clone(), self.auth.write.clone()];
        secrets.extend(self.certificate.clone().map(|certificate| certificate as _));
        secrets.extend(self.upstream.as_ref().map(|upstream| upstream.link.secrets()));
        secrets.extend(self.kafka.as_ref().map(|kafka| kafka.sign_in.clone() as _));
        secrets.extend(self.catalog.secrets());
        secrets
    }

    /// What a follower of this pod takes from it.
    pub fn terms(&self) -> Terms {
        Terms::new(
            self.rules(),
            &self.http.list_name,
            self.cache.window,
            self.cache.max_staleness,
        )
    }

    /// A follower's, with what it takes from its upstream.
    pub fn with_terms(&self, terms: &Terms) -> Result<Self, Error> {
        let mut config = self.clone();
        let decoder = Decoder::new(terms.rules()).map_err(|wrong| Error::new(wrong.setting, wrong.fault))?;
        config.decoder = Arc::new(decoder);
        config.http.list_name.clone_from(&terms.list_name);
        config.cache.window = terms.window;
        if !self.upstream.as_ref().is_some_and(|upstream| upstream.has_own_bound) {
            config.cache.max_staleness = terms.max_staleness;
        }
        Ok(config)
    }

    pub fn rules(&self) -> &Rules {
        self.decoder.rules()
    }

    pub fn judge(&self) -> Judge {
        Judge::new(&self.holes, self.rules())
    }

    pub fn topic(&self) -> Option<&str> {
        self.kafka.as_ref().map(|kafka| kafka.topic.as_str())
    }

    /// `driver` is where the connections' I/O runs.
    pub fn database(&self, access: Access, driver: Handle) -> Result<Database, Error> {
        if self.upstream.is_some() {
            return Err(Error::new(
                "upstream",
                "a follower has no database: run this with a pod's settings",
            ));
        }
        let Some(settings) = &self.postgres else {
            let fault = "it is required: give it in the file, or as CART_REPLICA_POSTGRES__URL";
            return Err(Error::new("postgres.url", fault));
        };
        let purpose = Purpose {
            access,
            decoder: self.decoder.clone(),
            catalog: self.catalog.fingerprint().map(u64::cast_signed),
            topic: self.topic().map(str::to_owned),
            retention: self.store.retention,
        };
        Ok(Database::new(settings, purpose, driver)?)
    }
}

fn check_upstream(written: sections::Upstream) -> Result<Upstream, Error> {
    let settings = upstream::Settings {
        urls: written.url,
        token: written.token,
        token_file: written.token_file,
        ca: written.ca,
    };
    let link = Link::new(settings)?;
    Ok(Upstream {
        link: Arc::new(link),
        has_own_bound: written.has_own_bound,
    })
}

//! A mirror's settings.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::keeper::{Keeper, State};
use super::{Error, Mirror};
use crate::query::MAX_FOLLOWED_KEYS;
use crate::upstream::{Link, Settings};

/// Describes a [`Mirror`].
#[derive(Clone)]
#[must_use]
pub struct Builder {
    upstream: Settings,
    pub(super) only: Option<(String, Vec<String>)>,
    pub(super) max_staleness: Option<Duration>,
}

impl Builder {
    pub(super) fn new(urls: Vec<String>) -> Self {
        Self {
            upstream: Settings {
                urls,
                ..Settings::default()
            },
            only: None,
            max_staleness: None,
        }
    }

    /// One of the upstream's read tokens.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.upstream.token = Some(token.into());
        self
    }

    /// A PEM file with the certificates to trust in place of the system's.
    pub fn ca(mut self, path: impl Into<PathBuf>) -> Self {
        self.upstream.ca = Some(path.into());
        self
    }

    /// Follows only the index's groups that have one of these values in its first field.
    ///
    /// A question must then name such a value, in that index or in one that adds further fields to it. Any other is
    /// an error.
    pub fn only(mut self, index: impl Into<String>, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.only = Some((index.into(), values.into_iter().map(Into::into).collect()));
        self
    }

    /// The oldest state to answer from. By default it is the upstream's `cache.max_staleness`. A healthy mirror is up
    /// to a second behind, and a question never waits.
    pub fn max_staleness(mut self, bound: Duration) -> Self {
        self.max_staleness = Some(bound);
        self
    }

    /// Starts the mirror's thread, and returns at once. That keeps trying until an upstream answers.
    pub fn start(self) -> Result<Mirror, Error> {
        if self
            .only
            .as_ref()
            .is_some_and(|(_, values)| !(1..=MAX_FOLLOWED_KEYS).contains(&values.len()))
        {
            return Err(Error::Wrong(format!(
                "`only` takes from 1 to {MAX_FOLLOWED_KEYS} values"
            )));
        }
        let link = Arc::new(Link::new(self.upstream.clone()).map_err(Error::wrong)?);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(Error::wrong)?;
        let (sender, state) = watch::channel(State::default());
        let keeper = Keeper::new(self, link, sender);
        let thread = std::thread::Builder::new().name("cart-mirror".to_owned());
        thread
            .spawn(move || runtime.block_on(keeper.run()))
            .map_err(Error::wrong)?;
        Ok(Mirror { state })
    }
}

//! The active carts in your own process, kept up to date from pods or followers.
//!
//! A [`Mirror`] answers as the HTTP API does, with no request. Like a pod, it gives an [`Error`] rather than an answer
//! that is stale or known to lack carts. It has a thread of its own, and works with any async runtime or none.
//!
//! ```no_run
//! use cart_replica::mirror::Mirror;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let mirror = Mirror::following(["http://cart-replica"])
//!     .token("a read token")
//!     .only("warehouse", ["w1", "w2"])
//!     .start()?;
//! mirror.ready().await;
//!
//! let answer = mirror.count("warehouse", &[("warehouse_id", "w1"), ("within", "15m")])?;
//! println!("{} carts as of {}", answer.value.count, answer.as_of);
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

mod answers;
mod builder;
mod changes;
mod error;
mod keeper;
mod replica;

use std::sync::Arc;

pub use answers::{Answer, Count, Counts};
pub use builder::Builder;
pub use changes::Change;
pub use error::Error;
use futures_util::Stream;
use tokio::sync::watch;

use self::keeper::State;
use self::replica::Replica;
pub use crate::cache::{CartList, CartRef};
pub use crate::event::Cart;
use crate::query::Verb;
pub use crate::time::Time;
pub use crate::wire::{Reason, Sum};

/// A handle on a mirror. Its clones share one, which stops once all are dropped.
///
/// A question names an index, and gives the parameters that the HTTP API takes for it: keys, `KEY.in`, conditions,
/// `within`, `idle`, `fields` and `incomplete`. They need no escaping. Its bound on staleness is the
/// [mirror's](Builder::max_staleness).
#[derive(Clone)]
pub struct Mirror {
    state: watch::Receiver<State>,
}

impl Mirror {
    /// Starts to describe a mirror of these pods or followers, or of one address that balances them.
    pub fn following(urls: impl IntoIterator<Item = impl Into<String>>) -> Builder {
        Builder::new(urls.into_iter().map(Into::into).collect())
    }

    /// Returns once the mirror has loaded. Until then, a question's error says what is in the way.
    pub async fn ready(&self) {
        _ = self.state.clone().wait_for(|state| state.replica.is_some()).await;
    }

    /// Adds to a stale mirror's error why its upstream cannot be followed.
    fn with<T>(&self, ask: impl FnOnce(&Arc<Replica>) -> Result<T, Error>) -> Result<T, Error> {
        let replica = self.state.borrow().replica.clone();
        let outcome = replica.as_ref().map_or(Err(Error::stale(None)), ask);
        outcome.map_err(|error| match error {
            Error::Stale { age, .. } => Error::Stale {
                age,
                trouble: self.state.borrow().trouble.clone(),
            },
            other => other,
        })
    }

    /// One group's count and sums. The parameters must give each of the index's keys.
    pub fn count(&self, index: &str, parameters: &[(&str, &str)]) -> Result<Answer<Count>, Error> {
        self.with(|replica| replica.count(replica.question(Verb::Count, index, parameters)?))
    }

    /// The same for several groups or for all.
    pub fn counts(&self, index: &str, parameters: &[(&str, &str)]) -> Result<Answer<Counts>, Error> {
        self.with(|replica| replica.counts(replica.question(Verb::Count, index, parameters)?))
    }

    /// The carts of one group, several or all, each once, in the order of their ids.
    pub fn carts(&self, index: &str, parameters: &[(&str, &str)]) -> Result<Answer<CartList>, Error> {
        self.with(|replica| replica.carts(replica.question(Verb::Watch, index, parameters)?))
    }

    /// One cart, if it is active and in a group that the mirror follows.
    pub fn cart(&self, id: &str) -> Result<Answer<Option<Cart>>, Error> {
        self.with(|replica| replica.cart(id))
    }

    /// Those carts, and then every change to them. It outlasts changes of upstream, and never ends.
    ///
    /// While the mirror cannot vouch for them, it gives an error about once a second. Then it starts again, with
    /// [`Change::Reset`]. A reader that is slow skips to each cart's latest state.
    pub fn changes(
        &self,
        index: &str,
        parameters: &[(&str, &str)],
    ) -> impl Stream<Item = Result<Change, Error>> + Send + use<> {
        changes::stream(self.clone(), index, parameters)
    }
}

//! The only SQL. Each function takes a [`Tx`], so its caller decides what commits together.

mod connect;
mod database;
pub mod dead_letters;
pub mod feed;
pub mod ledger;
mod param;
pub mod queue;
mod schema;
pub mod store;
pub mod upkeep;
mod url;

pub use database::{Access, Database, Mode, Tx};
pub use url::Url;

use crate::blob::BlobError;

/// `[postgres]`, checked.
#[derive(Clone)]
pub struct Settings {
    pub url: Url,
    pub schema: String,
    pub pool_size: usize,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// No fault of the data: the same work will succeed once Postgres is well.
    #[error("Postgres: {0}")]
    Unavailable(String),
    /// The data itself may be the cause.
    #[error("{0}")]
    Rejected(String),
    /// The schema does not belong to these settings. Trying again will not help.
    #[error("{0}")]
    Mismatch(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(error) = error.as_db_error() else {
            return Self::Unavailable(format!("{:#}", anyhow::Error::new(error)));
        };
        // Bad data, a broken constraint, a size limit, or an exception raised by a trigger.
        if ["22", "23", "54", "P0"]
            .iter()
            .any(|class| error.code().code().starts_with(class))
        {
            Self::Rejected(format!("Postgres refused the write ({})", error.message()))
        } else {
            Self::Unavailable(error.message().to_owned())
        }
    }
}

impl From<BlobError> for Error {
    fn from(error: BlobError) -> Self {
        match error {
            BlobError::Newer(_) => Self::Unavailable(error.to_string()),
            BlobError::Damaged(_) => Self::Rejected(error.to_string()),
        }
    }
}

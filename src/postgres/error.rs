//! Errors, sorted by what the caller should do about them.

use crate::blob::BlobError;

/// SQLSTATE classes: bad data, a broken constraint, a size limit, and an exception raised by a trigger.
const REJECTING_CLASSES: [&str; 4] = ["22", "23", "54", "P0"];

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

impl Error {
    pub(super) fn unavailable(cause: impl ToString) -> Self {
        Self::Unavailable(cause.to_string())
    }

    pub(super) fn lost_row() -> Self {
        Self::unavailable("the schema has lost a row")
    }

    /// Whether that is what lies behind the error.
    pub fn is_mismatch(error: &anyhow::Error) -> bool {
        matches!(error.downcast_ref(), Some(Self::Mismatch(_)))
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(error) = error.as_db_error() else {
            return Self::Unavailable(format!("{:#}", anyhow::Error::new(error)));
        };
        let state = error.code().code();
        if REJECTING_CLASSES.iter().any(|class| state.starts_with(class)) {
            Self::Rejected(format!("Postgres refused the write ({})", error.message()))
        } else {
            Self::unavailable(error.message())
        }
    }
}

impl From<BlobError> for Error {
    fn from(error: BlobError) -> Self {
        match error {
            BlobError::Newer(_) => Self::unavailable(error),
            BlobError::Damaged(_) => Self::Rejected(error.to_string()),
        }
    }
}

//! Why an event cannot be read.

/// The cause, in words for whoever produces the event. Whatever is particular to the event comes
/// last, in parentheses, so that causes can be grouped and shown without payloads.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

const TRUNCATION: &str = "`op` is \"t\": the table was truncated, and the event does not say which carts it held";

impl Refusal {
    pub(super) fn truncation() -> Self {
        Self(TRUNCATION.to_owned())
    }

    /// Whether the event was about every cart, and not about one.
    pub fn is_truncation(&self) -> bool {
        self.0 == TRUNCATION
    }
}

/// Returns a [`Refusal`] from the calling function. Takes what `format!` takes.
macro_rules! refuse {
    ($($words:tt)*) => { return Err($crate::event::Refusal(format!($($words)*))) };
}
pub(super) use refuse;

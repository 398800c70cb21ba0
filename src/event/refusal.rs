//! Why an event cannot be read.

/// The cause, in words for whoever produces the event. Whatever is particular to the event comes
/// last, in parentheses, so that causes can be grouped and shown without payloads.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// Returns a [`Refusal`] from the calling function. Takes what `format!` takes.
macro_rules! refuse {
    ($($words:tt)*) => { return Err($crate::event::Refusal(format!($($words)*))) };
}
pub(super) use refuse;

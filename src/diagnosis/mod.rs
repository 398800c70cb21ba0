//! What a pod knows of its own condition.

mod behind;
mod observation;
mod readiness;

pub use behind::{Behind, Diagnoser, Stage};
pub use observation::{Observation, Observations};
pub use readiness::Readiness;

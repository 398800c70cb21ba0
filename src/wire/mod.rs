//! What a pod sends its clients, as types. `docs/api.md` describes the same for users.

mod answer;
mod names;
mod problem;
mod stream;
mod sum;

pub use answer::{Accepted, GroupCount, ListFrame};
pub use names::Names;
pub use problem::{Problem, ProblemKind, RefusedEvent};
pub use stream::{End, EventKind, Progress, Reason, Removed};
pub use sum::Sum;

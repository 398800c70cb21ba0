//! The status page, and the report that it polls.

mod groups;
mod page;
mod report;
mod stages;

pub(super) use page::page;
pub use report::Reporter;

//! The status page, and the report that it polls.

mod page;
mod report;

pub(super) use page::page;
pub use report::Reporter;

//! `POST /events`: checks every event, then queues all of them or none.

mod body;
mod check;
mod post;

pub use post::Intake;

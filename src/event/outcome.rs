//! What the merge made of an event, for the metrics.

use super::state::{Content, State};

/// How an event compared with what was known of its cart when it was merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Applied,
    Stale,
    Duplicate,
    /// The same version, with other content.
    Clash,
    /// A lower version, with a later time.
    Regressed,
    /// It could not be read, and so was not merged.
    Refused,
}

impl Outcome {
    pub const ALL: [Self; 6] = [
        Self::Applied,
        Self::Stale,
        Self::Duplicate,
        Self::Clash,
        Self::Regressed,
        Self::Refused,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::Stale => "stale",
            Self::Duplicate => "duplicate",
            Self::Clash => "clash",
            Self::Regressed => "regressed",
            Self::Refused => "refused",
        }
    }

    /// Of a state that meets this winner, where no null value is in play.
    pub(super) fn of(state: &State, winner: Option<&State>) -> Self {
        match winner {
            Some(winner) if state.version == winner.version => Self::of_tie(&state.content, &winner.content),
            Some(winner) if state.version < winner.version => match state.updated_at().zip(winner.updated_at()) {
                Some((its_time, winning_time)) if its_time > winning_time => Self::Regressed,
                _ => Self::Stale,
            },
            _ => Self::Applied,
        }
    }

    fn of_tie(content: &Content, winning: &Content) -> Self {
        match (content, winning) {
            _ if content == winning => Self::Duplicate,
            // A producer may well delete a row without raising its version.
            (Content::Deleted, _) => Self::Applied,
            (_, Content::Deleted) => Self::Stale,
            _ => Self::Clash,
        }
    }
}

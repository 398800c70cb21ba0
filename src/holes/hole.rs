//! A hole, and which reads meet it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::loss::Loss;
use super::settings::Share;
use crate::time::Time;

/// Why there is a hole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    /// Too many of the Kafka records from `since` on.
    ManyRefused {
        since: Time,
        records: i64,
        refused: i64,
        allowed: Share,
    },
    /// This many, up to the latest.
    AllRefused(u64),
    Loss(Loss),
    /// From this many states, up to the latest.
    AbsentField {
        /// The index's place in the rules.
        index: usize,
        index_name: String,
        path: String,
        states: u64,
    },
    /// This many records were filtered or ignored, and no other had a cart.
    NothingServed(i64),
}

impl Cause {
    /// All that `name` can give.
    pub const NAMES: [&str; 7] = [
        "refused",
        "lost",
        "short_retention",
        "widened_window",
        "truncated",
        "absent_field",
        "nothing_served",
    ];

    /// For headers and labels.
    pub fn name(&self) -> &'static str {
        match self {
            Self::ManyRefused { .. } | Self::AllRefused(_) => "refused",
            Self::Loss(Loss::Expired(_) | Loss::CutBack(_) | Loss::Damaged) => "lost",
            Self::Loss(Loss::ShortRetention(_)) => "short_retention",
            Self::Loss(Loss::Forgotten) => "widened_window",
            Self::Loss(Loss::Truncated) => "truncated",
            Self::AbsentField { .. } => "absent_field",
            Self::NothingServed(_) => "nothing_served",
        }
    }

    /// Whether the store has not got what the topic was given. Then a new schema is not fit to replace an old one.
    pub(super) fn is_failure_to_read(&self) -> bool {
        match self {
            Self::ManyRefused { .. } | Self::AllRefused(_) => true,
            Self::Loss(loss) => !matches!(loss, Loss::Forgotten | Loss::Truncated),
            Self::AbsentField { .. } | Self::NothingServed(_) => false,
        }
    }
}

/// A read admits the carts updated at its *cutoff* or later. It meets the hole if that is after
/// `after`, and no later than `until`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hole {
    pub cause: Cause,
    /// [`Time::MIN`], unless a longer span has enough good records to make up for the refused ones.
    pub after: Time,
    /// [`Time::MAX`] while the cause lasts.
    pub until: Time,
}

impl Hole {
    pub fn meets(&self, cutoff: Time) -> bool {
        self.after < cutoff && cutoff <= self.until
    }

    /// `None` is a read by id.
    fn stops(&self, read_index: Option<usize>) -> bool {
        match self.cause {
            Cause::AbsentField { index, .. } => read_index == Some(index),
            _ => true,
        }
    }

    /// When a read that has this cutoff now would no longer meet it. `None` while the cause lasts.
    pub fn ends_at(&self, now: Time, cutoff: Time) -> Option<Time> {
        (self.until < Time::MAX).then(|| self.until + now.since(cutoff))
    }
}

/// All of one state's holes, those that last longest first. Usually there is none, and then a clone costs nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Holes {
    list: Option<Arc<[Hole]>>,
    keeps_unready: bool,
}

impl Holes {
    pub(super) fn new(mut list: Vec<Hole>, keeps_unready: bool) -> Self {
        list.sort_by_key(|hole| std::cmp::Reverse(hole.until));
        Self {
            list: (!list.is_empty()).then(|| list.into()),
            keeps_unready,
        }
    }

    pub fn all(&self) -> &[Hole] {
        self.list.as_deref().unwrap_or_default()
    }

    /// Those in the way of a read of this index, or with `None`, of a read by id.
    pub fn met_by(&self, index: Option<usize>, cutoff: Time) -> impl Iterator<Item = &Hole> {
        self.all()
            .iter()
            .filter(move |hole| hole.meets(cutoff) && hole.stops(index))
    }

    /// Whether a cart of this time was in a table that has been truncated since.
    pub fn has_removed(&self, updated_at: Time) -> bool {
        let removes = |hole: &Hole| hole.cause == Cause::Loss(Loss::Truncated) && updated_at <= hole.until;
        self.all().iter().any(removes)
    }

    /// Whether the schema has never been complete, and is not now.
    pub fn keeps_unready(&self) -> bool {
        self.keeps_unready
    }

    /// The holes of a cache that is on its way from one state to the other.
    pub fn together_with(&self, other: &Self) -> Self {
        let list = [self.all(), other.all()].concat();
        Self::new(list, self.keeps_unready || other.keeps_unready)
    }
}

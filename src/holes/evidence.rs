//! All that the replica knows against its own answers.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::buckets::Buckets;
use super::loss::{Loss, Reach};
use super::streak::Streak;
use crate::blob::{Blob, BlobError};
use crate::time::Time;

/// Facts, and no verdict: that depends on settings which may change. Pieces merge in any order, and
/// the whole stays a few kilobytes however many there are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    pub(super) records: Buckets,
    /// Of Kafka records. The bad ones were refused.
    pub(super) refusals: Streak,
    /// Of states that have a cart, by the path of an index's field. The bad ones lack it.
    pub(super) absences: BTreeMap<String, Streak>,
    /// Fields that have gone missing once. The states that lacked them then do not make them optional.
    pub(super) usual_fields: BTreeSet<String>,
    pub(super) has_served: bool,
    /// Records that were filtered or ignored. Signed, since accepting takes them back.
    pub(super) passed_over: i64,
    pub(super) losses: BTreeMap<Loss, Reach>,
    /// The store has once been caught up with the topic, with no hole that keeps pods unready.
    was_complete: bool,
}

impl Evidence {
    pub fn of_loss(loss: Loss, until: Time) -> Self {
        let mut evidence = Self::default();
        evidence.add_loss(loss, until);
        evidence
    }

    /// For a store that a release without evidence has filled. Takes a sample of its carts: for each
    /// cart and each index, the field's path and whether it gave a key.
    pub fn inherited<'a>(collected_until: Time, sample: impl IntoIterator<Item = (&'a str, bool)>) -> Self {
        let mut evidence = Self::of_loss(Loss::Forgotten, collected_until);
        evidence.was_complete = true;
        for (path, has_key) in sample {
            let absences = evidence.absences.entry(path.to_owned()).or_default();
            absences.merge(&Streak::after(has_key.into(), (!has_key).into()));
            evidence.has_served = true;
        }
        evidence.refusals = Streak::after(evidence.has_served.into(), 0);
        evidence
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn has_served(&self) -> bool {
        self.has_served
    }

    /// The store may have lost the rows of carts that were updated up to this time.
    pub fn forgotten_until(&self) -> Time {
        self.losses.get(&Loss::Forgotten).map_or(Time::MIN, |reach| reach.until)
    }

    pub(super) fn was_complete(&self) -> bool {
        self.was_complete
    }

    /// Carts that were updated up to `until` may be wrong or missing.
    pub fn add_loss(&mut self, loss: Loss, until: Time) {
        let is_accepted = false;
        self.extend(loss, Reach { until, is_accepted });
    }

    fn extend(&mut self, loss: Loss, reach: Reach) {
        let known = self.losses.entry(loss).or_insert(reach);
        *known = reach.max(*known);
    }

    pub fn merge(&mut self, other: &Self) {
        self.records.merge(&other.records);
        self.refusals.merge(&other.refusals);
        for (path, absences) in &other.absences {
            self.absences.entry(path.clone()).or_default().merge(absences);
        }
        self.usual_fields.extend(other.usual_fields.iter().cloned());
        self.has_served |= other.has_served;
        self.passed_over += other.passed_over;
        for (&loss, &reach) in &other.losses {
            self.extend(loss, reach);
        }
        self.was_complete |= other.was_complete;
    }

    /// What is plain now, is not yet recorded, and later evidence could hide. Usually it is empty.
    pub fn conclusions(&self, is_complete: bool) -> Self {
        let is_news = |path: &String| self.absences[path].is_out_of_character() && !self.usual_fields.contains(path);
        Self {
            usual_fields: self.absences.keys().filter(|path| is_news(path)).cloned().collect(),
            was_complete: is_complete && !self.was_complete,
            ..Self::default()
        }
    }

    /// What closes every hole that this evidence makes from `cutoff` on, and none that later evidence does.
    pub fn acceptance(&self, cutoff: Time) -> Self {
        let pardon = |(path, absences): (&String, &Streak)| (path.clone(), absences.pardon());
        let accept = |(&loss, &Reach { until, .. }): (&Loss, &Reach)| {
            let is_accepted = true;
            (until >= cutoff).then_some((loss, Reach { until, is_accepted }))
        };
        Self {
            records: self.records.pardon(),
            refusals: self.refusals.pardon(),
            absences: self.absences.iter().map(pardon).collect(),
            passed_over: -self.passed_over,
            losses: self.losses.iter().filter_map(accept).collect(),
            ..self.conclusions(false)
        }
    }

    /// The merge of stored pieces. One that is damaged may have told of any loss until `now`.
    pub fn from_blobs(blobs: impl IntoIterator<Item = impl AsRef<[u8]>>, now: Time) -> Result<Self, BlobError> {
        let mut evidence = Self::default();
        for blob in blobs {
            match Self::from_blob(blob.as_ref()) {
                Err(BlobError::Damaged(_)) => evidence.add_loss(Loss::Damaged, now),
                piece => evidence.merge(&piece?),
            }
        }
        Ok(evidence)
    }
}

impl Blob for Evidence {
    const COMPRESSED: bool = false;

    fn from_earlier(format: u8, _: &[u8]) -> Result<Self, BlobError> {
        Err(BlobError::impossible_format(format))
    }
}

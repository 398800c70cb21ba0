//! The rules that say what is a hole. `docs/holes.md` states them for users.

use super::buckets::Counts;
use super::evidence::Evidence;
use super::hole::{Cause, Hole, Holes};
use super::settings::Settings;
use super::streak::{LONG, Streak};
use crate::event::{IndexFields, Rules};
use crate::time::Time;

/// Fewer refusals in a span are a trickle, whatever their share.
const MIN_REFUSED: i64 = 100;
/// If no record has ever been read, this many refusals are enough.
const MIN_REFUSED_FROM_THE_START: u64 = 10;

/// Finds the holes in evidence.
#[derive(Clone)]
pub struct Judge {
    settings: Settings,
    /// Each index's name and fields, in the order of the rules.
    indexes: Vec<(String, IndexFields)>,
}

impl Judge {
    pub fn new(settings: &Settings, rules: &Rules) -> Self {
        Self {
            settings: settings.clone(),
            indexes: rules.indexes.clone().into_iter().collect(),
        }
    }

    /// Those that some read could meet, while the window starts at `cutoff` or later.
    pub fn holes(&self, evidence: &Evidence, cutoff: Time) -> Holes {
        let lasting = |cause| Hole {
            cause,
            after: Time::MIN,
            until: Time::MAX,
        };
        let mut holes = Vec::new();
        holes.extend(self.all_refused(&evidence.refusals).map(lasting));
        holes.extend(self.absent_fields(evidence).map(lasting));
        holes.extend(nothing_served(evidence).map(lasting));
        holes.extend(losses(evidence, cutoff));
        holes.extend(self.many_refused(evidence, cutoff));

        let is_unfit = |hole: &Hole| hole.cause.is_failure_to_read() && hole.meets(cutoff);
        let keeps_unready = !evidence.was_complete() && holes.iter().any(is_unfit);
        Holes::new(holes, keeps_unready)
    }

    fn all_refused(&self, refusals: &Streak) -> Option<Cause> {
        let enough = if refusals.good == 0 {
            MIN_REFUSED_FROM_THE_START
        } else {
            LONG
        };
        let all_is_too_many = self.settings.max_refused.is_exceeded_by(1, 1);
        (refusals.length >= enough && all_is_too_many).then_some(Cause::AllRefused(refusals.length))
    }

    /// Tries each span, from the shortest to the window. Neighbours that have too many make one hole.
    fn many_refused(&self, evidence: &Evidence, cutoff: Time) -> Vec<Hole> {
        let allowed = self.settings.max_refused;
        let mut holes = Vec::new();
        let mut open: Option<Hole> = None;
        let mut span = Counts::default();
        for bucket in evidence
            .records
            .newest_first()
            .take_while(|bucket| bucket.last >= cutoff)
        {
            span += bucket.counts;
            let Counts { records, refused } = span;
            if refused >= MIN_REFUSED && allowed.is_exceeded_by(refused, records) {
                open = Some(Hole {
                    cause: Cause::ManyRefused {
                        since: bucket.first,
                        records,
                        refused,
                        allowed,
                    },
                    after: Time::MIN,
                    until: open.map_or(bucket.last, |hole| hole.until),
                });
            } else if let Some(hole) = open.take() {
                let after = bucket.last;
                holes.push(Hole { after, ..hole });
            }
        }
        holes.extend(open);
        holes
    }

    fn absent_fields(&self, evidence: &Evidence) -> impl Iterator<Item = Cause> {
        let indexes = self.indexes.iter().enumerate();
        let fields = indexes.flat_map(|(index, (name, fields))| fields.0.iter().map(move |field| (index, name, field)));
        fields.filter_map(|(index, name, field)| {
            let absences = evidence.absences.get(field.path())?;
            let was_usual = absences.is_out_of_character() || evidence.usual_fields.contains(field.path());
            let is_missed = absences.length >= LONG && (was_usual || absences.good == 0);
            let is_hole = is_missed && !self.settings.optional.contains(name);
            is_hole.then(|| Cause::AbsentField {
                index,
                index_name: name.clone(),
                path: field.path().to_owned(),
                states: absences.length,
            })
        })
    }
}

fn nothing_served(evidence: &Evidence) -> Option<Cause> {
    let is_hole = !evidence.has_served && evidence.passed_over >= LONG.cast_signed();
    is_hole.then_some(Cause::NothingServed(evidence.passed_over))
}

fn losses(evidence: &Evidence, cutoff: Time) -> impl Iterator<Item = Hole> {
    evidence.losses.iter().filter_map(move |(&loss, reach)| {
        (!reach.is_accepted && reach.until >= cutoff).then_some(Hole {
            cause: Cause::Loss(loss),
            after: Time::MIN,
            until: reach.until,
        })
    })
}

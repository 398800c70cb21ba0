//! Whether the topic that a probe finds is the one that the ledger has positions in, and what was lost.
//!
//! The ledger must have been read before the probe, or a position could be past an end that has since moved on.

use std::ops::Range;

use crate::event::Mark;
use crate::kafka::{Retention, Watermarks};
use crate::postgres::ledger::Topic;
use crate::time::Time;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Continuity {
    /// It is the same topic, though some of its logs may have been cut back.
    Continues,
    /// A topic cannot lose a partition or go back to an earlier leader, so the brokers are out of date.
    BrokersAreBehind,
    /// Its offsets mean other records now.
    MadeAnew,
}

pub(super) fn continuity(recorded: &Topic, found: &Watermarks) -> Continuity {
    let lacks_partitions = found.ends.len() < recorded.positions.len();
    let is_earlier = |(then, now): (&Mark, &Mark)| (0..then.leader_epoch).contains(&now.leader_epoch);
    let went_back = lacks_partitions || recorded.ends.iter().zip(&found.ends).any(is_earlier);

    if recorded.id != found.topic_id || recorded.is_on_other_cluster(&found.cluster_id) {
        Continuity::MadeAnew
    } else if !went_back {
        Continuity::Continues
    } else if found.topic_id.is_empty() {
        // Before Kafka 2.8 a topic has no id, and this is all that shows a new one.
        Continuity::MadeAnew
    } else {
        Continuity::BrokersAreBehind
    }
}

/// What the watermarks say of a mark from an earlier time.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// Nothing speaks against it, or could.
    Holds,
    /// The leader has changed, and only it can say whether it has the same records up to the mark.
    InDoubt,
    CutOff,
}

pub(super) fn standing(mark: Mark, first: i64, end: Mark) -> Standing {
    if mark.offset > end.offset {
        Standing::CutOff
    } else if mark.offset >= first && mark.leader_epoch < end.leader_epoch {
        Standing::InDoubt
    } else {
        Standing::Holds
    }
}

/// Records of one partition that have not been read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Gap {
    pub partition: i32,
    pub offsets: Range<i64>,
}

/// What Kafka has dropped from ahead of the positions.
pub(super) fn expired_unread(recorded: &Topic, found: &Watermarks) -> Vec<Gap> {
    gaps(recorded, found.firsts.iter().copied())
}

/// What the last probe saw ahead of the positions.
pub(super) fn unread(recorded: &Topic) -> Vec<Gap> {
    gaps(recorded, recorded.ends.iter().map(|end| end.offset))
}

/// What may not have been read of the log that the last probe saw, given that its end has been cut off.
pub(super) fn unread_before_cut(recorded: &Topic, partition: i32) -> Option<Gap> {
    let position = recorded.positions[partition as usize].next;
    let end = recorded.ends[partition as usize];
    // A reader that is in a later leader's log left the old one at the cut, wherever that was.
    let has_moved_on = position.leader_epoch > end.leader_epoch;
    let offsets = if has_moved_on {
        0..end.offset
    } else {
        position.offset..end.offset
    };
    (!offsets.is_empty()).then_some(Gap { partition, offsets })
}

/// From each partition's position up to its limit, where that is further.
fn gaps(recorded: &Topic, limits: impl Iterator<Item = i64>) -> Vec<Gap> {
    let stretches = recorded.positions.iter().zip(limits);
    let gaps = (0..).zip(stretches).map(|(partition, (position, limit))| Gap {
        partition,
        offsets: position.next.offset..limit,
    });
    gaps.filter(|gap| !gap.offsets.is_empty()).collect()
}

/// How late the records may have been that expired since the last probe. `None` if later ones replace them.
///
/// `oldest_left` is the time of the partition's first record, or now if it has none.
pub(super) fn expired_until(retention: &Retention, oldest_left: Time, last_probe: Time, now: Time) -> Option<Time> {
    match *retention {
        Retention::Compacted => None,
        // After a shorter absence, somebody may have deleted them by hand.
        Retention::ByAge(age) if last_probe <= now - age => Some(oldest_left.min(now - age)),
        _ => Some(oldest_left),
    }
}

/// How late the records may have been that a partition had dropped when it was first seen.
/// `None` if the topic's settings give no reason to think that it drops any.
pub(super) fn dropped_until(retention: &Retention, oldest_left: Time, now: Time) -> Option<Time> {
    match *retention {
        Retention::BySize => Some(oldest_left),
        Retention::ByAge(age) => Some(oldest_left.min(now - age)),
        Retention::Compacted | Retention::Forever | Retention::Unreadable(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::seconds;
    use crate::postgres::ledger::Position;

    fn mark(offset: i64, leader_epoch: i32) -> Mark {
        Mark { offset, leader_epoch }
    }

    /// Two partitions in epoch 3, read to 10 of 15 and to 20 of 20.
    fn recorded(id: &str) -> Topic {
        let position = |offset| Position {
            next: mark(offset, 3),
            ..Position::default()
        };
        Topic {
            id: id.to_owned(),
            positions: vec![position(10), position(20)],
            ends: vec![mark(15, 3), mark(20, 3)],
            ..Topic::default()
        }
    }

    fn found(id: &str, epochs: &[i32]) -> Watermarks {
        Watermarks {
            cluster_id: String::new(),
            topic_id: id.to_owned(),
            firsts: vec![0; epochs.len()],
            ends: epochs.iter().map(|&epoch| mark(99, epoch)).collect(),
        }
    }

    #[test]
    fn a_topic_continues_while_it_keeps_its_id_and_only_gains_partitions_and_leaders() {
        for epochs in [&[3, 3][..], &[3, 4], &[3, 3, 0], &[3, Mark::NO_EPOCH]] {
            assert_eq!(continuity(&recorded("a"), &found("a", epochs)), Continuity::Continues);
        }
        assert_eq!(continuity(&recorded("a"), &found("b", &[3, 3])), Continuity::MadeAnew);
    }

    #[test]
    fn a_topic_on_another_cluster_is_another_even_without_ids() {
        let mut here = recorded("");
        here.cluster_id = "here".to_owned();
        let mut there = found("", &[3, 3]);
        there.cluster_id = "there".to_owned();
        assert_eq!(continuity(&here, &there), Continuity::MadeAnew);
    }

    #[test]
    fn fewer_partitions_or_an_earlier_leader_are_stale_brokers_unless_topics_have_no_ids() {
        for epochs in [&[3][..], &[3, 2]] {
            let verdict = |recorded_id, found_id| continuity(&recorded(recorded_id), &found(found_id, epochs));
            assert_eq!(verdict("a", "a"), Continuity::BrokersAreBehind);
            assert_eq!(verdict("a", "b"), Continuity::MadeAnew);
            assert_eq!(verdict("", ""), Continuity::MadeAnew);
        }
    }

    #[test]
    fn a_mark_from_an_earlier_leader_is_in_doubt_even_if_the_log_has_outgrown_it() {
        assert_eq!(standing(mark(150, 0), 0, mark(350, 0)), Standing::Holds);
        assert_eq!(standing(mark(150, 0), 0, mark(350, 1)), Standing::InDoubt);
        assert_eq!(standing(mark(150, 0), 150, mark(150, 1)), Standing::InDoubt);
        assert_eq!(standing(mark(150, 0), 151, mark(350, 1)), Standing::Holds);
        assert_eq!(standing(mark(150, 0), 0, mark(149, 0)), Standing::CutOff);
    }

    #[test]
    fn only_records_ahead_of_a_position_make_a_gap() {
        let gap = |partition, offsets| Gap { partition, offsets };
        let expired = Watermarks {
            firsts: vec![10, 23],
            ..found("a", &[3, 3])
        };
        assert_eq!(expired_unread(&recorded("a"), &expired), [gap(1, 20..23)]);
        assert_eq!(unread(&recorded("a")), [gap(0, 10..15)]);
    }

    #[test]
    fn a_cut_has_lost_records_unless_all_were_read_from_the_log_that_was_cut() {
        let mut topic = recorded("a");
        assert_eq!(unread_before_cut(&topic, 0).unwrap().offsets, 10..15);
        assert_eq!(unread_before_cut(&topic, 1), None);
        topic.positions[0].next = mark(300, 4);
        assert_eq!(unread_before_cut(&topic, 0).unwrap().offsets, 0..15);
    }

    #[test]
    fn lost_records_are_older_than_those_left_and_than_an_age_limit_that_can_explain_them() {
        let at = |second| Time(0) + seconds(second);
        let by_age = Retention::ByAge(seconds(100));
        assert_eq!(expired_until(&by_age, at(990), at(800), at(1000)), Some(at(900)));
        assert_eq!(expired_until(&by_age, at(850), at(800), at(1000)), Some(at(850)));
        assert_eq!(expired_until(&by_age, at(990), at(950), at(1000)), Some(at(990)));
        assert_eq!(
            expired_until(&Retention::BySize, at(990), at(0), at(1000)),
            Some(at(990))
        );
        assert_eq!(expired_until(&Retention::Compacted, at(990), at(0), at(1000)), None);

        assert_eq!(dropped_until(&by_age, at(990), at(1000)), Some(at(900)));
        assert_eq!(dropped_until(&Retention::BySize, at(990), at(1000)), Some(at(990)));
        assert_eq!(
            dropped_until(&Retention::Unreadable(String::new()), at(990), at(1000)),
            None
        );
    }
}

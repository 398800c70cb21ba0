//! Whether the topic that a probe finds is the one that the ledger has positions in, and what was lost.
//!
//! The ledger must have been read before the probe, or a position could be past an end that has since moved on.

use std::ops::Range;

use crate::kafka::Watermarks;
use crate::postgres::ledger::Topic;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Continuity {
    /// The positions still mean the same records.
    Continues,
    /// The same topic cannot lose a partition, so the broker that was asked is out of date.
    BrokerIsBehind,
    /// The topic was made anew or cut back. Its offsets mean other records now.
    Broken,
}

pub(super) fn continuity(recorded: &Topic, found: &Watermarks) -> Continuity {
    let has_same_id = recorded.id == found.topic_id;
    let lacks_partitions = found.ends.len() < recorded.positions.len();
    let mut partitions = recorded.positions.iter().zip(&found.ends);
    let is_cut_back = partitions.any(|(position, end)| position > end);

    // Before Kafka 2.8 a topic has no id, and fewer partitions are all that shows a new one.
    if has_same_id && lacks_partitions && !found.topic_id.is_empty() {
        Continuity::BrokerIsBehind
    } else if !has_same_id || lacks_partitions || is_cut_back {
        Continuity::Broken
    } else {
        Continuity::Continues
    }
}

/// Records that were there and are gone, unread.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Gap {
    pub partition: i32,
    pub offsets: Range<i64>,
}

/// In a topic that continues: what Kafka has dropped from ahead of the positions.
pub(super) fn expired_unread(recorded: &Topic, found: &Watermarks) -> Vec<Gap> {
    gaps(&recorded.positions, &found.firsts).collect()
}

/// In a broken topic: what the last probe saw ahead of the positions, unless it is still there.
pub(super) fn lost_unread(recorded: &Topic, found: &Watermarks) -> Vec<Gap> {
    let survives = |gap: &Gap| {
        let end = found.ends.get(gap.partition as usize);
        recorded.id == found.topic_id && end.is_some_and(|&end| end >= gap.offsets.end)
    };
    let unread = gaps(&recorded.positions, &recorded.ends);
    unread.filter(|gap| !survives(gap)).collect()
}

/// From each partition's position up to its limit, where that is further.
fn gaps(positions: &[i64], limits: &[i64]) -> impl Iterator<Item = Gap> {
    let stretches = positions.iter().zip(limits).map(|(&position, &limit)| position..limit);
    let gaps = (0..)
        .zip(stretches)
        .map(|(partition, offsets)| Gap { partition, offsets });
    gaps.filter(|gap| !gap.offsets.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two partitions, read to 10 of 15 and to 20 of 20.
    fn recorded(id: &str) -> Topic {
        Topic {
            id: id.to_owned(),
            positions: vec![10, 20],
            ends: vec![15, 20],
            ..Topic::default()
        }
    }

    fn found(id: &str, ends: &[i64]) -> Watermarks {
        Watermarks {
            topic_id: id.to_owned(),
            firsts: vec![0; ends.len()],
            ends: ends.to_vec(),
        }
    }

    fn gap(partition: i32, offsets: Range<i64>) -> Gap {
        Gap { partition, offsets }
    }

    #[test]
    fn a_topic_continues_while_it_keeps_its_id_and_only_grows() {
        for ends in [&[10, 20][..], &[99, 20], &[10, 20, 0]] {
            assert_eq!(continuity(&recorded("a"), &found("a", ends)), Continuity::Continues);
        }
    }

    #[test]
    fn another_id_or_an_end_before_a_position_breaks_it() {
        assert_eq!(continuity(&recorded("a"), &found("b", &[99, 99])), Continuity::Broken);
        assert_eq!(continuity(&recorded("a"), &found("a", &[99, 19])), Continuity::Broken);
    }

    #[test]
    fn fewer_partitions_are_a_stale_broker_unless_topics_have_no_ids() {
        assert_eq!(
            continuity(&recorded("a"), &found("a", &[99])),
            Continuity::BrokerIsBehind
        );
        assert_eq!(continuity(&recorded("a"), &found("b", &[99])), Continuity::Broken);
        assert_eq!(continuity(&recorded(""), &found("", &[99])), Continuity::Broken);
    }

    #[test]
    fn only_records_that_were_not_read_and_are_gone_make_a_gap() {
        let expired = Watermarks {
            firsts: vec![10, 23],
            ..found("a", &[30, 30])
        };
        assert_eq!(expired_unread(&recorded("a"), &expired), [gap(1, 20..23)]);
        assert_eq!(lost_unread(&recorded("a"), &found("b", &[99, 99])), [gap(0, 10..15)]);
        assert_eq!(lost_unread(&recorded("a"), &found("a", &[14, 0])), [gap(0, 10..15)]);
        assert_eq!(lost_unread(&recorded("a"), &found("a", &[15, 0])), []);
    }
}

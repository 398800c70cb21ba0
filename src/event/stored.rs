//! The three kinds of blob, and the earlier formats that each one reads.

use super::change::Changes;
use super::format_1;
use super::merge::Entry;
use super::record::Batch;
use crate::blob::{Blob, BlobError};

/// Tasks and dead letters.
impl Blob for Batch {
    const COMPRESSED: bool = true;

    fn from_earlier(format: u8, body: &[u8]) -> Result<Self, BlobError> {
        match format {
            1 => format_1::read_batch(body),
            _ => Err(BlobError::impossible_format(format)),
        }
    }
}

impl Blob for Entry {
    const COMPRESSED: bool = false;

    fn from_earlier(format: u8, body: &[u8]) -> Result<Self, BlobError> {
        match format {
            1 => format_1::read_entry(body),
            _ => Err(BlobError::impossible_format(format)),
        }
    }
}

/// Feed rows. A migration empties the feed, so none has an earlier format.
impl Blob for Changes {
    const COMPRESSED: bool = true;

    fn from_earlier(format: u8, _: &[u8]) -> Result<Self, BlobError> {
        Err(BlobError::impossible_format(format))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Fact, Header, Place, Record, Source, State};
    use crate::model::{cart_at, decoder, deleted, with};
    use crate::time::Time;

    const TIME: Time = Time(1_772_359_200_000_000_000);
    const KAFKA: Source = Source::Kafka {
        incarnation: 1_772_359_200_000,
        partition: 3,
    };

    /// The files of a released format never change.
    fn format_1(name: &str) -> Vec<u8> {
        let root = env!("CARGO_MANIFEST_DIR");
        std::fs::read(format!("{root}/tests/fixtures/format-1/{name}.bin")).unwrap()
    }

    fn state(status: &str) -> String {
        let members = format!(r#""total":12.50,"status":"{status}""#);
        with(cart_at("c1", 7, r"\u00e9", TIME), &members)
    }

    fn null() -> Record {
        Record {
            offset: 5,
            time: Some(Time(1)),
            key: Some("c1".into()),
            ..Record::default()
        }
    }

    #[test]
    fn a_batch_in_format_1_opens() {
        let batch = Batch::from_blob(&format_1("batch")).unwrap();
        assert_eq!(batch.source, KAFKA);
        assert_eq!(batch.records, [null(), Record::posted(6, state("active"))]);
    }

    #[test]
    fn an_entry_in_format_1_opens_as_what_its_events_give_today() {
        let decoder = decoder("events = { keep = [], sum = ['total'], filter.status = ['active'] }");
        for (name, json) in [
            ("active", state("active")),
            ("filtered", state("paid")),
            ("deleted", deleted("c1", 7)),
        ] {
            let records = [(KAFKA, null()), (Source::Post, Record::posted(9, json))];
            let readings = records.map(|(source, record)| decoder.decode(source, &record, TIME).unwrap());
            let today = &Entry::of_all(&readings)["c1"];
            let mut opened = Entry::from_blob(&format_1(name)).unwrap();
            let gist = |entry: &Entry| entry.winner().map(|state| (state.rank(), state.content.clone()));
            assert_eq!(gist(&opened).unwrap(), gist(today).unwrap());
            assert_eq!(Entry::from_blob(&opened.to_blob()).unwrap(), opened);

            // Its null value still holds against a state from before it.
            let earlier = Record::posted(4, with(cart_at("c1", 8, "w1", TIME), r#""status":"active""#));
            opened.apply(&decoder.decode(KAFKA, &earlier, TIME).unwrap().events[0].fact);
            assert!(opened.winner().is_none_or(|winner| winner.version.0 == 7));
        }
    }

    #[test]
    fn a_removal_in_format_1_holds_after_a_null_value_against_older_states_only() {
        let null = Record {
            time: Some(TIME),
            offset: 10,
            ..null()
        };
        let later = TIME + crate::model::seconds(1);
        for (time, is_served) in [(TIME, false), (later, true)] {
            let removal = Entry::from_blob(&format_1("deleted")).unwrap().states()[0].clone();
            let mut entry = Entry::default();
            entry.apply(&Fact::State(State {
                place: Place {
                    source: KAFKA,
                    offset: 9,
                },
                ..removal
            }));
            for record in [null.clone(), Record::posted(11, cart_at("c1", 0, "w1", time))] {
                entry.apply(&decoder("").decode(KAFKA, &record, later).unwrap().events[0].fact);
            }
            assert_eq!(entry.served().is_ok(), is_served);
        }
    }

    #[test]
    fn an_entry_that_is_cut_short_anywhere_is_damaged() {
        let blob = format_1("active");
        for length in 0..blob.len() {
            assert!(matches!(Entry::from_blob(&blob[..length]), Err(BlobError::Damaged(_))));
        }
    }

    #[test]
    fn a_batch_that_is_cut_short_or_claims_a_terabyte_is_damaged() {
        let blob = format_1("batch");
        let terabyte = [
            b"\x02\x28\xb5\x2f\xfd\xe0",
            &(1_u64 << 40).to_le_bytes()[..],
            b"\x01\0\0",
        ]
        .concat();
        for damaged in (0..blob.len()).map(|length| &blob[..length]).chain([&terabyte[..]]) {
            assert!(matches!(Batch::from_blob(damaged), Err(BlobError::Damaged(_))));
        }
    }

    #[test]
    fn a_batch_keeps_its_headers_and_one_from_a_later_release_is_not_called_damaged() {
        let header = Header {
            name: b"\xff"[..].into(),
            value: None,
        };
        let record = Record {
            headers: vec![header.clone(), header],
            ..null()
        };
        let batch = Batch {
            source: KAFKA,
            records: vec![record],
        };
        let mut blob = batch.to_blob();
        assert_eq!(Batch::from_blob(&blob).unwrap(), batch);
        blob[0] += 1;
        assert!(matches!(Batch::from_blob(&blob), Err(BlobError::Newer(3))));
    }
}

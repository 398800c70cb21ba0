//! From records to holes, with time as an argument.

use fastrand::Rng;

use super::*;
use crate::blob::Blob;
use crate::event::{Decoder, Record, Source};
use crate::model::{cart_at, decoder, deleted, seconds, with};
use crate::time::Time;

const KAFKA: Source = Source::Kafka {
    incarnation: 1,
    partition: 0,
};
const RULES: &str = "
    events.filter.status = ['open']
    indexes = { user = 'user.id', warehouse = 'warehouse_id' }";
const USER: Option<usize> = Some(0);
const WAREHOUSE: Option<usize> = Some(1);
const WINDOW: u64 = 7200;
const NONE: [&str; 0] = [];

fn at(second: u64) -> Time {
    Time::from_millis(1_772_359_200_000) + seconds(second)
}

fn state(members: &str) -> String {
    with(cart_at("c1", 1, "w1", at(0)), members)
}

fn good() -> String {
    state(r#""status":"open","user":{"id":1}"#)
}

fn guest() -> String {
    state(r#""status":"open""#)
}

fn closed() -> String {
    state(r#""status":"paid""#)
}

fn bad() -> String {
    "{".to_owned()
}

/// A replica that is given records, and keeps each task's evidence.
struct Replica {
    decoder: Decoder,
    settings: Settings,
    pieces: Vec<Evidence>,
    offset: i64,
}

impl Replica {
    fn new() -> Self {
        Self::with(RULES, "")
    }

    fn with(rules: &str, settings: &str) -> Self {
        Self {
            decoder: decoder(rules),
            settings: toml::from_str(settings).unwrap(),
            pieces: Vec::new(),
            offset: 0,
        }
    }

    fn records(&mut self, times: usize, value: &str) -> Vec<Record> {
        let offsets = self.offset..self.offset + times as i64;
        self.offset = offsets.end;
        offsets.map(|offset| Record::posted(offset, value.to_owned())).collect()
    }

    fn work(&mut self, source: Source, arrived: u64, is_replay: bool, records: &[Record]) {
        let mut tally = Tally::new(&self.decoder, source, at(arrived), is_replay);
        for record in records {
            match self.decoder.decode(source, record, at(arrived)) {
                Ok(reading) => tally.add(record, &reading),
                Err(refusal) => tally.add_refused(record, &refusal),
            }
        }
        self.pieces.push(tally.finish());
    }

    fn read(&mut self, arrived: u64, times: usize, value: String) -> &mut Self {
        let records = self.records(times, &value);
        self.work(KAFKA, arrived, false, &records);
        self
    }

    fn evidence(&self) -> Evidence {
        Evidence::from_blobs(self.pieces.iter().map(Evidence::to_blob), Time(0)).unwrap()
    }

    fn holes(&self, now: u64) -> Holes {
        Judge::new(&self.settings, self.decoder.rules()).holes(&self.evidence(), at(now) - seconds(WINDOW))
    }

    fn met(&self, index: Option<usize>, now: u64, within: u64) -> Vec<&'static str> {
        let holes = self.holes(now);
        let mut names = Vec::from_iter(
            holes
                .met_by(index, at(now) - seconds(within))
                .map(|hole| hole.cause.name()),
        );
        names.dedup();
        names
    }

    /// What stops a read of a warehouse over the whole window.
    fn stops(&self, now: u64) -> Vec<&'static str> {
        self.met(WAREHOUSE, now, WINDOW)
    }

    fn accept(&mut self, now: u64) -> &mut Self {
        self.pieces.push(self.evidence().acceptance(at(now) - seconds(WINDOW)));
        self
    }
}

#[test]
fn refusals_are_a_hole_only_above_both_their_share_and_a_hundred() {
    let stops = |good_ones, bad_ones| {
        Replica::new()
            .read(0, bad_ones, bad())
            .read(0, good_ones, good())
            .stops(1)
    };
    assert_eq!(stops(1, 99), NONE);
    assert_eq!(stops(1900, 100), NONE);
    assert_eq!(stops(1899, 100), ["refused"]);
}

#[test]
fn each_span_is_judged_by_its_own_records_and_the_hole_ends_as_it_leaves_the_window() {
    let mut replica = Replica::new();
    replica
        .read(0, 9000, good())
        .read(3000, 200, bad())
        .read(3600, 100, good());
    let stops = |within| replica.met(WAREHOUSE, 3600, within);
    assert_eq!(
        (stops(300), stops(900), stops(WINDOW)),
        (vec![], vec!["refused"], vec![])
    );
    let report = &replica.holes(3600).report(at(3600), at(3600) - seconds(WINDOW))[0];
    assert!(!report.stops_whole_window && report.detail.contains("only reads with `within` from 9m"));

    // Now the good records have left the window, and then the refused ones.
    assert_eq!(replica.stops(WINDOW + 100), ["refused"]);
    assert_eq!(replica.stops(WINDOW + 3000), ["refused"]);
    assert_eq!(replica.stops(WINDOW + 3020), NONE);
}

#[test]
fn a_run_of_refusals_is_a_hole_for_as_long_as_it_lasts() {
    let mut replica = Replica::new();
    assert_eq!(replica.read(0, 9000, good()).read(1, 99, bad()).stops(1), NONE);
    assert_eq!(replica.read(2, 1, bad()).stops(2), ["refused"]);
    assert_eq!(replica.stops(10 * WINDOW), ["refused"]);
    assert_eq!(replica.read(3, 1, deleted("c1", 2)).stops(3), NONE);
}

#[test]
fn ten_refusals_are_enough_if_nothing_was_ever_read_and_they_keep_a_new_schema_unready() {
    let mut replica = Replica::new();
    assert_eq!(replica.read(0, 9, bad()).stops(0), NONE);
    assert_eq!(replica.read(0, 1, bad()).stops(0), ["refused"]);
    assert!(replica.holes(0).keeps_unready());
    replica.pieces.push(replica.evidence().conclusions(true));
    assert!(!replica.holes(0).keeps_unready());
}

#[test]
fn a_share_of_a_hundred_percent_allows_any_refusals() {
    assert_eq!(
        Replica::with(RULES, "max_refused = '100%'")
            .read(0, 500, bad())
            .stops(0),
        NONE
    );
    for wrong in ["5", "0.05", "'5'", "'101%'", "'-1%'", "'NaN%'"] {
        assert!(
            toml::from_str::<Settings>(&format!("max_refused = {wrong}")).is_err(),
            "{wrong}"
        );
    }
}

#[test]
fn ignored_records_are_no_hole_and_do_not_hide_one() {
    let debezium = || Replica::with("events.format = 'debezium'", "");
    let row = format!(r#"{{"op":"c","after":{}}}"#, guest());
    let ignored = || r#"{"op":"m"}"#.to_owned();
    let mut replica = debezium();
    assert_eq!(
        replica.read(0, 1, row).read(0, 9000, ignored()).met(None, 0, WINDOW),
        NONE
    );
    replica.read(1, 100, bad()).read(1, 1, ignored());
    assert_eq!(replica.met(None, 1, WINDOW), ["refused"]);
    assert_eq!(
        debezium().read(0, 100, ignored()).met(None, 0, WINDOW),
        ["nothing_served"]
    );
}

#[test]
fn only_records_from_before_the_schema_are_placed_by_their_timestamps() {
    let stops = |is_history| {
        let mut replica = Replica::new();
        let mut records = replica.records(500, &bad());
        for record in &mut records {
            record.time = Some(at(0));
            record.is_history = is_history;
        }
        replica.work(KAFKA, 2 * WINDOW, false, &records);
        replica.read(2 * WINDOW + 1, 1, good()).stops(2 * WINDOW + 1)
    };
    assert_eq!((stops(true), stops(false)), (vec![], vec!["refused"]));
}

#[test]
fn a_replay_takes_back_only_the_refusals_that_it_can_read() {
    let mut replica = Replica::new();
    let letters = replica.records(150, &bad());
    replica.work(KAFKA, 0, false, &letters);
    replica.work(KAFKA, 0, true, &letters);
    assert!(
        replica.holes(0).all()[1]
            .describe(at(0), at(0))
            .starts_with("150 of the 150")
    );

    let mended = |letter: &Record| Record::posted(letter.offset, good());
    replica.work(KAFKA, 0, true, &Vec::from_iter(letters[100..].iter().map(mended)));
    assert_eq!(replica.stops(9), ["refused"]);
    replica.work(KAFKA, 0, true, &[mended(&letters[0])]);
    assert_eq!(replica.stops(9), NONE);
}

#[test]
fn a_field_that_was_usual_or_never_there_stops_only_its_own_index() {
    for (before, guests_before) in [(0, 0), (95, 5), (1, 0)] {
        let mut replica = Replica::new();
        replica.read(0, guests_before, guest()).read(0, before, good());
        assert_eq!(replica.read(1, 99, guest()).met(USER, 1, WINDOW), NONE);
        for times in [1, 5000] {
            assert_eq!(replica.read(1, times, guest()).met(USER, 1, 1), ["absent_field"]);
        }
        assert_eq!((replica.stops(1), replica.met(None, 1, WINDOW)), (vec![], vec![]));
        assert!(!replica.holes(1).keeps_unready());
        assert_eq!(replica.read(2, 1, good()).met(USER, 2, WINDOW), NONE);
    }
}

#[test]
fn a_field_that_has_gone_missing_once_is_missed_again_however_many_states_lacked_it_then() {
    let mut replica = Replica::new();
    replica.read(0, 100, good()).read(1, 900, guest()).accept(1);
    assert_eq!(replica.read(2, 100, guest()).met(USER, 2, WINDOW), ["absent_field"]);

    let mut replica = Replica::new();
    replica.read(0, 100, good()).read(1, 900, guest());
    replica.pieces.push(replica.evidence().conclusions(false));
    assert!(replica.evidence().conclusions(false).is_empty());
    replica.read(2, 1, good()).read(3, 100, guest());
    assert_eq!(replica.met(USER, 3, WINDOW), ["absent_field"]);
}

#[test]
fn a_field_that_is_null_or_was_always_optional_or_is_called_so_is_no_hole() {
    for null in [r#""user":null"#, r#""user":{"id":null}"#] {
        let value = state(&format!(r#""status":"open",{null}"#));
        assert_eq!(Replica::new().read(0, 500, value).met(USER, 0, WINDOW), NONE);
    }
    let mut optional = Replica::new();
    optional.read(0, 6, guest()).read(0, 94, good()).read(1, 500, guest());
    assert_eq!(optional.met(USER, 1, WINDOW), NONE);
    let mut called_so = Replica::with(RULES, "optional = ['user']");
    assert_eq!(called_so.read(0, 500, guest()).met(USER, 0, WINDOW), NONE);
    // A removal needs no index field.
    let mut removals = Replica::new();
    removals
        .read(0, 1, good())
        .read(0, 500, closed())
        .read(0, 500, deleted("c1", 2));
    assert_eq!(removals.met(USER, 0, WINDOW), NONE);
}

#[test]
fn a_filter_that_passes_nothing_is_a_hole_until_any_cart_has_been_served() {
    let mut replica = Replica::new();
    assert_eq!(
        replica.read(0, 99, closed()).read(0, 50, deleted("c1", 2)).stops(0),
        NONE
    );
    assert_eq!(replica.read(0, 1, closed()).stops(0), ["nothing_served"]);
    assert_eq!(
        replica.read(0, 1, good()).read(1, 9000, closed()).stops(2 * WINDOW),
        NONE
    );
}

#[test]
fn a_store_that_was_filled_without_evidence_is_not_judged_as_a_new_one() {
    let mut replica = Replica::new();
    let sample = [("user.id", true), ("user.id", false), ("warehouse_id", true)];
    replica
        .pieces
        .push(Evidence::inherited(at(0) - seconds(3 * WINDOW), sample));
    replica.read(0, 20, bad());
    assert_eq!(replica.stops(0), NONE);
    replica.read(0, 500, closed()).read(0, 500, guest());
    assert_eq!(replica.met(USER, 0, WINDOW), NONE);
    replica.read(0, 100, good().replace("warehouse_id", "depot"));
    assert_eq!(replica.stops(0), ["absent_field"]);
}

#[test]
fn a_loss_stops_the_spans_that_reach_it() {
    let mut replica = Replica::new();
    replica.pieces.push(Evidence::of_loss(Loss::Expired(3), at(100)));
    assert_eq!(
        (replica.met(None, 400, 300), replica.met(None, 400, 299)),
        (vec!["lost"], vec![])
    );
    let detail = replica.holes(400).all()[0].describe(at(400), at(100) - seconds(60));
    assert!(
        detail.contains("partition 3") && detail.contains("by 2026-03-01T10:07:40Z, in 1m"),
        "{detail}"
    );
    assert_eq!(replica.holes(WINDOW + 101), Holes::default());
}

#[test]
fn accepting_closes_every_hole_and_hides_no_later_one() {
    let mut replica = Replica::new();
    replica.read(0, 200, closed()).read(0, 200, bad());
    replica.pieces.push(Evidence::of_loss(Loss::Expired(0), at(0)));
    replica
        .pieces
        .push(Evidence::of_loss(Loss::Forgotten, at(0) - seconds(2 * WINDOW)));
    assert_eq!(replica.holes(0).all().len(), 4);
    assert_eq!(replica.accept(0).holes(0), Holes::default());

    assert_eq!(replica.read(0, 100, bad()).stops(0), ["refused"]);
    replica.read(0, 100, guest()).accept(0);
    assert_eq!(replica.holes(0), Holes::default());
    replica
        .pieces
        .push(Evidence::of_loss(Loss::Expired(1), at(0) - seconds(9)));
    assert_eq!(replica.stops(0), ["lost"]);
    // What lay outside the window was not accepted.
    let wider = Judge::new(&replica.settings, replica.decoder.rules()).holes(&replica.evidence(), Time(0));
    assert_eq!(wider.all()[1].cause.name(), "widened_window");
}

#[test]
fn every_order_and_grouping_of_the_pieces_gives_the_same_evidence() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let mut replica = Replica::new();
        let mut now = 0;
        for _ in 0..20 {
            let longest_pause = 1 << rng.u8(..16);
            now += rng.u64(..longest_pause);
            // Runs stay short of a hundred, past which their length may be a little high.
            let value = [good(), guest(), closed(), bad()][rng.usize(..4)].clone();
            replica.read(now, rng.usize(..5), value);
        }
        let in_order = replica.evidence();
        rng.shuffle(&mut replica.pieces);
        let groups = replica.pieces.chunks(rng.usize(1..6));
        let merge = |group: &[Evidence]| Evidence::from_blobs(group.iter().map(Evidence::to_blob), Time(0)).unwrap();
        replica.pieces = groups.map(merge).collect();
        assert_eq!(replica.evidence(), in_order, "seed {seed}");
    }
}

#[test]
fn a_long_run_is_found_in_any_order_of_work() {
    for seed in 0..20 {
        let mut replica = Replica::new();
        replica.read(0, 3000, good());
        for second in 1..10 {
            replica.read(second, 40, guest());
        }
        replica.read(10, 60, bad()).read(11, 60, bad());
        let in_order = replica.holes(11);
        Rng::with_seed(seed).shuffle(&mut replica.pieces);
        assert_eq!(replica.holes(11), in_order, "seed {seed}");
        assert_eq!(replica.met(USER, 11, WINDOW), ["refused", "absent_field"]);
    }
}

#[test]
fn a_year_of_evidence_takes_a_few_kilobytes() {
    let mut replica = Replica::new();
    let year = 365 * 86_400;
    for age in (0..2000).rev() {
        replica.read(year - year * age * age * age / 8_000_000_000, 1, bad());
    }
    assert!(replica.evidence().to_blob().len() < 12_000);
}

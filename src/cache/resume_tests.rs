//! Cursors, and caches that follow other caches.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::BytesMut;
use fastrand::Rng;

use super::bench::{Bench, Client, WINDOW, subject};
use super::query_tests::stir;
use super::relay::{Frame, Request, Subscription};
use super::*;
use crate::event::{Change, Removal};
use crate::holes::{Evidence, Holes, Judge, Loss, Settings};
use crate::model::queries::{Moment, Query, SETTINGS};
use crate::model::{seconds, stored};
use crate::query::{Subject, Verb};

/// What a session does, with no connection.
struct Follower {
    bench: Bench,
    subject: Option<Subject>,
    stream: Option<Subscription>,
    loading: Option<(Loader, Horizon)>,
    loads: usize,
}

impl Follower {
    fn new(subject: Option<Subject>) -> Self {
        Self {
            bench: Bench::new(SETTINGS),
            subject,
            stream: None,
            loading: None,
            loads: 0,
        }
    }

    fn connect(&mut self, upstream: &mut Bench) {
        let cache = self.bench.writer.cache();
        let known = cache.cursor().zip(cache.standing().map(|standing| standing.toward));
        let request = Request {
            subject: self.subject.clone(),
            known: known.filter(|_| self.loads > 0),
        };
        self.loading = None;
        self.stream = upstream.writer.subscribe(request, upstream.now);
    }

    /// Takes at most so many frames.
    fn read(&mut self, frames: usize) -> Result<(), Differs> {
        for _ in 0..frames {
            let Some(bytes) = self.stream.as_mut().and_then(Subscription::next_frame) else {
                break;
            };
            match Frame::take(&mut BytesMut::from(bytes)).unwrap().unwrap() {
                Frame::Load { horizon, .. } => self.loading = Some((self.bench.loader(), horizon)),
                Frame::Update(update, times) => {
                    self.bench.as_of = times.and_then(|times| times.as_of).unwrap_or(self.bench.as_of);
                    let mut arrival = times.map(|_| self.bench.arrival());
                    arrival
                        .iter_mut()
                        .zip(times)
                        .for_each(|(arrival, times)| arrival.read.as_of = times.read);
                    self.take(update, arrival)?;
                }
                Frame::Resume | Frame::Beat => {}
            }
        }
        Ok(())
    }

    fn take(&mut self, update: Update, arrival: Option<Arrival>) -> Result<(), Differs> {
        let Some((loader, _)) = &mut self.loading else {
            return self.bench.writer.update(update, arrival, self.bench.now).map(drop);
        };
        update
            .departures
            .into_iter()
            .for_each(|departure| loader.add_departure(departure));
        for edit in update.edits {
            let Edit::Upsert(stamp, cart) = edit else {
                panic!("a load removes nothing")
            };
            loader.add(&cart, stamp);
        }
        if let Some(arrival) = arrival {
            let (loader, horizon) = self.loading.take().unwrap();
            self.bench
                .writer
                .replace(loader.finish(update.toward, horizon), arrival, update.holes);
            self.loads += 1;
        }
        Ok(())
    }

    fn catch_up(&mut self, upstream: &mut Bench) {
        self.bench.now = upstream.now;
        if self.stream.as_ref().is_none_or(Subscription::has_ended) {
            self.connect(upstream);
        }
        self.read(usize::MAX).unwrap();
        self.bench.writer.expire(self.bench.now);
    }
}

fn all_carts(bench: &Bench, subject: &Subject) -> Vec<Vec<u8>> {
    let scope = bench.writer.cache().scope(subject).content;
    scope
        .carts_where(subject, |_| true)
        .iter()
        .map(PackedCart::json)
        .collect()
}

#[test]
fn a_watcher_resumes_on_any_cache_of_a_chain_that_keeps_losing_its_streams_and_on_one_that_is_new() {
    for seed in 0..15 {
        let rng = &mut Rng::with_seed(seed);
        let mut pod = Bench::new(SETTINGS);
        let everything = subject(1, None).subject.clone();
        let some = pod
            .parse(Verb::Watch, 0, "warehouse_id.in=w&warehouse_id.in=x")
            .subject
            .clone();
        let [mut first, mut second] = [None, None].map(Follower::new);
        let mut mirror = Follower::new(Some(some.clone()));
        let mut carts = BTreeMap::new();
        let mut watchers = Vec::new();
        for step in 0..24 {
            stir(rng, &mut pod, &mut carts, step, [0, 6000][seed as usize % 2]);
            pod.writer.expire(pod.now);
            for follower in [&mut first, &mut second, &mut mirror] {
                follower.bench.now = pod.now;
                if rng.u8(..3) == 0 {
                    follower.read(rng.usize(..4)).unwrap();
                    follower.stream = None;
                }
            }
            if step > 0 && rng.bool() {
                continue;
            }
            first.catch_up(&mut pod);
            second.catch_up(&mut first.bench);
            mirror.catch_up(&mut second.bench);
            let mut newcomer = Follower::new(None);
            newcomer.catch_up(&mut second.bench);
            assert!(
                all_carts(&newcomer.bench, &everything) == all_carts(&pod, &everything),
                "seed {seed}"
            );
            assert!(
                all_carts(&mirror.bench, &everything) == all_carts(&pod, &some),
                "seed {seed}"
            );

            let moment = Moment {
                now: pod.now,
                as_of: pod.as_of,
                window_seconds: WINDOW.as_secs(),
            };
            let query = Query::random(rng, "watch", pod.now);
            let parsed = pod.parse(Verb::Watch, query.index, &query.text());
            let mut client = Client::new(&mut pod, &parsed);
            client.mirror.allows_several_groups = true;
            client.catch_up();
            watchers.push((query, parsed, client, pod.writer.cache().cursor().unwrap()));
            for (query, parsed, client, cursor) in &mut watchers {
                // It may have seen some of what came after its cursor.
                _ = client.try_read(rng.usize(..2));
                if rng.bool() && pod.now.since(cursor.time) < seconds(200) {
                    continue;
                }
                let caches = [&mut pod, &mut first.bench, &mut second.bench, &mut newcomer.bench];
                let cache = rng.choice(caches).unwrap();
                client.resume(cache, parsed, cursor.clone());
                client.catch_up();
                assert!(client.text.starts_with("event: resumed"), "seed {seed}, step {step}");
                assert!(
                    client.mirror.carts == query.watched(&carts, moment),
                    "seed {seed}, step {step}: {}",
                    query.text()
                );
                *cursor = cache.writer.cache().cursor().unwrap();
            }
        }
        assert_eq!([first.loads, second.loads, mirror.loads], [1; 3]);
    }
}

#[test]
fn a_resume_sends_only_what_concerns_it_and_a_removal_before_versions_start_again() {
    let mut bench = Bench::new("");
    bench.upsert(
        [("same", "w1"), ("again", "w1"), ("left", "w1"), ("far", "w10")]
            .map(|(id, warehouse)| bench.cart(id, 7, warehouse)),
    );
    let query = subject(0, Some("w1"));
    let mut client = Client::new(&mut bench, &query);
    client.mirror.allows_restarts = true;
    client.catch_up();
    let cursor = bench.writer.cache().cursor().unwrap();

    bench.upsert([bench.cart("again", 8, "w2")]);
    bench.apply(["again", "far"].map(|id| Change::Remove(id.to_owned(), Removal::Deleted)));
    bench.upsert([
        bench.cart("again", 1, "w1"),
        bench.cart("left", 8, "w2"),
        bench.cart("new", 1, "w2"),
    ]);
    client.resume(&mut bench, &query, cursor);
    client.catch_up();
    let names = Vec::from_iter(client.text.lines().filter_map(|line| line.strip_prefix("event: ")));
    assert_eq!(names, ["resumed", "remove", "remove", "upsert", "synced"]);
    assert!(client.text.contains(r#"{"cart_id":"left","reason":"moved"}"#));
    assert_eq!(Vec::from_iter(client.mirror.carts.keys()), ["again", "same"]);
}

#[test]
fn an_erasure_is_told_even_by_a_cache_that_never_got_the_cart() {
    let [mut ahead, mut behind] = [(); 2].map(|()| Bench::new(""));
    ahead.upsert([ahead.cart("c1", 1, "w1")]);
    let query = subject(0, Some("w1"));
    let mut client = Client::new(&mut ahead, &query);
    client.catch_up();
    // The erasure has struck the cart out of that row of the feed.
    behind.apply([]);
    behind.apply([Change::Remove("c1".to_owned(), Removal::Erased)]);
    client.resume(&mut behind, &query, ahead.writer.cache().cursor().unwrap());
    client.catch_up();
    assert!(client.text.starts_with("event: resumed") && client.mirror.carts.is_empty());
}

#[test]
fn a_cursor_serves_for_five_minutes_and_only_in_its_own_history() {
    let mut bench = Bench::new("");
    bench.upsert([bench.cart("c1", 1, "w1")]);
    bench.writer.expire(bench.now);
    let cursor = bench.writer.cache().cursor().unwrap();
    bench.apply([Change::Remove("c1".to_owned(), Removal::Deleted)]);
    let resumes = |bench: &mut Bench, cursor: Cursor| {
        bench
            .writer
            .watch(subject(0, None), Some(cursor), bench.now)
            .unwrap()
            .content
            .is_resuming()
    };
    let changed = |change: fn(&mut Cursor)| {
        let mut cursor = cursor.clone();
        change(&mut cursor);
        cursor
    };
    assert!(!resumes(&mut bench, changed(|cursor| cursor.position.epoch += 1)));
    assert!(!resumes(&mut bench, changed(|cursor| cursor.position.next.0 += 9)));
    assert!(!resumes(
        &mut bench,
        changed(|cursor| cursor.time = cursor.time + seconds(9))
    ));
    // While the store cannot be read, nothing is forgotten.
    for (later, is_read, expected) in [(300, true, true), (3600, false, true), (0, true, false)] {
        bench.now = bench.now + seconds(later);
        if is_read {
            bench.apply([]);
        }
        assert_eq!(resumes(&mut bench, cursor.clone()), expected);
    }

    let text = cursor.to_text(7);
    assert_eq!(Cursor::from_text(&text, 7), Some(cursor));
    assert_eq!(
        [Cursor::from_text(&text, 8), Cursor::from_text(&text[1..], 7)],
        [None, None]
    );
}

#[test]
fn an_upstream_that_is_behind_its_follower_does_not_take_it_back() {
    let [mut ahead, mut behind] = [(); 2].map(|()| Bench::new(SETTINGS));
    ahead.upsert([ahead.cart("c1", 2, "w1")]);
    let mut follower = Follower::new(None);
    follower.catch_up(&mut ahead);
    follower.connect(&mut behind);
    assert!(follower.stream.is_none());
    behind.upsert([behind.cart("c1", 2, "w1")]);
    follower.connect(&mut behind);
    assert!(follower.stream.is_some());
}

#[test]
fn a_follower_whose_carts_differ_finds_out_by_the_checksum_and_vouches_for_nothing() {
    let mut pod = Bench::new(SETTINGS);
    pod.upsert([pod.cart("c1", 1, "w1")]);
    let mut follower = Follower::new(None);
    follower.catch_up(&mut pod);
    follower.bench.upsert([pod.cart("c1", 1, "w2")]);
    pod.apply([]);
    assert!(follower.read(1).is_err());
    assert!(follower.bench.writer.cache().freshness().is_none());
}

#[test]
fn a_follower_that_stops_reading_is_dropped_before_its_frames_take_much() {
    let mut pod = Bench::new(SETTINGS);
    let mut follower = Follower::new(None);
    follower.catch_up(&mut pod);
    let rng = &mut Rng::with_seed(1);
    let noise: String = (0..1 << 20).map(|_| rng.alphanumeric()).collect();
    let mut cart = stored(&pod.cart("c1", 1, "w1"));
    cart.json = Arc::from(format!(r#"{{"note":"{noise}"}}"#));
    let has_ended = |_: &usize| {
        pod.apply([Change::Upsert(cart.clone())]);
        follower.stream.as_ref().unwrap().has_ended()
    };
    assert!((0..40).find(has_ended) > Some(10));

    let mut loading = Follower::new(None);
    loading.connect(&mut pod);
    (0..40).for_each(|_| pod.apply([Change::Upsert(cart.clone())]));
    assert!(!loading.stream.as_ref().unwrap().has_ended());
    loading.read(usize::MAX).unwrap();
    assert!(loading.loads == 1 && loading.stream.unwrap().has_ended());
}

#[test]
fn a_hole_is_there_before_the_changes_that_open_it_and_until_those_that_close_it_are_all_made() {
    let mut bench = Bench::new("");
    let evidence = Evidence::of_loss(Loss::Damaged, bench.now);
    let hole = Judge::new(&Settings::default(), &bench.rules).holes(&evidence, bench.now);
    let none = Holes::default();
    for (holes, has_arrived, expected) in [(&hole, false, 1), (&hole, true, 1), (&none, false, 1), (&none, true, 0)] {
        let arrival = has_arrived.then(|| bench.arrival());
        bench
            .writer
            .update(Update::toward(&Position::default(), holes), arrival, bench.now)
            .unwrap();
        assert_eq!(bench.writer.cache().holes().all().len(), expected);
    }
}

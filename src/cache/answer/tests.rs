//! What answers share, what they keep, and how they are encoded.

use std::collections::HashSet;
use std::io::Read;

use bytes::Bytes;
use fastrand::Rng;

use super::*;
use crate::cache::Encoding;
use crate::cache::bench::{ANSWER_BYTES, Bench, list, question};
use crate::model::{cart_at, seconds, with};

/// The bytes of `body` that are in no buffer of `earlier`.
fn new_bytes(body: &[Bytes], earlier: &[Bytes]) -> usize {
    let known: HashSet<_> = earlier.iter().map(|part| part.as_ptr()).collect();
    let new = body.iter().filter(|part| !known.contains(&part.as_ptr()));
    new.map(|part| part.len()).sum()
}

/// It must be one member.
fn gunzip(gzip: &[u8]) -> Vec<u8> {
    let mut first_member = flate2::bufread::GzDecoder::new(gzip);
    let mut text = Vec::new();
    first_member.read_to_end(&mut text).unwrap();
    assert!(first_member.into_inner().is_empty());
    text
}

#[test]
fn a_change_to_a_large_answer_costs_a_chunk_in_plain_and_in_gzip() {
    let mut bench = Bench::new("");
    let rng = &mut Rng::with_seed(1);
    for id in 0..3000 {
        let noise: String = (0..600).map(|_| rng.alphanumeric()).collect();
        bench.upsert([with(bench.cart(id, 1, "w1"), &format!(r#""note":"{noise}""#))]);
        bench.upsert([bench.cart(format!("alone-{id}"), 1, &format!("{:.300}", noise))]);
    }
    for question in [list("w1"), question(Form::Count, 0, None, Some(seconds(60)))] {
        let bodies = |bench: &Bench| [None, Some(Encoding::Gzip)].map(|encoding| bench.body(&question, encoding));
        let (earlier, etag) = (bodies(&bench), bench.answer(&question).etag.clone());
        bench.upsert([bench.cart(format!("{:?}", question.form), 1, "w1")]);
        assert_ne!(bench.answer(&question).etag, etag);
        for (body, earlier) in bodies(&bench).iter().zip(&earlier) {
            assert!((1..body.concat().len() / 5).contains(&new_bytes(body, earlier)));
        }
    }
}

#[test]
fn an_encoded_answer_is_one_gzip_member_or_one_zstd_frame() {
    let mut bench = Bench::new("");
    bench.fill();
    bench.upsert([bench.cart("small", 1, "w2")]);
    for question in ["w1", "w2", "w3"].map(list) {
        let plain = bench.ask(&question).into_bytes();
        assert!(gunzip(&bench.body(&question, Some(Encoding::Gzip)).concat()) == plain);

        let zstd = bench.body(&question, Some(Encoding::Zstd)).concat();
        let first_frame = zstd::zstd_safe::get_frame_content_size(&zstd).unwrap();
        assert_eq!(first_frame, Some(plain.len() as u64));
        assert!(zstd::decode_all(&zstd[..]).unwrap() == plain);
    }
}

#[test]
fn an_answer_is_rendered_and_compressed_once_for_each_state_of_its_group() {
    let mut bench = Bench::new("");
    bench.upsert([bench.cart("c1", 1, "w1")]);
    bench.body(&list("w1"), Some(Encoding::Zstd));
    bench.upsert([bench.cart("c2", 1, "w2")]);
    assert!(bench.find(&list("w1")).unwrap().is_encoded(Encoding::Zstd));
    bench.upsert([bench.cart("c1", 2, "w1")]);
    assert!(bench.find(&list("w1")).is_none());
}

#[test]
fn an_etag_depends_on_the_body_and_not_on_the_carts_that_it_leaves_out() {
    let mut bench = Bench::new("");
    bench.fill();
    let recent = question(Form::List, 0, Some("w1"), Some(seconds(60)));
    let (earlier, etag) = (bench.body(&recent, None), bench.answer(&recent).etag.clone());
    let old = bench.now - seconds(100);
    bench.upsert((0..2000).map(|id| cart_at(&format!("{id}-old"), 1, "w1", old)));
    let body = bench.body(&recent, None);
    assert_ne!(body.len(), earlier.len());
    assert!(body.concat() == earlier.concat() && bench.answer(&recent).etag == etag);
}

#[test]
fn rendered_answers_stay_within_their_bound_and_the_least_recent_go_first() {
    let mut bench = Bench::new("");
    bench.fill();
    let within = |span| question(Form::List, 0, Some("w1"), Some(seconds(span)));
    for span in 101..130 {
        bench.answer(&within(span));
        assert_eq!(bench.find(&within(100)).is_some(), span > 101);
        bench.answer(&within(100));
        assert!(bench.answers.bytes() <= ANSWER_BYTES);
    }
    assert!(bench.find(&within(129)).is_some() && bench.find(&within(101)).is_none());
}

#[test]
fn beside_carts_that_take_more_than_the_bound_the_answers_may_take_as_much_as_those() {
    let mut bench = Bench::new("");
    let note = format!(r#""note":"{}""#, "x".repeat(10_000));
    let carts = (0..2000).map(|id| with(bench.cart(id, 1, &format!("w{}", id % 100)), &note));
    bench.upsert(Vec::from_iter(carts));
    for (warehouse, span) in (0..100).flat_map(|warehouse| [(warehouse, 100), (warehouse, 101)]) {
        bench.answer(&question(
            Form::List,
            0,
            Some(&format!("w{warehouse}")),
            Some(seconds(span)),
        ));
    }
    let carts = bench.writer.cache().summary().bytes;
    assert!((2 * ANSWER_BYTES..=carts).contains(&bench.answers.bytes()));
}

#[test]
fn an_answer_past_the_bound_is_kept_in_part_and_pushes_out_no_small_one() {
    let mut bench = Bench::new("");
    bench.fill_with(1000, 1, 10_000);
    bench.upsert([bench.cart("c1", 1, "small")]);
    bench.answer(&list("small"));
    let plain = bench.ask(&list("w1"));
    assert!(plain.len() > ANSWER_BYTES && plain.len() == bench.answer(&list("w1")).length);
    assert_eq!(plain.matches("cart_id").count(), 1000);
    assert!(gunzip(&bench.body(&list("w1"), Some(Encoding::Gzip)).concat()) == plain.as_bytes());
    assert!(bench.find(&list("small")).is_some() && bench.find(&list("w1")).is_some());
    assert!(bench.answers.bytes() <= ANSWER_BYTES);
}

#[test]
fn a_large_answer_under_way_keeps_no_text_alive_and_still_gives_the_state_that_it_began_with() {
    let mut bench = Bench::new("");
    bench.fill();
    // These are left out, so that some chunks are empty and the first is not the first leaf's.
    let old = bench.now - seconds(100);
    bench.upsert((0..2000).map(|id| cart_at(&format!("-{id}"), 1, "w1", old)));
    let recent = question(Form::List, 0, Some("w1"), Some(seconds(60)));
    let wanted = bench.ask(&recent);
    let begin = |encoding| bench.answer(&recent).pieces(encoding, bench.renderer(&recent));
    let [mut plain, gzip] = [None, Some(Encoding::Gzip)].map(begin);
    let start = plain.next().unwrap();

    bench.fill_with(2000, 2, 300);
    bench.answer(&recent);
    assert!(!plain.is_next_ready());
    assert!(Vec::from_iter([start].into_iter().chain(plain)).concat() == wanted.as_bytes());
    assert!(gunzip(&Vec::from_iter(gzip).concat()) == wanted.as_bytes());
}

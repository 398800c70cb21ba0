//! Watches that are read at any pace.

use fastrand::Rng;
use serde_json::Value;

use crate::cache::bench::{Bench, Client, list, subject};
use crate::event::{Change, Removal};
use crate::model::with;
use crate::time::Time;
use crate::wire::End;

#[test]
fn a_snapshot_over_48_kib_takes_several_lines_which_are_cut_between_carts() {
    let mut bench = Bench::new("");
    for carts in 0..200 {
        let mut client = Client::new(&mut bench, &subject(0, Some("w1")));
        client.catch_up();
        let snapshot = client.text.strip_suffix("\n\nevent: synced\ndata: {}\n\n").unwrap();
        let lines: Vec<&str> = snapshot.split("\ndata: ").skip(1).collect();
        let listing = bench.ask(&list("w1"));
        assert!(lines.concat() == listing);
        assert_eq!(lines.len() > 1, listing.len() > 48 << 10);
        assert!(lines.iter().all(|line| line.len() <= 48 << 10));
        assert!(lines[1..].iter().all(|line| line.starts_with(r#"{"cart_id""#)));
        let note = format!(r#""note":"{}""#, "x".repeat(600));
        bench.upsert([with(bench.cart(carts, 1, "w1"), &note)]);
    }
}

#[test]
fn clients_of_any_speed_reach_the_same_state_while_carts_come_move_and_go() {
    let note = format!(r#""note":"{}""#, "x".repeat(1500));
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let mut bench = Bench::new("");
        let mut clients = Vec::new();
        for version in 0..400 {
            let id = format!("c{}", rng.u8(..20));
            match rng.choice(["w1", "w1", "w2", ""]).unwrap() {
                "" => bench.apply([Change::Remove(id, Removal::Deleted)]),
                warehouse => bench.upsert([with(bench.cart(id, version, warehouse), &note)]),
            }
            if version % 50 == 0 {
                let key = rng.bool().then_some("w1");
                clients.push((key, rng.u8(1..60), Client::new(&mut bench, &subject(0, key))));
            }
            for (_, slowness, client) in &mut clients {
                client.read((rng.u8(..*slowness) == 0).into());
            }
            bench.writer.tidy();
        }
        for (key, _, mut client) in clients {
            client.catch_up();
            let mut wanted = Vec::new();
            for warehouse in key.map_or(vec!["w1", "w2"], |key| vec![key]) {
                let listing: Value = serde_json::from_str(&bench.ask(&list(warehouse))).unwrap();
                wanted.extend(listing["carts"].as_array().unwrap().clone());
            }
            wanted.sort_by_key(|cart| cart["cart_id"].as_str().unwrap().to_owned());
            assert!(client.mirror.carts.values().eq(&wanted), "seed {seed}");
        }
    }
}

#[test]
fn a_client_that_has_fallen_behind_gets_only_the_latest_state_and_keeps_no_other_alive() {
    let mut bench = Bench::new("");
    let cache = bench.writer.cache().clone();
    let mut client = Client::new(&mut bench, &subject(0, Some("w1")));
    client.catch_up();
    let mut states = Vec::new();
    for version in 1..=100 {
        let passing = format!("passing-{version}");
        bench.upsert([bench.cart("c1", version, "w1"), bench.cart(&passing, 1, "w1")]);
        states.extend(["c1", &passing].map(|id| cache.cart(id, Time(0)).content.unwrap()));
        bench.apply([Change::Remove(passing, Removal::Deleted)]);
    }
    bench.writer.tidy();
    // The test has each of them, and the cache has those that somebody else has. The log would be a third.
    assert_eq!(states.iter().filter(|cart| cart.owners() > 2).count(), 1);
    client.catch_up();
    assert_eq!(client.text.matches("event: ").count(), 3);
    assert_eq!(client.mirror.carts["c1"]["version"], 100);
}

#[test]
fn a_watch_that_is_ended_finishes_the_event_that_it_is_in_and_begins_no_other() {
    let mut bench = Bench::new("");
    bench.fill();
    bench.upsert([bench.cart("other", 1, "w2")]);
    let mut client = Client::new(&mut bench, &subject(0, None));
    client.read(1);
    bench.writer.end_streams(End::Shutdown);
    assert_eq!(client.try_read(usize::MAX), Err(End::Shutdown));
    assert!(client.text.ends_with("]}\n\n") && client.mirror.carts.len() == 2000);
}

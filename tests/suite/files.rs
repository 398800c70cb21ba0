//! Files and bodies of several events, through `check` and `POST /events`.

use serde_json::Value;

use crate::harness::{assert_mentions, cart, check, member, with};
use crate::support::pod::Replica;

#[test]
fn files_are_read_as_people_save_them() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    for form in 0..8 {
        let [a, b] = ["a", "b"].map(|id| with(cart(id, form, "w1"), r#""items":[{"note":"}\n{\""},{}]"#));
        let pretty = |json: &str| serde_json::to_string_pretty(&serde_json::from_str::<Value>(json).unwrap()).unwrap();
        let file = [
            format!("{a}\n{b}"),
            format!("\u{feff}{a}\r\n\r\n  \r\n{b}\r\n"),
            format!("[{a},{b}]"),
            format!("\u{feff}{}\r\n", pretty(&format!("[{a},{b}]")).replace('\n', "\r\n")),
            format!("{}\n{}\n", pretty(&a), pretty(&b)),
            format!("{}\n{}", pretty(&a), pretty(&b))
                .lines()
                .map(str::trim)
                .collect::<Vec<_>>()
                .join("\n"),
            format!("\u{feff}{a}\n\u{feff}{b}\n"),
            format!("{a}{b}"),
        ][form as usize]
            .clone();
        let (code, lines) = check(&replica, file.as_bytes());
        assert_eq!(
            (code, Vec::from_iter(lines.iter().map(|line| member(line, "kept")))),
            (0, vec![a.clone(), b.clone()]),
            "{file}"
        );
        assert_eq!(pod.try_post(file).json()["accepted"], 2);
        assert_mentions(
            &pod.fresh("/get/by-warehouse?warehouse_id=w1").text(),
            &[&format!("[{a},{b}]")],
        );
    }
}

#[test]
fn a_broken_event_is_found_by_its_number_and_none_of_its_request_is_queued() {
    let replica = Replica::without_kafka("");
    let (pod, good) = (replica.pod(), cart("c1", 1, "w1"));
    let files = [
        (format!("{good}\n{}\n{good}\n{{}}\n", &good[..20]), vec![2, 4]),
        (format!("{good}\n{}\n{good}\nnull", &good[..good.len() - 1]), vec![2, 4]),
        (format!("[{good}, 7, {good}, [7]]"), vec![2, 4]),
        (format!("[{good},{good}"), vec![3]),
        (format!("[{good} {good}]"), vec![2]),
        (format!("[{good},]"), vec![2]),
    ];
    for (file, refused) in files {
        let errors = pod.try_post(file.clone()).having(422).unwrap().json()["errors"].clone();
        assert_eq!(
            Vec::from_iter(
                errors
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|error| error["event"].as_i64().unwrap())
            ),
            refused,
            "{file}"
        );
        let (code, lines) = check(&replica, file.as_bytes());
        let checked = lines
            .iter()
            .filter(|line| line.contains("\"cause\""))
            .map(|line| member(line, "event").parse::<i64>().unwrap());
        assert_eq!((code, checked.collect()), (1, refused));
    }
    assert!(pod.carts_in("w1").is_empty());
}

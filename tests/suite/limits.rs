//! Oversized input is refused without being held in memory, and large input is not held for long.

use std::io::{Read, Write};
use std::process::Command;

use crate::harness::{assert_mentions, cart, with};
use crate::support::pod::{BINARY, Finished, Pod, Replica, Reply};
use crate::support::until;

fn post_encoded(pod: &Pod, encoding: &str, body: Vec<u8>) -> Reply {
    Reply::to(
        pod.request("POST", "/events")
            .header("content-type", "application/json; charset=utf-8")
            .header("content-encoding", encoding)
            .body(body),
    )
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::bulk::compress(bytes, 1).unwrap()
}

#[test]
fn a_compressed_body_counts_at_its_inflated_size() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let before = pod.process.memory_bytes("VmHWM");
    for (encoding, compress) in [("gzip", gzip as fn(&[u8]) -> Vec<u8>), ("zstd", zstd)] {
        post_encoded(&pod, encoding, compress(cart(encoding, 1, "w1").as_bytes()))
            .having(202)
            .unwrap();
        let two_gigabytes = [compress(br#"{"note":""#), compress(&vec![b'x'; 1 << 20]).repeat(2048)].concat();
        assert_mentions(
            &post_encoded(&pod, encoding, two_gigabytes).having(413).unwrap().text(),
            &["32 MiB"],
        );
        assert_mentions(
            &post_encoded(&pod, encoding, b"plain".into())
                .having(400)
                .unwrap()
                .text(),
            &["Content-Encoding"],
        );
    }
    assert!(pod.process.memory_bytes("VmHWM") < before + (100 << 20));
    assert_eq!(pod.carts_in("w1"), ["gzip@1", "zstd@1"]);
    assert_eq!(post_encoded(&pod, "br", b"{}".into()).status, 415);
}

#[test]
fn a_body_of_32_mib_is_taken_and_a_longer_one_is_refused_before_it_is_sent() {
    let replica = Replica::without_kafka("events.keep = []");
    let pod = replica.pod();
    let note = format!(r#""note":"{}""#, "x".repeat(1_048_000));
    let mut body = Vec::from_iter((0..32).map(|id| with(cart(&id.to_string(), 1, "w1"), &note)))
        .join("\n")
        .into_bytes();
    body.resize(32 << 20, b'\n');
    assert_eq!(pod.try_post(body).json()["accepted"], 32);
    assert_eq!(pod.carts_in("w1").len(), 32);

    let mut socket = std::net::TcpStream::connect(("127.0.0.1", pod.port)).unwrap();
    write!(
        socket,
        "POST /events HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 33554433\r\n\r\n"
    )
    .unwrap();
    let mut status = [0; 12];
    socket.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
}

#[test]
fn a_body_of_nothing_but_faults_lists_the_first_hundred() {
    let replica = Replica::without_kafka("");
    let reply = replica.pod().try_post("1\n".repeat(4 << 20)).having(422).unwrap();
    assert_eq!(reply.json()["errors"].as_array().unwrap().len(), 100);
}

#[test]
fn check_refuses_an_event_that_is_larger_than_its_memory_and_goes_on() {
    let script = r#"{ printf '{"note":"'; head -c 150000000 /dev/zero | tr '\0' x; printf '"}\n%s' "$2"; } | { ulimit -d 100000; "$1" check -; }"#;
    let mut command = Command::new("sh");
    let finished = Finished::of(command.args(["-c", script, "sh", BINARY, &cart("c1", 1, "w1")]), b"");
    assert_eq!((finished.code, finished.stdout.lines().count()), (1, 2), "{finished:?}");
    assert_mentions(&finished.stdout, &["4 MiB", r#""result":"active""#]);
}

#[test]
fn a_pod_gives_back_the_memory_that_a_burst_took() {
    let replica = Replica::without_kafka("events.keep = []");
    let (pod, note) = (replica.pod(), format!(r#""note":"{}""#, "x".repeat(3000)));
    let before = pod.process.memory_bytes("RssAnon");
    let events: Vec<_> = (0..10_000)
        .map(|version| with(cart("c1", version, "w1"), &note))
        .collect();
    pod.post(events.join("\n"));
    assert_eq!(pod.carts_in("w1"), ["c1@9999"]);
    until("it is nearly back where it was", || {
        pod.process.memory_bytes("RssAnon") < before + (16 << 20)
    });
}

//! Clients that keep their connections open.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering};
use std::time::Duration;

use crate::harness::seconds;
use crate::support::pod::Replica;
use crate::support::process::Signal;
use crate::support::until;

fn connect(port: u16) -> BufReader<TcpStream> {
    BufReader::new(TcpStream::connect(("127.0.0.1", port)).unwrap())
}

/// One request, which must succeed at the first try. Returns whether the pod says to close.
fn ask(connection: &mut BufReader<TcpStream>) -> bool {
    let request = b"HEAD /count/by-warehouse HTTP/1.1\r\nhost: localhost\r\n\r\n";
    connection.get_mut().write_all(request).unwrap();
    let lines = connection.lines().map(Result::unwrap);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    assert_eq!(head.first().map(String::as_str), Some("HTTP/1.1 200 OK"));
    head.contains(&"connection: close".to_owned())
}

#[test]
fn a_connection_may_wait_for_its_first_request() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let mut connection = connect(pod.port);
    std::thread::sleep(seconds(7));
    assert!(!ask(&mut connection));
}

#[test]
fn clients_that_never_retry_see_no_error_in_a_rolling_restart() {
    let replica = Replica::without_kafka("");
    let mut pod = replica.pod();
    // As with a Kubernetes service, only new connections go to the new pod.
    let (service, is_done) = (AtomicU16::new(pod.port), AtomicBool::new(false));
    let connections = AtomicU16::new(0);
    let client = |pause| {
        while !is_done.load(Ordering::Relaxed) {
            let mut connection = connect(service.load(Ordering::Relaxed));
            connections.fetch_add(1, Ordering::Relaxed);
            while !ask(&mut connection) && !is_done.load(Ordering::Relaxed) {
                std::thread::sleep(Duration::from_millis(pause));
            }
        }
    };
    std::thread::scope(|scope| {
        let clients = [0, 1, 20, 500].map(|pause| scope.spawn(move || client(pause)));
        let mut statuses = Vec::new();
        for round in 1..=3 {
            let has_failed = || clients.iter().any(|client| client.is_finished());
            until("all have connected", || {
                has_failed() || connections.load(Ordering::Relaxed) >= 4 * round
            });
            let mut old = std::mem::replace(&mut pod, replica.pod());
            service.store(pod.port, Ordering::Relaxed);
            old.process.signal(Signal::SIGTERM);
            statuses.push(old.process.wait().success());
        }
        is_done.store(true, Ordering::Relaxed);
        assert_eq!(statuses, [true; 3]);
    });
}

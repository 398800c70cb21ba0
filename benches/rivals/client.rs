//! The ways in which clients load a server.

use std::hint::black_box;
use std::io::Read;
use std::thread::sleep;
use std::time::{Duration, Instant};

use flate2::read::GzDecoder;
use serde::Deserialize;

use crate::connection::{Address, Connection};
use crate::machine::{Core, on};

const CONNECTIONS: usize = 16;

pub struct Throughput {
    pub a_second: f64,
    /// Each answer's, in milliseconds.
    pub waits: Vec<f64>,
}

/// Keeps one request in flight on each connection. `receive` takes an answer.
///
/// It waits for the last answer of one half of the connections while the server works on the other half. On
/// loopback, waking a client for every answer would cost a server up to an eighth of its time.
pub fn saturate(
    address: Address,
    requests: &[Vec<u8>],
    receive: fn(&mut Connection),
    duration: Duration,
) -> Throughput {
    on(Core::Client, || {
        let mut rng = fastrand::Rng::new();
        let mut send = |connection: &mut Connection| {
            let sent = Instant::now();
            connection.send(&requests[rng.usize(..requests.len())]);
            sent
        };
        let mut connections = [(); CONNECTIONS].map(|()| (address.connect(), Instant::now()));
        for (connection, sent) in &mut connections {
            *sent = send(connection);
        }
        let began = Instant::now();
        let mut waits = Vec::new();
        while began.elapsed() < duration {
            for half in connections.chunks_mut(CONNECTIONS / 2) {
                half[half.len() - 1].0.wait_for_answer();
                for (connection, sent) in half {
                    receive(connection);
                    waits.push(sent.elapsed().as_secs_f64() * 1e3);
                    *sent = send(connection);
                }
            }
        }
        let a_second = waits.len() as f64 / began.elapsed().as_secs_f64();
        for (connection, _) in &mut connections {
            receive(connection);
        }
        Throughput { a_second, waits }
    })
}

/// Answers a second, whose bodies are thrown away.
pub fn throughput(address: Address, requests: &[Vec<u8>], duration: Duration) -> f64 {
    saturate(address, requests, Connection::discard_answer, duration).a_second
}

pub fn gunzip(body: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(8 * body.len());
    GzDecoder::new(body).read_to_end(&mut text).unwrap();
    text
}

/// What `surge` would do with a list in gzip.
pub fn decompress_and_parse(connection: &mut Connection) {
    #[derive(Deserialize)]
    struct List<'a> {
        count: usize,
        #[serde(borrow)]
        carts: Vec<Cart<'a>>,
    }
    #[derive(Deserialize)]
    struct Cart<'a> {
        cart_id: &'a str,
        updated_at: &'a str,
        total: f64,
    }

    let text = gunzip(&connection.receive_body());
    let list: List = serde_json::from_slice(&text).unwrap();
    assert_eq!(list.count, list.carts.len());
    for cart in list.carts {
        black_box((cart.cart_id, cart.updated_at, cart.total));
    }
}

/// The microseconds that a request takes, when the next is sent as soon as it is answered.
pub fn one_at_a_time(address: Address, requests: &[Vec<u8>], duration: Duration) -> f64 {
    let mut connection = address.connect();
    let began = Instant::now();
    let mut answers = 0;
    while began.elapsed() < duration {
        connection.send(&requests[answers % requests.len()]);
        connection.discard_answer();
        answers += 1;
    }
    began.elapsed().as_secs_f64() * 1e6 / answers as f64
}

/// Makes one client, which asks something each time that it is called.
pub type NewClient<'a> = &'a (dyn Fn() -> Box<dyn FnMut() + 'a> + Sync);

/// The mean wait in milliseconds for each kind of client, when ten of them ask 1,000 times a second together.
/// The kinds alternate. A request that is late, because the one before it stalled, counts from when it was due.
pub fn mean_waits(kinds: &[NewClient], duration: Duration) -> Vec<f64> {
    const CLIENTS_OF_A_KIND: usize = 10;
    const INTERVAL: Duration = Duration::from_millis(10);
    let clients = CLIENTS_OF_A_KIND * kinds.len();
    let rounds = duration.div_duration_f64(INTERVAL) as u32;
    let began = Instant::now();
    let client = |number: usize| {
        let mut ask = kinds[number % kinds.len()]();
        let wait = |round| {
            let mut due = began + INTERVAL * round + INTERVAL * number as u32 / clients as u32;
            if let Some(early) = due.checked_duration_since(Instant::now()) {
                sleep(early);
                // Oversleeping is the client's own fault.
                due = Instant::now();
            }
            ask();
            due.elapsed().as_secs_f64() * 1e3
        };
        (1..=rounds).map(wait).sum::<f64>() / f64::from(rounds)
    };
    let mut means = vec![0.0; kinds.len()];
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..clients).map(|number| scope.spawn(move || client(number))));
        for (number, thread) in threads.into_iter().enumerate() {
            means[number % kinds.len()] += thread.join().unwrap() / CLIENTS_OF_A_KIND as f64;
        }
    });
    means
}

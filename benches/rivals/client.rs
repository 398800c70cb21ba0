//! A client so cheap that the server is what gets measured: the kernel discards the bodies
//! uncopied. Answers are checked against the model apart from this.

use std::io::{Read, Write};
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use socket2::SockRef;

use crate::machine::{Core, on};

const CONNECTIONS: usize = 16;

#[derive(Clone, Copy)]
pub enum Framing {
    Http,
    /// Every answer has this many bytes.
    Fixed(usize),
}

struct Connection {
    socket: TcpStream,
    sink: Box<[MaybeUninit<u8>]>,
}

impl Connection {
    fn to(port: u16) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket
            .set_nodelay(true)
            .and_then(|()| socket.set_read_timeout(Some(Duration::from_secs(60))))
            .unwrap();
        Self {
            socket,
            sink: Box::new_uninit_slice(1 << 20),
        }
    }

    fn receive(&mut self, framing: Framing) {
        let mut left = match framing {
            Framing::Fixed(length) => length,
            Framing::Http => {
                let mut start = [0; 512];
                let read = self.socket.read(&mut start).unwrap();
                start.make_ascii_lowercase();
                let head = memchr::memmem::find(&start, b"\r\n\r\n").unwrap() + 4;
                let text = str::from_utf8(&start[..head]).unwrap();
                assert!(text.starts_with("http/1.1 200"), "{text}");
                let length = text
                    .split_once("content-length: ")
                    .unwrap()
                    .1
                    .split_once('\r')
                    .unwrap()
                    .0;
                head + length.parse::<usize>().unwrap() - read
            }
        };
        while left > 0 {
            let sink = &mut self.sink[..left.min(1 << 20)];
            let discarded = SockRef::from(&self.socket)
                .recv_with_flags(sink, nix::libc::MSG_TRUNC)
                .unwrap();
            assert!(discarded > 0, "the server hung up");
            left -= discarded;
        }
    }
}

pub fn http(paths: &[String]) -> Vec<Vec<u8>> {
    paths
        .iter()
        .map(|path| format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").into_bytes())
        .collect()
}

/// Answers a second, with one request in flight on each connection.
pub fn throughput(port: u16, requests: &[Vec<u8>], framing: Framing, duration: Duration) -> f64 {
    on(Core::Client, || {
        let (mut connections, mut rng) = (
            Vec::from_iter((0..CONNECTIONS).map(|_| Connection::to(port))),
            fastrand::Rng::with_seed(1),
        );
        let mut send = |connection: &mut Connection| {
            connection
                .socket
                .write_all(&requests[rng.usize(..requests.len())])
                .unwrap();
        };
        connections.iter_mut().for_each(&mut send);
        let (began, mut answers) = (Instant::now(), 0);
        while began.elapsed() < duration {
            for connection in &mut connections {
                connection.receive(framing);
                send(connection);
            }
            answers += CONNECTIONS;
        }
        let rate = answers as f64 / began.elapsed().as_secs_f64();
        connections
            .iter_mut()
            .for_each(|connection| connection.receive(framing));
        rate
    })
}

/// The microseconds that a request takes, when the next is sent as soon as it is answered.
pub fn one_at_a_time(port: u16, requests: &[Vec<u8>], duration: Duration) -> f64 {
    let mut connection = Connection::to(port);
    let began = Instant::now();
    let mut answers = 0;
    while began.elapsed() < duration {
        connection
            .socket
            .write_all(&requests[answers % requests.len()])
            .unwrap();
        connection.receive(Framing::Http);
        answers += 1;
    }
    began.elapsed().as_secs_f64() * 1e6 / answers as f64
}

/// Each server's mean latency in microseconds, at 1,000 requests a second over ten connections.
/// The servers' requests alternate. One that cannot be sent on time, because the one before it
/// stalled, counts from when it was due.
pub fn mean_latency<const N: usize>(ports: [u16; N], requests: &[Vec<u8>], duration: Duration) -> [f64; N] {
    const CLIENTS: usize = 10;
    const INTERVAL: Duration = Duration::from_millis(10);
    let (began, rounds) = (Instant::now(), duration.div_duration_f64(INTERVAL) as u32);
    let client = |number: usize| {
        let (mut connection, mut rng) = (Connection::to(ports[number % N]), fastrand::Rng::new());
        let latency = |round| {
            let mut due = began + INTERVAL * round + INTERVAL * number as u32 / (CLIENTS * N) as u32;
            if let Some(early) = due.checked_duration_since(Instant::now()) {
                std::thread::sleep(early);
                // Oversleeping is the client's own fault.
                due = Instant::now();
            }
            connection
                .socket
                .write_all(&requests[rng.usize(..requests.len())])
                .unwrap();
            connection.receive(Framing::Http);
            due.elapsed().as_secs_f64() * 1e6
        };
        (1..=rounds).map(latency).sum::<f64>() / f64::from(rounds)
    };
    let mut means = [0.0; N];
    std::thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS * N)
            .map(|number| scope.spawn(move || client(number)))
            .collect();
        for (number, client) in clients.into_iter().enumerate() {
            means[number % N] += client.join().unwrap() / CLIENTS as f64;
        }
    });
    means
}

pub struct Crowd {
    pub light_p90_millis: f64,
    pub heavy_a_second: f64,
}

/// Twelve clients send the heavy request back to back, and one sends the light one 10 ms after each answer.
pub fn beside_heavy_readers(port: u16, heavy: &[u8], light: &[u8], duration: Duration) -> Crowd {
    const HEAVY_CLIENTS: usize = 12;
    const LIGHT_PAUSE: Duration = Duration::from_millis(10);
    let began = Instant::now();
    let waits = |request: &[u8], pause| {
        let mut connection = Connection::to(port);
        let mut waits = Vec::new();
        while waits.is_empty() || began.elapsed() < duration {
            std::thread::sleep(pause);
            let sent = Instant::now();
            connection.socket.write_all(request).unwrap();
            connection.receive(Framing::Http);
            waits.push(sent.elapsed());
        }
        waits
    };
    std::thread::scope(|scope| {
        let heavy_clients = [(); HEAVY_CLIENTS].map(|()| scope.spawn(|| waits(heavy, Duration::ZERO).len()));
        let mut light_waits = waits(light, LIGHT_PAUSE);
        light_waits.sort();
        let heavy_reads: usize = heavy_clients.into_iter().map(|client| client.join().unwrap()).sum();
        Crowd {
            light_p90_millis: light_waits[light_waits.len() * 9 / 10].as_secs_f64() * 1e3,
            heavy_a_second: heavy_reads as f64 / began.elapsed().as_secs_f64(),
        }
    })
}

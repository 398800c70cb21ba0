//! Redis with each warehouse's answers ready to `GET`, and the consumer that keeps them so.

pub mod consumer;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Instant;

use tempfile::TempDir;

use crate::connection::{Address, Ask, Protocol, redis_command};
use crate::machine::anywhere;
use crate::pods::{becomes, megabytes};
use crate::shop::Shop;
use crate::support::port;
use crate::support::process::Process;

/// The consumer sets it once it has reached the topic's end.
const READY: &[u8] = b"ready";

pub struct Redis {
    pub address: Address,
    server: Process,
    /// A replica has none.
    _consumer: Option<Process>,
    _folder: TempDir,
}

impl Redis {
    /// It has only the answers to `ask`. Returns once it is ready. The consumer may use any core, whichever the server is on.
    pub fn start(shop: &Shop, ask: Ask) -> Self {
        let mut redis = Self::launch(&[]);
        let form = ask.name();
        let mut consumer = crate::playing(
            "redis-consumer",
            redis.address.port,
            &[&shop.topic.brokers, &shop.topic.name, form],
        );
        let mut consumer = anywhere(|| Process::start(&mut consumer));
        assert!(becomes(&mut consumer, || is_ready(redis.address.port)));
        redis._consumer = Some(consumer);
        redis
    }

    /// New replicas of this one, and the seconds until all were ready.
    pub fn replicas(&self, count: usize) -> (Vec<Self>, f64) {
        let began = Instant::now();
        let launch = |_| Self::launch(&["--replicaof", "127.0.0.1", &self.address.port.to_string()]);
        let mut replicas = Vec::from_iter((0..count).map(launch));
        for Self { server, address, .. } in &mut replicas {
            assert!(becomes(server, || is_ready(address.port)));
        }
        (replicas, began.elapsed().as_secs_f64())
    }

    fn launch(arguments: &[&str]) -> Self {
        let port = port();
        let folder = TempDir::new().unwrap();
        let mut command = Command::new("redis-server");
        command
            .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
            .args([
                "--repl-diskless-sync-delay",
                "0",
                "--repl-diskless-load",
                "swapdb",
                "--rdbcompression",
                "no",
            ])
            .args(arguments)
            .current_dir(folder.path());
        let protocol = Protocol::Redis;
        Self {
            address: Address { port, protocol },
            server: Process::start(&mut command),
            _consumer: None,
            _folder: folder,
        }
    }

    /// Without its consumer, as a pod's is without Postgres.
    pub fn megabytes(&self) -> f64 {
        megabytes(&self.server)
    }
}

fn is_ready(port: u16) -> bool {
    let mut reply = [0; 2];
    let asked = TcpStream::connect(("127.0.0.1", port)).and_then(|mut socket| {
        socket.write_all(&redis_command(&[b"EXISTS", READY]))?;
        socket.read_exact(&mut reply)
    });
    asked.is_ok() && reply == *b":1"
}

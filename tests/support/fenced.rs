//! Stands in for a cluster's only broker while that is fenced: it lists no broker at all. A real one
//! does so only for a moment, and only after some hangs.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

const METADATA: u8 = 3;
const API_VERSIONS: u8 = 18;
const UNSUPPORTED_VERSION: u8 = 35;

/// Answers on the port for this long. For the first half it lists itself, so that clients connect to it as a broker.
pub fn list_no_broker(port: u16, topic: &str, time: Duration) {
    let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    listener.set_nonblocking(true).unwrap();
    let end = Instant::now() + time;
    std::thread::scope(|scope| {
        while Instant::now() < end {
            match listener.accept() {
                Ok((client, _)) => _ = scope.spawn(move || serve(client, topic, end - time / 2, end)),
                Err(_) => std::thread::sleep(Duration::from_millis(5)),
            }
        }
    });
}

fn serve(mut client: TcpStream, topic: &str, fenced_at: Instant, end: Instant) -> io::Result<()> {
    loop {
        client.set_read_timeout(Some(end.saturating_duration_since(Instant::now())))?;
        let mut length = [0; 4];
        client.read_exact(&mut length)?;
        let mut request = vec![0; u32::from_be_bytes(length) as usize];
        client.read_exact(&mut request)?;
        let (api, version, correlation_id) = (request[1], request[3], &request[4..8]);
        let body = match (api, version) {
            // No error, and one API: Metadata in version 0.
            (API_VERSIONS, 0) => vec![0, 0, 0, 0, 0, 1, 0, METADATA, 0, 0, 0, 0],
            (API_VERSIONS, _) => vec![0, UNSUPPORTED_VERSION, 0, 0, 0, 0],
            _ if Instant::now() < fenced_at => metadata(Some(client.local_addr()?.port()), topic),
            _ => metadata(None, topic),
        };
        let length = (correlation_id.len() + body.len()) as u32;
        client.write_all(&[&length.to_be_bytes(), correlation_id, &body].concat())?;
    }
}

/// The broker on that port or none, and the topic with no error and no partition.
fn metadata(port: Option<u16>, topic: &str) -> Vec<u8> {
    let number = |number: u16| i32::from(number).to_be_bytes().to_vec();
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let brokers = match port {
        Some(port) => [number(1), number(1), text("127.0.0.1"), number(port)].concat(),
        None => number(0),
    };
    [brokers, number(1), vec![0, 0], text(topic), number(0)].concat()
}

//! One connection to a contender, over HTTP or Redis's protocol.

use std::io::{BufRead, BufReader, Read, Write};
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::time::Duration;

use memchr::memmem;
use socket2::SockRef;

/// Every answer's head fits in this.
const HEAD_BYTES: usize = 512;
const SINK_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Http,
    Redis,
}

/// What is asked about a warehouse.
#[derive(Clone, Copy, PartialEq)]
pub enum Ask {
    Get,
    GetInGzip,
    Count,
}

impl Ask {
    pub const ALL: [Self; 3] = [Self::Get, Self::GetInGzip, Self::Count];

    pub fn name(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::GetInGzip => "gzip",
            Self::Count => "count",
        }
    }

    /// Where Redis has the answer.
    pub fn key(self, warehouse: &str) -> String {
        format!("{}:{warehouse}", self.name())
    }
}

#[derive(Clone, Copy)]
pub struct Address {
    pub port: u16,
    pub protocol: Protocol,
}

pub fn http_request(path: &str, headers: &str) -> Vec<u8> {
    format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n").into_bytes()
}

pub fn redis_command(words: &[&[u8]]) -> Vec<u8> {
    let mut command = format!("*{}\r\n", words.len()).into_bytes();
    for word in words {
        write!(command, "${}\r\n", word.len()).unwrap();
        command.extend_from_slice(word);
        command.extend_from_slice(b"\r\n");
    }
    command
}

impl Address {
    pub fn http(port: u16) -> Self {
        let protocol = Protocol::Http;
        Self { port, protocol }
    }

    pub fn request(self, ask: Ask, warehouse: &str) -> Vec<u8> {
        let http = |verb, headers| http_request(&format!("/{verb}/by-warehouse?warehouse_id={warehouse}"), headers);
        match (self.protocol, ask) {
            (Protocol::Http, Ask::Get) => http("get", ""),
            (Protocol::Http, Ask::GetInGzip) => http("get", "Accept-Encoding: gzip\r\n"),
            (Protocol::Http, Ask::Count) => http("count", ""),
            (Protocol::Redis, _) => redis_command(&[b"GET", ask.key(warehouse).as_bytes()]),
        }
    }

    pub fn connect(self) -> Connection {
        let socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Connection {
            socket,
            protocol: self.protocol,
            sink: Box::new_uninit_slice(SINK_BYTES),
        }
    }
}

pub struct Connection {
    socket: TcpStream,
    protocol: Protocol,
    sink: Box<[MaybeUninit<u8>]>,
}

/// Where the parts of an answer end, counted from its start.
struct Ends {
    head: usize,
    /// `None` if it comes in chunks.
    body: Option<usize>,
    /// What follows the body.
    trailer_bytes: usize,
}

impl Protocol {
    fn ends(self, start: &[u8]) -> Ends {
        match self {
            Self::Http => {
                let head = memmem::find(start, b"\r\n\r\n").unwrap() + 4;
                let text = str::from_utf8(&start[..head]).unwrap();
                assert!(text.starts_with("HTTP/1.1 200"), "{text}");
                let length = text.split_once("content-length: ").map(|(_, rest)| number_at(rest));
                Ends {
                    head,
                    body: length.map(|length| head + length),
                    trailer_bytes: 0,
                }
            }
            Self::Redis => {
                let head = memmem::find(start, b"\r\n").unwrap() + 2;
                let length = number_at(str::from_utf8(&start[1..head]).unwrap());
                Ends {
                    head,
                    body: Some(head + length),
                    trailer_bytes: 2,
                }
            }
        }
    }
}

fn number_at(text: &str) -> usize {
    text.split_once('\r').unwrap().0.parse().unwrap()
}

impl Connection {
    pub fn send(&mut self, request: &[u8]) {
        self.socket.write_all(request).unwrap();
    }

    pub fn wait_for_answer(&self) {
        self.socket.peek(&mut [0]).unwrap();
    }

    /// The kernel throws the body away uncopied, so that the server is what gets measured.
    pub fn discard_answer(&mut self) {
        let mut start = [0; HEAD_BYTES];
        let read = self.socket.read(&mut start).unwrap();
        let ends = self.protocol.ends(&start[..read]);
        let Some(body_end) = ends.body else {
            self.rest_in_chunks(&start[ends.head..read]);
            return;
        };
        let mut left = body_end + ends.trailer_bytes - read;
        while left > 0 {
            let sink = &mut self.sink[..left.min(SINK_BYTES)];
            let discarded = SockRef::from(&self.socket)
                .recv_with_flags(sink, nix::libc::MSG_TRUNC)
                .unwrap();
            assert!(discarded > 0, "the server hung up");
            left -= discarded;
        }
    }

    pub fn receive_body(&mut self) -> Vec<u8> {
        let mut start = [0; HEAD_BYTES];
        let read = self.socket.read(&mut start).unwrap();
        let ends = self.protocol.ends(&start[..read]);
        let Some(body_end) = ends.body else {
            return self.rest_in_chunks(&start[ends.head..read]);
        };
        let mut body = vec![0; body_end + ends.trailer_bytes - ends.head];
        let mut source = (&start[ends.head..read]).chain(&self.socket);
        source.read_exact(&mut body).unwrap();
        body.truncate(body_end - ends.head);
        body
    }

    /// `start` is what has been read of the body.
    fn rest_in_chunks(&self, start: &[u8]) -> Vec<u8> {
        let mut source = BufReader::new(start.chain(&self.socket));
        let mut body = Vec::new();
        loop {
            let mut line = String::new();
            source.read_line(&mut line).unwrap();
            let length = u64::from_str_radix(line.trim_end(), 16).unwrap();
            source.by_ref().take(length).read_to_end(&mut body).unwrap();
            source.read_line(&mut line).unwrap();
            if length == 0 {
                return body;
            }
        }
    }

    pub fn ask(&mut self, request: &[u8]) -> Vec<u8> {
        self.send(request);
        self.receive_body()
    }
}

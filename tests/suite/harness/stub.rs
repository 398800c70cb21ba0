//! A small HTTP server on loopback, to stand before the registry or for an OAuth endpoint.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod};

pub struct Request {
    pub path: String,
    pub authorization: String,
    pub body: String,
}

/// The status and the body. `None` closes the connection instead.
pub type Answer = Option<(u16, String)>;

pub struct Stub {
    pub url: String,
    port: u16,
    is_closed: Arc<AtomicBool>,
}

impl Stub {
    /// With a folder of `certificates`, it speaks HTTPS.
    pub fn serve(certificates: Option<&Path>, answer: impl Fn(Request) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let stub = Self {
            url: match certificates {
                Some(_) => format!("https://localhost:{port}"),
                None => format!("http://127.0.0.1:{port}"),
            },
            port,
            is_closed: Arc::default(),
        };
        let tls = certificates.map(acceptor);
        let answer = Arc::new(answer);
        let is_closed = stub.is_closed.clone();
        std::thread::spawn(move || {
            for socket in listener
                .incoming()
                .flatten()
                .take_while(|_| !is_closed.load(Ordering::SeqCst))
            {
                let (tls, answer) = (tls.clone(), answer.clone());
                std::thread::spawn(move || match tls {
                    Some(tls) => exchange(tls.accept(socket).map_err(io::Error::other)?, &*answer),
                    None => exchange(socket, &*answer),
                });
            }
        });
        stub
    }
}

impl Drop for Stub {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn acceptor(certificates: &Path) -> SslAcceptor {
    let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    tls.set_private_key_file(certificates.join("server.key"), SslFiletype::PEM)
        .unwrap();
    tls.set_certificate_chain_file(certificates.join("server.pem")).unwrap();
    tls.build()
}

fn exchange(socket: impl Read + Write, answer: &impl Fn(Request) -> Answer) -> io::Result<()> {
    let mut socket = BufReader::new(socket);
    let head: Vec<String> = (&mut socket)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let header = |wanted: &str| {
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        headers
            .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
            .map_or("", |(_, value)| value)
    };
    let mut request = Request {
        path: head
            .first()
            .and_then(|line| line.split(' ').nth(1))
            .unwrap_or_default()
            .to_owned(),
        authorization: header("authorization").to_owned(),
        body: String::new(),
    };
    (&mut socket)
        .take(header("content-length").parse().unwrap_or(0))
        .read_to_string(&mut request.body)?;
    let Some((status, body)) = answer(request) else {
        return Ok(());
    };
    let headers = format!(
        "Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close",
        body.len()
    );
    write!(socket.get_mut(), "HTTP/1.1 {status} Stub\r\n{headers}\r\n\r\n{body}")
}

//! The ceiling of any HTTP server here: one thread that parses nothing, and answers each read with
//! one write of constant bytes.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::fd::AsRawFd;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

/// Returns its port. It serves until the benchmark ends.
pub fn serve(body: &str) -> u16 {
    let answer = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let (listener, mut poll) = (TcpListener::bind("127.0.0.1:0").unwrap(), Poll::new().unwrap());
    let (port, registry) = (
        listener.local_addr().unwrap().port(),
        poll.registry().try_clone().unwrap(),
    );
    let (accepted, arrivals) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for (nth, socket) in listener.incoming().map(Result::unwrap).enumerate() {
            let descriptor = socket.as_raw_fd();
            socket.set_nodelay(true).unwrap();
            accepted.send(socket).unwrap();
            registry
                .register(&mut SourceFd(&descriptor), Token(nth), Interest::READABLE)
                .unwrap();
        }
    });
    std::thread::spawn(move || {
        let (mut events, mut sockets, mut request) = (Events::with_capacity(256), Vec::new(), [0; 1024]);
        loop {
            _ = poll.poll(&mut events, None);
            sockets.extend(arrivals.try_iter().map(Some));
            for Token(nth) in events.iter().map(|event| event.token()) {
                sockets[nth].take_if(|socket| {
                    socket.read(&mut request).unwrap_or(0) == 0 || socket.write_all(answer.as_bytes()).is_err()
                });
            }
        }
    });
    port
}

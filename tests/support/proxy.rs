//! A TCP proxy on loopback that can go silent or lead somewhere else, and counts its bytes.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU16, AtomicU64};
use std::thread;

use cart_replica::demo::PrivatePostgres;
use parking_lot::Mutex;

use super::postgres::url_on;

#[derive(Default)]
struct State {
    target: AtomicU16,
    /// Bytes that may still pass. At zero or below, the proxy is silent.
    allowance: AtomicI64,
    bytes: AtomicU64,
    moves: AtomicU64,
    closed: AtomicBool,
    /// Connections that met the silence. They stay open, and never pass another byte.
    abandoned: Mutex<Vec<TcpStream>>,
}

pub struct Proxy {
    pub port: u16,
    address: SocketAddr,
    state: Arc<State>,
}

impl Proxy {
    pub fn to(target: u16) -> Self {
        Self::at(SocketAddr::from(([127, 0, 0, 1], 0)), target)
    }

    pub fn at(address: SocketAddr, target: u16) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let state = Arc::new(State {
            target: target.into(),
            allowance: i64::MAX.into(),
            ..State::default()
        });
        let proxy = Self {
            port: listener.local_addr().unwrap().port(),
            address: listener.local_addr().unwrap(),
            state: state.clone(),
        };
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.closed.load(SeqCst)) {
                let Ok(server) = TcpStream::connect(("127.0.0.1", state.target.load(SeqCst))) else {
                    continue;
                };
                let dead = Arc::new(AtomicBool::new(false));
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, to, state, dead) = (
                        from.try_clone().unwrap(),
                        to.try_clone().unwrap(),
                        state.clone(),
                        dead.clone(),
                    );
                    thread::spawn(move || pump(from, to, &state, &dead));
                }
            }
        });
        proxy
    }

    /// The server's URL, with this proxy's port.
    pub fn url_for(&self, server: &PrivatePostgres) -> String {
        url_on(server, self.port)
    }

    /// For new connections.
    pub fn lead_to(&self, target: u16) {
        self.state.target.store(target, SeqCst);
    }

    /// As a balancer does whose pod has gone: its connections are closed, and new ones go elsewhere.
    pub fn move_to(&self, target: u16) {
        self.lead_to(target);
        self.state.moves.fetch_add(1, SeqCst);
    }

    pub fn go_silent_after(&self, bytes: i64) {
        self.state.allowance.store(bytes, SeqCst);
    }

    pub fn speak_again(&self) {
        self.go_silent_after(i64::MAX);
    }

    /// In both directions.
    pub fn bytes(&self) -> u64 {
        self.state.bytes.load(SeqCst)
    }
}

fn pump(mut from: TcpStream, mut to: TcpStream, state: &State, dead: &AtomicBool) {
    _ = to.set_nodelay(true);
    let moves = state.moves.load(SeqCst);
    let mut buffer = [0; 16 << 10];
    loop {
        let length = from.read(&mut buffer).unwrap_or(0);
        if state.allowance.fetch_sub(length as i64, SeqCst) <= 0 || dead.load(SeqCst) {
            dead.store(true, SeqCst);
            return state.abandoned.lock().extend([from, to]);
        }
        state.bytes.fetch_add(length as u64, SeqCst);
        if length == 0 || state.moves.load(SeqCst) != moves || to.write_all(&buffer[..length]).is_err() {
            return drop(to.shutdown(Shutdown::Both));
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.closed.store(true, SeqCst);
        self.state
            .abandoned
            .lock()
            .iter()
            .for_each(|stream| _ = stream.shutdown(Shutdown::Both));
        _ = TcpStream::connect(self.address);
    }
}

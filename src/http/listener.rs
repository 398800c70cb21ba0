//! The listening socket. Its connections inherit its limits.

use std::io;
use std::net::{SocketAddr, TcpListener};

use socket2::{Domain, Socket, Type};

/// Enough for all watchers to come back at once. The system may allow fewer.
const BACKLOG: i32 = 8192;

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    #[cfg(target_os = "linux")]
    limit_stalls(&socket)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// Only the kernel knows whether a client takes anything.
#[cfg(target_os = "linux")]
fn limit_stalls(socket: &Socket) -> io::Result<()> {
    /// A connection is closed once it has had something to send, and the client has taken nothing, for this long.
    const MAX_STALL: std::time::Duration = std::time::Duration::from_secs(30);
    /// Without this, the kernel takes megabytes for a client that does not read, and they count as the pod's memory.
    const MAX_UNSENT_BYTES: u32 = 32 << 10;

    socket.set_tcp_user_timeout(Some(MAX_STALL))?;
    socket.set_tcp_notsent_lowat(MAX_UNSENT_BYTES)
}

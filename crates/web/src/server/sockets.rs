//! The server's listening sockets: its own port, and a spare one for taking that port over from another program.
//!
//! `howdah-ambari` starts the server while AMS still holds the port, and redirects new connections to the spare port.
//! The server takes its own port as soon as AMS frees it, so no sender ever finds the port closed.

use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};

/// After a restart, all of a cluster's sinks connect at once.
const BACKLOG: u32 = 4096;
/// How often the server tries to take its port while another program holds it.
const BIND_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Sockets {
    address: SocketAddr,
    /// `None` while another program holds the port.
    own: Option<TcpListener>,
    spare: Option<TcpListener>,
}

pub(crate) struct Accepted {
    pub stream: TcpStream,
    pub peer: SocketAddr,
    /// A connection to the spare port serves one request. It depends on the redirection, which is temporary.
    pub may_keep_alive: bool,
}

impl Sockets {
    /// Listens on `address`, and on `spare_port` of the same IP address. With a spare port, `address` may be in use.
    /// An error comes with the address that could not be bound.
    pub fn bind(address: SocketAddr, spare_port: Option<u16>) -> Result<Self, (SocketAddr, io::Error)> {
        let spare_address = spare_port.map(|port| SocketAddr::new(address.ip(), port));
        let spare = spare_address.map(|spare| listen(spare).map_err(|cause| (spare, cause))).transpose()?;
        match listen(address) {
            Ok(own) => {
                let address = own.local_addr().map_err(|cause| (address, cause))?;
                Ok(Self { address, own: Some(own), spare })
            }
            Err(cause) if cause.kind() == io::ErrorKind::AddrInUse && spare.is_some() => {
                tracing::info!("{address} is in use; the server will take it as soon as it is free");
                Ok(Self { address, own: None, spare })
            }
            Err(cause) => Err((address, cause)),
        }
    }

    /// The server's own address, with the port that was chosen if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Waits for a connection to either port.
    pub async fn accept(&mut self) -> Accepted {
        loop {
            if self.own.is_none() {
                self.own = listen(self.address).ok();
            }
            let awaits_own_port = self.own.is_none();
            tokio::select! {
                (stream, peer) = accept(self.own.as_mut()) => return Accepted { stream, peer, may_keep_alive: true },
                (stream, peer) = accept(self.spare.as_mut()) => return Accepted { stream, peer, may_keep_alive: false },
                () = tokio::time::sleep(BIND_INTERVAL), if awaits_own_port => {}
            }
        }
    }
}

async fn accept(socket: Option<&mut TcpListener>) -> (TcpStream, SocketAddr) {
    match socket {
        // axum's method pauses and tries again after an error, such as too many open files.
        Some(socket) => axum::serve::Listener::accept(socket).await,
        None => pending().await,
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

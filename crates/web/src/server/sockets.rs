//! The server's listening sockets: its own port, and a spare one for taking that port over from another program.
//!
//! `howdah-ambari` starts the server while AMS still holds the port, and redirects new connections to the spare port.
//! The server takes its own port as soon as AMS frees it, and the redirection covers the moment in between.

use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::error::ListenError;

/// After a restart, all of a cluster's sinks connect at once.
const BACKLOG: u32 = 4096;
/// How often the server tries to take its port while another program holds it.
const BIND_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Sockets {
    own_address: SocketAddr,
    /// The address that the server has held since its start.
    held_address: SocketAddr,
    /// Whether the log has told of a lasting failure to take the own port.
    has_warned: bool,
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
    pub fn bind(address: SocketAddr, spare_port: Option<u16>) -> Result<Self, ListenError> {
        let spare = spare_port.map(|port| listen_on_spare(address, port)).transpose()?;
        let (own, held_address) = match (listen(address), &spare) {
            (Ok(own), _) => {
                let bound = own.local_addr().map_err(|cause| ListenError::Bind(address, cause))?;
                (Some(own), bound)
            }
            (Err(cause), _) if cause.kind() != io::ErrorKind::AddrInUse => {
                return Err(ListenError::Bind(address, cause));
            }
            (Err(_), None) => return Err(ListenError::InUse(address)),
            (Err(_), Some(spare)) => {
                tracing::info!("{address} is in use; the server will take it as soon as it is free");
                (None, spare.local_addr().map_err(|cause| ListenError::Spare(address, cause))?)
            }
        };
        Ok(Self { own_address: address, held_address, has_warned: false, own, spare })
    }

    /// An address that leads to this server for as long as it runs, with the port that was chosen if 0 was asked for.
    ///
    /// It is the spare one if another program held the own port at the start. Links and heartbeats carry this address,
    /// and their tokens must never go to that other program.
    pub fn address(&self) -> SocketAddr {
        self.held_address
    }

    /// Waits for a connection to either port.
    pub async fn accept(&mut self) -> Accepted {
        loop {
            if self.own.is_none() {
                self.try_to_take_own_port();
            }
            let awaits_own_port = self.own.is_none();
            tokio::select! {
                (stream, peer) = accept(self.own.as_mut()) => return Accepted { stream, peer, may_keep_alive: true },
                (stream, peer) = accept(self.spare.as_mut()) => return Accepted { stream, peer, may_keep_alive: false },
                () = tokio::time::sleep(BIND_INTERVAL), if awaits_own_port => {}
            }
        }
    }

    fn try_to_take_own_port(&mut self) {
        let address = self.own_address;
        match listen(address) {
            Ok(own) => {
                tracing::info!("{address} has become free, and the server listens there");
                self.own = Some(own);
            }
            Err(cause) if cause.kind() == io::ErrorKind::AddrInUse || self.has_warned => {}
            Err(cause) => {
                tracing::warn!("cannot listen on {address}: {cause}; the server keeps trying");
                self.has_warned = true;
            }
        }
    }
}

fn listen_on_spare(own_address: SocketAddr, port: u16) -> Result<TcpListener, ListenError> {
    if port == own_address.port() {
        return Err(ListenError::SpareIsOwn(port));
    }
    let address = SocketAddr::new(own_address.ip(), port);
    listen(address).map_err(|cause| ListenError::Spare(address, cause))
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

//! The listening socket, which is closed to the network unless the user says who may come.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use ipnet::IpNet;
use tokio::net::{TcpListener, TcpSocket};

use crate::token::MIN_LEN;
use crate::{OwnNames, Tls};

/// After a restart, all of a cluster's sinks connect at once.
const BACKLOG: u32 = 4096;

/// Why the server cannot start.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages describe the variants")]
pub enum StartError {
    #[error("cannot listen on {0}: the AMS API takes no token, so name the networks that may use it with --allow CIDR")]
    Open(SocketAddr),
    #[error("cannot listen on {0}: the port is in use; stop the program that holds it or choose another --listen")]
    InUse(SocketAddr),
    #[error("cannot listen on {0}: {1}; choose another --listen")]
    Bind(SocketAddr, io::Error),
    #[error("cannot use the token in {0}: it must be printable ASCII with no spaces; choose another")]
    BadToken(String),
    #[error(
        "cannot use the token in {0}: it is too short, and needs at least {MIN_LEN} characters; \
        make one with `openssl rand -hex 16`, or unset {0} to have howdah make one"
    )]
    ShortToken(String),
    #[error("cannot use {file} for TLS: {1}; check --tls-cert and --tls-key", file = .0.display())]
    Tls(PathBuf, String),
    #[error(transparent)]
    TokenFile(#[from] archive::Error),
}

/// A bound socket, and the networks beside loopback that may use the AMS API on it.
pub struct Listener {
    pub(crate) socket: TcpListener,
    pub(crate) tls: Option<Tls>,
    /// A request for any other is refused.
    pub names: OwnNames,
    /// Any more are refused.
    pub max_connections: u32,
    pub(crate) allowed: Vec<IpNet>,
    address: SocketAddr,
}

impl Listener {
    /// Refuses an address that other machines can reach while `allowed` is empty.
    pub fn bind(address: SocketAddr, allowed: Vec<IpNet>, tls: Option<Tls>) -> Result<Self, StartError> {
        if !address.ip().to_canonical().is_loopback() && allowed.is_empty() {
            return Err(StartError::Open(address));
        }
        let failed = |cause: io::Error| match cause.kind() {
            io::ErrorKind::AddrInUse => StartError::InUse(address),
            _ => StartError::Bind(address, cause),
        };
        let (socket, names) = (listen(address).map_err(failed)?, OwnNames::default());
        Ok(Self { address: socket.local_addr().map_err(failed)?, socket, tls, allowed, names, max_connections: 100 })
    }

    /// With the port that was chosen, if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

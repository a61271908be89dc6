//! The listening socket, which is closed to the network unless the user says who may come.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use ipnet::IpNet;

use crate::sockets::Sockets;
use crate::token::MIN_LEN;
use crate::{OwnNames, Tls};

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
    pub(crate) sockets: Sockets,
    pub(crate) tls: Option<Tls>,
    /// A request for any other is refused.
    pub names: OwnNames,
    /// Any more are refused.
    pub max_connections: u32,
    pub(crate) allowed: Vec<IpNet>,
}

impl Listener {
    /// Refuses an address that other machines can reach while `allowed` is empty.
    /// With a `spare_port`, it listens there too, and takes `address` as soon as that is free.
    pub fn bind(
        address: SocketAddr,
        spare_port: Option<u16>,
        allowed: Vec<IpNet>,
        tls: Option<Tls>,
    ) -> Result<Self, StartError> {
        if !address.ip().to_canonical().is_loopback() && allowed.is_empty() {
            return Err(StartError::Open(address));
        }
        let failed = |(address, cause): (SocketAddr, io::Error)| match cause.kind() {
            io::ErrorKind::AddrInUse => StartError::InUse(address),
            _ => StartError::Bind(address, cause),
        };
        let sockets = Sockets::bind(address, spare_port).map_err(failed)?;
        Ok(Self { sockets, tls, allowed, names: OwnNames::default(), max_connections: 100 })
    }

    /// With the port that was chosen, if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.sockets.address()
    }
}

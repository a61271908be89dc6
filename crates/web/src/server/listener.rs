//! A port that is bound and ready to serve. It stays closed to the network unless the operator says who may connect.

use std::net::SocketAddr;

use ipnet::IpNet;

use super::error::ListenError;
use super::networks::AllowedNetworks;
use super::origin::ServerNames;
use super::sockets::Sockets;
use super::tls::Tls;

/// The most that a connection buffers, which also limits the length of a request's head.
pub(super) const CONNECTION_BUFFER_LEN: usize = 128 * 1024;
const DEFAULT_MAX_CONNECTIONS: u32 = 100;

pub struct Listener {
    pub(super) sockets: Sockets,
    pub(super) tls: Option<Tls>,
    pub(super) names: ServerNames,
    pub(super) max_connections: u32,
    pub(crate) allowed: AllowedNetworks,
}

impl Listener {
    /// Binds `address`. If other machines can reach that, `allowed` must name the networks that may use the AMS API.
    ///
    /// With a `spare_port`, the server listens there too, and takes `address` as soon as that is free.
    pub fn bind(
        address: SocketAddr,
        spare_port: Option<u16>,
        allowed: Vec<IpNet>,
        tls: Option<Tls>,
    ) -> Result<Self, ListenError> {
        if !address.ip().to_canonical().is_loopback() && allowed.is_empty() {
            return Err(ListenError::Unprotected(address));
        }
        Ok(Self {
            sockets: Sockets::bind(address, spare_port)?,
            tls,
            names: ServerNames::default(),
            max_connections: DEFAULT_MAX_CONNECTIONS,
            allowed: AllowedNetworks(allowed),
        })
    }

    /// Sets the host names under which the server may be asked, in addition to IP addresses and `localhost`.
    /// Pages at `public_origin` count as the server's own.
    pub fn set_server_names(&mut self, names: Vec<String>, public_origin: Option<String>) {
        self.names = ServerNames { names, public_origin };
    }

    /// Accepts as many connections as fit in `memory_bytes` and in three quarters of the process's `open_files`.
    pub fn limit_connections(&mut self, memory_bytes: usize, open_files: u64) {
        let by_memory = (memory_bytes / CONNECTION_BUFFER_LEN) as u64;
        self.max_connections = by_memory.min(open_files / 4 * 3) as u32;
    }

    /// An address that leads to this server for as long as it runs. That is the spare port if the own one was in use.
    pub fn address(&self) -> SocketAddr {
        self.sockets.address()
    }

    pub fn has_tls(&self) -> bool {
        self.tls.is_some()
    }
}

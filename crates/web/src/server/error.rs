//! The reasons why a server cannot listen.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("cannot listen on {0}: the AMS API takes no token, so name the networks that may use it with --allow CIDR")]
    Unprotected(SocketAddr),
    #[error("cannot listen on {0}: the port is in use; stop the program that holds it or choose another --listen")]
    InUse(SocketAddr),
    #[error("cannot listen on {0}: {1}; choose another --listen")]
    Bind(SocketAddr, io::Error),
    #[error("cannot listen on {0}: {1}; choose another --spare-port")]
    Spare(SocketAddr, io::Error),
    #[error("{0} is the port of --listen; choose another --spare-port")]
    SpareIsOwn(u16),
    #[error("cannot use {} for TLS: {cause}; check --tls-cert and --tls-key", file.display())]
    Tls { file: PathBuf, cause: String },
}

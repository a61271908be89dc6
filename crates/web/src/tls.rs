//! TLS on the listening socket.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::server::TlsStream;

use crate::StartError;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

/// A certificate and its key.
#[derive(Clone)]
pub struct Tls(TlsAcceptor);

/// Shakes hands with many clients at once, so that a silent one holds up no other.
pub(crate) struct TlsListener {
    socket: TcpListener,
    tls: Tls,
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Tls {
    /// Both files are PEM, and may be one file.
    pub fn load(certificate: &Path, key: &Path) -> Result<Self, StartError> {
        let failed = |file: &Path, what: &str, error: pem::Error| {
            let cause = if let pem::Error::Io(cause) = error {
                cause.to_string()
            } else {
                format!("it holds no {what} in PEM form")
            };
            StartError::Tls(file.to_owned(), cause)
        };
        let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let chain = chain.and_then(|chain| if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) });
        let chain = chain.map_err(|error| failed(certificate, "certificate", error))?;
        let secret =
            PrivateKeyDer::from_pem_file(key).map_err(|error| failed(key, "unencrypted private key", error))?;
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret));
        Ok(Self(Arc::new(config.map_err(|error| StartError::Tls(key.to_owned(), error.to_string()))?).into()))
    }

    pub(crate) fn on(self, socket: TcpListener) -> TlsListener {
        TlsListener { socket, tls: self, handshakes: JoinSet::new() }
    }
}

impl axum::serve::Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = axum::serve::Listener::accept(&mut self.socket) => {
                    let handshake = tokio::time::timeout(HANDSHAKE_TIME, self.tls.0.accept(stream));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, peer)) });
                }
                Some(ended) = self.handshakes.join_next() => if let Ok(Some(connection)) = ended {
                    return connection;
                },
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

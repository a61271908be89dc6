//! TLS on the listening socket.

use std::path::Path;
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::StartError;

/// A certificate and its key.
#[derive(Clone)]
pub struct Tls(pub(crate) TlsAcceptor);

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
}

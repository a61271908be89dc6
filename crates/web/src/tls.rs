//! TLS on the listening socket.

use std::path::Path;
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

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
        let config =
            server_config(chain, secret).map_err(|cause| StartError::Tls(key.to_owned(), cause.to_string()))?;
        Ok(Self(Arc::new(config).into()))
    }
}

/// `rustls` would refuse a certificate of version 1 while it compares the keys, though AMS serves such
/// certificates and Java accepts them. It can read one as a trust anchor, so the keys are compared that way.
fn server_config(
    chain: Vec<CertificateDer<'static>>,
    secret: PrivateKeyDer<'static>,
) -> Result<ServerConfig, Box<dyn std::error::Error>> {
    let provider = aws_lc_rs::default_provider();
    let key = provider.key_provider.load_private_key(secret)?;
    let mut own = RootCertStore::empty();
    own.add(chain[0].clone())?;
    // An anchor holds its key without the outer tag and length.
    if !key.public_key().is_some_and(|public| public.ends_with(&own.roots[0].subject_public_key_info)) {
        return Err("the key is not that of the certificate".into());
    }
    let resolver = SingleCertAndKey::from(CertifiedKey::new(chain, key));
    let builder = ServerConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
    Ok(builder.with_no_client_auth().with_cert_resolver(Arc::new(resolver)))
}

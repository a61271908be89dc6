//! Loads the certificate and the key with which a listener speaks TLS.

use std::path::Path;
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

use super::error::ListenError;

/// A certificate and its key.
#[derive(Clone)]
pub struct Tls(pub(super) TlsAcceptor);

impl Tls {
    /// Reads two PEM files, which may be the same file.
    pub fn load(certificate: &Path, key: &Path) -> Result<Self, ListenError> {
        let failed = |file: &Path, what: &str, error: pem::Error| {
            let cause = if let pem::Error::Io(cause) = error {
                cause.to_string()
            } else {
                format!("it holds no {what} in PEM form")
            };
            ListenError::Tls { file: file.to_owned(), cause }
        };
        let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let chain = chain.and_then(|chain| if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) });
        let chain = chain.map_err(|error| failed(certificate, "certificate", error))?;
        let secret =
            PrivateKeyDer::from_pem_file(key).map_err(|error| failed(key, "unencrypted private key", error))?;
        let config = server_config(chain, secret)
            .map_err(|cause| ListenError::Tls { file: key.to_owned(), cause: cause.to_string() })?;
        Ok(Self(Arc::new(config).into()))
    }
}

/// When `rustls` checks that a key belongs to a certificate, it refuses X.509 version 1. AMS serves such certificates,
/// and Java accepts them. `rustls` can read one as a trust anchor, so this function compares the keys that way.
fn server_config(
    chain: Vec<CertificateDer<'static>>,
    secret: PrivateKeyDer<'static>,
) -> Result<ServerConfig, Box<dyn std::error::Error>> {
    let provider = aws_lc_rs::default_provider();
    let key = provider.key_provider.load_private_key(secret)?;
    let mut anchors = RootCertStore::empty();
    anchors.add(chain[0].clone())?;
    // An anchor stores its public key without the outer DER tag and length.
    if !key.public_key().is_some_and(|public| public.ends_with(&anchors.roots[0].subject_public_key_info)) {
        return Err("the key is not that of the certificate".into());
    }
    let resolver = SingleCertAndKey::from(CertifiedKey::new(chain, key));
    let builder = ServerConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
    Ok(builder.with_no_client_auth().with_cert_resolver(Arc::new(resolver)))
}

//! Decides which servers are trusted over TLS.
//!
//! `rustls` follows the rules of the public web. A cluster's certificates are mostly made with `keytool` or
//! `openssl`, and Java accepts three kinds that the web does not:
//!
//! - one that names its host only in the common name (CN), with no subject alternative name;
//! - one that is itself in the trust store, even if it is marked as an authority, as by `openssl req -x509`;
//! - one of version 1, as `openssl x509 -req` makes it when it is given no extensions.
//!
//! This module accepts them too. Each must still be trusted, within its dates, and for the host that was asked.

mod names;
mod verifier;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use rustls::ClientConfig;
use rustls::crypto::aws_lc_rs;

use super::error::HttpError;
use verifier::Verifier;

/// Returns the settings of a client that trusts the system's certificates, or those in `SSL_CERT_FILE`.
pub fn tls_config() -> Result<ClientConfig, HttpError> {
    let loaded = rustls_native_certs::load_native_certs();
    // A machine with no certificates at all can still speak plain HTTP.
    if let Some(cause) = loaded.errors.first().filter(|_| loaded.certs.is_empty()) {
        return Err(HttpError::Failed(format!("cannot read the trusted certificates: {cause}; check SSL_CERT_FILE")));
    }
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .map_err(|cause| HttpError::Failed(cause.to_string()))?;
    let verifier = Arc::new(Verifier::new(loaded.certs));
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
}

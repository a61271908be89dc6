//! Why an HTTP request failed, in words that tell the user what to do.

use std::error::Error;
use std::io;

use reqwest::StatusCode;
use rustls::CertificateError;

/// Why a server gave no usable reply. The caller names the server before the message.
#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    /// Nothing listens at the address, which usually means that the daemon is not running.
    #[error("the connection is refused")]
    Refused,
    /// The server answered with a status that is not a success.
    #[error("it answers {0}")]
    Status(StatusCode),
    /// The reply is longer than the caller's limit, which is given in bytes.
    #[error("its reply is longer than {} MiB", .0 >> 20)]
    TooLong(usize),
    /// The request failed in another way, such as by a timeout, an untrusted certificate or a missing ticket.
    #[error("{0}")]
    Failed(String),
}

impl From<reqwest::Error> for HttpError {
    fn from(error: reqwest::Error) -> Self {
        // The outer errors only say that a request failed. The innermost one says why.
        let mut root: &(dyn Error + 'static) = &error;
        while let Some(source) = root.source() {
            root = source;
        }
        match root.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(io::ErrorKind::ConnectionRefused) => Self::Refused,
            _ => Self::Failed(tls_error(root).and_then(explain_certificate).unwrap_or_else(|| root.to_string())),
        }
    }
}

/// Finds a TLS error inside I/O errors, which do not return the error that they wrap as their `source`.
fn tls_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    match error.downcast_ref::<io::Error>() {
        Some(wrapper) => tls_error(wrapper.get_ref()?),
        None => error.downcast_ref(),
    }
}

/// Says why a server's certificate was refused and what to do. Returns `None` if `error` is about something else.
pub(super) fn explain_certificate(error: &rustls::Error) -> Option<String> {
    let rustls::Error::InvalidCertificate(cause) = error else { return None };
    Some(match cause {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            "its certificate is not trusted; put it, or that of the authority that signed it, in SSL_CERT_FILE".into()
        }
        CertificateError::Expired | CertificateError::ExpiredContext { .. } => {
            "its certificate has expired; renew it".into()
        }
        CertificateError::NotValidYet | CertificateError::NotValidYetContext { .. } => {
            "its certificate is not valid yet; check this host's clock".into()
        }
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            "its certificate is for another name; use the host name that the certificate has".into()
        }
        other => format!("its certificate cannot be used: {other}"),
    })
}

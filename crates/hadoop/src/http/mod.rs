//! An HTTP client for the servers of a cluster, which may ask for Kerberos and may have certificates made for Java.

mod client;
mod error;
mod tls;

pub use client::Http;
pub use error::HttpError;
pub use tls::tls_config;

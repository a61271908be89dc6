//! The transport that carries a message to another collector.

use std::error::Error;
use std::sync::OnceLock;

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::Client;
use reqwest::redirect::Policy;
use serde::{Deserialize, Serialize};

/// The path to which requests between collectors are posted.
pub const PEER_PATH: &str = "/-/peer";

/// How to reach a collector.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// The name by which Hadoop's sinks address it.
    pub name: String,
    /// Its scheme, host and port.
    pub url: String,
    /// The bearer token for [`PEER_PATH`], which is new at each start. Anyone who can read the archive can read the
    /// token, but it only reveals points that are on their way to that archive.
    pub token: String,
}

/// Carries requests to other collectors. Tests replace HTTP with direct calls.
#[async_trait]
pub trait Link: Send + Sync {
    /// Sends an encoded request to `member`, and returns the encoded reply.
    async fn call(&self, member: &Member, request: Vec<u8>) -> Result<Bytes, LinkError>;
}

/// A request got no reply. Callers treat all causes alike, so this only keeps the cause for the operator.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct LinkError(pub String);

/// The [`Link`] of a real server.
#[derive(Default)]
pub struct HttpLink {
    plain: OnceLock<Result<Client, LinkError>>,
    /// This client is built only when needed, because the system's certificates are slow to load and may be missing.
    tls: OnceLock<Result<Client, LinkError>>,
}

#[async_trait]
impl Link for HttpLink {
    async fn call(&self, member: &Member, request: Vec<u8>) -> Result<Bytes, LinkError> {
        let has_tls = member.url.starts_with("https:");
        let slot = if has_tls { &self.tls } else { &self.plain };
        let client = slot.get_or_init(|| build_client(has_tls)).as_ref().map_err(Clone::clone)?;
        let request = client.post(format!("{}{PEER_PATH}", member.url)).bearer_auth(&member.token).body(request);
        let reply = async { request.send().await?.error_for_status()?.bytes().await };
        reply.await.map_err(|error| root_cause(&error))
    }
}

fn build_client(has_tls: bool) -> Result<Client, LinkError> {
    let builder = Client::builder().no_proxy().redirect(Policy::none());
    let builder = if has_tls {
        builder.tls_backend_preconfigured(hadoop::tls_config().map_err(|error| LinkError(error.to_string()))?)
    } else {
        builder.tls_certs_only([])
    };
    builder.build().map_err(|error| root_cause(&error))
}

/// reqwest wraps the useful message, such as "connection refused", in several general ones.
fn root_cause(error: &(dyn Error + 'static)) -> LinkError {
    error.source().map_or_else(|| LinkError(error.to_string()), root_cause)
}

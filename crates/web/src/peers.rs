//! Requests between the collectors of one archive.

use std::sync::OnceLock;

use async_trait::async_trait;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::routing::post;
use reqwest::Client;
use reqwest::redirect::Policy;
use store::{Link, Member};

use crate::bodies::MAX_BODY_LEN;
use crate::routes::Routes;
use crate::timeline::Shared;

const PATH: &str = "/-/peer";

/// Reaches other collectors.
#[derive(Default)]
pub struct HttpLink {
    /// For HTTP and for HTTPS. The system's certificates are slow to load, and may be missing.
    clients: [OnceLock<Result<Client, String>>; 2],
}

pub(crate) fn routes() -> Routes {
    let answer = async |site: Shared, request: Bytes| site.collector.store.answer_peer(&request).await;
    vec![(PATH.into(), post(answer).layer(DefaultBodyLimit::max(MAX_BODY_LEN)))]
}

#[async_trait]
impl Link for HttpLink {
    async fn call(&self, member: &Member, request: Vec<u8>) -> Result<Bytes, String> {
        let has_tls = member.url.starts_with("https:");
        let client = self.clients[usize::from(has_tls)].get_or_init(|| {
            let builder = Client::builder().no_proxy().redirect(Policy::none());
            let builder = if has_tls {
                builder.tls_backend_preconfigured(monitor::tls_config().map_err(|error| error.to_string())?)
            } else {
                builder.tls_certs_only([])
            };
            builder.build().map_err(|error| root_cause(&error))
        });
        let request = client.as_ref()?.post(format!("{}{PATH}", member.url)).bearer_auth(&member.token).body(request);
        async { request.send().await?.error_for_status()?.bytes().await }.await.map_err(|error| root_cause(&error))
    }
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

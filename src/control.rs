//! Asking the server that runs on this data directory.

use std::time::Duration;

use anyhow::{anyhow, bail};
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde::de::DeserializeOwned;
use store::{CompactOptions, CompactionStats};
use web::ServerReport;

use crate::state::ServerState;

impl ServerState {
    pub async fn report(&self) -> anyhow::Result<ServerReport> {
        self.ask(Method::GET, "/-/status", Vec::new(), Duration::from_secs(5)).await
    }

    /// Has it commit all that it has acknowledged.
    pub async fn flush(&self) -> anyhow::Result<()> {
        self.ask::<serde_json::Value>(Method::POST, "/-/flush", Vec::new(), Duration::from_mins(1)).await.map(drop)
    }

    pub async fn compact(&self, options: &CompactOptions) -> anyhow::Result<CompactionStats> {
        self.ask(Method::POST, "/-/compact", serde_json::to_vec(options)?, Duration::from_hours(24)).await
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Vec<u8>,
        patience: Duration,
    ) -> anyhow::Result<T> {
        // Plain HTTP needs none of the system's certificates, which are slow to load and may be missing.
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(patience).build()?;
        let request = client.request(method, format!("http://{}{path}", self.control_address)).body(body);
        let reply = request.bearer_auth(&self.control_token).header(CONTENT_TYPE, "application/json").send().await;
        let reply = reply.map_err(|_| anyhow!("the server at {} does not answer", self.url))?;
        if !reply.status().is_success() {
            let failure: serde_json::Value = reply.json().await.unwrap_or_default();
            bail!("{}", failure["message"].as_str().unwrap_or("the server is still starting; try again"));
        }
        Ok(reply.json().await?)
    }
}

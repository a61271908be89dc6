//! The requests that `status`, `verify` and `compact` send to the control port of the server on their machine.

use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Method, RequestBuilder, Response};

use crate::compaction::{CompactOptions, CompactionStats};
use crate::error::Error;
use crate::report::ServerReport;
use crate::server_state::ServerState;

/// A GET of this path returns a [`ServerReport`].
pub const STATUS_PATH: &str = "/-/status";
/// A POST to this path returns once every acknowledged point is in the archive.
pub const FLUSH_PATH: &str = "/-/flush";
/// A POST of [`CompactOptions`] to this path returns [`CompactionStats`].
pub const COMPACT_PATH: &str = "/-/compact";

impl ServerState {
    /// Fetches the server's status report.
    pub async fn report(&self) -> Result<ServerReport, Error> {
        let request = self.request(Method::GET, STATUS_PATH, Duration::from_secs(5))?;
        Ok(self.send(request).await?.json().await?)
    }

    /// Makes the server commit every point that it has acknowledged.
    pub async fn flush(&self) -> Result<(), Error> {
        let request = self.request(Method::POST, FLUSH_PATH, Duration::from_mins(1))?;
        self.send(request.body(Vec::new())).await?.json::<serde::de::IgnoredAny>().await?;
        Ok(())
    }

    /// Makes the server run one round of compaction.
    pub async fn compact(&self, options: &CompactOptions) -> Result<CompactionStats, Error> {
        let request = self.request(Method::POST, COMPACT_PATH, Duration::from_hours(24))?;
        Ok(self.send(request.json(options)).await?.json().await?)
    }

    fn request(&self, method: Method, path: &str, timeout: Duration) -> Result<RequestBuilder, Error> {
        // Plain HTTP needs none of the system's certificates, which are slow to load and may be missing.
        let client = Client::builder().no_proxy().tls_certs_only([]).timeout(timeout).build()?;
        let request = client.request(method, format!("http://{}{path}", self.control_address));
        Ok(request.bearer_auth(&self.control_token).header(CONTENT_TYPE, "application/json"))
    }

    /// Returns the reply if its status is a success, and otherwise the server's own error message.
    async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        let reply = request.send().await.map_err(|_| Error::Unreachable(self.url.clone()))?;
        if reply.status().is_success() {
            return Ok(reply);
        }
        let body: serde_json::Value = reply.json().await.unwrap_or_default();
        let message = body["message"].as_str().unwrap_or("the server is still starting; try again");
        Err(Error::Refused(message.to_owned()))
    }
}

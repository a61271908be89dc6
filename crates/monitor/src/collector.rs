//! Where samples go.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde_json::Value;
use series::Series;

use crate::Http;

const SEND_TIMEOUT: Duration = Duration::from_secs(10);
const FLUSH_TIMEOUT: Duration = Duration::from_mins(1);

/// Why a collector did not do what was asked.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SendError(pub String);

/// Takes points. Sending the same points twice does no harm.
#[async_trait]
pub trait Collector: Send + Sync {
    /// `Ok` means that the points are durable.
    async fn send(&self, series: &[Series]) -> Result<(), SendError>;
}

/// Collectors that speak the AMS API. The last one that answered is tried first.
pub struct HttpCollector {
    http: Http,
    urls: Vec<Url>,
    preferred: AtomicUsize,
    on_refusal: Box<dyn Fn(&str) + Send + Sync>,
}

impl HttpCollector {
    /// Each URL is a scheme, a host and a port.
    pub fn new(urls: Vec<Url>, http: Http) -> Self {
        Self { http, urls, preferred: AtomicUsize::new(0), on_refusal: Box::new(|_| {}) }
    }

    /// `hear` is told why a collector has refused points. Sending them again would not help.
    #[must_use]
    pub fn on_refusal(self, hear: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_refusal: Box::new(hear), ..self }
    }

    /// Has the collector at `url` commit all that it has acknowledged. Returns where its tables are.
    pub async fn flush(&self, url: &Url) -> Result<String, SendError> {
        let reply = self.post(url, "/-/flush", b"", FLUSH_TIMEOUT).await?;
        reply["archive"]
            .as_str()
            .map(str::to_owned)
            .ok_or_else(|| SendError(format!("{url} is not a howdah collector")))
    }

    async fn post(&self, url: &Url, path: &str, body: &[u8], timeout: Duration) -> Result<Value, SendError> {
        let finish = |request: RequestBuilder| {
            request.header(CONTENT_TYPE, "application/json").timeout(timeout).body(body.to_vec())
        };
        let reply = self.http.send(Method::POST, &endpoint(url, path), finish).await.map_err(|cause| {
            SendError(format!(
                "the collector {url} does not answer ({cause}); start `howdah serve` or check --collector"
            ))
        })?;
        let status = reply.status();
        let body = reply.text().await.unwrap_or_default();
        if status == StatusCode::OK {
            return Ok(serde_json::from_str(&body).unwrap_or_default());
        }
        Err(SendError(format!(
            "the collector {url} answered {status}: {:.300}",
            body.lines().next().unwrap_or_default()
        )))
    }
}

#[async_trait]
impl Collector for HttpCollector {
    async fn send(&self, series: &[Series]) -> Result<(), SendError> {
        let body = ams::write_post(series);
        let first = self.preferred.load(Ordering::Relaxed);
        let mut causes = Vec::new();
        for index in (first..self.urls.len()).chain(0..first) {
            let url = &self.urls[index];
            match self.post(url, &format!("{}/metrics", ams::BASE_PATH), &body, SEND_TIMEOUT).await {
                Ok(reply) => {
                    if let Some(cause) = reply["errors"][0]["message"].as_str() {
                        (self.on_refusal)(cause);
                    }
                    self.preferred.store(index, Ordering::Relaxed);
                    return Ok(());
                }
                Err(error) => causes.push(error.0),
            }
        }
        Err(SendError(causes.join(", and ")))
    }
}

fn endpoint(url: &Url, path: &str) -> Url {
    let mut url = url.clone();
    url.set_path(path);
    url
}

//! Where samples go.

use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use hadoop::Identity;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE};
use reqwest::{RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;
use series::Series;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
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
    http: reqwest::Client,
    urls: Vec<Url>,
    preferred: AtomicUsize,
    /// For a collector that asks for Kerberos.
    identity: Identity,
    refusal: Once,
}

impl HttpCollector {
    /// Each URL is a scheme, a host and a port.
    pub fn new(urls: Vec<Url>, identity: Identity) -> Result<Self, SendError> {
        let http = reqwest::Client::builder().no_proxy().connect_timeout(CONNECT_TIMEOUT).build();
        Ok(Self {
            http: http.map_err(|error| SendError(error.to_string()))?,
            urls,
            preferred: AtomicUsize::new(0),
            identity,
            refusal: Once::new(),
        })
    }

    /// Has the collector at `url` commit all that it has acknowledged. Returns where its tables are.
    pub async fn flush(&self, url: &Url) -> Result<String, SendError> {
        let reply = self.exchange(url, self.http.post(endpoint(url, "/-/flush")).timeout(FLUSH_TIMEOUT)).await?;
        reply["archive"]
            .as_str()
            .map(str::to_owned)
            .ok_or_else(|| SendError(format!("{url} is not a howdah collector")))
    }

    async fn exchange(&self, url: &Url, request: RequestBuilder) -> Result<Value, SendError> {
        let request = request.header(CONTENT_TYPE, "application/json");
        let (again, mut reply) = (request.try_clone(), send(url, request).await?);
        if let Some(again) = again.filter(|_| reply.status() == StatusCode::UNAUTHORIZED) {
            let (identity, host) = (self.identity.clone(), url.host_str().unwrap_or_default().to_owned());
            let token = tokio::task::spawn_blocking(move || identity.spnego_token(&host)).await;
            let token =
                token.map_err(|panic| SendError(panic.to_string()))?.map_err(|error| SendError(error.to_string()))?;
            reply =
                send(url, again.header(AUTHORIZATION, format!("Negotiate {}", BASE64_STANDARD.encode(token)))).await?;
        }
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
            let post = self.http.post(endpoint(url, &format!("{}/metrics", ams::BASE_PATH))).timeout(SEND_TIMEOUT);
            match self.exchange(url, post.body(body.clone())).await {
                Ok(reply) => {
                    // Sending them again would not help.
                    if let Some(cause) = reply["errors"][0]["message"].as_str() {
                        self.refusal.call_once(|| tracing::warn!("the collector {url} refuses samples: {cause:.300}"));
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

async fn send(url: &Url, request: RequestBuilder) -> Result<Response, SendError> {
    request.send().await.map_err(|error| {
        let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
        SendError(format!(
            "the collector {url} does not answer ({}); start `howdah serve` or check --collector",
            cause.unwrap_or(&error)
        ))
    })
}

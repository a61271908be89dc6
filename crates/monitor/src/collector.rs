//! Where samples go.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde_json::Value;
use series::Series;

use crate::Http;
use crate::membership::Membership;

const SEND_TIMEOUT: Duration = Duration::from_secs(10);
const FLUSH_TIMEOUT: Duration = Duration::from_mins(1);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_LOOKUP_LEN: usize = 64 * 1024;
/// At the default interval, the agent asks for the other collectors once a minute.
const SENDS_PER_LOOKUP: u64 = 6;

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
    state: Mutex<State>,
    on_refusal: Box<dyn Fn(&str) + Send + Sync>,
}

struct State {
    membership: Membership,
    /// The collector that answered last.
    preferred: Option<Url>,
    /// How many sends it has taken in a row.
    sends: u64,
}

impl HttpCollector {
    /// Each URL is a scheme, a host and a port.
    pub fn new(urls: Vec<Url>, http: Http) -> Self {
        let state = State { membership: Membership::fixed(urls), preferred: None, sends: 0 };
        Self { http, state: Mutex::new(state), on_refusal: Box::new(|_| {}) }
    }

    /// Makes it learn the cluster's other collectors from the one that answers, and remember them in `data_dir`.
    #[must_use]
    pub fn learning(self, data_dir: &Path) -> Self {
        let named = self.state().membership.urls();
        self.state().membership = Membership::load(named, data_dir);
        self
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

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Asks the collector at `url` for those that work beside it. A failure costs no samples, and the next
    /// look-up may succeed.
    async fn look_up_others(&self, url: &Url) {
        let mut live_nodes = endpoint(url, &format!("{}/metrics/livenodes", ams::BASE_PATH));
        live_nodes.set_query(Some("urls=true"));
        let reply = self.http.get(&live_nodes, LOOKUP_TIMEOUT, MAX_LOOKUP_LEN).await;
        let entries = reply.ok().and_then(|text| serde_json::from_str::<Vec<String>>(&text).ok());
        match entries {
            Some(entries) => self.state().membership.learn(url, &entries, chrono::Utc::now().timestamp_millis()),
            None => tracing::debug!("the collector {url} does not list the cluster's collectors"),
        }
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
        let urls = self.state().urls_in_turn();
        let mut causes = Vec::new();
        for url in &urls {
            match self.post(url, &format!("{}/metrics", ams::BASE_PATH), &body, SEND_TIMEOUT).await {
                Ok(reply) => {
                    if let Some(cause) = reply["errors"][0]["message"].as_str() {
                        (self.on_refusal)(cause);
                    }
                    let is_lookup_due = self.state().note_answer(url);
                    if is_lookup_due {
                        self.look_up_others(url).await;
                    }
                    return Ok(());
                }
                Err(error) => causes.push(error.0),
            }
        }
        Err(SendError(causes.join(", and ")))
    }
}

impl State {
    /// All collectors, from the preferred one onwards.
    fn urls_in_turn(&self) -> Vec<Url> {
        let mut urls = self.membership.urls();
        let first = urls.iter().position(|url| Some(url) == self.preferred.as_ref());
        urls.rotate_left(first.unwrap_or(0));
        urls
    }

    /// Returns whether it is time to ask that collector for the others. It always is after a change of collector,
    /// since that suggests that the cluster has changed.
    fn note_answer(&mut self, url: &Url) -> bool {
        self.sends = if self.preferred.as_ref() == Some(url) { self.sends + 1 } else { 0 };
        self.preferred = Some(url.clone());
        self.membership.learns() && self.sends.is_multiple_of(SENDS_PER_LOOKUP)
    }
}

fn endpoint(url: &Url, path: &str) -> Url {
    let mut url = url.clone();
    url.set_path(path);
    url
}

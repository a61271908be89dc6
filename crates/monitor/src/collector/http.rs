//! Sends samples over AMS's HTTP API or by remote write, and fails over from one collector to the next.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use clock::Clock;
use hadoop::Http;
use parking_lot::Mutex;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE};
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use samples::LabelledSeries;
use samples::remote_write::{WRITE_PATH, Writer};
use serde_json::Value;
use series::Series;

use super::discovery::KnownCollectors;
use super::endpoint::{ams_endpoint, endpoint};
use super::send::Collector;
use crate::error::SendError;

const SEND_TIMEOUT: Duration = Duration::from_secs(10);
const FLUSH_TIMEOUT: Duration = Duration::from_mins(1);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_LOOKUP_LEN: usize = 64 * 1024;
/// At the default interval between sends, this has the agent ask for the other collectors once a minute.
const SENDS_PER_LOOKUP: u64 = 6;

/// A client of one or more collectors that speak AMS's API. It tries first the one that answered last.
pub struct HttpCollector {
    http: Http,
    failover: Mutex<Failover>,
    /// This is set if the client discovers other collectors, which it forgets again after a time.
    discovery_clock: Option<Clock>,
    on_refusal: Box<dyn Fn(&str) + Send + Sync>,
}

/// The collectors, and which of them to try first.
struct Failover {
    known: KnownCollectors,
    /// The collector that answered last.
    preferred: Option<Url>,
    /// The number of sends that `preferred` has taken since its first.
    repeated_sends: u64,
}

impl HttpCollector {
    /// Returns a client of the collectors at `urls`. Each URL has just a scheme, a host and a port.
    pub fn new(urls: Vec<Url>, http: Http) -> Self {
        let failover = Mutex::new(Failover::new(KnownCollectors::in_memory(urls)));
        Self { http, failover, discovery_clock: None, on_refusal: Box::new(|_| {}) }
    }

    /// Makes the client ask a collector that answers for the cluster's other collectors. It saves them in `data_dir`
    /// for its next start.
    #[must_use]
    pub fn with_discovery(mut self, data_dir: &Path, clock: Clock) -> Self {
        let known = &mut self.failover.get_mut().known;
        *known = KnownCollectors::load(known.urls(), data_dir);
        Self { discovery_clock: Some(clock), ..self }
    }

    /// Has `callback` called with the reason whenever a collector takes a request but refuses some of its points.
    /// Such points are not sent again, since they would be refused again.
    #[must_use]
    pub fn on_refusal(self, callback: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_refusal: Box::new(callback), ..self }
    }

    /// Asks the collector at `url` to commit all that it has acknowledged, and returns the location of its tables.
    pub async fn flush(&self, url: &Url) -> Result<String, SendError> {
        let reply = self.post(url, &endpoint(url, "/-/flush"), b"", FLUSH_TIMEOUT).await?;
        reply["archive"].as_str().map(str::to_owned).ok_or_else(|| SendError::NotHowdah { url: url.to_string() })
    }

    /// Asks the collector at `url` for the cluster's collectors. A failure is ignored, because it costs no samples and
    /// the next look-up may succeed.
    async fn look_up_others(&self, url: &Url, clock: &Clock) {
        let mut live_nodes = ams_endpoint(url, "/metrics/livenodes");
        live_nodes.set_query(Some("urls=true"));
        let reply = self.http.get(&live_nodes, LOOKUP_TIMEOUT, MAX_LOOKUP_LEN).await;
        let entries = reply.ok().and_then(|text| serde_json::from_str::<Vec<String>>(&text).ok());
        match entries {
            Some(entries) => self.failover.lock().known.learn(url, &entries, clock.now_ms()),
            None => tracing::debug!("the collector {url} does not list the cluster's collectors"),
        }
    }

    /// Posts JSON to an `endpoint` of `collector`. Returns the JSON of the reply, or null if the reply has none.
    async fn post(&self, collector: &Url, endpoint: &Url, body: &[u8], timeout: Duration) -> Result<Value, SendError> {
        let customize = |request: RequestBuilder| {
            request.header(CONTENT_TYPE, "application/json").timeout(timeout).body(body.to_vec())
        };
        self.post_as(collector, endpoint, customize).await
    }

    async fn post_as(
        &self,
        collector: &Url,
        endpoint: &Url,
        customize: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Value, SendError> {
        let reply = self.http.send(Method::POST, endpoint, customize).await;
        let reply = reply.map_err(|cause| SendError::Unreachable { url: collector.to_string(), cause })?;
        let status = reply.status();
        let text = reply.text().await.unwrap_or_default();
        if ![StatusCode::OK, StatusCode::NO_CONTENT].contains(&status) {
            let message = text.lines().next().unwrap_or_default().to_owned();
            return Err(SendError::Status { url: collector.to_string(), status, message });
        }
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }
}

#[async_trait]
impl Collector for HttpCollector {
    async fn send(&self, series: &[Series]) -> Result<(), SendError> {
        let body = ams::write_post(series);
        let urls = self.failover.lock().urls_in_turn();
        let mut failures = Vec::new();
        for url in &urls {
            match self.post(url, &ams_endpoint(url, "/metrics"), &body, SEND_TIMEOUT).await {
                Ok(reply) => {
                    if let Some(reason) = reply["errors"][0]["message"].as_str() {
                        (self.on_refusal)(reason);
                    }
                    let is_lookup_due = self.failover.lock().record_success(url);
                    if is_lookup_due && let Some(clock) = &self.discovery_clock {
                        self.look_up_others(url, clock).await;
                    }
                    return Ok(());
                }
                Err(error) => failures.push(error),
            }
        }
        Err(SendError::AllFailed(failures))
    }

    async fn send_labelled(&self, series: &[LabelledSeries]) -> Result<(), SendError> {
        let body = Writer::request_of(series).body;
        let customize = |request: RequestBuilder| {
            let request = request.header(CONTENT_TYPE, "application/x-protobuf").header(CONTENT_ENCODING, "snappy");
            request.timeout(SEND_TIMEOUT).body(body.clone())
        };
        let urls = self.failover.lock().urls_in_turn();
        let mut failures = Vec::new();
        for url in &urls {
            match self.post_as(url, &endpoint(url, WRITE_PATH), customize).await {
                Ok(_) => return Ok(()),
                Err(SendError::Status { status: StatusCode::BAD_REQUEST, message, .. }) => {
                    (self.on_refusal)(&message);
                    return Ok(());
                }
                Err(error) => failures.push(error),
            }
        }
        Err(SendError::AllFailed(failures))
    }
}

impl Failover {
    fn new(known: KnownCollectors) -> Self {
        Self { known, preferred: None, repeated_sends: 0 }
    }

    /// Returns all collectors, starting at the preferred one.
    fn urls_in_turn(&self) -> Vec<Url> {
        let mut urls = self.known.urls();
        let first = urls.iter().position(|url| Some(url) == self.preferred.as_ref());
        urls.rotate_left(first.unwrap_or(0));
        urls
    }

    /// Records that `url` has taken a send, and returns whether it is time to ask it for the other collectors.
    ///
    /// It is always time after a failover, because that suggests that the cluster has changed.
    fn record_success(&mut self, url: &Url) -> bool {
        self.repeated_sends = if self.preferred.as_ref() == Some(url) { self.repeated_sends + 1 } else { 0 };
        self.preferred = Some(url.clone());
        self.repeated_sends.is_multiple_of(SENDS_PER_LOOKUP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_collector_to_answer_comes_first_and_is_asked_for_the_others_at_every_sixth_send() {
        let [a, b, c] = ["http://a", "http://b", "http://c"].map(|url| url.parse::<Url>().unwrap());
        let mut failover = Failover::new(KnownCollectors::in_memory(vec![a.clone(), b.clone(), c.clone()]));
        let lookups: Vec<u32> = (0..14).filter(|_| failover.record_success(&a)).collect();
        assert_eq!(lookups, [0, 6, 12]);

        assert!(failover.record_success(&b));
        assert_eq!(failover.urls_in_turn(), [b, c, a]);
    }
}

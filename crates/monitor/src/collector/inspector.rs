//! Asks a collector what it has received, for `howdah doctor`. AMS answers the same requests.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use chrono::DateTime;
use clock::Clock;
use hadoop::{Http, HttpError};
use reqwest::header::DATE;
use reqwest::{Method, Response, Url};
use serde::Deserialize;
use serde_json::Value;

use super::endpoint::ams_endpoint;

const TIMEOUT: Duration = Duration::from_secs(30);

/// A read-only client of one collector.
pub struct Inspector {
    url: Url,
    http: Http,
}

/// The hosts that have reported to a collector.
pub struct Hosts {
    /// The apps that each host has reported for.
    pub apps: BTreeMap<String, BTreeSet<String>>,
    /// How many seconds this host's clock is ahead of the collector's, if the reply had a `Date` header.
    pub skew_s: Option<i64>,
}

#[derive(Deserialize)]
struct MetricsReply {
    metrics: Vec<SeriesReply>,
}

#[derive(Deserialize)]
struct SeriesReply {
    /// The points, by their time.
    metrics: BTreeMap<i64, Value>,
}

impl Inspector {
    /// Returns a client of the collector at `url`, which has just a scheme, a host and a port.
    pub fn new(url: Url, http: Http) -> Self {
        Self { url, http }
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Lists every host that has ever reported, and compares the collector's time with `clock`.
    pub async fn known_hosts(&self, clock: &Clock) -> Result<Hosts, HttpError> {
        let reply = self.get("/metrics/hosts", &[]).await?;
        let time = reply.headers().get(DATE).and_then(|date| DateTime::parse_from_rfc2822(date.to_str().ok()?).ok());
        let skew_s = time.map(|time| clock.now().timestamp() - time.timestamp());
        Ok(Hosts { apps: reply.json().await?, skew_s })
    }

    /// Returns the time of the newest point that `host` has reported for `app`, in Unix milliseconds.
    pub async fn newest_ms(&self, host: &str, app: &str) -> Result<Option<i64>, HttpError> {
        // A query without a range of time returns the latest value of each series.
        let query = [("metricNames", "%"), ("appId", app), ("hostname", host), ("instanceId", "%")];
        let reply: MetricsReply = self.get("/metrics", &query).await?.json().await?;
        Ok(reply.metrics.into_iter().flat_map(|series| series.metrics.into_keys()).max())
    }

    async fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<Response, HttpError> {
        let url = ams_endpoint(&self.url, path);
        let reply = self.http.send(Method::GET, &url, |request| request.query(query).timeout(TIMEOUT)).await?;
        if reply.status().is_success() { Ok(reply) } else { Err(HttpError::Status(reply.status())) }
    }
}

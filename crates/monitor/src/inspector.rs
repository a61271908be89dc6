//! Questions to a collector about its senders. AMS answers them too.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use chrono::{DateTime, Utc};
use reqwest::header::DATE;
use reqwest::{Method, Response, Url};
use serde::Deserialize;
use serde_json::Value;

use crate::{Http, HttpError};

const TIMEOUT: Duration = Duration::from_secs(30);

/// Asks one collector.
pub struct Inspector {
    url: Url,
    http: Http,
}

/// The senders that a collector knows.
pub struct Hosts {
    /// By host.
    pub apps: BTreeMap<String, BTreeSet<String>>,
    /// This host's clock less the collector's, if that tells its time.
    pub skew_s: Option<i64>,
}

#[derive(Deserialize)]
struct Listed<T> {
    metrics: T,
}

impl Inspector {
    /// `url` is a scheme, a host and a port.
    pub fn new(url: Url, http: Http) -> Self {
        Self { url, http }
    }

    /// The collector's.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Every host that has ever reported.
    pub async fn hosts(&self) -> Result<Hosts, HttpError> {
        let reply = self.get("/metrics/hosts", &[]).await?;
        let time = reply.headers().get(DATE).and_then(|date| DateTime::parse_from_rfc2822(date.to_str().ok()?).ok());
        let skew_s = time.map(|time| Utc::now().timestamp() - time.timestamp());
        Ok(Hosts { apps: reply.json().await?, skew_s })
    }

    /// The time of a host's newest point of `app`, in Unix milliseconds.
    pub async fn newest_ms(&self, host: &str, app: &str) -> Result<Option<i64>, HttpError> {
        let reply = self
            .get("/metrics", &[("metricNames", "%"), ("appId", app), ("hostname", host), ("instanceId", "%")])
            .await?;
        let all: Listed<Vec<Listed<BTreeMap<i64, Value>>>> = reply.json().await?;
        Ok(all.metrics.into_iter().flat_map(|series| series.metrics.into_keys()).max())
    }

    async fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<Response, HttpError> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{path}", ams::BASE_PATH));
        let reply = self.http.send(Method::GET, &url, |request| request.query(query).timeout(TIMEOUT)).await?;
        if reply.status().is_success() { Ok(reply) } else { Err(HttpError::Status(reply.status())) }
    }
}

//! Scrapes a Prometheus endpoint, and gives its series the labels and the stale markers that Prometheus would.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use clock::Clock;
use hadoop::{Http, HttpError};
use samples::exposition::{self, Line};
use samples::{LabelledSeries, Labels, METRIC_NAME, Sample};
use tokio::time::Instant;
use url::{Host, Url};

use crate::outbox::Outbox;
use crate::sampler::FIRST_SAMPLE_AFTER;
use crate::ticker::Ticker;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_PAGE_LEN: usize = 16 * 1024 * 1024;

/// What is known of one endpoint between its scrapes.
struct Target {
    /// `instance` and `job`.
    labels: [(&'static str, String); 2],
    /// The series of the last scrape. One that the next lacks gets a stale marker.
    last_seen: BTreeSet<Labels>,
}

/// Adds the samples at `url` to `outbox` every `interval`.
pub async fn scrape_endpoint(
    job: &str,
    url: &Url,
    http: &Http,
    interval: Duration,
    outbox: &Outbox<LabelledSeries>,
    clock: &Clock,
) -> Infallible {
    let mut target = Target::new(job, url, outbox.host());
    let mut ticker = Ticker::new(FIRST_SAMPLE_AFTER, interval, clock.clone());
    let mut had_trouble = false;
    loop {
        let time_ms = ticker.tick().await.timestamp_ms(clock.now_ms());
        let start = Instant::now();
        let page = fetch(http, url).await;
        let (series, bad_line) = target.series_of(page.as_deref().ok(), time_ms, start.elapsed());
        let trouble = page.as_ref().err().map(ToString::to_string);
        let trouble =
            trouble.or(bad_line.map(|line| format!("lines are skipped that cannot be read, such as {line:.200}")));
        if let Some(trouble) = trouble.as_ref().filter(|_| !had_trouble) {
            tracing::warn!("scraping {url}: {trouble}");
        }
        had_trouble = trouble.is_some();
        outbox.add_series(series);
    }
}

/// Spark redirects to its path with a final slash. No other redirect is followed.
async fn fetch(http: &Http, url: &Url) -> Result<String, HttpError> {
    let get = async |url| http.get_as("text/plain;version=0.0.4", url, TIMEOUT, MAX_PAGE_LEN).await;
    let mut with_slash = url.clone();
    with_slash.set_path(&format!("{}/", url.path()));
    match get(url).await {
        Err(HttpError::Status(status)) if status.is_redirection() && !url.path().ends_with('/') => {
            get(&with_slash).await
        }
        outcome => outcome,
    }
}

/// Whether `url` leads to this machine's loopback interface.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    }
}

impl Target {
    /// Every node scrapes its own `localhost`, so there the node's name tells the instances apart.
    fn new(job: &str, url: &Url, own_host: &str) -> Self {
        let host = url.host_str().filter(|_| !is_loopback(url)).unwrap_or(own_host);
        let instance = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
        Self { labels: [("instance", instance), ("job", job.to_owned())], last_seen: BTreeSet::new() }
    }

    /// The series of one scrape, which has no `page` if it failed. Also returns the first line that cannot be read.
    fn series_of(&mut self, page: Option<&str>, time_ms: i64, took: Duration) -> (Vec<LabelledSeries>, Option<String>) {
        let one = |labels, time_ms, value| LabelledSeries { labels, samples: vec![Sample { time_ms, value }] };
        let (mut series, mut seen, mut bad_lines) = (Vec::new(), BTreeSet::new(), Vec::new());
        for line in exposition::lines(page.unwrap_or_default()) {
            match line.and_then(|line| Ok((self.labels_of(&line).ok_or(line.metric)?, line))) {
                Ok((labels, line)) => {
                    // A sample with a time of its own is not ended by a marker.
                    seen.extend(line.time_ms.is_none().then(|| labels.clone()));
                    series.push(one(labels, line.time_ms.unwrap_or(time_ms), line.value));
                }
                Err(text) => bad_lines.push(text),
            }
        }
        let figures = [
            ("up", f64::from(page.is_some())),
            ("scrape_duration_seconds", took.as_micros() as f64 / 1e6),
            ("scrape_samples_scraped", series.len() as f64),
            ("scrape_lines_skipped", bad_lines.len() as f64),
        ];
        series.extend(self.last_seen.difference(&seen).map(|gone| one(gone.clone(), time_ms, Sample::STALE)));
        let own_labels = Labels::from_sorted(self.labels.clone());
        series.extend(figures.map(|(metric, value)| one(own_labels.with(METRIC_NAME, metric), time_ms, value)));
        self.last_seen = seen;
        (series, bad_lines.first().map(ToString::to_string))
    }

    fn labels_of(&self, line: &Line) -> Option<Labels> {
        let exposed = line.labels.iter().map(|(name, value)| match *name {
            "instance" => ("exported_instance", value.as_str()),
            "job" => ("exported_job", value.as_str()),
            name => (name, value.as_str()),
        });
        let own = self.labels.iter().map(|(name, value)| (*name, value.as_str()));
        Labels::checked(exposed.chain(own).chain([(METRIC_NAME, line.metric)]).collect()).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scrape_has_its_target_and_ends_the_series_that_are_gone() {
        let mut target = Target::new("node", &"http://localhost:9100/metrics".parse().unwrap(), "h1");
        let mut scrape = |page| {
            let (series, _) = target.series_of(page, 5, Duration::ZERO);
            let line = |series: &LabelledSeries| format!("{} {}", series.labels, series.samples[0].value);
            series.iter().map(line).collect::<Vec<_>>().join("\n").replace(r#"instance="h1:9100", job="node""#, "*")
        };
        let first = scrape(Some("a{job=\"x\"} 1\nb 2\nc{\n"));
        assert!(
            first.starts_with("a{exported_job=\"x\", *} 1\nb{*} 2\nup{*} 1\n") && first.ends_with("skipped{*} 1"),
            "{first}"
        );
        assert!(scrape(Some("b 3")).starts_with("b{*} 3\na{exported_job=\"x\", *} NaN\nup{*} 1\n"));
        assert!(scrape(None).starts_with("b{*} NaN\nup{*} 0\n"));
    }
}

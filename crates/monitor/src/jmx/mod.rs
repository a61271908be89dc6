//! The metrics of Hadoop, HBase and Hive, from their `/jmx` pages, under the names that AMS's sink gives them.

mod beans;
mod discovery;
mod hive;
mod records;
mod top_users;

#[cfg(test)]
mod tests;

use std::time::Duration;

use beans::{Bean, MASTER, REGION_SERVER, Source, property};
pub use discovery::{Target, discover, discover_service};
use serde::Deserialize;
use series::Name;

use crate::rhythm::Rhythm;
use crate::sampler::FIRST_SAMPLE_AFTER;
use crate::{Http, HttpError, Outbox};

/// A daemon goes on with a request that is given up, so a short limit would pile them up in a slow one.
const TIMEOUT: Duration = Duration::from_mins(1);
const MAX_REPLY_LEN: usize = 8 * 1024 * 1024;
const SINK_STATISTICS: &str = "Hadoop:service=*,name=MetricsSystem,sub=Stats";
/// Ambari calls its sink `timeline`.
const AMS_SINK_CALLS: &str = "Sink_timelineNumOps";
/// Each is named after the daemon that it serves.
const HBASE_RPC_SERVERS: &str = "Hadoop:service=HBase,name=*,sub=IPC";

#[derive(Deserialize)]
struct Reply {
    beans: Vec<Bean>,
}

/// How a round of requests ended.
#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Every request was answered.
    Scraped,
    /// Two senders would interleave their readings of a counter, and spoil its rate.
    HasSink,
    /// The configuration is the whole cluster's, so this is normal.
    NotRunning,
    /// With the cause.
    Failed(String),
}

/// Scrapes `target` every `interval`, for ever, with one request at a time.
pub async fn scrape(target: Target, http: Http, interval: Duration, outbox: &Outbox) {
    // The first figures start the rhythm of sending, and the page waits for the host's.
    let (mut rhythm, mut last) = (Rhythm::new(2 * FIRST_SAMPLE_AFTER, interval), Outcome::NotRunning);
    loop {
        let beat = rhythm.next().await;
        let keep = |figures| outbox.add(&target.app, beat.time_ms(), figures);
        let outcome = round(&target, &http, TIMEOUT, keep).await;
        if std::mem::discriminant(&outcome) != std::mem::discriminant(&last) {
            let (daemon, url) = (target.title(), &target.url);
            match &outcome {
                Outcome::Scraped => tracing::info!("scraping {daemon} at {url}"),
                Outcome::HasSink => tracing::info!("{daemon} runs AMS's sink, so the agent leaves its metrics to that"),
                Outcome::NotRunning => tracing::info!("{daemon} no longer runs at {url}"),
                Outcome::Failed(cause) => tracing::warn!("cannot scrape {daemon} at {url}: {cause}"),
            }
        }
        last = outcome;
    }
}

/// Hands over each reply's figures as they come, so that a slow request makes no other's time wrong.
/// `timeout` is for each request.
pub async fn round(target: &Target, http: &Http, timeout: Duration, mut keep: impl FnMut(Vec<(Name, f64)>)) -> Outcome {
    let page = Page { target, http, timeout };
    let sources = match page.sources().await {
        Ok(Some(sources)) => sources,
        Ok(None) => return Outcome::HasSink,
        Err(HttpError::Refused) if !target.is_named => return Outcome::NotRunning,
        Err(error) => return Outcome::Failed(error.to_string()),
    };
    let (mut has_figures, mut failure) = (false, None);
    for source in sources {
        match page.fetch(source.parameter, &source.pattern).await {
            Ok(beans) => {
                let figures = source.figures(beans, target);
                has_figures |= !figures.is_empty();
                keep(figures.into_iter().collect());
            }
            Err(error) => failure = Some(error.to_string()),
        }
    }
    failure.or((!has_figures).then(|| "it has none of the beans".to_owned())).map_or(Outcome::Scraped, Outcome::Failed)
}

/// A daemon's `/jmx`.
struct Page<'a> {
    target: &'a Target,
    http: &'a Http,
    timeout: Duration,
}

impl Page<'_> {
    /// What to ask for. `None` if the daemon runs AMS's sink.
    async fn sources(&self) -> Result<Option<Vec<Source>>, HttpError> {
        if let Some((_, pattern)) = self.target.url.query_pairs().find(|(key, _)| key == "qry") {
            return Ok(Some(vec![Source::chosen(&pattern)]));
        }
        if self.fetch("qry", SINK_STATISTICS).await?.iter().any(|bean| bean.contains_key(AMS_SINK_CALLS)) {
            return Ok(None);
        }
        Ok(Some(match self.target.process.unwrap_or(self.target.app()) {
            // The user does not say which daemon it is, and a standalone HBase is both.
            "hbase" => {
                let servers = self.fetch("qry", HBASE_RPC_SERVERS).await?;
                let runs = |process: &&str| servers.iter().any(|bean| property(bean, "name") == Some(process));
                [MASTER, REGION_SERVER].into_iter().filter(runs).flat_map(Source::of).collect()
            }
            daemon => Source::of(daemon),
        }))
    }

    async fn fetch(&self, parameter: &str, pattern: &str) -> Result<Vec<Bean>, HttpError> {
        let mut url = self.target.url.clone();
        url.query_pairs_mut().clear().append_pair(parameter, pattern);
        let text = self.http.get(&url, self.timeout, MAX_REPLY_LEN).await?;
        let reply: Reply =
            ams::parse_json(&text, &mut String::new()).map_err(|error| HttpError::Failed(error.to_string()))?;
        Ok(reply.beans)
    }
}

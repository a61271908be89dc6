//! Makes the requests to one daemon's `/jmx`, at a fixed interval.

use std::time::Duration;

use clock::Clock;
use hadoop::{Http, HttpError};
use serde::Deserialize;
use series::Name;

use super::bean::{Bean, property};
use super::queries::Query;
use super::target::{MASTER, REGION_SERVER, Target};
use crate::outbox::Outbox;
use crate::sampler::FIRST_SAMPLE_AFTER;
use crate::ticker::Ticker;

/// A daemon keeps working on a request that has timed out, so a short timeout would pile requests up in a slow one.
pub(super) const TIMEOUT: Duration = Duration::from_mins(1);
const MAX_REPLY_LEN: usize = 8 * 1024 * 1024;
/// The bean in which Hadoop's metrics system counts the calls to each of its sinks.
const SINK_STATISTICS: &str = "Hadoop:service=*,name=MetricsSystem,sub=Stats";
/// The count of calls to AMS's sink, which Ambari configures under the name `timeline`.
const AMS_SINK_CALLS: &str = "Sink_timelineNumOps";
/// The beans of HBase's RPC servers, each of which is named after its daemon.
const HBASE_RPC_SERVERS: &str = "Hadoop:service=HBase,name=*,sub=IPC";

#[derive(Deserialize)]
struct Reply {
    beans: Vec<Bean>,
}

/// How one scrape of a daemon ended.
#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Every request was answered.
    Scraped,
    /// The daemon runs AMS's sink, and was not scraped. Two senders would interleave their readings of a counter,
    /// which would spoil its rate.
    HasSink,
    /// A discovered daemon is not listening. That is normal, because the configuration is the whole cluster's.
    NotRunning,
    /// A request failed or no metric was found, for the reason given.
    Failed(String),
}

/// Adds the metrics of `target` to `outbox` every `interval`, and logs each change of the outcome. This never returns.
pub async fn scrape_every(target: Target, http: Http, interval: Duration, outbox: &Outbox, clock: &Clock) {
    // The outbox sends its first sample at once, and then waits for its interval. The host's sample should be that
    // first one, because the web page waits for it.
    let mut ticker = Ticker::new(2 * FIRST_SAMPLE_AFTER, interval, clock.clone());
    let mut previous = Outcome::NotRunning;
    loop {
        let tick = ticker.tick().await;
        let add = |values| outbox.add(&target.app, tick.timestamp_ms(clock.now_ms()), values);
        let outcome = scrape_once(&target, &http, TIMEOUT, add).await;
        if std::mem::discriminant(&outcome) != std::mem::discriminant(&previous) {
            log_outcome(&target, &outcome);
        }
        previous = outcome;
    }
}

fn log_outcome(target: &Target, outcome: &Outcome) {
    let daemon = target.title();
    let url = &target.url;
    match outcome {
        Outcome::Scraped => tracing::info!("scraping {daemon} at {url}"),
        Outcome::HasSink => tracing::info!("{daemon} runs AMS's sink, so the agent leaves its metrics to that"),
        Outcome::NotRunning => tracing::info!("{daemon} no longer runs at {url}"),
        Outcome::Failed(cause) => tracing::warn!("cannot scrape {daemon} at {url}: {cause}"),
    }
}

/// Scrapes `target` once, with one request at a time, each of which may take `timeout`.
///
/// `on_values` is called as each reply arrives, so that a slow request does not make the time of the others wrong.
pub async fn scrape_once(
    target: &Target,
    http: &Http,
    timeout: Duration,
    mut on_values: impl FnMut(Vec<(Name, f64)>),
) -> Outcome {
    let client = JmxClient { target, http, timeout };
    let queries = match client.queries().await {
        Ok(Some(queries)) => queries,
        Ok(None) => return Outcome::HasSink,
        Err(HttpError::Refused) if !target.is_named => return Outcome::NotRunning,
        Err(error) => return Outcome::Failed(error.to_string()),
    };
    let mut has_values = false;
    let mut failure = None;
    for query in queries {
        match client.fetch(query.parameter, &query.pattern).await {
            Ok(beans) => {
                let values = query.values(beans, target);
                has_values |= !values.is_empty();
                on_values(values.into_iter().collect());
            }
            Err(error) => failure = Some(error),
        }
    }
    match failure {
        Some(error) => Outcome::Failed(error.to_string()),
        None if has_values => Outcome::Scraped,
        None => Outcome::Failed("it has none of the beans".to_owned()),
    }
}

/// A client of one daemon's `/jmx`.
struct JmxClient<'a> {
    target: &'a Target,
    http: &'a Http,
    timeout: Duration,
}

impl JmxClient<'_> {
    /// Decides which requests to make. Returns `None` if the daemon runs AMS's sink.
    async fn queries(&self) -> Result<Option<Vec<Query>>, HttpError> {
        if let Some((_, pattern)) = self.target.url.query_pairs().find(|(key, _)| key == "qry") {
            return Ok(Some(vec![Query::custom(&pattern)]));
        }
        if self.fetch("qry", SINK_STATISTICS).await?.iter().any(|bean| bean.contains_key(AMS_SINK_CALLS)) {
            return Ok(None);
        }
        Ok(Some(match self.target.process.unwrap_or(self.target.app()) {
            // The user has not said which of HBase's daemons this is, and a standalone HBase runs both.
            "hbase" => {
                let servers = self.fetch("qry", HBASE_RPC_SERVERS).await?;
                let runs = |process: &&str| servers.iter().any(|bean| property(bean, "name") == Some(process));
                [MASTER, REGION_SERVER].into_iter().filter(runs).flat_map(Query::for_daemon).collect()
            }
            daemon => Query::for_daemon(daemon),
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

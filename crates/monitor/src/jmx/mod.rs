//! The metrics of Hadoop's daemons, from their `/jmx` pages, under the names that AMS's sink gives them.

mod beans;
mod discovery;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use beans::{Bean, Source};
use chrono::Utc;
pub use discovery::{Target, discover};
use serde::Deserialize;
use series::Name;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use crate::sampler::FIRST_SAMPLE_AFTER;
use crate::{Http, HttpError, Outbox};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_LEN: usize = 8 * 1024 * 1024;
const SINK_STATISTICS: &str = "Hadoop:service=*,name=MetricsSystem,sub=Stats";
/// Ambari calls its sink `timeline`.
const AMS_SINK_CALLS: &str = "Sink_timelineNumOps";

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
    let (mut ticks, mut last) = (interval_at(Instant::now() + 2 * FIRST_SAMPLE_AFTER, interval), Outcome::NotRunning);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        ticks.tick().await;
        let outcome =
            round(&target, &http, |figures| outbox.add(&target.app, Utc::now().timestamp_millis(), figures)).await;
        if std::mem::discriminant(&outcome) != std::mem::discriminant(&last) {
            let Target { app, url, .. } = &target;
            match &outcome {
                Outcome::Scraped => tracing::info!("scraping {app} at {url}"),
                Outcome::HasSink => tracing::info!("{app} runs AMS's sink, so the agent leaves its metrics to that"),
                Outcome::NotRunning => tracing::info!("{app} no longer runs at {url}"),
                Outcome::Failed(cause) => tracing::warn!("cannot scrape {app} at {url}: {cause}"),
            }
        }
        last = outcome;
    }
}

/// Hands over each reply's figures as they come, so that a slow request makes no other's time wrong.
pub async fn round(target: &Target, http: &Http, mut keep: impl FnMut(Vec<(Name, f64)>)) -> Outcome {
    let sources = match target.url.query_pairs().find(|(key, _)| key == "qry") {
        Some((_, query)) => vec![Source::chosen(&query)],
        None => match fetch(target, http, SINK_STATISTICS).await {
            Ok(beans) if beans.iter().any(|bean| bean.contains_key(AMS_SINK_CALLS)) => return Outcome::HasSink,
            Ok(_) => Source::of(&target.app),
            Err(HttpError::Refused) if !target.is_named => return Outcome::NotRunning,
            Err(error) => return Outcome::Failed(error.to_string()),
        },
    };
    let (mut has_figures, mut failure) = (false, None);
    for source in sources {
        match fetch(target, http, &source.query).await {
            Ok(beans) => {
                let figures: BTreeMap<Name, f64> = source.figures(beans, target);
                has_figures |= !figures.is_empty();
                keep(figures.into_iter().collect());
            }
            Err(error) => failure = Some(error.to_string()),
        }
    }
    failure.or((!has_figures).then(|| "it has none of the beans".to_owned())).map_or(Outcome::Scraped, Outcome::Failed)
}

async fn fetch(target: &Target, http: &Http, query: &str) -> Result<Vec<Bean>, HttpError> {
    let mut url = target.url.clone();
    url.query_pairs_mut().clear().append_pair("qry", query);
    let text = http.get(&url, TIMEOUT, MAX_REPLY_LEN).await?;
    let reply: Reply =
        ams::parse_json(&text, &mut String::new()).map_err(|error| HttpError::Failed(error.to_string()))?;
    Ok(reply.beans)
}

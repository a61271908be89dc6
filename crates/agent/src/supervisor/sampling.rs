//! Samples this host and its daemons, and sends the samples to a collector through an outbox.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clock::Clock;
use hadoop::Http;
use monitor::{Collector, HttpCollector, Outbox, Sampler};
use parking_lot::Mutex;
use samples::LabelledSeries;
use series::{HOST_APP, Name};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::Instant;
use url::Url;

use super::drain::DrainReport;
use super::lag::LagSampler;
use super::scraping::Scrapers;
use crate::config::{AgentConfig, default_collector};
use crate::error::Error;
use crate::state::{SamplerState, StateFile};

/// The folder of the data directory in which unsent samples wait.
const SPOOL_DIR: &str = "spool";
/// The same for the samples of Prometheus endpoints.
const LABELLED_SPOOL_DIR: &str = "spool-labelled";
/// How long a stop tries to send the last samples.
const LAST_SEND_TIME: Duration = Duration::from_secs(15);
/// How long a stop tries to send the last heartbeat. That follows the drain of the logs, which may end only five
/// seconds before the process is killed.
const SIGN_OFF_TIME: Duration = Duration::from_secs(3);
const HEARTBEAT_INTERVAL: Duration = Duration::from_mins(1);
/// The lag of shipping is sampled once for this many samples of the host, because it opens every ledger.
const HOST_SAMPLES_PER_LAG_SAMPLE: u32 = 6;

/// Where samples go.
pub enum SampleTarget {
    /// To the server that runs in this process.
    InProcess(Arc<dyn Collector>),
    /// To the first of these collectors that answers. An empty list switches sampling off.
    Named(Vec<Url>),
    /// To a collector on this host, if one runs.
    Default,
}

/// The part of an agent that samples.
pub struct Sampling {
    outbox: Arc<Outbox>,
    /// An agent that has never scraped a Prometheus endpoint has none.
    labelled: Option<Arc<Outbox<LabelledSeries>>>,
    delivery: Arc<DeliveryStatus>,
    rediscover: Arc<Notify>,
    tasks: JoinSet<()>,
    clock: Clock,
}

/// Keeps `sampler.json` up to date for `status` and `verify`. It ignores a failure to write the file, because a full
/// disk must not stop the sampling.
struct DeliveryStatus {
    data_dir: PathBuf,
    state: Mutex<SamplerState>,
}

/// Tells the collectors when to expect this agent's next heartbeat. Zero means that the agent has signed off.
struct Heartbeat {
    next_within: Duration,
}

impl Sampling {
    /// Starts to sample. Returns `None` if sampling is switched off, or if this system cannot be sampled.
    pub fn start(config: &AgentConfig, target: SampleTarget, clock: Clock) -> Result<Option<Self>, Error> {
        let data_dir = config.node.data_dir()?;
        let state = initial_state(&target, SamplerState::load_or_set_aside(data_dir)?);
        state.save(data_dir)?;
        let Some(host_sampler) = monitor::host_sampler().filter(|_| !target.is_off()) else {
            tracing::info!("this host is not sampled: that needs Linux and a collector");
            return Ok(None);
        };

        let urls = state.collectors.clone();
        let delivery = Arc::new(DeliveryStatus { data_dir: data_dir.to_owned(), state: Mutex::new(state) });
        let (collector, http) = match target {
            SampleTarget::InProcess(collector) => (collector, None),
            SampleTarget::Named(_) | SampleTarget::Default => {
                let http = Http::new(config.node.access(&clock)?.hadoop_identity)?;
                (http_collector(urls, http.clone(), data_dir, delivery.clone(), clock.clone()), Some(http))
            }
        };
        let host = Name::from(config.node.hostname());
        let outbox = Arc::new(Outbox::open(host.clone(), collector.clone(), &data_dir.join(SPOOL_DIR))?);
        let labelled_dir = data_dir.join(LABELLED_SPOOL_DIR);
        let has_labelled = !config.endpoints.is_empty() || labelled_dir.exists();
        let labelled = has_labelled.then(|| Outbox::open(host, collector, &labelled_dir).map(Arc::new)).transpose()?;

        let lag_sampler = LagSampler { data_dir: data_dir.to_owned(), clock: clock.clone() };
        let heartbeat = Heartbeat { next_within: HEARTBEAT_INTERVAL + config.send_interval };
        let mut sampling =
            Self { outbox, labelled, delivery, rediscover: Arc::default(), tasks: JoinSet::new(), clock };
        sampling.spawn_sampler(host_sampler, config.sample_interval);
        sampling.spawn_sampler(Box::new(lag_sampler), config.sample_interval * HOST_SAMPLES_PER_LAG_SAMPLE);
        sampling.spawn_sampler(Box::new(heartbeat), HEARTBEAT_INTERVAL);
        sampling.backlog_recorder()();
        sampling.spawn_senders(config.send_interval);
        sampling.spawn_endpoint_scrapers(config, http.as_ref())?;
        sampling.spawn_scrapers(config.clone(), http);
        Ok(Some(sampling))
    }

    /// Has Hadoop's configuration read again at once, to find daemons that have been added or removed.
    pub fn rediscover_daemons(&self) {
        self.rediscover.notify_one();
    }

    /// Stops sampling and sends what is left. The agent signs off only if `logs_drained` yields true as well, so that
    /// a collector records any other stop as an incident.
    pub async fn stop(mut self, logs_drained: impl Future<Output = bool>) -> DrainReport {
        self.tasks.shutdown().await;
        let deadline = Instant::now() + LAST_SEND_TIME;
        let mut sent = self.outbox.close(deadline).await;
        if let Some(labelled) = &self.labelled {
            sent = sent.and(labelled.close(deadline).await);
        }
        if sent.is_ok() && logs_drained.await {
            let sign_off = Heartbeat { next_within: Duration::ZERO }.sample();
            self.outbox.add(&HOST_APP.into(), self.clock.now_ms(), sign_off);
            sent = self.outbox.close(Instant::now() + SIGN_OFF_TIME).await;
        }
        self.backlog_recorder()();
        match sent {
            Err(error) if self.delivery.is_expected() => DrainReport::failed(format!(
                "not sent: samples that wait in the data directory for the next start: {error}"
            )),
            _ => DrainReport::complete(),
        }
    }

    fn spawn_sampler(&mut self, sampler: Box<dyn Sampler>, interval: Duration) {
        let outbox = self.outbox.clone();
        let clock = self.clock.clone();
        self.tasks.spawn(async move { monitor::sample_every(sampler, interval, &outbox, &clock).await });
    }

    /// Returns a function that records the oldest sample that waits in either outbox.
    fn backlog_recorder(&self) -> impl Fn() + use<> {
        let (outbox, labelled, delivery) = (self.outbox.clone(), self.labelled.clone(), self.delivery.clone());
        move || {
            let of_labelled = labelled.as_ref().and_then(|labelled| labelled.oldest_unsent_ms());
            delivery.record_backlog(outbox.oldest_unsent_ms().into_iter().chain(of_labelled).min());
        }
    }

    fn spawn_senders(&mut self, interval: Duration) {
        let (outbox, on_change) = (self.outbox.clone(), self.backlog_recorder());
        self.tasks.spawn(async move { match outbox.run(interval, |_| on_change()).await {} });
        if let Some(labelled) = self.labelled.clone() {
            let on_change = self.backlog_recorder();
            self.tasks.spawn(async move { match labelled.run(interval, |_| on_change()).await {} });
        }
    }

    fn spawn_endpoint_scrapers(&mut self, config: &AgentConfig, http: Option<&Http>) -> Result<(), Error> {
        let Some(outbox) = self.labelled.as_ref().filter(|_| !config.endpoints.is_empty()) else { return Ok(()) };
        let http = match http {
            Some(http) => http.clone(),
            None => Http::new(config.node.access(&self.clock)?.hadoop_identity)?,
        };
        for (job, url) in config.endpoints.clone() {
            let (http, outbox, clock, interval) =
                (http.clone(), outbox.clone(), self.clock.clone(), config.sample_interval);
            self.tasks.spawn(async move {
                match monitor::scrape_endpoint(&job, &url, &http, interval, &outbox, &clock).await {}
            });
        }
        Ok(())
    }

    fn spawn_scrapers(&mut self, config: AgentConfig, http: Option<Http>) {
        let scrapers = Scrapers::new(config, self.outbox.clone(), http, self.clock.clone());
        let rediscover = self.rediscover.clone();
        self.tasks.spawn(async move {
            let Err(error) = scrapers.run(rediscover).await;
            tracing::warn!("no daemon is scraped: {error}");
        });
    }
}

impl SampleTarget {
    fn is_off(&self) -> bool {
        matches!(self, Self::Named(urls) if urls.is_empty())
    }
}

/// The content of `sampler.json` at a start. The default collector is expected to answer only if it has done so before.
fn initial_state(target: &SampleTarget, previous: Option<SamplerState>) -> SamplerState {
    let (collectors, is_expected) = match target {
        SampleTarget::InProcess(_) => (Vec::new(), true),
        SampleTarget::Named(urls) => (urls.clone(), !urls.is_empty()),
        SampleTarget::Default => {
            let urls = vec![default_collector()];
            let has_answered = previous.is_some_and(|previous| previous.is_expected && previous.collectors == urls);
            (urls, has_answered)
        }
    };
    SamplerState { collectors, is_expected, oldest_unsent_ms: None, refusal: None }
}

fn http_collector(
    urls: Vec<Url>,
    http: Http,
    data_dir: &Path,
    delivery: Arc<DeliveryStatus>,
    clock: Clock,
) -> Arc<dyn Collector> {
    let collector = HttpCollector::new(urls, http).with_discovery(data_dir, clock.clone());
    Arc::new(collector.on_refusal(move |cause| delivery.record_refusal(cause, clock.now_ms())))
}

impl DeliveryStatus {
    /// Records that a collector has refused samples. Only the first of a run of refusals is logged.
    fn record_refusal(&self, cause: &str, now_ms: i64) {
        let mut state = self.state.lock();
        let is_first = state.recent_refusal(now_ms).is_none();
        state.refusal = Some((now_ms, format!("{cause:.300}")));
        if is_first && let Some(refusal) = state.recent_refusal(now_ms) {
            tracing::warn!("{refusal}");
        }
        state.save(&self.data_dir).ok();
    }

    fn record_backlog(&self, oldest_unsent_ms: Option<i64>) {
        let mut state = self.state.lock();
        if state.oldest_unsent_ms != oldest_unsent_ms {
            // A backlog that has emptied proves that a collector takes the samples.
            state.is_expected |= oldest_unsent_ms.is_none();
            state.oldest_unsent_ms = oldest_unsent_ms;
            state.save(&self.data_dir).ok();
        }
    }

    fn is_expected(&self) -> bool {
        self.state.lock().is_expected
    }
}

impl Sampler for Heartbeat {
    fn sample(&mut self) -> Vec<(Name, f64)> {
        vec![(control::HEARTBEAT_METRIC.into(), self.next_within.as_secs_f64())]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_collector_is_expected_once_it_has_taken_samples() {
        let dir = tempfile::tempdir().unwrap();
        let state = Mutex::new(initial_state(&SampleTarget::Default, None));
        let delivery = DeliveryStatus { data_dir: dir.path().into(), state };
        delivery.record_backlog(Some(1000));
        assert!(!delivery.is_expected());
        delivery.record_backlog(None);
        assert!(delivery.is_expected());

        let saved = SamplerState::load(dir.path()).unwrap();
        assert!(initial_state(&SampleTarget::Default, saved.clone()).is_expected);
        assert!(!initial_state(&SampleTarget::Named(Vec::new()), saved).is_expected);
    }
}

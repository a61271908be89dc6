//! The metrics of this host and its daemons, as a part of `up` and `agent`.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use monitor::{Collector, Http, HttpCollector, Outbox, Sampler};
use series::{HOST_APP, Name};
use tokio::task::JoinSet;
use tokio::time::Instant;
use url::Url;

use crate::lag::ShippingLag;
use crate::settings::{Agent, Common};
use crate::state::{SamplerState, StateFile};
use crate::terminal::complain;

pub const DEFAULT_COLLECTOR: &str = "http://127.0.0.1:6188";
const SPOOL_DIR: &str = "spool";
const LAST_SEND_TIME: Duration = Duration::from_secs(15);
/// A drain may end as late as five seconds before the process is killed.
const SIGN_OFF_TIME: Duration = Duration::from_secs(3);
const HEARTBEAT_INTERVAL: Duration = Duration::from_mins(1);

/// Where samples go.
pub enum Target {
    InProcess(Box<dyn Collector>),
    Named(Vec<Url>),
    Default,
}

pub struct Sampling {
    outbox: Arc<Outbox>,
    notes: Arc<Notes>,
    tasks: JoinSet<()>,
}

/// Keeps `status` and `verify` told.
struct Notes {
    data_dir: PathBuf,
    state: Mutex<SamplerState>,
}

/// Tells the collectors when to expect this agent's next sign of life. Zero means never.
struct Heartbeat {
    next_within: Duration,
}

impl Sampler for Heartbeat {
    fn sample(&mut self) -> Vec<(Name, f64)> {
        vec![(web::HEARTBEAT_METRIC.into(), self.next_within.as_secs_f64())]
    }
}

impl Sampling {
    /// `None` if there is nothing to sample, or nowhere to send it.
    pub fn start(common: &Common, agent: &Agent, target: Target) -> anyhow::Result<Option<Self>> {
        let collectors = match &target {
            Target::InProcess(_) => Vec::new(),
            Target::Named(urls) => urls.clone(),
            Target::Default => vec![DEFAULT_COLLECTOR.parse()?],
        };
        let is_off = matches!(&target, Target::Named(urls) if urls.is_empty());
        let data_dir = common.data_dir()?;
        let before = SamplerState::take_over(&data_dir)?;
        let has_delivered = before.is_some_and(|before| before.is_expected && before.collectors == collectors);
        let is_expected = !is_off && (has_delivered || !matches!(target, Target::Default));
        let state = SamplerState { collectors, is_expected, oldest_unsent_ms: None, refusal: None };
        state.save(&data_dir)?;
        let Some(sampler) = monitor::host_sampler().filter(|_| !is_off) else {
            tracing::info!("this host is not sampled: that needs Linux and a collector");
            return Ok(None);
        };

        let (urls, spool_dir) = (state.collectors.clone(), data_dir.join(SPOOL_DIR));
        let notes = Arc::new(Notes { data_dir, state: Mutex::new(state) });
        let (collector, http): (Box<dyn Collector>, _) = if let Target::InProcess(collector) = target {
            (collector, None)
        } else {
            let http = Http::new(common.access()?.hadoop_identity)?;
            let notes = notes.clone();
            let collector = HttpCollector::new(urls, http.clone()).learning(&notes.data_dir);
            (Box::new(collector.on_refusal(move |cause| notes.refused(cause))), Some(http))
        };
        let outbox = Arc::new(Outbox::open(common.hostname().into(), collector, &spool_dir)?);
        notes.update(outbox.oldest_unsent_ms());
        let (mut tasks, sample_interval, send_interval) = (JoinSet::new(), agent.sample_interval, agent.send_interval);
        tasks.spawn({
            let outbox = outbox.clone();
            async move { monitor::sample_host(sampler, sample_interval, &outbox).await }
        });
        tasks.spawn({
            let (outbox, lag) = (outbox.clone(), Box::new(ShippingLag(notes.data_dir.clone())));
            async move { monitor::sample_host(lag, sample_interval * ShippingLag::RARER, &outbox).await }
        });
        tasks.spawn({
            let outbox = outbox.clone();
            let heartbeat = Box::new(Heartbeat { next_within: HEARTBEAT_INTERVAL + send_interval });
            async move { monitor::sample_host(heartbeat, HEARTBEAT_INTERVAL, &outbox).await }
        });
        tasks.spawn({
            let (outbox, notes) = (outbox.clone(), notes.clone());
            let note = move |oldest_unsent_ms| drop(notes.update(oldest_unsent_ms));
            async move { match outbox.run(send_interval, note).await {} }
        });
        let scraping = crate::daemons::scrape_all(common.clone(), agent.clone(), outbox.clone(), http);
        tasks.spawn(async move {
            let Err(error) = scraping.await;
            tracing::warn!("no daemon is scraped: {error}");
        });
        Ok(Some(Self { outbox, notes, tasks }))
    }

    /// True unless samples that somebody expects are left. The agent signs off only if its logs are drained too,
    /// so that a collector records any other stop as an incident.
    pub async fn stop(mut self, is_drained: impl Future<Output = bool>) -> bool {
        self.tasks.shutdown().await;
        let mut sent = self.outbox.close(Instant::now() + LAST_SEND_TIME).await;
        if sent.is_ok() && is_drained.await {
            let figures = Heartbeat { next_within: Duration::ZERO }.sample();
            self.outbox.add(&HOST_APP.into(), chrono::Utc::now().timestamp_millis(), figures);
            sent = self.outbox.close(Instant::now() + SIGN_OFF_TIME).await;
        }
        let is_expected = self.notes.update(self.outbox.oldest_unsent_ms()).is_expected;
        match sent {
            Err(error) if is_expected => {
                complain(&format!("not sent: samples that wait in the data directory for the next start: {error}"));
                false
            }
            _ => true,
        }
    }
}

impl Notes {
    fn refused(&self, cause: &str) {
        let (mut state, now_ms) =
            (self.state.lock().unwrap_or_else(PoisonError::into_inner), chrono::Utc::now().timestamp_millis());
        let is_news = state.recent_refusal(now_ms).is_none();
        state.refusal = Some((now_ms, format!("{cause:.300}")));
        state.recent_refusal(now_ms).filter(|_| is_news).inspect(|refusal| tracing::warn!("{refusal}"));
        state.save(&self.data_dir).ok();
    }

    fn update(&self, oldest_unsent_ms: Option<i64>) -> SamplerState {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.oldest_unsent_ms != oldest_unsent_ms {
            state.is_expected |= oldest_unsent_ms.is_none();
            state.oldest_unsent_ms = oldest_unsent_ms;
            // A full disk must not stop the sampling.
            state.save(&self.data_dir).ok();
        }
        state.clone()
    }
}

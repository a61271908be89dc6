//! Host metrics, as a part of `up` and `agent`.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use monitor::{Collector, HttpCollector, Monitor, SendError};
use series::Series;
use tokio::task::JoinHandle;
use url::Url;

use crate::settings::{Agent, Common};
use crate::state::{SamplerState, StateFile};
use crate::terminal::complain;

const DEFAULT_COLLECTOR: &str = "http://127.0.0.1:6188";
const LAST_SEND_TIME: Duration = Duration::from_secs(15);

/// Where samples go.
pub enum Target {
    InProcess(Arc<web::Collector>),
    Named(Vec<Url>),
    Default,
}

pub struct Sampling {
    monitor: Arc<Monitor>,
    notes: Arc<Notes>,
    task: JoinHandle<std::convert::Infallible>,
}

/// Keeps `status` and `verify` told.
struct Notes {
    data_dir: PathBuf,
    state: Mutex<SamplerState>,
}

struct InProcess(Arc<web::Collector>);

impl Sampling {
    /// `None` if there is nothing to sample, or nowhere to send it.
    pub fn start(common: &Common, agent: &Agent, target: Target) -> anyhow::Result<Option<Self>> {
        let collectors = match &target {
            Target::InProcess(_) => Vec::new(),
            Target::Named(urls) => urls.clone(),
            Target::Default => vec![DEFAULT_COLLECTOR.parse()?],
        };
        let is_off = matches!(&target, Target::Named(urls) if urls.is_empty());
        let state = SamplerState {
            collectors,
            is_expected: !is_off && !matches!(target, Target::Default),
            oldest_unsent_ms: None,
        };
        let data_dir = common.data_dir()?;
        state.save(&data_dir)?;
        let Some(sampler) = monitor::host_sampler().filter(|_| !is_off) else {
            tracing::info!("this host is not sampled: that needs Linux and a collector");
            return Ok(None);
        };

        let collector: Box<dyn Collector> = match target {
            Target::InProcess(collector) => Box::new(InProcess(collector)),
            _ => Box::new(HttpCollector::new(state.collectors.clone(), common.access()?.hadoop_identity)?),
        };
        let monitor = Arc::new(Monitor::new(common.hostname().into(), collector));
        let notes = Arc::new(Notes { data_dir, state: Mutex::new(state) });
        let task = tokio::spawn({
            let (monitor, notes, sample, send) =
                (monitor.clone(), notes.clone(), agent.sample_interval, agent.send_interval);
            async move { monitor.run(sampler, sample, send, |oldest_unsent_ms| drop(notes.update(oldest_unsent_ms))).await }
        });
        Ok(Some(Self { monitor, notes, task }))
    }

    /// True unless samples that somebody expects are left.
    pub async fn stop(self) -> bool {
        self.task.abort();
        self.task.await.ok();
        let sent = tokio::time::timeout(LAST_SEND_TIME, self.monitor.send_queued()).await;
        let is_expected = self.notes.update(self.monitor.oldest_unsent_ms()).is_expected;
        match sent.unwrap_or_else(|_| Err(SendError("the collector is too slow".into()))) {
            Err(error) if is_expected => {
                complain(&format!("not sent: the last host samples: {error}"));
                false
            }
            _ => true,
        }
    }
}

impl Notes {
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

#[async_trait]
impl Collector for InProcess {
    async fn send(&self, series: Vec<Series>) -> Result<(), SendError> {
        self.0.accept(ams::write_post(&series).into()).await.map(drop).map_err(|error| SendError(error.to_string()))
    }
}

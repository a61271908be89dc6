//! Starts an opened server, tells the user how to reach it, and stops it.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use monitor::SendError;
use samples::LabelledSeries;
use samples::remote_write::Writer;
use series::{Retention, Series};
use service::collector::Collector;
use service::{BackgroundTasks, Service};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::start::{self, Opened};
use crate::commands::clusters::describe_last_upload;
use crate::settings::{self, Common, TOKEN_VARIABLE};
use crate::terminal::{complain, say, say_unmasked};

/// At a stop, requests that are under way get this long to finish.
const GRACE_PERIOD: Duration = Duration::from_secs(5);

pub struct Server {
    service: Arc<Service>,
    background: BackgroundTasks,
    listeners: JoinSet<()>,
    stop_listening: CancellationToken,
}

/// Hands the samples of `up`'s own agent to the collector in the same process.
struct InProcessCollector(Arc<Collector>);

impl Server {
    pub async fn open(common: &Common, settings: &settings::Server) -> anyhow::Result<Opened> {
        start::open(common, settings).await
    }

    /// Begins to serve. With `always_show_token`, the token is shown even if the output is not a terminal.
    pub fn start(opened: Opened, always_show_token: bool) -> Self {
        if !opened.ignored_ams_settings.is_empty() {
            tracing::info!("these settings of ams-site.xml are ignored: {}", opened.ignored_ams_settings.join(", "));
        }
        if opened.service.reads_archive() {
            announce_archive(&opened.service);
        }
        announce_url(&opened, always_show_token);

        let Opened { service, listener, control, credentials, .. } = opened;
        let stop_listening = CancellationToken::new();
        let mut listeners = JoinSet::new();
        listeners.spawn(web::serve(listener, service.clone(), credentials, stop_listening.clone()));
        if let Some((listener, token)) = control {
            listeners.spawn(web::serve_control(listener, service.clone(), token, stop_listening.clone()));
        }
        Self { background: service.start(), service, listeners, stop_listening }
    }

    /// Where an agent in this process should send its samples.
    pub fn collector(&self) -> Option<Arc<dyn monitor::Collector>> {
        Some(Arc::new(InProcessCollector(self.service.collector().ok()?.clone())))
    }

    /// Returns whether every acknowledged point is in the archive.
    pub async fn stop(self, deadline: Instant) -> bool {
        self.stop_listening.cancel();
        timeout(GRACE_PERIOD, self.listeners.join_all()).await.ok();
        let Err(cause) = self.background.stop(deadline).await else { return true };
        complain(&format!(
            "not flushed: {cause}; the points stay in the data directory, and the next start delivers them"
        ));
        false
    }
}

#[async_trait]
impl monitor::Collector for InProcessCollector {
    async fn send(&self, series: &[Series]) -> Result<(), SendError> {
        self.0.ingester.write_series(series).await.map(drop).map_err(|error| SendError::InProcess(error.into()))
    }

    async fn send_labelled(&self, series: &[LabelledSeries]) -> Result<(), SendError> {
        match self.0.ingester.write_samples(Writer::request_of(series)).await {
            // The collector reports what it refuses, and another attempt would not help.
            Ok(_) | Err(service::Error::BadRequest(_)) => Ok(()),
            Err(error) => Err(SendError::InProcess(error.into())),
        }
    }
}

fn announce_archive(service: &Service) {
    match service.collector() {
        Err(_) => say(&format!("Reading {}", service.archive())),
        Ok(collector) if !service.is_recording() => {
            say(&format!("Reading {}; {}", collector.location(), describe_last_upload(collector.last_upload_ms())));
        }
        Ok(collector) => {
            let Retention { raw, minutes, hours, days, .. } = collector.retention();
            let place = collector.location();
            tracing::info!(
                "recording metrics in {place}; days kept: raw {raw}, minutes {minutes}, hours {hours}, days {days}"
            );
        }
    }
}

/// Under a service manager the output goes to a log, where the token must not appear.
fn announce_url(Opened { url, token_file, credentials, .. }: &Opened, always_show_token: bool) {
    match token_file {
        Some(_) if always_show_token || std::io::stdout().is_terminal() => {
            say_unmasked(&format!("Open {url}?token={}", credentials.accounts.token().reveal_encoded()));
        }
        Some(file) => say(&format!("Open {url} and sign in with the token in {}", file.display())),
        None => say(&format!("Open {url} and sign in with the value of {TOKEN_VARIABLE}")),
    }
}

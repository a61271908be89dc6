//! The mirrors of one process: starting them, and ending them with or without a drain.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use archive::{Access, AwsKeys};
use bytesize::ByteSize;
use monitor::yarn::Recorder;
use shipper::{Condition, Controller, Health, Mirror, OpenFiles, Route, Throttle};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::applications;
use crate::settings::Pacing;
use crate::sources::Source;
use crate::terminal::{complain, count};

const LISTED_LEFTOVERS: usize = 100;

pub struct Fleet {
    crew: Crew,
    orders: watch::Sender<Option<Ending>>,
    mirrors: JoinSet<Option<Health>>,
    /// Each ends with whether it has left nothing.
    recorders: JoinSet<bool>,
}

#[derive(Clone, Copy)]
pub enum Ending {
    /// Ship what is left by this time.
    Drain(Instant),
    /// Stop at once, since other mirrors take over.
    Halt,
}

/// What each mirror's task needs.
#[derive(Clone)]
struct Crew {
    data_dir: PathBuf,
    lanes: Arc<Throttle>,
    open_files: OpenFiles,
    interval: Duration,
    switch_file: PathBuf,
    orders: watch::Receiver<Option<Ending>>,
}

impl Fleet {
    pub fn new(data_dir: &Path, pacing: &Pacing, open_files: OpenFiles) -> Self {
        let lanes = Arc::new(Throttle::default());
        lanes.limit_bandwidth(pacing.bandwidth);
        let (orders, receiver) = watch::channel(None);
        let switch_file = pacing.switch_file.clone().unwrap_or_else(|| data_dir.join("switch"));
        let crew = Crew {
            data_dir: data_dir.to_owned(),
            lanes,
            open_files,
            interval: pacing.interval,
            switch_file,
            orders: receiver,
        };
        Self { crew, orders, mirrors: JoinSet::new(), recorders: JoinSet::new() }
    }

    pub fn lanes(&self) -> &Arc<Throttle> {
        &self.crew.lanes
    }

    pub fn is_switched_on(&self) -> bool {
        self.crew.is_switched_on()
    }

    /// A function that tells whether shipping is switched on, for a task that outlives this borrow.
    pub fn switch(&self) -> impl Fn() -> bool + use<> {
        let crew = self.crew.clone();
        move || crew.is_switched_on()
    }

    pub fn open(&self, route: Route, access: &Access) -> Result<Mirror, archive::Error> {
        self.crew.open(route, access)
    }

    pub fn launch(&mut self, mirror: Mirror) {
        self.mirrors.spawn(self.crew.clone().sail(mirror));
    }

    /// Mirrors `source` to the controller's bucket as well, once the controller names one.
    pub fn launch_to_emr(&mut self, source: Source, controller: Controller, access: Access) {
        let mut crew = self.crew.clone();
        self.mirrors.spawn(async move {
            let waiting = crew.clone();
            let mirror = tokio::select! {
                mirror = waiting.await_policy(&source, &controller, access) => mirror,
                _ = crew.orders.wait_for(Option::is_some) => return None,
            };
            crew.sail(mirror).await
        });
    }

    pub fn launch_recorder(&mut self, recorder: Recorder) {
        self.recorders.spawn(self.crew.clone().record(recorder));
    }

    /// After a drain it lists what is left. True if that is nothing.
    pub async fn end(self, ending: Ending) -> bool {
        self.orders.send_replace(Some(ending));
        let (reports, recorded) = tokio::join!(self.mirrors.join_all(), self.recorders.join_all());
        let is_drain = matches!(ending, Ending::Drain(_));
        is_drain
            && reports.iter().flatten().filter(|health| !report_leftovers(health)).count() == 0
            && !recorded.contains(&false)
    }
}

impl Crew {
    fn open(&self, route: Route, access: &Access) -> Result<Mirror, archive::Error> {
        Mirror::open(route, access, &self.data_dir, self.lanes.clone(), &self.open_files)
    }

    async fn sail(mut self, mut mirror: Mirror) -> Option<Health> {
        let crew = self.clone();
        let ending = tokio::select! {
            never = mirror.run(crew.interval, || crew.is_switched_on()) => match never {},
            ending = self.orders.wait_for(Option::is_some) => ending.ok().and_then(|ending| *ending),
        };
        Some(match ending {
            Some(Ending::Drain(deadline)) => mirror.drain(deadline, self.is_switched_on()).await,
            _ => mirror.halt().await,
        })
    }

    async fn record(mut self, mut recorder: Recorder) -> bool {
        let crew = self.clone();
        let is_on = || crew.is_switched_on();
        let ending = tokio::select! {
            never = applications::record(&mut recorder, &crew.data_dir, crew.interval, is_on) => match never {},
            ending = self.orders.wait_for(Option::is_some) => ending.ok().and_then(|ending| *ending),
        };
        let Some(Ending::Drain(deadline)) = ending else { return false };
        applications::drain(recorder, deadline, self.is_switched_on()).await
    }

    async fn await_policy(&self, source: &Source, controller: &Controller, access: Access) -> Mirror {
        let access = Access {
            aws_keys: Some(AwsKeys { provider: controller.provider(), region: None, endpoint: None }),
            ..access
        };
        let mut last_notice = String::new();
        loop {
            let opened =
                controller.app_info().await.transpose().map(|policy| self.open(source.route(&policy?.root), &access));
            let notice = match opened {
                Some(Ok(mirror)) => return mirror,
                Some(Err(error)) => error.to_string(),
                None => "it has no APP_INFO policy".to_owned(),
            };
            if notice != last_notice {
                tracing::info!(
                    "waiting for EMR's controller before shipping {} to its bucket: {notice}",
                    source.origin
                );
                last_notice = notice;
            }
            tokio::time::sleep(self.interval).await;
        }
    }

    /// A missing or empty file means on, so that no accident stops the recording.
    fn is_switched_on(&self) -> bool {
        let text = std::fs::read_to_string(&self.switch_file).unwrap_or_default();
        matches!(text.trim_start_matches('\u{feff}').trim().to_lowercase().as_str(), "" | "1" | "on" | "true" | "yes")
    }
}

/// Lists what a mirror has left unshipped. True if that is nothing.
pub fn report_leftovers(health: &Health) -> bool {
    match &health.condition {
        Condition::Failing(cause) => complain(cause),
        Condition::Unlisted => complain(&format!("time ran out before {} was listed", health.source)),
        Condition::Off => complain(&format!("shipping is switched off, so {} was left as it is", health.source)),
        Condition::Shipping | Condition::Empty | Condition::Missing => {}
    }
    for behind in health.behind.iter().take(LISTED_LEFTOVERS) {
        let amount = if behind.bytes > 0 { format!(" ({} or more)", ByteSize(behind.bytes)) } else { String::new() };
        complain(&format!("not shipped: {}{amount}: {}", behind.path, behind.reason));
    }
    if health.behind.len() > LISTED_LEFTOVERS {
        complain(&format!(
            "not shipped: {} of {}",
            count(health.behind.len() - LISTED_LEFTOVERS, "more log"),
            health.source
        ));
    }
    health.losses.iter().for_each(|loss| complain(&loss.to_string()));
    health.is_complete()
}

//! One source mirrored to one destination: how it starts, runs and ends.

mod cycle;

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use archive::{Access, Error, ErrorKind, Location, Storage, Unfinished};
use incidents::IncidentLog;
use serde::{Deserialize, Serialize};
use tokio::task::{Id, JoinSet};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use crate::backlog::Backlog;
use crate::health::{Condition, Health};
use crate::lanes::Throttle;
use crate::layout::Layout;
use crate::ledger::Ledger;
use crate::plan::Policy;
use crate::records::Records;
use crate::site::Site;
use crate::source::{OpenFiles, Origin, Scan, Source};
use crate::transfer::Paced;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const ROUNDS_OF_A_SINGLE_PASS: u32 = 3;
const CLEAN_UP_TIME: Duration = Duration::from_secs(3);
/// Temporary files and probe objects that a killed howdah left behind are deleted after this long.
const ABANDONED_AFTER: Duration = Duration::from_hours(24);
/// How long a cycle or a drain waits for a new listing of the destination.
const RELISTING_TIME: Duration = Duration::from_secs(10);
const REPORTED_LOGS: usize = 100;

/// A source and its destination.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    /// The logs.
    pub origin: Origin,
    /// Where their copies go.
    pub destination: Location,
}

impl Route {
    /// Names the route's ledger and lock.
    pub fn name(&self) -> String {
        format!("{:016x}", crc_fast::crc64_nvme(format!("{}\n{}", self.origin, self.destination).as_bytes()))
    }
}

/// Ships one [`Route`].
pub struct Mirror {
    route: Route,
    site: Arc<Site>,
    lanes: Arc<Throttle>,
    /// Set once the destination has been listed.
    policy: Option<Policy>,
    is_listing_fresh: bool,
    condition: Condition,
    notices: Vec<String>,
    unheld_files: usize,
    live_logs: Option<usize>,
    interval: Duration,
    listed_at: SystemTime,
    has_ended: bool,
    backlog: Backlog,
    workers: JoinSet<Result<Option<Paced>, Error>>,
    under_way: HashMap<Id, UnderWay>,
    /// Units that a drain or a single pass has dealt with.
    finished: HashSet<String>,
    incident_log: Option<IncidentLog>,
    /// Each holds at most one task, which may outlast many cycles.
    relisting: JoinSet<bool>,
    recording: JoinSet<()>,
}

struct UnderWay {
    name: String,
    pace: Pace,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    Normal,
    /// One cycle in which nothing waits.
    Urgent,
    /// The last work of this process.
    Final,
}

impl Mirror {
    /// Takes the route's lock and opens its ledger in `data_dir`. It sends no request yet.
    pub fn open(
        route: Route,
        access: &Access,
        data_dir: &Path,
        lanes: Arc<Throttle>,
        open_files: &OpenFiles,
    ) -> Result<Self, Error> {
        let source = route.origin.source(access, &route.destination, Some(open_files))?;
        let storage = access.storage(&route.destination)?;
        if matches!(route.origin, Origin::Rotating(_)) {
            crate::ledger::hand_over(data_dir, &route.destination.to_string(), &route.name())?;
        }
        Self::between(route, source, storage, data_dir, lanes)
    }

    pub(crate) fn between(
        route: Route,
        source: Arc<dyn Source>,
        storage: Arc<dyn Storage>,
        data_dir: &Path,
        lanes: Arc<Throttle>,
    ) -> Result<Self, Error> {
        let ledger = Ledger::open(data_dir, &route.name(), &format!("ship {}", route.origin))?;
        Ok(Self {
            site: Arc::new(Site::new(source, route.origin.to_string(), storage, ledger)),
            route,
            lanes,
            policy: None,
            is_listing_fresh: false,
            condition: Condition::Unlisted,
            notices: Vec::new(),
            unheld_files: 0,
            live_logs: None,
            interval: Duration::ZERO,
            listed_at: SystemTime::now(),
            has_ended: false,
            backlog: Backlog::default(),
            workers: JoinSet::new(),
            under_way: HashMap::new(),
            finished: HashSet::new(),
            incident_log: None,
            relisting: JoinSet::new(),
            recording: JoinSet::new(),
        })
    }

    /// Has the mirror record its losses in a cluster's archive, under the name `host`. Without this they stay in
    /// its ledger until they are accepted.
    pub fn report_to(&mut self, incident_log: IncidentLog, host: &str) {
        self.incident_log = Some(incident_log);
        self.site.losses().set_host(host);
    }

    /// See [`Health::live_logs`].
    pub fn live_logs(&self) -> Option<usize> {
        self.live_logs
    }

    /// Fails if the destination looks wrongly set.
    pub async fn check_destination(&mut self) -> Result<(), Error> {
        let reached = async {
            // Only there can a store ignore the conditions on writes, which no later write would show.
            if matches!(self.route.destination, Location::S3 { .. }) {
                self.site.storage.check_writable().await?;
            }
            self.connect().await
        };
        let error = reached.await.err();
        self.unless_outage(error)
    }

    /// Fails if the source looks wrongly set. One that does not exist yet is waited for.
    pub async fn check_source(&self) -> Result<(), Error> {
        let listed = self.site.source.list(Scan::Quick).await;
        self.unless_outage(listed.err().filter(|error| error.kind != ErrorKind::NotFound))
    }

    /// An end that does not answer is wrongly set only if this route has never worked.
    fn unless_outage(&self, error: Option<Error>) -> Result<(), Error> {
        error.filter(|error| error.kind != ErrorKind::Transient || !self.site.ledger.has_reported()).map_or(Ok(()), Err)
    }

    /// Ships every `interval` while `is_on` says so, for ever. It may be dropped at any point:
    /// transfers go on, and [`Self::drain`] or [`Self::halt`] takes them over.
    pub async fn run(&mut self, interval: Duration, is_on: impl Fn() -> bool) -> std::convert::Infallible {
        self.interval = interval;
        let mut sweeper = JoinSet::new();
        sweeper.spawn(sweep_daily(self.site.storage.clone()));
        loop {
            let next_cycle = Instant::now() + interval;
            if is_on() {
                // Read first, so that `verify` knows a listing later than its request to have seen it.
                let now = SystemTime::now();
                let pace = if self.site.ledger.take_request() { Pace::Urgent } else { Pace::Normal };
                if pace == Pace::Urgent {
                    self.relist().await;
                }
                self.begin_cycle(pace, now).await;
                self.begin_recording_losses(pace, now);
            } else {
                self.site.source.pause();
                self.enter(Condition::Off, Pace::Normal);
            }
            // A slow transfer is not waited for: the next cycle passes over its unit.
            timeout_at(next_cycle, self.await_workers()).await.ok();
            self.report();
            while Instant::now() < next_cycle {
                sleep_until(next_cycle.min(Instant::now() + RETRY_PAUSE)).await;
                if self.site.ledger.has_request() {
                    break;
                }
            }
        }
    }

    /// Ships all that is there now, however long it takes, and says what is left.
    pub async fn ship_once(&mut self) -> Health {
        self.finish(ROUNDS_OF_A_SINGLE_PASS).await;
        self.halt().await
    }

    /// Ships all that it can by `deadline`, unless it is switched off, and says what is left.
    pub async fn drain(&mut self, deadline: Instant, is_on: bool) -> Health {
        self.lanes.begin_drain();
        self.condition = Condition::Off;
        if is_on {
            self.condition = Condition::Unlisted;
            let shipped = async {
                self.finish(u32::MAX).await;
                self.relisting.shutdown().await;
                if self.relist().await {
                    self.finish(u32::MAX).await;
                }
            };
            timeout_at(deadline - CLEAN_UP_TIME, shipped).await.ok();
        }
        self.halt().await
    }

    /// Cuts off the transfers under way and discards their leavings.
    pub async fn halt(&mut self) -> Health {
        self.workers.shutdown().await;
        self.relisting.shutdown().await;
        self.recording.shutdown().await;
        self.under_way.clear();
        self.site.close_unshipped();
        self.begin_recording_losses(Pace::Final, SystemTime::now());
        let recording = std::mem::take(&mut self.recording);
        timeout(CLEAN_UP_TIME, futures::future::join(self.discard_unfinished(), recording.join_all())).await.ok();
        self.has_ended = true;
        self.report();
        self.health(usize::MAX)
    }

    /// Lists the destination again. True if objects have vanished from it. A listing that takes long goes on, and
    /// later cycles act on it.
    async fn relist(&mut self) -> bool {
        while self.relisting.try_join_next().is_some() {}
        if self.policy.is_none() || !self.relisting.is_empty() {
            return false;
        }
        let site = self.site.clone();
        self.relisting.spawn(async move { site.relist().await });
        matches!(timeout(RELISTING_TIME, self.relisting.join_next()).await, Ok(Some(Ok(true))))
    }

    /// Starts moving the losses to the archive. At the normal pace a burst of them is first given time to end.
    fn begin_recording_losses(&mut self, pace: Pace, now: SystemTime) {
        while self.recording.try_join_next().is_some() {}
        let Some(log) = self.incident_log.clone().filter(|_| self.recording.is_empty()) else { return };
        if pace != Pace::Normal {
            self.site.losses().end_burst();
        }
        let incidents = self.site.losses().complete_incidents(now);
        if !incidents.is_empty() {
            let site = self.site.clone();
            self.recording.spawn(async move { site.record_losses(incidents, &log).await });
        }
    }

    async fn finish(&mut self, max_rounds: u32) {
        self.finished.clear();
        for round in 1..=max_rounds {
            let mut is_incomplete = self.begin_cycle(Pace::Final, SystemTime::now()).await;
            let next_round = Instant::now() + RETRY_PAUSE;
            loop {
                tokio::select! {
                    joined = self.workers.join_next_with_id() => match joined {
                        Some(joined) => is_incomplete |= self.absorb(joined),
                        None => break,
                    },
                    () = sleep_until(next_round), if is_incomplete && round < max_rounds => break,
                }
            }
            if !is_incomplete || round == max_rounds {
                return;
            }
            sleep_until(next_round).await;
        }
    }

    pub(crate) async fn await_workers(&mut self) {
        while let Some(joined) = self.workers.join_next_with_id().await {
            self.absorb(joined);
        }
    }

    /// Learns what the destination holds. Whatever the ledger says, the destination is the truth.
    async fn connect(&mut self) -> Result<Policy, Error> {
        if let Some(policy) = self.policy {
            return Ok(policy);
        }
        let Site { storage, ledger, .. } = &*self.site;
        let (records, vanished) = Records::new(storage.list("", "").await?, ledger.known());
        vanished.iter().for_each(|key| ledger.forget(key));
        *self.site.records() = records;
        self.discard_unfinished().await;
        let layout = self.route.origin.layout();
        let policy = Policy {
            is_daemon_log: layout == Layout::Rotating,
            waits_for_close: layout == Layout::Aggregated,
            ..Policy::default()
        };
        (self.policy, self.is_listing_fresh) = (Some(policy), true);
        Ok(policy)
    }

    async fn discard_unfinished(&self) {
        for key in self.site.ledger.unfinished_writes() {
            match self.site.storage.discard(Unfinished::Of(&key)).await {
                Ok(()) => self.site.ledger.end_write(&key),
                Err(error) => return tracing::warn!("{error}"),
            }
        }
    }

    fn report(&self) {
        self.site.save_unshipped();
        self.site.losses().synchronize(&self.site.ledger);
        // A route that has never worked may be a slip of the keyboard, and should not haunt `status`.
        let is_stillborn = self.has_ended
            && matches!(self.condition, Condition::Failing(_) | Condition::Unlisted | Condition::Missing)
            && !self.site.ledger.has_reported()
            && self.site.losses().incidents().is_empty();
        if !is_stillborn {
            self.site.ledger.report(&self.health(REPORTED_LOGS));
        }
    }

    pub(crate) fn health(&self, listed_logs: usize) -> Health {
        let losses = self.site.losses().incidents().to_vec();
        let records = self.site.records();
        Health {
            source: self.route.origin.to_string(),
            destination: self.route.destination.to_string(),
            reported_at: SystemTime::now().into(),
            listed_at: self.listed_at.into(),
            interval: self.interval,
            has_ended: self.has_ended,
            condition: self.condition.clone(),
            objects: records.by_key.len(),
            bytes: records.by_key.values().map(|record| record.object.len).sum(),
            behind_count: self.backlog.len(),
            behind: self.backlog.worst(listed_logs),
            notices: self.notices.iter().cloned().chain(Health::unheld_notice(self.unheld_files)).collect(),
            losses,
            unheld_files: self.unheld_files,
            live_logs: self.live_logs,
        }
    }
}

async fn sweep_daily(storage: Arc<dyn Storage>) {
    loop {
        if let Err(error) = storage.discard(Unfinished::OlderThan(ABANDONED_AFTER)).await {
            tracing::debug!("{error}");
        }
        tokio::time::sleep(ABANDONED_AFTER).await;
    }
}

//! One application, with all that Spark, Tez and YARN have told of it.

use std::sync::Arc;

use archive::Storage;

use crate::findings::{self, Finding, HostSeries};
use crate::yarn::YarnSummary;

use crate::log::Log;
use crate::tez::Timeline;
use crate::{AttemptSummary, Dag, Error, LoadedApplication};

/// YARN's record of a running application is rewritten every 5 minutes.
const SILENT_FOR_GOOD_MS: i64 = 15 * 60_000;
/// That of a waiting one is not.
const LONGEST_WAIT_MS: i64 = 24 * 3_600_000;
/// How long after YARN's word a log's end may still arrive.
const SHIPPING_MS: i64 = 90_000;

/// One application of one cluster.
#[derive(Clone, Default)]
pub struct ApplicationInfo {
    /// Its folder in the archive.
    pub cluster: String,
    /// Such as `application_1700000000000_0001`.
    pub id: String,
    /// Its Spark event logs, the newest first.
    pub attempts: Vec<Attempt>,
    /// The ResourceManager's last report.
    pub yarn: Option<Arc<YarnSummary>>,
    pub(super) timeline: Option<Arc<Timeline>>,
    /// When a record that says "running" was last written.
    pub(super) last_sign_ms: i64,
}

/// One event log.
#[derive(Clone)]
pub struct Attempt {
    /// As of the listing.
    pub summary: Arc<AttemptSummary>,
    pub(crate) storage: Arc<dyn Storage>,
    pub(super) log: Arc<Log>,
}

/// How an application stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ApplicationStatus {
    /// YARN has not launched it.
    Waiting,
    /// It has shown signs of life lately.
    Running,
    /// It ended in an orderly way. Some of its jobs may have failed.
    Finished,
    /// By YARN's word, or by its exit code.
    Failed,
    /// By YARN's word.
    Killed,
    /// Its record just stops.
    Abandoned,
}

impl ApplicationInfo {
    /// That attempt, or the newest.
    pub fn attempt(&self, id: Option<&str>) -> Result<&Attempt, Error> {
        let found =
            self.attempts.iter().find(|attempt| id.is_none_or(|id| attempt.summary.attempt.as_deref() == Some(id)));
        found.ok_or_else(|| {
            Error::Unknown(id.map_or_else(
                || format!("{} has no event log", self.id),
                |id| format!("unknown app {}, attempt {id}", self.id),
            ))
        })
    }

    /// With just the attempt that was `opened`, as it is now. YARN's verdict is on the last attempt only.
    #[must_use]
    pub fn with_loaded(&self, opened: &LoadedApplication) -> Self {
        let at =
            self.attempts.iter().position(|attempt| attempt.summary.attempt == opened.summary.attempt).unwrap_or(0);
        let now = |old: &Attempt| Attempt {
            summary: Arc::new(opened.summary.clone()),
            storage: old.storage.clone(),
            log: Arc::new(opened.log.clone()),
        };
        let yarn = self.yarn.clone().filter(|_| at == 0);
        Self {
            attempts: self.attempts.get(at).map(now).into_iter().collect(),
            yarn,
            last_sign_ms: if at == 0 { self.last_sign_ms } else { 0 },
            ..self.clone()
        }
    }

    /// Returns the likely causes of slowness, the costliest first.
    pub fn findings(&self, loaded: Option<&LoadedApplication>, hosts: &[HostSeries], now_ms: i64) -> Vec<Finding> {
        findings::find(self, loaded.map(|loaded| &**loaded), hosts, now_ms)
    }

    /// In the order of their submission.
    pub fn dags(&self) -> &[Dag] {
        self.timeline.as_ref().map_or(&[], |timeline| &timeline.dags)
    }

    /// As its user gave it.
    pub fn name(&self) -> &str {
        let names = [
            self.spark().map(|spark| &*spark.name),
            self.yarn.as_ref().map(|yarn| &*yarn.name),
            self.dags().first().map(|dag| &*dag.name),
        ];
        names.into_iter().flatten().find(|name| !name.trim().is_empty()).unwrap_or(&self.id)
    }

    /// Who ran it.
    pub fn user(&self) -> &str {
        let of_timeline = || self.timeline.as_ref().map(|timeline| &timeline.user);
        self.spark()
            .map(|spark| &spark.user)
            .or(self.yarn.as_ref().map(|yarn| &yarn.user))
            .or_else(of_timeline)
            .map_or("", |user| user)
    }

    /// Empty if it is not known.
    pub fn queue(&self) -> &str {
        self.yarn
            .as_ref()
            .map(|yarn| &yarn.queue)
            .or(self.timeline.as_ref().map(|timeline| &timeline.queue))
            .map_or("", |queue| queue)
    }

    /// YARN's word, such as `SPARK`, `TEZ` or `MAPREDUCE`.
    pub fn kind(&self) -> &str {
        match (self.spark(), &self.yarn, &self.timeline) {
            (Some(_), ..) => "SPARK",
            (_, Some(yarn), _) => &yarn.application_type,
            (.., Some(timeline)) if timeline.is_of_tez => "TEZ",
            _ => "YARN",
        }
    }

    /// Its earliest sign, in Unix milliseconds.
    pub fn start_ms(&self) -> i64 {
        let others = [
            self.yarn.as_ref().map(|yarn| yarn.started_time),
            self.timeline.as_ref().and_then(|timeline| timeline.start_ms),
        ];
        self.attempts
            .iter()
            .map(|attempt| attempt.summary.start_ms)
            .chain(others.into_iter().flatten())
            .min()
            .unwrap_or(0)
    }

    /// Its end, or else its last event, or `now_ms` while it runs.
    pub fn until_ms(&self, now_ms: i64) -> i64 {
        let of_yarn =
            || self.yarn.as_ref().map(|yarn| if yarn.has_ended() { yarn.finished_time } else { self.last_sign_ms });
        match self.status(now_ms) {
            ApplicationStatus::Running => Some(now_ms),
            _ => self
                .spark()
                .map(AttemptSummary::until_ms)
                .or_else(of_yarn)
                .or(self.timeline.as_ref().map(|timeline| timeline.last_event_ms)),
        }
        .unwrap_or(0)
        .max(self.start_ms())
    }

    /// YARN calls it a success when a driver outside the cluster dies, so only its bad verdicts are final.
    pub fn status(&self, now_ms: i64) -> ApplicationStatus {
        let ended = self.yarn.as_ref().filter(|yarn| yarn.has_ended());
        let is_alive = |last_event_ms: i64| match ended {
            Some(yarn) => now_ms - yarn.finished_time < SHIPPING_MS,
            None => now_ms.saturating_sub(last_event_ms.max(self.last_sign_ms)) < SILENT_FOR_GOOD_MS,
        };
        let open = |is_alive| if is_alive { ApplicationStatus::Running } else { ApplicationStatus::Abandoned };
        match (ended.map(|yarn| yarn.status()), self.attempts.first(), self.dags().last()) {
            (Some("FAILED"), ..) => ApplicationStatus::Failed,
            (Some("KILLED"), ..) => ApplicationStatus::Killed,
            (_, Some(Attempt { summary, log, .. }), _) => match (summary.end_ms, summary.exit_code) {
                (None, _) => open(log.is_open && is_alive(summary.last_event_ms)),
                (_, None | Some(0)) => ApplicationStatus::Finished,
                _ => ApplicationStatus::Failed,
            },
            (Some(_), ..) => ApplicationStatus::Finished,
            (None, None, _) if self.yarn.as_ref().is_some_and(|yarn| yarn.state != "RUNNING") => {
                if now_ms - self.last_sign_ms < LONGEST_WAIT_MS {
                    ApplicationStatus::Waiting
                } else {
                    ApplicationStatus::Abandoned
                }
            }
            (None, None, Some(dag)) if self.yarn.is_none() && dag.end_ms.is_some() => match &*dag.status {
                "SUCCEEDED" => ApplicationStatus::Finished,
                "KILLED" => ApplicationStatus::Killed,
                _ => ApplicationStatus::Failed,
            },
            _ => open(is_alive(0)),
        }
    }

    /// Whether nothing more is likely to be heard of it after a listing at `time_ms`.
    pub(super) fn is_settled(&self, time_ms: i64) -> bool {
        let has_ended = matches!(
            self.status(time_ms),
            ApplicationStatus::Finished | ApplicationStatus::Failed | ApplicationStatus::Killed
        );
        has_ended
            && self.until_ms(time_ms) < time_ms - SILENT_FOR_GOOD_MS
            && self.yarn.as_ref().is_none_or(|yarn| yarn.has_ended())
    }

    fn spark(&self) -> Option<&AttemptSummary> {
        self.attempts.first().map(|attempt| &*attempt.summary)
    }
}

impl Attempt {
    /// The URL of its event log.
    pub fn log_url(&self) -> String {
        self.log.place(self.storage.location())
    }

    pub(crate) fn log(&self) -> &Log {
        &self.log
    }
}

impl ApplicationStatus {
    /// In the order of a menu.
    pub const ALL: [Self; 6] =
        [Self::Running, Self::Waiting, Self::Finished, Self::Failed, Self::Killed, Self::Abandoned];

    /// In lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Killed => "killed",
            Self::Abandoned => "ended abnormally",
        }
    }
}

//! One row of the list of applications. It combines what Spark, YARN and Tez have recorded about the application.

use std::cmp::Reverse;
use std::sync::Arc;

use archive::Storage;
use diagnosis::{Outcome, names};

use super::origin::Origin;
use super::status::ApplicationStatus;
use crate::error::Error;
use crate::index::LoadedApplication;
use crate::log::Log;
use crate::model::{AttemptSummary, User};
use crate::tez::{Dag, Timeline};
use crate::yarn::YarnSummary;

/// An application that has been silent for this long counts as abandoned. The agent rewrites YARN's record of a running
/// application every 5 minutes, so this allows for two missed writes.
const MAX_SILENCE_MS: i64 = 15 * 60_000;
/// The record of a waiting application is not rewritten, so its silence is trusted for much longer.
const MAX_WAIT_MS: i64 = 24 * 3_600_000;
/// How long after YARN has reported an application's end the last of its event log may still reach the archive.
const SHIPPING_DELAY_MS: i64 = 90_000;
/// No more bytes of a name count for its workload.
const MAX_WORKLOAD_LEN: usize = 300;

/// One application of one cluster. At least one of Spark, YARN and Tez has a record of it.
#[derive(Clone, Default)]
pub struct ApplicationInfo {
    /// The name of the cluster's folder in the archive.
    pub cluster: String,
    /// For example `application_1700000000000_0001`.
    pub id: String,
    /// The attempts that have a Spark event log, the newest first.
    pub attempts: Vec<Attempt>,
    /// The ResourceManager's last report, with its secrets masked.
    pub yarn: Option<Arc<YarnSummary>>,
    pub(super) timeline: Option<Arc<Timeline>>,
    /// When YARN's record or a timeline file was last written. That is a sign of life even if Spark logs nothing.
    pub(super) last_recorded_ms: i64,
}

/// One attempt of a Spark application, which is one event log.
#[derive(Clone)]
pub struct Attempt {
    /// What the log said when it was listed.
    pub summary: Arc<AttemptSummary>,
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) log: Arc<Log>,
    pub(super) origin: Origin,
}

impl ApplicationInfo {
    /// Returns the attempt with this id, or the newest if none is given.
    pub fn attempt(&self, id: Option<&str>) -> Result<&Attempt, Error> {
        let Some(id) = id else {
            return self.attempts.first().ok_or_else(|| Error::NotFound(format!("{} has no event log", self.id)));
        };
        let found = self.attempts.iter().find(|attempt| attempt.summary.attempt.as_deref() == Some(id));
        found.ok_or_else(|| Error::NotFound(format!("unknown app {}, attempt {id}", self.id)))
    }

    /// Returns a copy that has only the attempt that was `loaded`, and is as fresh as that is.
    #[must_use]
    pub fn with_loaded(&self, loaded: &LoadedApplication) -> Self {
        let is_loaded = |attempt: &Attempt| attempt.summary.attempt == loaded.summary.attempt;
        let position = self.attempts.iter().position(is_loaded).unwrap_or(0);
        let attempt = self.attempts.get(position).map(|listed| Attempt {
            summary: Arc::new(loaded.summary.clone()),
            log: Arc::new(loaded.log.clone()),
            ..listed.clone()
        });
        let mut info = Self { attempts: Vec::from_iter(attempt), ..self.clone() };
        // YARN's record describes only the newest attempt.
        if position > 0 {
            info.yarn = None;
            info.last_recorded_ms = 0;
        }
        info
    }

    /// The name of the recurring job that this is a run of.
    pub fn workload(&self) -> String {
        let name = &self.name()[..self.name().floor_char_boundary(MAX_WORKLOAD_LEN)];
        self.spark().map_or_else(|| names::workload(name), |spark| spark.workload.workload(name))
    }

    /// How the run has ended, which is its [status](Self::status) in fewer words.
    pub fn outcome(&self, now_ms: i64) -> Outcome {
        match self.status(now_ms) {
            ApplicationStatus::Waiting | ApplicationStatus::Running => Outcome::Running,
            ApplicationStatus::Finished => Outcome::Succeeded,
            ApplicationStatus::Failed => Outcome::Failed,
            ApplicationStatus::Killed => Outcome::Killed,
            ApplicationStatus::Abandoned => Outcome::Incomplete,
        }
    }

    /// The innermost errors of the job or query that ended the run's work, and of the last task that failed before that.
    pub fn errors(&self) -> impl Iterator<Item = &str> {
        let work = self.spark().map(|spark| &spark.last_work).filter(|work| work.failure.is_some());
        work.into_iter()
            .flat_map(|work| work.failure.iter().map(|failure| &*failure.error).chain(work.task_error.as_deref()))
    }

    /// The application's Tez DAGs, in the order of their submission.
    pub fn dags(&self) -> &[Dag] {
        self.timeline.as_ref().map_or(&[], |timeline| &timeline.dags)
    }

    /// The name that the user gave the application, or else its id.
    pub fn name(&self) -> &str {
        let names = [
            self.spark().map(|spark| &*spark.name),
            self.yarn.as_ref().map(|yarn| &*yarn.name),
            self.dags().first().map(|dag| &*dag.name),
        ];
        names.into_iter().flatten().find(|name| !name.trim().is_empty()).unwrap_or(&self.id)
    }

    /// The user who ran the application.
    pub fn user(&self) -> &str {
        let from_spark = self.spark().map(|spark| &*spark.user);
        let from_yarn = self.yarn.as_ref().map(|yarn| &*yarn.user);
        let from_timeline = self.timeline.as_ref().map(|timeline| &*timeline.user);
        from_spark.or(from_yarn).or(from_timeline).unwrap_or_default()
    }

    /// Whether `user` may see the application, which takes the consent of all its attempts.
    pub fn is_visible_to(&self, user: &User) -> bool {
        let is_submitter = self.yarn.as_ref().is_some_and(|yarn| yarn.user == user.name);
        if self.attempts.is_empty() {
            return user.name == self.user() || !user.is_strict && !self.has_acls();
        }
        is_submitter || self.attempts.iter().all(|Attempt { summary, .. }| summary.acl.admits(user, &summary.user))
    }

    /// A Spark application whose log has not arrived may well have ACLs, so it counts as having them.
    pub(super) fn has_acls(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.summary.acl.is_enabled)
            || self.attempts.is_empty() && self.kind().eq_ignore_ascii_case("SPARK")
    }

    /// The scheduler's queue, or an empty string if it is not known.
    pub fn queue(&self) -> &str {
        let from_yarn = self.yarn.as_ref().map(|yarn| &*yarn.queue);
        let from_timeline = self.timeline.as_ref().map(|timeline| &*timeline.queue);
        from_yarn.or(from_timeline).unwrap_or_default()
    }

    /// The application's type as YARN spells it, such as `SPARK`, `TEZ` or `MAPREDUCE`.
    pub fn kind(&self) -> &str {
        match (self.spark(), &self.yarn, &self.timeline) {
            (Some(_), ..) => "SPARK",
            (_, Some(yarn), _) => &yarn.application_type,
            (.., Some(timeline)) if timeline.is_of_tez => "TEZ",
            _ => "YARN",
        }
    }

    /// The earliest start that any record gives, in Unix milliseconds.
    pub fn start_ms(&self) -> i64 {
        let from_spark = self.attempts.iter().map(|attempt| attempt.summary.start_ms);
        let from_yarn = self.yarn.as_ref().map(|yarn| yarn.started_time);
        let from_timeline = self.timeline.as_ref().and_then(|timeline| timeline.start_ms);
        from_spark.chain(from_yarn).chain(from_timeline).min().unwrap_or(0)
    }

    /// Returns `now_ms` while the application runs. After that it returns its end, or else its last sign of life.
    pub fn until_ms(&self, now_ms: i64) -> i64 {
        let until_ms = if self.status(now_ms) == ApplicationStatus::Running {
            now_ms
        } else if let Some(spark) = self.spark() {
            spark.until_ms()
        } else if let Some(yarn) = &self.yarn {
            if yarn.has_ended() { yarn.finished_time } else { self.last_recorded_ms }
        } else {
            self.timeline.as_ref().map_or(0, |timeline| timeline.last_event_ms)
        };
        until_ms.max(self.start_ms())
    }

    /// Decides the application's status at `now_ms`.
    pub fn status(&self, now_ms: i64) -> ApplicationStatus {
        // Only YARN's bad news is final. It reports a success even when a driver outside the cluster has died.
        match self.yarn.as_ref().filter(|yarn| yarn.has_ended()).map(|yarn| yarn.status()) {
            Some("FAILED") => return ApplicationStatus::Failed,
            Some("KILLED") => return ApplicationStatus::Killed,
            _ => {}
        }
        if let Some(attempt) = self.attempts.first() {
            return self.status_from_spark(attempt, now_ms);
        }
        match (&self.yarn, self.dags().last()) {
            (Some(yarn), _) if yarn.has_ended() => ApplicationStatus::Finished,
            (Some(yarn), _) if yarn.state != "RUNNING" => {
                let is_still_waiting = now_ms - self.last_recorded_ms < MAX_WAIT_MS;
                if is_still_waiting { ApplicationStatus::Waiting } else { ApplicationStatus::Abandoned }
            }
            (None, Some(dag)) if dag.end_ms.is_some() => match &*dag.status {
                "SUCCEEDED" => ApplicationStatus::Finished,
                "KILLED" => ApplicationStatus::Killed,
                _ => ApplicationStatus::Failed,
            },
            _ if self.may_be_alive(0, now_ms) => ApplicationStatus::Running,
            _ => ApplicationStatus::Abandoned,
        }
    }

    fn status_from_spark(&self, Attempt { summary, log, .. }: &Attempt, now_ms: i64) -> ApplicationStatus {
        let by_last_work = match &summary.last_work.failure {
            None => ApplicationStatus::Finished,
            Some(failure) if failure.is_cancelled => ApplicationStatus::Killed,
            Some(_) => ApplicationStatus::Failed,
        };
        match (summary.end_ms, summary.exit_code) {
            (Some(_), None | Some(0)) => by_last_work,
            (Some(_), Some(_)) => ApplicationStatus::Failed,
            (None, _) if summary.is_idle_at_termination => by_last_work,
            (None, _) if log.is_open && self.may_be_alive(summary.last_event_ms, now_ms) => ApplicationStatus::Running,
            (None, _) => ApplicationStatus::Abandoned,
        }
    }

    /// Whether more may yet be heard of an application whose own log has no end.
    fn may_be_alive(&self, last_event_ms: i64, now_ms: i64) -> bool {
        match self.yarn.as_ref().filter(|yarn| yarn.has_ended()) {
            Some(yarn) => now_ms - yarn.finished_time < SHIPPING_DELAY_MS,
            None => now_ms.saturating_sub(last_event_ms.max(self.last_recorded_ms)) < MAX_SILENCE_MS,
        }
    }

    /// Whether it counts as abandoned only because its open log has been silent. A long task does that too.
    pub fn is_only_silent(&self, now_ms: i64) -> bool {
        let is_open = self.attempts.first().is_some_and(|attempt| attempt.log.is_open);
        is_open && self.yarn.is_none() && self.status(now_ms) == ApplicationStatus::Abandoned
    }

    /// Whether the application is neither running nor waiting at `now_ms`.
    pub fn has_ended(&self, now_ms: i64) -> bool {
        !matches!(self.status(now_ms), ApplicationStatus::Running | ApplicationStatus::Waiting)
    }

    /// Whether one of its event logs lies in a directory of `--history`.
    pub fn is_from_history_directory(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.origin == Origin::Setting)
    }

    /// Puts the newest attempt first. Two directories may hold copies of one attempt, and the one that goes further is
    /// kept.
    pub(super) fn sort_attempts(&mut self) {
        self.attempts
            .sort_by_key(|Attempt { summary, .. }| Reverse((summary.start_ms, summary.end_ms, summary.last_event_ms)));
        self.attempts.dedup_by(|a, b| a.summary.attempt == b.summary.attempt);
    }

    /// Whether the application had ended so long before a listing at `listed_ms` that a later one would add nothing.
    pub(crate) fn is_settled(&self, listed_ms: i64) -> bool {
        use ApplicationStatus::{Failed, Finished, Killed};
        matches!(self.status(listed_ms), Finished | Failed | Killed)
            && self.until_ms(listed_ms) < listed_ms - MAX_SILENCE_MS
            && self.yarn.as_ref().is_none_or(|yarn| yarn.has_ended())
    }

    /// The summary of the newest attempt.
    fn spark(&self) -> Option<&AttemptSummary> {
        self.attempts.first().map(|attempt| &*attempt.summary)
    }
}

impl Attempt {
    /// The URL of the attempt's event log.
    pub fn log_url(&self) -> String {
        self.log.url(self.storage.location())
    }

    /// When the event log was last written, in Unix milliseconds.
    pub fn log_modified_ms(&self) -> i64 {
        self.log.modified_ms
    }

    /// The size of the event log as it is stored.
    pub fn log_bytes(&self) -> u64 {
        self.log.len()
    }
}

#[cfg(test)]
mod tests {
    use ApplicationStatus::{Abandoned, Failed, Finished, Killed, Running, Waiting};
    use archive::{Access, Location};

    use super::*;

    /// The time of the last thing that each application here has recorded.
    const LAST_MS: i64 = 1_700_000_000_000;

    fn of_yarn(state: &str, final_status: &str) -> ApplicationInfo {
        let yarn = YarnSummary {
            state: state.into(),
            final_status: final_status.into(),
            finished_time: LAST_MS,
            ..YarnSummary::default()
        };
        ApplicationInfo { yarn: Some(Arc::new(yarn)), last_recorded_ms: LAST_MS, ..ApplicationInfo::default() }
    }

    /// Adds an event log, which is open unless it has an `exit_code`.
    fn with_spark(info: ApplicationInfo, exit_code: Option<i32>) -> ApplicationInfo {
        let end_ms = exit_code.map(|_| LAST_MS);
        let attempt = Attempt {
            summary: Arc::new(AttemptSummary {
                last_event_ms: LAST_MS,
                end_ms,
                exit_code,
                ..AttemptSummary::default()
            }),
            storage: Access::default().storage(&Location::Local("/never/read".into())).unwrap(),
            log: Arc::new(Log { is_open: exit_code.is_none(), ..Log::default() }),
            origin: Origin::Archive,
        };
        ApplicationInfo { attempts: vec![attempt], ..info }
    }

    #[test]
    fn an_application_without_an_end_is_abandoned_once_it_has_been_silent_for_too_long() {
        for (info, at_first, patience_ms) in [
            (with_spark(ApplicationInfo::default(), None), Running, MAX_SILENCE_MS),
            (with_spark(of_yarn("FINISHED", "SUCCEEDED"), None), Running, SHIPPING_DELAY_MS),
            (of_yarn("RUNNING", "UNDEFINED"), Running, MAX_SILENCE_MS),
            (of_yarn("ACCEPTED", "UNDEFINED"), Waiting, MAX_WAIT_MS),
        ] {
            assert_eq!(info.status(LAST_MS + patience_ms - 1), at_first);
            assert_eq!(info.status(LAST_MS + patience_ms), Abandoned);
            assert_eq!(info.until_ms(LAST_MS + patience_ms), LAST_MS);
            assert!(!info.is_settled(LAST_MS + 2 * MAX_WAIT_MS));
        }
    }

    #[test]
    fn bad_news_from_either_yarn_or_spark_decides_the_outcome() {
        for (info, status) in [
            (of_yarn("FINISHED", "SUCCEEDED"), Finished),
            (with_spark(of_yarn("FINISHED", "SUCCEEDED"), Some(0)), Finished),
            (with_spark(of_yarn("FINISHED", "SUCCEEDED"), Some(1)), Failed),
            (with_spark(of_yarn("FINISHED", "FAILED"), Some(0)), Failed),
            (with_spark(of_yarn("KILLED", "KILLED"), None), Killed),
        ] {
            assert_eq!(info.status(LAST_MS), status);
            assert!(!info.is_settled(LAST_MS + MAX_SILENCE_MS));
            assert!(info.is_settled(LAST_MS + MAX_SILENCE_MS + 1));
        }
    }
}

//! [`ApplicationView`]: one attempt of an application, with its findings, stages, executors and settings.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use history::findings::Finding;
use history::{
    Application, ApplicationInfo, ApplicationStatus, Executor, Job, LoadedApplication, PlanGraph, SqlExecution, Stage,
};
use tokio::sync::Semaphore;

use crate::error::Error;
use crate::metrics::HostLoad;
use crate::service::Service;

/// The name and the value of a setting, with any secret masked.
pub type Setting<'a> = (&'a str, &'a str);

/// One attempt of an application, as it was when the request arrived.
pub struct ApplicationView {
    /// What the catalog knows of the application, narrowed to this attempt.
    pub info: ApplicationInfo,
    /// The replayed event log. Applications that only YARN or Tez recorded have none.
    pub loaded: Option<LoadedApplication>,
    /// The ids of all attempts, if there are several.
    pub attempt_ids: Vec<String>,
    pub status: ApplicationStatus,
    /// From the application's start to its end. Without an end, it reaches to the present while the application runs,
    /// and to its last event otherwise. Anything within it that has no end of its own is taken to last that long too.
    pub time_ms: Range<i64>,
    now_ms: i64,
    sort_permits: Arc<Semaphore>,
}

impl Service {
    /// Opens an attempt of an application, by default the newest.
    pub async fn application(&self, cluster: &str, id: &str, attempt: Option<&str>) -> Result<ApplicationView, Error> {
        let listed = self.find_application(Some(cluster), id, attempt).await?;
        let loaded = if listed.attempts.is_empty() {
            None
        } else {
            Some(self.load_attempt(&listed, listed.attempt(attempt)?).await?)
        };
        let mut attempt_ids = Vec::new();
        if listed.attempts.len() > 1 {
            let ids = listed.attempts.iter().filter_map(|attempt| attempt.summary.attempt.as_deref());
            attempt_ids.extend(ids.map(str::to_owned));
        }
        let info = loaded.as_ref().map_or_else(|| (*listed).clone(), |loaded| listed.with_loaded(loaded));
        let now_ms = self.clock().now_ms();
        Ok(ApplicationView {
            status: info.status(now_ms),
            time_ms: info.start_ms()..info.until_ms(now_ms),
            info,
            loaded,
            attempt_ids,
            now_ms,
            sort_permits: self.sort_permits.clone(),
        })
    }
}

impl ApplicationView {
    /// The model that was replayed from the event log, if there is a log.
    pub fn model(&self) -> Option<&Application> {
        self.loaded.as_deref()
    }

    /// The hosts of the driver and the executors, as the log names them.
    pub fn hosts(&self) -> BTreeSet<&str> {
        self.model().map(Application::hosts).unwrap_or_default()
    }

    /// The likely causes of slowness, the costliest first. `load` should cover the whole application.
    pub async fn findings(&self, load: &HostLoad) -> Vec<Finding> {
        self.with_sort_permit(|| self.info.findings(self.loaded.as_ref(), &load.hosts, self.now_ms)).await
    }

    /// Corrects the status of a job, stage, task or DAG. Nothing runs in an application that has ended, even if the
    /// log never recorded its end.
    pub fn effective_status<'s>(&self, status: &'s str) -> &'s str {
        let is_logged_as_running = matches!(status, "RUNNING" | "ACTIVE" | "GET RESULT");
        if is_logged_as_running && self.status != ApplicationStatus::Running { "unfinished" } else { status }
    }

    /// The period of something that started at `start_ms` and may have no end on record.
    pub fn period(&self, start_ms: i64, end_ms: Option<i64>) -> Range<i64> {
        start_ms..end_ms.unwrap_or(self.time_ms.end).max(start_ms)
    }

    pub fn job(&self, id: &str) -> Option<&Job> {
        self.model()?.jobs.get(&id.parse().ok()?)
    }

    pub fn stage(&self, id: &str, attempt: &str) -> Result<&Stage, Error> {
        let find = || self.model()?.stages.get(&(id.parse().ok()?, attempt.parse().ok()?));
        find().ok_or_else(|| Error::NotFound(format!("The application has no stage {id}.{attempt}.")))
    }

    /// The stages of `job`, or all stages, newest first.
    pub fn stages(&self, job: Option<&Job>) -> Vec<&Stage> {
        self.all_stages().rev().filter(|stage| job.is_none_or(|job| job.stages.contains(&stage.key().0))).collect()
    }

    /// The `count` stages that ran longest, the longest first.
    pub fn longest_stages(&self, count: usize) -> Vec<&Stage> {
        let mut timed: Vec<_> =
            self.all_stages().filter_map(|stage| Some((self.stage_period(stage)?, stage))).collect();
        timed.sort_by_key(|(time_ms, _)| Reverse(time_ms.end.saturating_sub(time_ms.start)));
        timed.into_iter().take(count).map(|(_, stage)| stage).collect()
    }

    /// When a stage ran, or `None` if it never did.
    pub fn stage_period(&self, stage: &Stage) -> Option<Range<i64>> {
        stage.time_ms(self.time_ms.end)
    }

    /// The hosts on which a stage's tasks have ended. Before any has, these are all hosts of the application.
    pub fn hosts_of_stage(&self, stage: &Stage) -> BTreeSet<&str> {
        let executors = stage.executor_summaries().keys().filter_map(|id| self.model()?.executors.get(id));
        let hosts: BTreeSet<&str> = executors.map(Executor::host).collect();
        if hosts.is_empty() { self.hosts() } else { hosts }
    }

    pub fn executor(&self, id: &str) -> Result<&Executor, Error> {
        let executor = self.model().and_then(|model| model.executors.get(id));
        executor.ok_or_else(|| Error::NotFound(format!("The application has no executor {id}.")))
    }

    /// All executors and the driver. Those that were lost with running tasks come first, and then the oldest.
    pub fn executors(&self) -> Vec<&Executor> {
        let mut executors: Vec<&Executor> = self.model().iter().flat_map(|model| model.executors.values()).collect();
        executors.sort_by_key(|executor| (executor.lost_tasks == 0, executor.added_ms));
        executors
    }

    pub fn executor_status(&self, executor: &Executor) -> &'static str {
        match executor.removed_ms {
            _ if executor.lost_tasks > 0 => "lost",
            Some(_) => "removed",
            None if self.status == ApplicationStatus::Running => "running",
            None => "ended",
        }
    }

    /// The stages of which an executor has run tasks.
    pub fn stages_of_executor(&self, executor: &Executor) -> Vec<&Stage> {
        self.all_stages().filter(|stage| stage.executor_summaries().contains_key(&executor.id)).collect()
    }

    pub fn sql_execution(&self, id: &str) -> Result<&SqlExecution, Error> {
        let find = || self.model()?.executions.get(&id.parse().ok()?);
        find().ok_or_else(|| Error::NotFound(format!("The application has no SQL execution {id}.")))
    }

    /// The physical plan of an SQL execution, with the metrics of each operator added up over its tasks.
    pub async fn sql_plan(&self, model: &Application, execution: &SqlExecution) -> PlanGraph {
        self.with_sort_permit(|| PlanGraph::of(model, execution)).await
    }

    /// The groups of Spark's environment page that have any setting. Each holds those settings for which `name=value`
    /// contains `part`, in any letter case.
    pub fn environment(&self, part: &str) -> Vec<(&'static str, Vec<Setting<'_>>)> {
        let part = part.to_lowercase();
        let matches = |(name, value): &Setting| format!("{name}={value}").to_lowercase().contains(&part);
        let mut groups = Vec::new();
        for (title, settings) in self.model().into_iter().flat_map(Application::environment) {
            if !settings.is_empty() {
                let settings = settings.iter().map(|(name, value)| (&**name, &**value));
                groups.push((title, settings.filter(matches).collect()));
            }
        }
        groups
    }

    /// Runs work whose time and memory grow with the number of tasks.
    pub(super) async fn with_sort_permit<T>(&self, work: impl FnOnce() -> T) -> T {
        let _permit = self.sort_permits.acquire().await;
        tokio::task::block_in_place(work)
    }

    fn all_stages(&self) -> impl DoubleEndedIterator<Item = &Stage> {
        self.model().into_iter().flat_map(|model| model.stages.values())
    }
}

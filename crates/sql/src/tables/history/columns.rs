//! The columns of the tables of applications, and how each is taken from a row.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int64Array, StringViewArray, TimestampMillisecondArray};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use history::{Application, ApplicationInfo, Counts, Executor, Job, Stage, Task, TaskMetric, TaskMetrics};
use series::{LAST_TIME_MS, Name};

use self::Column::{Flag, Number, Text, Time};
use super::Subject;
use crate::tables::UTC;

/// The narrowest of its parts is what the row is about.
pub(super) struct Row<'a> {
    pub listed: &'a ApplicationInfo,
    pub now_ms: i64,
    /// From the log's spelling to that of `points`.
    pub hosts: &'a HashMap<&'a str, Name>,
    pub application: Option<&'a Application>,
    pub job: Option<&'a Job>,
    pub stage: Option<&'a Stage>,
    pub task: Option<Task<'a>>,
    pub executor: Option<&'a Executor>,
}

#[derive(Clone, Copy)]
pub(super) enum Column {
    Text(for<'a> fn(&'a Row<'a>) -> Option<&'a str>),
    Number(fn(&Row) -> Option<i64>),
    Time(fn(&Row) -> Option<i64>),
    Flag(fn(&Row) -> Option<bool>),
}

type Columns = &'static [(&'static str, Column)];

const KEY: Columns =
    &[("cluster", Text(|row| Some(&row.listed.cluster))), ("application", Text(|row| Some(&row.listed.id)))];
const ATTEMPT: Columns = &[("attempt", Text(|row| row.application?.summary.attempt.as_deref()))];
const STAGE_KEY: Columns = &[
    ("stage", Number(|row| Some(row.stage?.key().0.into()))),
    ("stage_attempt", Number(|row| Some(row.stage?.key().1.into()))),
];
const TIMES: Columns = &[
    ("started", Time(|row| Some(row.time_ms()?.start))),
    ("ended", Time(|row| Some(row.time_ms()?.end))),
    ("duration_ms", Number(|row| row.time_ms().map(|time_ms| time_ms.end.saturating_sub(time_ms.start)))),
];
const COUNTS: Columns = &[
    ("succeeded_tasks", Number(|row| Some(row.counts()?.succeeded.into()))),
    ("failed_tasks", Number(|row| Some(row.counts()?.failed.into()))),
];
const FIGURES: Columns = &[
    ("run_ms", Number(|row| Some(row.figures()?[TaskMetric::RunTime]))),
    ("cpu_ms", Number(|row| Some(row.figures()?[TaskMetric::CpuTime] / 1_000_000))),
    ("gc_ms", Number(|row| Some(row.figures()?[TaskMetric::GcTime]))),
    ("fetch_wait_ms", Number(|row| Some(row.figures()?[TaskMetric::FetchWaitTime]))),
    ("input_bytes", Number(|row| Some(row.figures()?[TaskMetric::InputBytes]))),
    ("input_records", Number(|row| Some(row.figures()?[TaskMetric::InputRecords]))),
    ("output_bytes", Number(|row| Some(row.figures()?[TaskMetric::OutputBytes]))),
    ("output_records", Number(|row| Some(row.figures()?[TaskMetric::OutputRecords]))),
    ("shuffle_read_bytes", Number(|row| Some(row.figures()?.shuffle_bytes_read()))),
    ("shuffle_read_records", Number(|row| Some(row.figures()?[TaskMetric::ShuffleRecordsRead]))),
    ("shuffle_write_bytes", Number(|row| Some(row.figures()?[TaskMetric::ShuffleBytesWritten]))),
    ("memory_spilled_bytes", Number(|row| Some(row.figures()?[TaskMetric::MemorySpilled]))),
    ("disk_spilled_bytes", Number(|row| Some(row.figures()?[TaskMetric::DiskSpilled]))),
];
const OF_APPLICATIONS: Columns = &[
    ("name", Text(|row| Some(row.listed.name()))),
    ("kind", Text(|row| Some(row.listed.kind()))),
    ("user_name", Text(|row| Some(row.listed.user()))),
    ("queue", Text(|row| Some(row.listed.queue()).filter(|queue| !queue.is_empty()))),
    ("status", Text(|row| Some(row.listed.status(row.now_ms).name()))),
    ("diagnostics", Text(|row| Some(&row.listed.yarn.as_ref()?.diagnostics))),
];
const OF_JOBS: Columns = &[
    ("job", Number(|row| Some(row.job?.id.into()))),
    ("name", Text(|row| Some(row.job?.title()))),
    ("job_group", Text(|row| row.job?.group.as_deref())),
    ("sql_execution", Number(|row| row.job?.execution?.try_into().ok())),
    ("status", Text(|row| Some(row.job?.status.name()))),
    ("failure", Text(|row| row.job?.failure.as_deref())),
];
const OF_STAGES: Columns = &[
    ("job", Number(|row| Some((*row.stage?.jobs.first()?).into()))),
    ("name", Text(|row| Some(row.stage?.name()))),
    ("description", Text(|row| row.stage?.description.as_deref())),
    ("status", Text(|row| Some(row.stage?.status.name()))),
    ("failure", Text(|row| row.stage?.failure())),
    ("planned_tasks", Number(|row| Some(row.stage?.planned_tasks().into()))),
];
const OF_TASKS: Columns = &[
    ("task", Number(|row| row.task.as_ref()?.id.try_into().ok())),
    ("task_index", Number(|row| Some(row.task.as_ref()?.index.into()))),
    ("task_attempt", Number(|row| Some(row.task.as_ref()?.attempt.into()))),
    ("is_speculative", Flag(|row| Some(row.task.as_ref()?.is_speculative))),
    ("executor", Text(|row| Some(row.task.as_ref()?.executor))),
    ("host", Text(|row| Some(row.host(row.task.as_ref()?.host)))),
    ("status", Text(|row| Some(row.task.as_ref()?.status.name()))),
    ("failure", Text(|row| row.task.as_ref()?.error)),
];
const OF_EXECUTORS: Columns = &[
    ("executor", Text(|row| Some(&row.executor?.id))),
    ("host", Text(|row| Some(row.host(row.executor?.host())))),
    ("cores", Number(|row| Some(row.executor?.cores().into()))),
    ("removal_reason", Text(|row| row.executor?.removal_reason.as_deref())),
];

impl Subject {
    pub fn schema(self) -> SchemaRef {
        let fields = self
            .columns()
            .into_iter()
            .map(|(name, column)| Field::new(name, column.values(&[]).data_type().clone(), true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    pub(super) fn columns(self) -> Vec<(&'static str, Column)> {
        match self {
            Self::Applications => [KEY, OF_APPLICATIONS, TIMES].concat(),
            Self::Jobs => [KEY, ATTEMPT, OF_JOBS, TIMES, COUNTS].concat(),
            Self::Stages => [KEY, ATTEMPT, STAGE_KEY, OF_STAGES, TIMES, COUNTS, FIGURES].concat(),
            Self::Tasks => [KEY, ATTEMPT, STAGE_KEY, OF_TASKS, TIMES, FIGURES].concat(),
            Self::Executors => [KEY, ATTEMPT, OF_EXECUTORS, TIMES, COUNTS, FIGURES].concat(),
        }
    }
}

impl Column {
    pub fn values(self, rows: &[Row]) -> ArrayRef {
        match self {
            Text(text) => Arc::new(rows.iter().map(text).collect::<StringViewArray>()),
            Number(number) => Arc::new(rows.iter().map(number).collect::<Int64Array>()),
            Time(time) => Arc::new(
                rows.iter()
                    .map(|row| time(row).filter(|ms| (0..=LAST_TIME_MS).contains(ms)))
                    .collect::<TimestampMillisecondArray>()
                    .with_timezone(UTC),
            ),
            Flag(flag) => Arc::new(rows.iter().map(flag).collect::<BooleanArray>()),
        }
    }
}

impl<'a> Row<'a> {
    pub fn of(listed: &'a ApplicationInfo, now_ms: i64, hosts: &'a HashMap<&'a str, Name>) -> Self {
        Self { listed, now_ms, hosts, application: None, job: None, stage: None, task: None, executor: None }
    }

    /// What has no end lasts until the log's last event.
    fn time_ms(&self) -> Option<Range<i64>> {
        let Some(application) = self.application else {
            return Some(self.listed.start_ms()..self.listed.until_ms(self.now_ms));
        };
        let until_ms = application.summary.until_ms();
        match (&self.task, self.stage, self.job) {
            (Some(task), ..) => Some(task.launch_ms..task.launch_ms.saturating_add(task.duration_ms)),
            (_, Some(stage), _) => stage.time_ms(until_ms),
            (.., Some(job)) => Some(job.start_ms?..job.end_ms.unwrap_or(until_ms)),
            _ => self.executor.map(|executor| executor.added_ms..executor.removed_ms.unwrap_or(until_ms)),
        }
    }

    fn counts(&self) -> Option<&Counts> {
        let of_executor = self.executor.map(|executor| &executor.counts);
        self.stage.map(|stage| &stage.counts).or(self.job.map(|job| &job.counts)).or(of_executor)
    }

    fn figures(&self) -> Option<&TaskMetrics> {
        match &self.task {
            Some(task) => task.has_ended().then_some(&task.figures),
            None => self.stage.map(|stage| &stage.figures).or(self.executor.map(|executor| &executor.figures)),
        }
    }

    fn host(&'a self, logged: &'a str) -> &'a str {
        self.hosts.get(logged).map_or(logged, |name| name)
    }
}

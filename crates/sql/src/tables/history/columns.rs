//! The columns of the tables of applications, and how each is taken from a row.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int64Array, StringViewArray, TimestampMillisecondArray};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use history::TaskMetric;
use series::LAST_TIME_MS;

use self::Column::{Flag, Number, Text, Time};
use super::row::Row;
use crate::types::UTC;

/// What each row of a table is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Subject {
    Applications,
    Jobs,
    Stages,
    Tasks,
    Executors,
}

/// A column's type, with the function that takes its value from a row.
#[derive(Clone, Copy)]
pub(super) enum Column {
    Text(for<'a> fn(&'a Row<'a>) -> Option<&'a str>),
    Number(fn(&Row) -> Option<i64>),
    Time(fn(&Row) -> Option<i64>),
    Flag(fn(&Row) -> Option<bool>),
}

type Columns = &'static [(&'static str, Column)];

const KEY: Columns =
    &[("cluster", Text(|row| Some(&row.info.cluster))), ("application", Text(|row| Some(&row.info.id)))];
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
const TASK_METRICS: Columns = &[
    ("run_ms", Number(|row| Some(row.metrics()?[TaskMetric::RunTime]))),
    // Spark counts CPU time in nanoseconds.
    ("cpu_ms", Number(|row| Some(row.metrics()?[TaskMetric::CpuTime] / 1_000_000))),
    ("gc_ms", Number(|row| Some(row.metrics()?[TaskMetric::GcTime]))),
    ("fetch_wait_ms", Number(|row| Some(row.metrics()?[TaskMetric::FetchWaitTime]))),
    ("input_bytes", Number(|row| Some(row.metrics()?[TaskMetric::InputBytes]))),
    ("input_records", Number(|row| Some(row.metrics()?[TaskMetric::InputRecords]))),
    ("output_bytes", Number(|row| Some(row.metrics()?[TaskMetric::OutputBytes]))),
    ("output_records", Number(|row| Some(row.metrics()?[TaskMetric::OutputRecords]))),
    ("shuffle_read_bytes", Number(|row| Some(row.metrics()?.shuffle_bytes_read()))),
    ("shuffle_read_records", Number(|row| Some(row.metrics()?[TaskMetric::ShuffleRecordsRead]))),
    ("shuffle_write_bytes", Number(|row| Some(row.metrics()?[TaskMetric::ShuffleBytesWritten]))),
    ("memory_spilled_bytes", Number(|row| Some(row.metrics()?[TaskMetric::MemorySpilled]))),
    ("disk_spilled_bytes", Number(|row| Some(row.metrics()?[TaskMetric::DiskSpilled]))),
];
const APPLICATION_COLUMNS: Columns = &[
    ("name", Text(|row| Some(row.info.name()))),
    ("kind", Text(|row| Some(row.info.kind()))),
    ("user_name", Text(|row| Some(row.info.user()))),
    ("queue", Text(|row| Some(row.info.queue()).filter(|queue| !queue.is_empty()))),
    ("status", Text(|row| Some(row.info.status(row.now_ms).name()))),
    ("diagnostics", Text(|row| Some(&row.info.yarn.as_ref()?.diagnostics))),
];
const JOB_COLUMNS: Columns = &[
    ("job", Number(|row| Some(row.job?.id.into()))),
    ("name", Text(|row| Some(row.job?.title()))),
    ("job_group", Text(|row| row.job?.group.as_deref())),
    ("sql_execution", Number(|row| row.job?.execution?.try_into().ok())),
    ("status", Text(|row| Some(row.job?.status.name()))),
    ("failure", Text(|row| row.job?.failure.as_deref())),
];
const STAGE_COLUMNS: Columns = &[
    ("job", Number(|row| Some((*row.stage?.jobs.first()?).into()))),
    ("name", Text(|row| Some(row.stage?.name()))),
    ("description", Text(|row| row.stage?.description.as_deref())),
    ("status", Text(|row| Some(row.stage?.status.name()))),
    ("failure", Text(|row| row.stage?.failure())),
    ("planned_tasks", Number(|row| Some(row.stage?.planned_tasks().into()))),
];
const TASK_COLUMNS: Columns = &[
    ("task", Number(|row| row.task.as_ref()?.id.try_into().ok())),
    ("task_index", Number(|row| Some(row.task.as_ref()?.index.into()))),
    ("task_attempt", Number(|row| Some(row.task.as_ref()?.attempt.into()))),
    ("is_speculative", Flag(|row| Some(row.task.as_ref()?.is_speculative))),
    ("executor", Text(|row| Some(row.task.as_ref()?.executor))),
    ("host", Text(|row| Some(row.host(row.task.as_ref()?.host)))),
    ("status", Text(|row| Some(row.task.as_ref()?.status.name()))),
    ("failure", Text(|row| row.task.as_ref()?.error)),
];
const EXECUTOR_COLUMNS: Columns = &[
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
            Self::Applications => [KEY, APPLICATION_COLUMNS, TIMES].concat(),
            Self::Jobs => [KEY, ATTEMPT, JOB_COLUMNS, TIMES, COUNTS].concat(),
            Self::Stages => [KEY, ATTEMPT, STAGE_KEY, STAGE_COLUMNS, TIMES, COUNTS, TASK_METRICS].concat(),
            Self::Tasks => [KEY, ATTEMPT, STAGE_KEY, TASK_COLUMNS, TIMES, TASK_METRICS].concat(),
            Self::Executors => [KEY, ATTEMPT, EXECUTOR_COLUMNS, TIMES, COUNTS, TASK_METRICS].concat(),
        }
    }
}

impl Column {
    /// Returns the column's value for each of `rows`. A time that is out of range becomes null.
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

//! A line of an event log, with the fields that howdah uses. Fields that Spark 2.4 lacks have defaults.

mod accumulators;
mod cluster;
mod scheduling;
mod skim;
mod sql;

pub(crate) use accumulators::{Accumulator, Accumulators};
pub(crate) use cluster::{
    ApplicationEnd, ApplicationStart, BlockManagerAdded, BlockUpdated, Environment, Exclusion, ExecutorAdded,
    ExecutorInfo, ExecutorRemoved, PeaksUpdate, Profile,
};
pub(crate) use scheduling::{Ending, JobEnd, JobStart, Locality, StageEvent, StageInfo, TaskEnd, TaskInfo, TaskStart};
use serde::Deserialize;
use serde_json::from_str;
pub(crate) use sql::{DriverUpdates, SqlEnd, SqlPlan};

pub(crate) enum Event {
    LogStart(String),
    ApplicationStart(Box<ApplicationStart>),
    ApplicationEnd(ApplicationEnd),
    Environment(Box<Environment>),
    Profile(Profile),
    ExecutorAdded(Box<ExecutorAdded>),
    ExecutorRemoved(ExecutorRemoved),
    BlockManagerAdded(Box<BlockManagerAdded>),
    BlockUpdated(Box<BlockUpdated>),
    Unpersisted(u64),
    Excluded(Exclusion, bool),
    Peaks(Box<PeaksUpdate>),
    JobStart(Box<JobStart>),
    JobEnd(JobEnd),
    StageSubmitted(Box<StageEvent>),
    StageCompleted(Box<StageEvent>),
    TaskStart(Box<TaskStart>),
    TaskFetch(Box<TaskStart>),
    TaskEnd(Box<TaskEnd>),
    SqlPlan(Box<SqlPlan>),
    SqlEnd(SqlEnd),
    DriverUpdates(DriverUpdates),
}

/// The events of some lines.
#[derive(Default)]
pub(crate) struct Parsed {
    pub events: Vec<Event>,
    /// For each line that is no event, why. It never quotes the line, which may hold a secret.
    pub bad_lines: Vec<&'static str>,
}

#[derive(Deserialize)]
struct Named {
    #[serde(rename = "Event")]
    name: String,
}

#[derive(Deserialize)]
struct LogStart {
    #[serde(rename = "Spark Version")]
    version: String,
}

#[derive(Deserialize)]
struct Unpersisted {
    #[serde(rename = "RDD ID")]
    rdd: u64,
}

impl Parsed {
    /// Only events whose short names are `wanted`. Kinds that howdah does not know are passed over.
    pub fn of(lines: &[u8], wanted: impl Fn(&str) -> bool) -> Self {
        let (mut parsed, mut start) = (Self::default(), 0);
        for end in memchr::memchr_iter(b'\n', lines).chain([lines.len()]) {
            let line = lines[start..end].trim_ascii();
            start = end + 1;
            if !line.is_empty() {
                match Event::parse(line, &wanted) {
                    Ok(event) => parsed.events.extend(event),
                    Err(cause) => parsed.bad_lines.push(cause),
                }
            }
        }
        parsed
    }
}

impl Event {
    fn parse(line: &[u8], wanted: &dyn Fn(&str) -> bool) -> Result<Option<Self>, &'static str> {
        let line = str::from_utf8(line).map_err(|_| "not text")?.trim_start_matches('\u{feff}');
        let parse = |name: &str| {
            let name = name.rsplit('.').next().unwrap_or(name);
            let name = name.strip_prefix("SparkListener").unwrap_or(name);
            if wanted(name) { Self::named(name, line) } else { Ok(None) }
        };
        match line.strip_prefix(r#"{"Event":""#).and_then(|rest| rest.split_once('"')) {
            Some((name, _)) => parse(name),
            None => from_str::<Named>(line).and_then(|named| parse(&named.name)),
        }
        .map_err(|cause| if cause.is_data() { "JSON, but no event that Spark writes" } else { "not whole JSON" })
    }

    fn named(name: &str, line: &str) -> serde_json::Result<Option<Self>> {
        Ok(Some(match name {
            "TaskEnd" => Self::TaskEnd(skim::task_end(line).map_or_else(|| from_str(line), Ok)?),
            "TaskStart" => Self::TaskStart(skim::task_start(line).map_or_else(|| from_str(line), Ok)?),
            "TaskGettingResult" => Self::TaskFetch(from_str(line)?),
            "StageSubmitted" => Self::StageSubmitted(from_str(line)?),
            "StageCompleted" => Self::StageCompleted(from_str(line)?),
            "JobStart" => Self::JobStart(from_str(line)?),
            "JobEnd" => Self::JobEnd(from_str(line)?),
            "LogStart" => Self::LogStart(from_str::<LogStart>(line)?.version),
            "ApplicationStart" => Self::ApplicationStart(from_str(line)?),
            "ApplicationEnd" => Self::ApplicationEnd(from_str(line)?),
            "EnvironmentUpdate" => Self::Environment(from_str(line)?),
            "ResourceProfileAdded" => Self::Profile(from_str(line)?),
            "ExecutorAdded" => Self::ExecutorAdded(from_str(line)?),
            "ExecutorRemoved" => Self::ExecutorRemoved(from_str(line)?),
            "BlockManagerAdded" => Self::BlockManagerAdded(from_str(line)?),
            "BlockUpdated" => Self::BlockUpdated(from_str(line)?),
            "UnpersistRDD" => Self::Unpersisted(from_str::<Unpersisted>(line)?.rdd),
            "StageExecutorMetrics" | "ExecutorMetricsUpdate" => Self::Peaks(from_str(line)?),
            "SQLExecutionStart" | "SQLAdaptiveExecutionUpdate" => Self::SqlPlan(from_str(line)?),
            "SQLExecutionEnd" => Self::SqlEnd(from_str(line)?),
            "DriverAccumUpdates" => Self::DriverUpdates(from_str(line)?),
            _ => match name.strip_prefix("Executor").or_else(|| name.strip_prefix("Node")) {
                Some("Excluded" | "ExcludedForStage" | "Blacklisted" | "BlacklistedForStage") => {
                    Self::Excluded(from_str(line)?, true)
                }
                Some("Unexcluded" | "Unblacklisted") => Self::Excluded(from_str(line)?, false),
                // A line that was cut short must not pass for an event of an unknown kind.
                _ => return from_str::<serde::de::IgnoredAny>(line).map(|_| None),
            },
        }))
    }

    /// When it happened, if it tells.
    pub fn time_ms(&self) -> Option<i64> {
        match self {
            Self::ApplicationStart(start) => Some(start.time_ms),
            Self::ApplicationEnd(end) => Some(end.time_ms),
            Self::ExecutorAdded(added) => Some(added.time_ms),
            Self::ExecutorRemoved(removed) => Some(removed.time_ms),
            Self::JobStart(start) => start.time_ms,
            Self::JobEnd(end) => end.time_ms,
            Self::StageSubmitted(stage) | Self::StageCompleted(stage) => stage.info.end_ms.or(stage.info.start_ms),
            Self::TaskStart(start) => Some(start.info.launch_ms),
            Self::TaskEnd(end) => Some(end.info.finish_ms),
            Self::SqlPlan(plan) => plan.time,
            Self::SqlEnd(end) => Some(end.time),
            _ => None,
        }
    }
}

//! Events about jobs, stages and tasks.

use serde::{Deserialize, Serialize};

use super::Accumulators;
use super::cluster::BlockManager;
use crate::figures::Peaks;
use crate::{Redacted, TaskMetrics};

#[derive(Deserialize)]
pub(crate) struct JobStart {
    #[serde(rename = "Job ID")]
    pub id: u32,
    #[serde(rename = "Submission Time")]
    pub time_ms: Option<i64>,
    #[serde(rename = "Stage Infos")]
    pub stages: Vec<StageInfo>,
    #[serde(rename = "Properties")]
    pub properties: Option<JobProperties>,
}

/// The others are never parsed, so their secrets go no further.
#[derive(Default, Deserialize)]
pub(crate) struct JobProperties {
    #[serde(rename = "spark.job.description")]
    pub description: Option<Redacted>,
    #[serde(rename = "spark.jobGroup.id")]
    pub group: Option<Redacted>,
    #[serde(rename = "spark.job.tags")]
    pub tags: Option<Redacted>,
    #[serde(rename = "spark.sql.execution.id")]
    pub execution: Option<String>,
    #[serde(rename = "spark.scheduler.pool")]
    pub pool: Option<Redacted>,
}

#[derive(Deserialize)]
pub(crate) struct JobEnd {
    #[serde(rename = "Job ID")]
    pub id: u32,
    #[serde(rename = "Completion Time")]
    pub time_ms: Option<i64>,
    #[serde(rename = "Job Result")]
    pub outcome: JobOutcome,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct JobOutcome {
    pub result: String,
    pub exception: Option<Exception>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Exception {
    pub message: Option<Redacted>,
}

#[derive(Deserialize)]
pub(crate) struct StageEvent {
    #[serde(rename = "Stage Info")]
    pub info: StageInfo,
    #[serde(rename = "Properties")]
    pub properties: Option<JobProperties>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct StageInfo {
    #[serde(rename = "Stage ID")]
    pub id: i32,
    #[serde(rename = "Stage Attempt ID")]
    pub attempt: i32,
    #[serde(rename = "Stage Name")]
    pub name: Redacted,
    #[serde(rename = "Number of Tasks")]
    pub tasks: u32,
    #[serde(rename = "RDD Info", default)]
    pub rdds: Vec<Rdd>,
    #[serde(rename = "Details", default)]
    pub details: Redacted,
    #[serde(rename = "Submission Time")]
    pub start_ms: Option<i64>,
    #[serde(rename = "Completion Time")]
    pub end_ms: Option<i64>,
    #[serde(rename = "Failure Reason")]
    pub failure: Option<Redacted>,
    #[serde(rename = "Accumulables", default)]
    pub accumulators: Accumulators,
    #[serde(rename = "Resource Profile Id", default)]
    pub profile: u32,
    #[serde(rename = "Shuffle Push Enabled", default)]
    pub pushes_shuffle: bool,
    #[serde(rename = "Shuffle Push Mergers Count", default)]
    pub mergers: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Rdd {
    #[serde(rename = "RDD ID")]
    pub id: u64,
}

/// Also of a task whose result is being fetched, which names no stage.
#[derive(Deserialize)]
pub(crate) struct TaskStart {
    #[serde(rename = "Stage ID", default)]
    pub stage: i32,
    #[serde(rename = "Stage Attempt ID", default)]
    pub attempt: i32,
    #[serde(rename = "Task Info")]
    pub info: TaskInfo,
}

#[derive(Deserialize)]
pub(crate) struct TaskEnd {
    #[serde(rename = "Stage ID")]
    pub stage: i32,
    #[serde(rename = "Stage Attempt ID")]
    pub attempt: i32,
    #[serde(rename = "Task End Reason")]
    pub reason: Reason,
    #[serde(rename = "Task Info")]
    pub info: TaskInfo,
    #[serde(rename = "Task Executor Metrics", default)]
    pub peaks: Peaks,
    #[serde(rename = "Task Metrics")]
    pub figures: Option<TaskMetrics>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct TaskInfo {
    #[serde(rename = "Task ID")]
    pub id: u64,
    pub index: u32,
    pub attempt: u32,
    #[serde(rename = "Partition ID")]
    pub partition: Option<i32>,
    #[serde(rename = "Launch Time")]
    pub launch_ms: i64,
    #[serde(rename = "Executor ID")]
    pub executor: String,
    pub host: String,
    pub locality: Locality,
    pub speculative: bool,
    #[serde(rename = "Getting Result Time")]
    pub fetch_ms: i64,
    #[serde(rename = "Finish Time")]
    pub finish_ms: i64,
    pub failed: bool,
    #[serde(default)]
    pub killed: bool,
    #[serde(rename = "Accumulables", default)]
    pub accumulators: Accumulators,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Locality {
    ProcessLocal,
    NodeLocal,
    NoPref,
    RackLocal,
    Any,
}

/// The fields of all kinds of reason.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Reason {
    #[serde(rename = "Reason")]
    kind: String,
    #[serde(rename = "Full Stack Trace")]
    stack_trace: Option<String>,
    #[serde(rename = "Description", alias = "Message", alias = "Kill Reason", alias = "Loss Reason")]
    text: Option<String>,
    #[serde(rename = "Executor ID", alias = "Class Name")]
    subject: Option<String>,
    #[serde(rename = "Exit Caused By App")]
    is_caused_by_app: Option<bool>,
    #[serde(rename = "Block Manager Address")]
    server: Option<Box<BlockManager>>,
    #[serde(rename = "Shuffle ID", alias = "Job ID")]
    owner: i64,
    #[serde(rename = "Map ID", alias = "Attempt Number")]
    writer: i64,
    #[serde(rename = "Map Index")]
    map_index: Option<i32>,
    #[serde(rename = "Reduce ID", alias = "Partition ID")]
    partition: i64,
}

/// How a task's end counts.
#[derive(PartialEq, Eq)]
pub(crate) enum Ending {
    Succeeded,
    Failed(Redacted),
    /// With its executor.
    Lost(Redacted),
    Killed(Redacted),
    /// It had succeeded, and its output is gone.
    Resubmitted,
}

impl Reason {
    pub fn success() -> Self {
        Self { kind: "Success".to_owned(), ..Self::default() }
    }

    /// With the words of Spark's own pages.
    pub fn ending(&self) -> Ending {
        let Self { owner, writer, partition, .. } = self;
        let (text, subject) = (self.text.as_deref(), self.subject.as_deref().unwrap_or("Unknown"));
        Ending::Failed(Redacted::new(match &*self.kind {
            "Success" => return Ending::Succeeded,
            "Resubmitted" => return Ending::Resubmitted,
            "TaskKilled" => return Ending::Killed(Redacted::new(text.unwrap_or("unknown reason").to_owned())),
            "TaskCommitDenied" => {
                return Ending::Killed(Redacted::new(format!(
                    "TaskCommitDenied (Driver denied task commit) for job: {owner}, partition: {partition}, attemptNumber: {writer}"
                )));
            }
            "ExecutorLostFailure" => {
                let blame = if self.is_caused_by_app == Some(false) { "unrelated to" } else { "caused by one of" };
                let reason = text.map(|text| format!(" Reason: {text}")).unwrap_or_default();
                return Ending::Lost(Redacted::new(format!(
                    "ExecutorLostFailure (executor {subject} exited {blame} the running tasks){reason}"
                )));
            }
            "ExceptionFailure" => {
                self.stack_trace.clone().unwrap_or_else(|| format!("{subject}: {}", text.unwrap_or_default()))
            }
            "FetchFailed" => format!(
                "FetchFailed({}, shuffleId={owner}, mapIndex={}, mapId={writer}, reduceId={partition}, message=\n{}\n)",
                self.server.as_ref().map_or("null".into(), |at| format!(
                    "BlockManagerId({}, {}, {}, None)",
                    at.executor, at.host, at.port
                )),
                self.map_index.map_or("Unknown".into(), |index| index.to_string()),
                text.unwrap_or("Unknown reason"),
            ),
            "TaskResultLost" => "TaskResultLost (result lost from block manager)".to_owned(),
            other => other.to_owned(),
        }))
    }
}

impl Ending {
    pub fn error(&self) -> Option<&str> {
        match self {
            Self::Failed(error) | Self::Lost(error) | Self::Killed(error) => Some(error),
            Self::Succeeded | Self::Resubmitted => None,
        }
    }
}

//! Events about the application as a whole, and about its executors.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Redacted;
use crate::figures::Peaks;
use crate::secrets::Properties;

#[derive(Deserialize)]
pub(crate) struct ApplicationStart {
    #[serde(rename = "App ID")]
    pub id: String,
    #[serde(rename = "App Attempt ID")]
    pub attempt: Option<String>,
    #[serde(rename = "App Name")]
    pub name: Redacted,
    #[serde(rename = "User")]
    pub user: String,
    #[serde(rename = "Timestamp")]
    pub time_ms: i64,
    #[serde(rename = "Driver Logs")]
    pub driver_logs: Option<BTreeMap<String, Redacted>>,
    #[serde(rename = "Driver Attributes", default)]
    pub driver_attributes: BTreeMap<String, Redacted>,
}

#[derive(Deserialize)]
pub(crate) struct ApplicationEnd {
    #[serde(rename = "Timestamp")]
    pub time_ms: i64,
    #[serde(rename = "ExitCode")]
    pub exit_code: Option<i32>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Environment {
    #[serde(rename = "JVM Information")]
    pub jvm: BTreeMap<Redacted, Redacted>,
    #[serde(rename = "Spark Properties")]
    pub spark: Properties,
    #[serde(rename = "Hadoop Properties")]
    pub hadoop: Properties,
    #[serde(rename = "System Properties")]
    pub system: Properties,
    #[serde(rename = "Metrics Properties")]
    pub metrics: Properties,
    #[serde(rename = "Classpath Entries")]
    pub class_path: BTreeMap<Redacted, Redacted>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Profile {
    #[serde(rename = "Resource Profile Id")]
    pub id: u32,
    #[serde(rename = "Executor Resource Requests")]
    pub of_executors: BTreeMap<String, Request>,
    #[serde(rename = "Task Resource Requests")]
    pub of_tasks: BTreeMap<String, Request>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Request {
    #[serde(rename = "Amount")]
    pub amount: f64,
    #[serde(rename = "Discovery Script", default)]
    pub discovery_script: Redacted,
    #[serde(rename = "Vendor", default)]
    pub vendor: String,
}

#[derive(Deserialize)]
pub(crate) struct ExecutorAdded {
    #[serde(rename = "Timestamp")]
    pub time_ms: i64,
    #[serde(rename = "Executor ID")]
    pub id: String,
    #[serde(rename = "Executor Info")]
    pub info: ExecutorInfo,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct ExecutorInfo {
    pub host: String,
    #[serde(rename = "Total Cores")]
    pub cores: u32,
    #[serde(rename = "Log Urls")]
    pub logs: BTreeMap<String, Redacted>,
    pub attributes: BTreeMap<String, Redacted>,
    pub resources: BTreeMap<String, Resource>,
    #[serde(rename = "Resource Profile Id")]
    pub profile: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Resource {
    name: String,
    addresses: Vec<String>,
}

#[derive(Deserialize)]
pub(crate) struct ExecutorRemoved {
    #[serde(rename = "Timestamp")]
    pub time_ms: i64,
    #[serde(rename = "Executor ID")]
    pub id: String,
    #[serde(rename = "Removed Reason")]
    pub reason: Option<Redacted>,
}

#[derive(Deserialize)]
pub(crate) struct BlockManager {
    #[serde(rename = "Executor ID")]
    pub executor: String,
    #[serde(rename = "Host")]
    pub host: String,
    #[serde(rename = "Port")]
    pub port: u32,
}

#[derive(Deserialize)]
pub(crate) struct BlockManagerAdded {
    #[serde(rename = "Timestamp")]
    pub time_ms: i64,
    #[serde(rename = "Block Manager ID")]
    pub manager: BlockManager,
    #[serde(rename = "Maximum Memory")]
    pub memory: i64,
    #[serde(rename = "Maximum Onheap Memory")]
    pub on_heap: Option<i64>,
    #[serde(rename = "Maximum Offheap Memory")]
    pub off_heap: Option<i64>,
}

#[derive(Deserialize)]
pub(crate) struct BlockUpdated {
    #[serde(rename = "Block Updated Info")]
    pub block: Block,
}

#[derive(Deserialize)]
pub(crate) struct Block {
    #[serde(rename = "Block Manager ID")]
    pub manager: BlockManager,
    #[serde(rename = "Block ID")]
    pub id: String,
    #[serde(rename = "Storage Level")]
    pub level: StorageLevel,
    #[serde(rename = "Memory Size")]
    pub memory: i64,
    #[serde(rename = "Disk Size")]
    pub disk: i64,
}

#[derive(Deserialize)]
pub(crate) struct StorageLevel {
    #[serde(rename = "Use Disk")]
    pub is_on_disk: bool,
    #[serde(rename = "Use Memory")]
    pub is_in_memory: bool,
    #[serde(rename = "Use Off Heap", default)]
    pub is_off_heap: bool,
    /// Zero when the block is removed.
    #[serde(rename = "Replication")]
    pub copies: u32,
}

/// Of one executor or of a host's, for one stage or for all.
#[derive(Deserialize)]
pub(crate) struct Exclusion {
    #[serde(rename = "executorId")]
    pub executor: Option<String>,
    #[serde(rename = "hostId")]
    pub host: Option<String>,
    #[serde(rename = "stageId")]
    pub stage: Option<i32>,
    #[serde(rename = "stageAttemptId")]
    pub attempt: Option<i32>,
}

/// Spark writes peaks of one stage, or a list of such.
#[derive(Deserialize)]
pub(crate) struct PeaksUpdate {
    #[serde(rename = "Executor ID", default)]
    pub executor: String,
    #[serde(rename = "Stage ID", default)]
    pub stage: i32,
    #[serde(rename = "Stage Attempt ID", default)]
    pub attempt: i32,
    #[serde(rename = "Executor Metrics")]
    pub peaks: Option<Peaks>,
    #[serde(rename = "Executor Metrics Updated", default)]
    pub more: Vec<Self>,
}

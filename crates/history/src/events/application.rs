//! Events about the application as a whole: its start, its end and its configuration.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::secrets::{Properties, Redacted};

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

/// The resources that each executor and each task of some stages ask for, by name, such as `cpus` or `gpu`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ResourceProfile {
    #[serde(rename = "Resource Profile Id")]
    pub id: u32,
    #[serde(rename = "Executor Resource Requests")]
    pub executor_resources: BTreeMap<String, ResourceRequest>,
    #[serde(rename = "Task Resource Requests")]
    pub task_resources: BTreeMap<String, ResourceRequest>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ResourceRequest {
    #[serde(rename = "Amount")]
    pub amount: f64,
    #[serde(rename = "Discovery Script", default)]
    pub discovery_script: Redacted,
    #[serde(rename = "Vendor", default)]
    pub vendor: String,
}

//! Events about SQL executions.

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::Redacted;
use crate::secrets::Properties;

/// An execution's start, which has a `time`, or a change of its plan.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SqlPlan {
    pub execution_id: u64,
    pub root_execution_id: Option<u64>,
    pub query_id: Option<String>,
    pub time: Option<i64>,
    pub description: Option<Redacted>,
    pub physical_plan_description: Redacted,
    /// Left as JSON: most plans are replaced before anyone asks for them, and their depth has no limit.
    #[serde(deserialize_with = "masked_json")]
    pub spark_plan_info: Redacted,
    #[serde(default)]
    pub modified_configs: Properties,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SqlEnd {
    pub execution_id: u64,
    pub time: i64,
    pub error_message: Option<Redacted>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DriverUpdates {
    pub execution_id: u64,
    pub accum_updates: Vec<(u64, i64)>,
}

fn masked_json<'de, D: Deserializer<'de>>(from: D) -> Result<Redacted, D::Error> {
    <&RawValue>::deserialize(from).map(|raw| Redacted::of_json(raw.get()))
}

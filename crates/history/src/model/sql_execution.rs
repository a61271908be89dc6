//! One query of Spark SQL.

use serde::{Deserialize, Serialize};

use crate::secrets::{Properties, Redacted};

/// One SQL query or `DataFrame` action. Times are Unix milliseconds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SqlExecution {
    pub id: u64,
    /// The id of the outermost execution that this one is nested in, or its own.
    pub(crate) root_id: u64,
    pub(crate) query_id: Option<String>,
    pub description: Redacted,
    /// The latest physical plan, as `EXPLAIN` prints it.
    pub plan_text: Redacted,
    /// The same plan as a tree in JSON, which [`PlanGraph`](crate::PlanGraph) parses on demand.
    pub(crate) plan_json: Redacted,
    /// The settings of the session that differ from the application's.
    pub(crate) modified_configs: Properties,
    pub start_ms: i64,
    pub end_ms: Option<i64>,
    /// The error message. It is empty after a success, and `None` in logs from before Spark 3.4.
    pub error: Option<Redacted>,
    /// The ids of the jobs that it started.
    pub jobs: Vec<u32>,
    /// What the driver added to the plan's metrics, as pairs of the metric's id and the amount.
    pub(crate) driver_updates: Vec<(u64, i64)>,
}

//! The arguments of each tool. A model reads the comments on their fields.

use schemars::{JsonSchema, schema_for};
use serde::Deserialize;
use serde_json::{Map, Value};

pub struct Description {
    pub name: &'static str,
    pub purpose: &'static str,
    /// The JSON Schema of the arguments.
    pub schema: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListRuns {
    /// Words that must all occur in the run's name, id, user, queue, status or errors.
    pub search: Option<String>,
    /// One of running, waiting, finished, failed, killed and "ended abnormally".
    pub status: Option<String>,
    pub cluster: Option<String>,
    /// How many of the newest to return. The default is 20.
    pub limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Explain {
    /// The application's id.
    pub application: String,
    /// Needed only if several clusters have that id.
    pub cluster: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Compare {
    /// The id of the run in question.
    pub application: String,
    /// The id of the run to compare it with.
    pub against: String,
    /// Needed only if several clusters have the first id.
    pub cluster: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SearchLogs {
    /// The application's id.
    pub application: String,
    /// Plain text that a line must contain, in any letter case.
    pub text: String,
    /// Needed only if several clusters have that id.
    pub cluster: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Sql {
    /// One SELECT, or `!tables`, or `!describe TABLE`.
    pub query: String,
    /// Without it, the tables hold all clusters.
    pub cluster: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Promql {
    pub query: String,
    /// A time in RFC 3339. With it the query covers a range, in up to 60 steps.
    pub start: Option<String>,
    /// The end of that range, or else the time of an instant query. The default is now.
    pub end: Option<String>,
    /// Needed if the archive has several clusters.
    pub cluster: Option<String>,
}

pub fn descriptions() -> Vec<Description> {
    fn of<Arguments: JsonSchema>(name: &'static str, purpose: &'static str) -> Description {
        Description { name, purpose, schema: schema_for!(Arguments).as_object().cloned().unwrap_or_default() }
    }
    vec![
        of::<ListRuns>("list_runs", "List and search the runs of Spark, Tez and YARN, the newest first."),
        of::<Explain>(
            "explain",
            "Say why a run failed or was slower than the earlier runs of its job, and what to try.",
        ),
        of::<Compare>("compare", "Say why one run took longer or shorter than another."),
        of::<SearchLogs>("search_logs", "Find the lines of an application's container logs that contain a text."),
        of::<Sql>("sql", "Query applications, jobs, stages, tasks, settings and metrics in DataFusion's SQL."),
        of::<Promql>("promql", "Query a cluster's metrics in PromQL, such as cpu_idle{app=\"HOST\"}."),
    ]
}

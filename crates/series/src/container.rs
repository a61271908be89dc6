use serde::{Deserialize, Serialize};

use crate::Name;

/// What a NodeManager reports about a YARN container that has ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Container {
    /// YARN's container id.
    pub id: Name,
    /// YARN's application id.
    pub application: Name,
    /// Where it ran.
    pub host: Option<Name>,
    /// When the report came, in Unix milliseconds. Of two reports the later counts.
    pub received_ms: i64,
    /// In the order of [`Self::FIGURES`].
    pub figures: [Option<i64>; 15],
}

impl Container {
    /// Each figure's field in AMS's JSON, and its column.
    pub const FIGURES: [(&str, &str); 15] = [
        ("startTime", "start_ms"),
        ("finishTime", "finish_ms"),
        ("launchDuration", "launch_ms"),
        ("localizationDuration", "localization_ms"),
        ("exitCode", "exit_code"),
        ("pmemLimit", "memory_limit_mb"),
        ("vmemLimit", "virtual_limit_mb"),
        ("pmemUsedAvg", "memory_avg_mb"),
        ("pmemUsedMin", "memory_min_mb"),
        ("pmemUsedMax", "memory_max_mb"),
        ("pmem50Pct", "memory_p50_mb"),
        ("pmem75Pct", "memory_p75_mb"),
        ("pmem90Pct", "memory_p90_mb"),
        ("pmem95Pct", "memory_p95_mb"),
        ("pmem99Pct", "memory_p99_mb"),
    ];

    /// Leaves the last report of each container, in the order of their ids.
    pub fn keep_last(reports: &mut Vec<Self>) {
        reports.sort_by(|a, b| (&a.id, b.received_ms).cmp(&(&b.id, a.received_ms)));
        reports.dedup_by(|a, b| a.id == b.id);
    }
}

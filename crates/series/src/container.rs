//! The metrics of a YARN container, which AMS keeps as one record and not as a series.

use serde::{Deserialize, Serialize};

use crate::metric::Name;

/// What a NodeManager reports about a YARN container that has ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Container {
    /// YARN's container id.
    pub id: Name,
    /// YARN's application id.
    pub application: Name,
    pub host: Option<Name>,
    /// When the report arrived, in Unix milliseconds. A later report of the same container replaces this one.
    pub received_ms: i64,
    /// The numbers that [`Self::FIGURES`] names, in that order.
    pub figures: [Option<i64>; 15],
}

impl Container {
    /// For each of the `figures`, the name of its field in AMS's JSON and the name of its column in the table.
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

    /// Keeps only the latest report of each container, and sorts the reports by container id.
    pub fn keep_last(reports: &mut Vec<Self>) {
        reports.sort_by(|a, b| a.id.cmp(&b.id).then(b.received_ms.cmp(&a.received_ms)));
        reports.dedup_by(|a, b| a.id == b.id);
    }
}

//! The request and the reply of `howdah compact`.

use serde::{Deserialize, Serialize};

/// What an operator may ask for in addition to an ordinary round of compaction.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CompactOptions {
    /// Expire data by this machine's clock, however far that is from the time that the archive last trusted.
    pub trust_clock: bool,
    /// Remove all names of these apps from the catalog.
    pub drop_apps: Vec<String>,
    /// Remove these hosts from the catalog, together with the metrics that no other host has.
    pub drop_hosts: Vec<String>,
}

/// What one round of compaction did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CompactionStats {
    /// Files that were merged into larger ones.
    pub merged_files: usize,
    /// Hours whose roll-ups were built.
    pub rolled_hours: usize,
    /// Days whose roll-ups were built.
    pub rolled_days: usize,
    /// Files that left their table because they were past their retention.
    pub expired_files: usize,
    /// Files that were deleted, having left their table or its Delta log long enough ago.
    pub deleted_files: usize,
    /// Shipped log files that were past their retention.
    pub expired_logs: usize,
    /// Metric names, and pairs of a host and an app, that were removed from the catalog.
    pub retired_names: usize,
    /// Set if expired files were kept because the clock is not trusted. The text tells the operator what to do.
    pub held_expiry: Option<String>,
}

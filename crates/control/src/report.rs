//! The status report of a running collector. `howdah status --json` prints it under the key `collector`.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use series::Name;

/// The reply to `GET /-/status`.
#[derive(Debug, Serialize, Deserialize)]
pub struct ServerReport {
    /// What the collector has received.
    pub intake: Intake,
    /// What the collector has yet to do.
    pub backlog: Backlog,
    /// A sentence for each rule that fails, and for each address that takes no alerts or notifications.
    #[serde(default)]
    pub alerting_failures: Vec<String>,
}

/// Counts of what a collector has received since it started.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Intake {
    /// Points that were stored.
    pub accepted_points: usize,
    /// Points that an allow list or a deny list dropped.
    pub filtered_points: usize,
    /// Points that were too far in the future or too old, or whose series would have exceeded the limit on names.
    pub refused_points: usize,
    /// Values that were null, empty, NaN or infinite.
    pub empty_values: usize,
    /// Entries of a post that were skipped, or that lost some of their points.
    pub bad_entries: usize,
    /// Posts that were answered with an error status.
    pub refused_requests: usize,
    /// The most recent bad entries and refused posts, oldest first.
    pub problems: VecDeque<Problem>,
    /// The clock skew of each sending host.
    pub clocks: BTreeMap<Name, ClockSkew>,
}

/// An entry or a post that was not stored.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Problem {
    /// When it arrived, in Unix milliseconds.
    pub time_ms: i64,
    /// What it was, and why it was not stored.
    pub message: String,
}

/// How far a sender's clock is from the collector's.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct ClockSkew {
    /// The timestamp of the sender's newest point minus its time of arrival. It is positive if the sender is ahead.
    pub skew_ms: i64,
    /// When that point arrived, in Unix milliseconds.
    pub seen_ms: i64,
}

/// Work that a collector's store has yet to do.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Backlog {
    /// Sealed parts of the WAL that are not in the archive. A healthy collector has at most one.
    pub unflushed_batches: usize,
    /// Hours that have ended and are not rolled up. A healthy collector has at most one.
    pub unrolled_hours: usize,
    /// Why the last round of compaction failed, if it did.
    pub upkeep_failure: Option<String>,
    /// Set while expired files are kept because the clock is not trusted. The text tells the operator what to do.
    pub held_expiry: Option<String>,
    /// The other collectors of the archive that do not answer. Their last points wait in their WALs until they restart.
    pub silent_collectors: Vec<String>,
    /// Losses of points that are not yet recorded as incidents in the archive.
    pub losses: Vec<String>,
}

//! The report that a mirror gives about itself.
//!
//! A running mirror saves it in its ledger after each cycle, where `status` and `verify` read it. It is stored as JSON,
//! and `status --json` prints it, so its fields must keep their names.

use std::fmt;
use std::time::Duration;

use chrono::{DateTime, Utc};
use incidents::Incident;
use serde::{Deserialize, Serialize};

use crate::pacing::Slowdown;

/// The state of a mirror at one moment.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Health {
    pub source: String,
    pub destination: String,
    pub reported_at: DateTime<Utc>,
    /// When the source was last listed.
    pub listed_at: DateTime<Utc>,
    /// The time between cycles.
    pub interval: Duration,
    /// Whether the mirror stopped in an orderly way and this is its last report.
    pub has_ended: bool,
    pub condition: Condition,
    /// How many objects the destination holds.
    pub objects: usize,
    /// The total length of those objects.
    pub bytes: u64,
    /// How many logs are not up to date.
    pub behind_count: usize,
    /// The logs that are not up to date, failures first and then the oldest. A stored report lists the first hundred.
    pub behind: Vec<Behind>,
    /// Warnings about the source, such as a missing part of a rolling log.
    pub notices: Vec<String>,
    /// Losses that the archive has no record of yet, and that nobody has accepted.
    #[serde(default)]
    pub losses: Vec<Incident>,
    /// How many `--logs` files the limit on open files leaves no room for. They may lose their last lines.
    #[serde(default)]
    pub unheld_files: usize,
    /// How many event logs were in progress at the last listing. `None` unless the whole source was listed.
    #[serde(default)]
    pub live_logs: Option<usize>,
}

/// The state of a mirror as a whole.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "state", content = "cause")]
pub enum Condition {
    /// The source has not been listed yet. In a last report this means that time ran out first.
    Unlisted,
    /// The source is listed and its files are shipped.
    Shipping,
    /// The source exists and has no files.
    Empty,
    /// The source does not exist yet.
    Missing,
    /// The switch file says off.
    Off,
    /// The source or the destination cannot be listed.
    Failing(String),
}

/// A log with bytes that are not archived.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Behind {
    /// The log's path below the source.
    pub path: String,
    /// When the log was first seen to be behind.
    pub since: DateTime<Utc>,
    /// A lower bound of the bytes that are not archived.
    pub bytes: u64,
    pub reason: Reason,
}

/// Why a log is behind.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind", content = "cause")]
pub enum Reason {
    /// Its transfer is queued or running.
    Sending,
    /// Its transfer is delayed on purpose, to save requests.
    Paced(Slowdown),
    /// The log changed during the last attempt, which is normal now and then.
    Retrying(String),
    /// The last attempt failed.
    Failed(String),
}

impl Health {
    /// Whether all that the source held at the last listing is archived, and every loss is recorded or accepted.
    pub fn is_complete(&self) -> bool {
        self.behind_count == 0
            && self.losses.is_empty()
            && matches!(self.condition, Condition::Shipping | Condition::Empty | Condition::Missing)
    }

    /// The warning for `count` files that could not be held open, if there are any.
    pub(crate) fn unheld_notice(count: usize) -> Option<String> {
        (count > 0).then(|| {
            format!(
                "the limit on open files leaves no room for {count} of the logs, so their last lines may be lost; \
                 raise LimitNOFILE in the agent's unit, or `ulimit -Hn`"
            )
        })
    }

    /// The age of the oldest byte that may be missing from the archive. Whatever was written since the last listing may
    /// be.
    pub fn lag(&self, now: DateTime<Utc>) -> Duration {
        let unseen = (now - self.listed_at).to_std().unwrap_or_default();
        self.behind.iter().map(|behind| behind.lag(now)).fold(unseen, Duration::max)
    }
}

impl Behind {
    /// How long the log has been behind.
    pub fn lag(&self, now: DateTime<Utc>) -> Duration {
        (now - self.since).to_std().unwrap_or_default()
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sending => f.write_str("still being sent"),
            Self::Paced(slowdown) => slowdown.fmt(f),
            Self::Retrying(cause) | Self::Failed(cause) => f.write_str(cause),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lag_counts_from_the_last_listing_or_from_the_oldest_log_that_is_behind() {
        let at = |seconds| DateTime::UNIX_EPOCH + Duration::from_secs(seconds);
        let mut health = Health {
            source: String::new(),
            destination: String::new(),
            reported_at: at(100),
            listed_at: at(100),
            interval: Duration::from_secs(5),
            has_ended: false,
            condition: Condition::Shipping,
            objects: 0,
            bytes: 0,
            behind_count: 0,
            behind: Vec::new(),
            notices: Vec::new(),
            losses: Vec::new(),
            unheld_files: 0,
            live_logs: None,
        };
        assert_eq!([90, 100, 3700].map(|now| health.lag(at(now)).as_secs()), [0, 0, 3600]);
        health.behind.push(Behind { path: "a".into(), since: at(40), bytes: 1, reason: Reason::Sending });
        assert_eq!(health.lag(at(103)).as_secs(), 63);
    }
}

//! What a mirror says about itself: to `status` through the ledger, and at the end of a drain.

use std::fmt;
use std::time::Duration;

use chrono::{DateTime, Utc};
use incidents::Incident;
use serde::{Deserialize, Serialize};

use crate::plan::Slowdown;

/// A mirror at one moment.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Health {
    /// Where the logs are written.
    pub source: String,
    /// Where they go.
    pub destination: String,
    /// When this report was made.
    pub reported_at: DateTime<Utc>,
    /// When the source was last listed.
    pub listed_at: DateTime<Utc>,
    /// The time between cycles.
    pub interval: Duration,
    /// This is the mirror's last report: its process did not die.
    pub has_ended: bool,
    /// Whether the source can be listed at all.
    pub condition: Condition,
    /// How many objects the destination holds.
    pub objects: usize,
    /// Their total length.
    pub bytes: u64,
    /// How many logs are not up to date.
    pub behind_count: usize,
    /// Those logs, failures first and then the oldest. A stored report lists the first hundred.
    pub behind: Vec<Behind>,
    /// Oddities of the source, such as a missing part of a rolling log.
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
    /// Time ran out before the source was listed.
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
    /// When it was first seen to be behind.
    pub since: DateTime<Utc>,
    /// At least this many bytes.
    pub bytes: u64,
    /// Why.
    pub reason: Reason,
}

/// Why a log is behind.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind", content = "cause")]
pub enum Reason {
    /// It is in the queue or on its way.
    Sending,
    /// It waits on purpose.
    Paced(Slowdown),
    /// It changed under the last attempt, which is normal now and then.
    Retrying(String),
    /// The last attempt failed.
    Failed(String),
}

impl Health {
    /// Whether all that the source held at the last listing is archived, and no loss is left untold.
    pub fn is_complete(&self) -> bool {
        self.behind_count == 0
            && self.losses.is_empty()
            && matches!(self.condition, Condition::Shipping | Condition::Empty | Condition::Missing)
    }

    /// The sentence about [`Self::unheld_files`], if there are any.
    pub(crate) fn unheld_notice(count: usize) -> Option<String> {
        (count > 0).then(|| {
            format!(
                "the limit on open files leaves no room for {count} of the logs, so their last lines may be lost; \
                 raise LimitNOFILE in the agent's unit, or `ulimit -Hn`"
            )
        })
    }

    /// The age of the oldest byte that may be missing from the archive.
    pub fn lag(&self, now: DateTime<Utc>) -> Duration {
        let unseen = (now - self.listed_at).to_std().unwrap_or_default();
        self.behind.iter().map(|behind| behind.lag(now)).fold(unseen, Duration::max)
    }
}

impl Behind {
    /// For how long it has been behind.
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

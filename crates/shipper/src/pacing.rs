//! The reasons for which new bytes are shipped later than in the next cycle. `transfer/decide.rs` applies them.

use std::fmt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// Why a file is shipped less often than in every cycle. Each append costs requests, and some cost much more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Slowdown {
    /// The file is large, and each append copies the whole object inside S3.
    LargeFile,
    /// The file is a daemon's or a container's log. There are many of those, and nobody watches them live.
    DaemonLog,
    /// The bucket is versioned, so each append stores the whole object again.
    VersionedBucket,
    /// The file is an aggregated log, which gets its index only when YARN closes it.
    OpenInYarn,
}

impl Slowdown {
    /// The longest time for which new bytes wait.
    pub fn interval(self) -> Duration {
        match self {
            Self::LargeFile => Duration::from_mins(1),
            Self::DaemonLog => Duration::from_mins(5),
            Self::VersionedBucket => Duration::from_mins(15),
            // By then HDFS has closed the file of a writer that died.
            Self::OpenInYarn => Duration::from_hours(1),
        }
    }
}

impl fmt::Display for Slowdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::LargeFile => "above 256 MiB, so shipped every 60 s",
            Self::DaemonLog => "a --logs file, so shipped every 5 minutes",
            Self::VersionedBucket => {
                "the bucket is versioned, or may be, so shipped at 25 % growth or every 15 minutes"
            }
            Self::OpenInYarn => "YARN is still writing it",
        })
    }
}

/// Whether a cycle may leave bytes for later.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Urgency {
    /// Every [`Slowdown`] applies.
    #[default]
    Normal,
    /// Nothing waits.
    Urgent,
    /// Nothing waits, and time is too short to compare more bytes than is necessary.
    Drain,
}

/// New bytes that were left for later on purpose.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Deferred {
    pub len: u64,
    pub slowdown: Slowdown,
    /// When the bytes before them were sent.
    pub archived_at: SystemTime,
}

impl Deferred {
    /// Adds up the deferred bytes of two files, and keeps the earlier time.
    pub fn merge(self, other: Self) -> Self {
        Self { len: self.len + other.len, archived_at: self.archived_at.min(other.archived_at), ..self }
    }
}

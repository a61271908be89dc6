//! Defines an incident, and how its id is derived.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

/// What went wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Points that had been acknowledged were lost through damage to a file.
    LostPoints,
    /// A log vanished with bytes that were not shipped.
    LostLogs,
    /// YARN ran a Spark application, and the archive has no event log of it.
    MissingEventLog,
    /// A collector stopped answering, and may hold acknowledged points.
    DeadCollector,
    /// An agent stopped reporting before it had shipped its last logs and signed off.
    SilentAgent,
    /// The incident's own file is damaged, or a newer howdah wrote a kind that this one does not know.
    #[serde(other)]
    Unknown,
}

/// One loss, or one reason to suspect a loss.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incident {
    /// The id that the operator gives to `howdah accept`.
    pub id: String,
    /// What went wrong.
    pub kind: Kind,
    /// The host, collector, file or application that it is about.
    pub subject: String,
    /// A sentence for the operator, which names the subject and any remedy.
    pub summary: String,
    /// When it was noticed.
    pub noticed_at: DateTime<Utc>,
}

impl Incident {
    /// Describes an incident. It is not recorded yet.
    ///
    /// The id follows from `kind`, `subject` and `occurrence`, so everyone who notices the same event records the
    /// same incident. `occurrence` is anything that tells this event from the subject's others, such as the time of
    /// a last heartbeat. Without it, accepting one event would hide the next.
    pub fn new(
        kind: Kind,
        subject: impl Into<String>,
        occurrence: impl fmt::Display,
        summary: impl Into<String>,
        noticed_at: DateTime<Utc>,
    ) -> Self {
        let subject = subject.into();
        let hash = crc_fast::crc64_nvme(format!("{subject}\n{occurrence}").as_bytes());
        let id = format!("{}-{:012x}", kind.id_prefix(), hash >> 16);
        Self { id, kind, subject, summary: summary.into(), noticed_at }
    }
}

impl Kind {
    /// The start of the ids of this kind. Ids name files in the archive, so a prefix must never change.
    fn id_prefix(self) -> &'static str {
        match self {
            Self::LostPoints => "points",
            Self::LostLogs => "logs",
            Self::MissingEventLog => "eventlog",
            Self::DeadCollector => "collector",
            Self::SilentAgent => "agent",
            Self::Unknown => "unknown",
        }
    }
}

impl fmt::Display for Incident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; to accept that, run `howdah accept {}`", self.summary, self.id)
    }
}

//! The result of `status`. These types are also the output of `status --json`.

use control::ServerReport;
use incidents::Incident;
use serde::{Serialize, Serializer};
use shipper::Health;

#[derive(Serialize)]
pub struct Report {
    /// The worst level among the sources and the notes.
    pub status: Level,
    pub sources: Vec<SourceReport>,
    /// Everything that is not about one source.
    pub notes: Vec<Note>,
    /// The open incidents. Each also has a note.
    pub incidents: Vec<Incident>,
    /// The server's own report, if one runs on this data directory.
    pub collector: Option<ServerReport>,
}

/// The states of a Nagios check, from best to worst. Their exit codes have another order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Level {
    Ok,
    Unknown,
    Warning,
    Critical,
}

#[derive(Serialize)]
pub struct SourceReport {
    pub status: Level,
    pub state: SourceState,
    pub lag_seconds: u64,
    #[serde(flatten)]
    pub health: Health,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SourceState {
    Shipping,
    /// The source is missing or has no files.
    Waiting,
    /// Some logs cannot be held open, so their last lines may be lost when they are deleted.
    AtRisk,
    Lagging,
    Failing,
    /// The switch file has paused shipping.
    Off,
    /// No process ships the source, although it is incomplete or is the agent's to ship.
    Stopped,
    /// A `push` has shipped everything and has ended.
    Finished,
}

#[derive(Serialize)]
pub struct Note {
    pub status: Level,
    pub message: String,
}

impl SourceState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Shipping => "shipping",
            Self::Waiting => "waiting",
            Self::AtRisk => "at risk",
            Self::Lagging => "lagging",
            Self::Failing => "failing",
            Self::Off => "off",
            Self::Stopped => "stopped",
            Self::Finished => "finished",
        }
    }
}

impl Serialize for SourceState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl Note {
    pub(super) fn ok(message: impl Into<String>) -> Self {
        Self { status: Level::Ok, message: message.into() }
    }

    pub(super) fn unknown(message: impl Into<String>) -> Self {
        Self { status: Level::Unknown, message: message.into() }
    }

    pub(super) fn warning(message: impl Into<String>) -> Self {
        Self { status: Level::Warning, message: message.into() }
    }

    pub(super) fn critical(message: impl Into<String>) -> Self {
        Self { status: Level::Critical, message: message.into() }
    }
}

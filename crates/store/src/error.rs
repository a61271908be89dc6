//! The ways in which the store can fail.

use std::fmt::Display;
use std::path::PathBuf;

use bytesize::ByteSize;
use control::peer::PeerError;
use samples::remote_write::InvalidRequest;

/// Why the store could not do what was asked. Each message is one line.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The archive or the local disk failed. The error's kind says whether another attempt may help.
    #[error(transparent)]
    Storage(#[from] archive::Error),
    /// A table or a file cannot be read or written as it is.
    #[error("cannot use {place}: {cause}")]
    Table { place: String, cause: String },
    /// A table or a WAL segment must not be touched by this version of howdah.
    #[error("cannot use {place}: it has format {found}, from a newer howdah; upgrade howdah")]
    NewerFormat { place: String, found: String },
    /// The data directory has unflushed points of another cluster.
    #[error(
        "{} holds points that belong in {archive}; run once with that --archive and --cluster to deliver them, \
         choose another --data, or delete {} to send them here",
        wal_dir.display(), binding_file.display()
    )]
    OtherArchive { wal_dir: PathBuf, binding_file: PathBuf, archive: String },
    /// The head is full. The sender should try again.
    #[error("points arrive faster than they can be written out; send them again shortly")]
    Busy,
    /// The WAL has reached its limit, or its disk is full. The sender should try again.
    #[error("{0}")]
    NoRoom(String),
    /// A file fails its checksums. A writable store repairs that and tries again, so callers seldom see this.
    #[error("{place} is damaged; {remedy}")]
    Damaged { place: String, remedy: String },
    /// The query should be narrowed.
    #[error("the answer has more than {0} points; ask for a shorter time or fewer series")]
    TooManyPoints(usize),
    /// The query should be narrowed. This holds the bytes that it was allowed.
    #[error(
        "the answer needs more than {} of memory; ask for a shorter time or fewer series, or raise --memory",
        ByteSize(*.0 as u64).display().si()
    )]
    AnswerTooLarge(usize),
    /// Nothing of a request of remote write can be stored, and sending it again would not help.
    #[error(transparent)]
    InvalidRequest(#[from] InvalidRequest),

    /// The operation needs a writable store.
    #[error("this server only reads its archive; send points to a collector")]
    ReadOnly,
    /// Another collector answered, but with a failure.
    #[error("the collector {url} {cause}")]
    Peer { url: String, cause: String },
    /// The answer could lack points that only a collector that does not answer has.
    #[error(
        "{collector} does not answer ({cause}), and may hold acknowledged points; start it again, \
         or give them up with `howdah accept {incident}`"
    )]
    SilentCollector { collector: String, cause: String, incident: String },
    /// Points were lost, and the incident could not be written. The next flush tries again.
    #[error("{summary}; that is not recorded in the archive yet: {cause}")]
    UnrecordedLoss { summary: String, cause: archive::Error },
    /// An app or a host that the operator wants to drop does not exist.
    #[error("the cluster has no {kind} called \"{name}\", so nothing was dropped")]
    UnknownSender { kind: &'static str, name: String },
    /// The consumer of a scan has gone away, so the scan stops.
    #[error("nobody waits for the answer any more")]
    Abandoned,
}

impl Error {
    /// Converts an error of the Parquet library or of a decoder.
    pub(crate) fn library(place: impl Display, error: &(dyn std::error::Error + 'static)) -> Self {
        delta::Error::library(place, error).into()
    }

    /// Describes a failure to `verb` a local file or directory.
    pub(crate) fn io(verb: &str, path: &std::path::Path, cause: &std::io::Error) -> Self {
        archive::Error::io(format_args!("{verb} {}", path.display()), cause).into()
    }
}

impl From<delta::Error> for Error {
    fn from(error: delta::Error) -> Self {
        match error {
            delta::Error::Storage(cause) => Self::Storage(cause),
            delta::Error::Unusable { place, cause } => Self::Table { place, cause },
            delta::Error::NewerFormat { place, found } => Self::NewerFormat { place, found },
            delta::Error::Damaged { place, remedy } => Self::Damaged { place, remedy },
        }
    }
}

impl From<PeerError> for Error {
    fn from(error: PeerError) -> Self {
        match error {
            PeerError::Silent { collector, cause, incident } => Self::SilentCollector { collector, cause, incident },
            PeerError::Failed { url, cause } => Self::Peer { url, cause },
            PeerError::TooManyPoints(limit) => Self::TooManyPoints(limit),
            PeerError::TooLarge(limit) => Self::AnswerTooLarge(limit),
        }
    }
}

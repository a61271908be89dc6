//! The errors that end an import. A metric that fails alone does not end it, and is counted in the statistics.

use hadoop::HttpError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// AMS does not answer, or its reply is unusable. A later run may succeed.
    #[error("cannot read the AMS at {url}: {cause}")]
    Unreadable { url: String, cause: HttpError },
    #[error("cannot read the AMS at {url}: {cause}; check --principal and --keytab, or run kinit")]
    Unauthorized { url: String, cause: HttpError },
    /// AMS refuses connections, after the caller has said that it will be stopped.
    #[error("AMS has stopped")]
    AmsStopped,
    #[error("it took more than a day, in which AMS drops its raw points")]
    TooFarBehind,
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Storage(#[from] archive::Error),
}

impl Error {
    /// Whether AMS is the cause. The store then still works, so the rows that have come can be committed.
    pub(crate) fn is_caused_by_ams(&self) -> bool {
        matches!(self, Self::Unreadable { .. } | Self::Unauthorized { .. } | Self::AmsStopped)
    }
}

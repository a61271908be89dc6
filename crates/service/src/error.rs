//! The errors of this crate, and how the errors of the crates below are sorted into kinds.

use std::path::PathBuf;

/// Why a request has no answer. The variant tells the caller what to do, and the text is one line for the user.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The request is wrong, and must be changed.
    #[error("{0}")]
    BadRequest(String),
    /// An AMS query would return too many points. The Ambari server recognises this, and asks for a coarser precision.
    #[error("{}", ams::Failure::TooManyPoints(.0.clone()))]
    TooManyPoints(String),
    /// The server's settings or the caller's role do not allow the request.
    #[error("{0}")]
    Forbidden(String),
    /// The cluster, application or log does not exist.
    #[error("{0}")]
    NotFound(String),
    /// The same request may succeed later.
    #[error("{0}")]
    Unavailable(String),
    /// Stored data cannot be read or written, and the operator must look into it.
    #[error("{0}")]
    Internal(String),
}

/// Why a server cannot start with a file or a token that it was given.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot use the token in {0}: it must be printable ASCII with no spaces; choose another")]
    BadToken(String),
    #[error(
        "cannot use the token in {origin}: it is too short, and needs at least {min_len} characters; \
        make one with `openssl rand -hex 16`, or unset {origin} to have howdah make one"
    )]
    ShortToken { origin: String, min_len: usize },
    #[error("{} is not a keytab; give that of HTTP/<this host>", .0.display())]
    NotAKeytab(PathBuf),
    #[error("{} has no setting of AMS; give the collector's ams-site.xml", .0.display())]
    NotAmsSite(PathBuf),
    #[error("{}: {cause}", file.display())]
    BadAmsSetting { file: PathBuf, cause: String },
    #[error(transparent)]
    Rules(#[from] rules::InvalidRules),
    #[error("{0}")]
    NamedTokens(String),
    #[error("cannot make an HTTP client: {0}")]
    Client(hadoop::HttpError),
    #[error(transparent)]
    HadoopConfig(#[from] hadoop::ConfigError),
    #[error(transparent)]
    Kerberos(#[from] hadoop::Error),
    #[error(transparent)]
    File(#[from] archive::Error),
}

/// Why a server stopped with acknowledged points that are not in the archive. The points remain in its WAL.
#[derive(Debug, thiserror::Error)]
pub enum StopError {
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error("time ran out while writing {0}")]
    TimedOut(String),
}

impl Error {
    /// The error for a post that arrives while the memory for posts is full.
    pub fn busy() -> Self {
        store::Error::Busy.into()
    }

    /// Reports any failure of the store as internal, where `From` would tell some callers to try again.
    /// This is for answers that people read: they need the message, and do not retry by status.
    #[expect(clippy::needless_pass_by_value, reason = "it is passed to map_err")]
    pub(crate) fn unreadable_metrics(error: store::Error) -> Self {
        Self::Internal(error.to_string())
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        let message = error.to_string();
        match error {
            store::Error::Busy
            | store::Error::NoRoom(_)
            | store::Error::Peer { .. }
            | store::Error::SilentCollector { .. } => Self::Unavailable(message),
            store::Error::UnknownSender { .. } | store::Error::InvalidRequest(_) => Self::BadRequest(message),
            store::Error::ReadOnly => Self::Forbidden(message),
            _ => Self::Internal(message),
        }
    }
}

impl From<history::Error> for Error {
    fn from(error: history::Error) -> Self {
        match error {
            history::Error::NotFound(message) => Self::NotFound(message),
            history::Error::BadRequest(message) => Self::BadRequest(message),
            history::Error::Unavailable(message) => Self::Unavailable(message),
            history::Error::Unreadable(message) | history::Error::Index(message) => Self::Internal(message),
            history::Error::Storage(cause) => cause.into(),
        }
    }
}

impl From<runs::Error> for Error {
    fn from(error: runs::Error) -> Self {
        match error {
            runs::Error::History(cause) => cause.into(),
            runs::Error::Storage(cause) => cause.into(),
            _ => Self::Internal(error.to_string()),
        }
    }
}

impl From<archive::Error> for Error {
    fn from(error: archive::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<ams::Failure> for Error {
    fn from(failure: ams::Failure) -> Self {
        match failure {
            ams::Failure::BadRequest(message) => Self::BadRequest(message),
            ams::Failure::TooManyPoints(message) => Self::TooManyPoints(message),
            ams::Failure::OutOfMemory => Self::BadRequest(failure.to_string()),
            ams::Failure::Other(_, message) => Self::Internal(message),
        }
    }
}

impl From<sql::Error> for Error {
    fn from(error: sql::Error) -> Self {
        match error {
            sql::Error::Store(cause) => cause.into(),
            sql::Error::Busy(_) => Self::Unavailable(error.to_string()),
            sql::Error::Unreadable(_) | sql::Error::Crashed(_) => Self::Internal(error.to_string()),
            _ => Self::BadRequest(error.to_string()),
        }
    }
}

impl From<container_logs::Error> for Error {
    fn from(error: container_logs::Error) -> Self {
        match error.fault {
            container_logs::Fault::Storage(cause) => cause.into(),
            _ => Self::Internal(error.to_string()),
        }
    }
}

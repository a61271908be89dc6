//! The error of every storage operation. Its kind tells the caller whether to retry, look again or give up.

use std::fmt::Display;
use std::io;

/// A failure, as one line: the thing, the cause and, where there is one, the remedy.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    message: String,
}

/// What the caller can do about an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The object, file or directory does not exist.
    NotFound,
    /// Someone else changed the object. Read it again before another attempt.
    Conflict,
    /// howdah was authenticated, but lacks the permission.
    Denied,
    /// Only a person can fix the cause, such as a missing bucket, wrong keys, or a file that cannot be read.
    Refused,
    /// Another attempt may succeed. A write that failed in this way may still have taken effect.
    Transient,
}

impl Error {
    /// An error with a complete message.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// A failure of a local file system: "cannot `action`: cause".
    pub fn io(action: impl Display, cause: &io::Error) -> Self {
        use io::ErrorKind as Io;
        let (kind, remedy) = match cause.kind() {
            Io::NotFound => (ErrorKind::NotFound, "; check the path"),
            Io::AlreadyExists | Io::WouldBlock => (ErrorKind::Conflict, ""),
            Io::PermissionDenied | Io::ReadOnlyFilesystem => {
                (ErrorKind::Denied, "; run howdah as a user with that right, or choose another path")
            }
            Io::NotADirectory | Io::IsADirectory | Io::InvalidFilename => (ErrorKind::Refused, "; check the path"),
            Io::StorageFull | Io::QuotaExceeded => (ErrorKind::Transient, "; free some space"),
            _ => (ErrorKind::Transient, ""),
        };
        Self::new(kind, format!("cannot {action}: {cause}{remedy}"))
    }

    /// A failure of HDFS: "cannot `action`: cause".
    pub fn hdfs(action: impl Display, cause: &hadoop::Error) -> Self {
        use hadoop::Error as Hdfs;
        let kind = match cause {
            Hdfs::NotFound => ErrorKind::NotFound,
            Hdfs::Exists => ErrorKind::Conflict,
            Hdfs::Denied(_) => ErrorKind::Denied,
            Hdfs::Login { .. } | Hdfs::Unsupported(_) | Hdfs::Config(_) => ErrorKind::Refused,
            Hdfs::Unreachable(_) | Hdfs::UnknownLength(_) | Hdfs::Unreadable { .. } | Hdfs::Remote { .. } => {
                ErrorKind::Transient
            }
        };
        Self::new(kind, format!("cannot {action}: {cause}"))
    }

    pub(crate) fn changed(object: impl Display) -> Self {
        Self::new(ErrorKind::Conflict, format!("{object} was changed by another writer"))
    }
}

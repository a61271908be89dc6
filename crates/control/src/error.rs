//! The ways in which finding or asking the server on this machine can fail.

use std::path::PathBuf;

use url::Url;

/// Why `server.json` could not be used, or why the server that it names gave no answer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file in the data directory could not be read or written.
    #[error(transparent)]
    Storage(#[from] archive::Error),
    /// `server.json` fails its checksum.
    #[error("cannot read {}: it is damaged; restart howdah to write it anew", .0.display())]
    Damaged(PathBuf),
    /// The request did not reach the server, or timed out.
    #[error("the server at {0} does not answer")]
    Unreachable(Url),
    /// The server answered with this error message.
    #[error("{0}")]
    Refused(String),
    /// The request could not be built, or the reply could not be decoded.
    #[error(transparent)]
    Http(#[from] reqwest::Error),
}

//! Why samples were not delivered.

use std::io;

use hadoop::HttpError;
use reqwest::StatusCode;

/// Why a collector did not take samples, or did not flush them. The outbox keeps the samples and tries again.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error("the collector {url} does not answer ({cause}); start `howdah serve` or check --collector")]
    Unreachable { url: String, cause: HttpError },
    /// The collector answered with an error. `message` is the first line of its reply.
    #[error("the collector {url} answered {status}: {message:.300}")]
    Status { url: String, status: StatusCode, message: String },
    /// The server was asked to flush, and did not say where its tables are.
    #[error("{url} is not a howdah collector")]
    NotHowdah { url: String },
    /// Every known collector was tried, and each failed in the way that is listed.
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join(", and "))]
    AllFailed(Vec<SendError>),
    /// The collector runs in this process, and could not store the samples.
    #[error("{0}")]
    InProcess(Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot use the spool: {0}")]
    Spool(io::Error),
    /// The deadline for stopping came before all samples were delivered.
    #[error("the collector is too slow")]
    TooSlow,
}

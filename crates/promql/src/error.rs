//! Why a query has no answer.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The query cannot be parsed, or uses what is not supported.
    #[error("{0}")]
    Invalid(String),
    /// The query does not fit the series that it has found.
    #[error("{0}")]
    Execution(String),
    #[error("the query has passed its limit on time")]
    Time,
    #[error("the query has passed its limit on memory")]
    Memory,
    /// The [`Source`](crate::Source) has failed.
    #[error(transparent)]
    Source(Box<dyn std::error::Error + Send + Sync>),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

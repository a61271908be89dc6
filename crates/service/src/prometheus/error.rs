//! Why a query has no answer, in the kinds that Prometheus's API tells apart.

use crate::error::Error;

#[derive(Debug, Clone, thiserror::Error)]
pub enum QueryError {
    /// The query or a parameter is wrong.
    #[error("{0}")]
    BadData(String),
    /// The query does not fit its series, or needs too much memory.
    #[error("{0}")]
    Execution(String),
    #[error("{0}")]
    Timeout(String),
    #[error(transparent)]
    Other(#[from] Error),
}

impl From<QueryError> for Error {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::Other(cause) => cause,
            of_query => Self::BadRequest(of_query.to_string()),
        }
    }
}

use std::time::Duration;

use datafusion::error::DataFusionError;

/// Why a query has no answer. Each message is one line.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error("{0}")]
    Query(String),
    #[error("the query takes longer than {0:?}; narrow it by name or time, or raise --sql-time-limit")]
    Time(Duration),
    #[error("the query needs more than {} MB; narrow it by name or time, add a LIMIT, or raise --sql-memory-limit", .0 / 1_000_000)]
    Memory(usize),
    #[error(transparent)]
    Store(store::Error),
    #[error("the query has failed: {0}")]
    Crashed(String),
}

impl Error {
    pub(crate) fn of(error: &DataFusionError, memory_limit: usize) -> Self {
        match error.find_root() {
            DataFusionError::ResourcesExhausted(_) => Self::Memory(memory_limit),
            DataFusionError::External(cause) if let Some(cause) = cause.downcast_ref::<store::Error>() => match cause {
                store::Error::TooManyPoints(_) => Self::Memory(memory_limit),
                other => Self::Store(other.clone()),
            },
            root => Self::Query(
                root.message().replace("datafusion.public.", "").split_whitespace().collect::<Vec<_>>().join(" "),
            ),
        }
    }
}

pub(crate) fn external(error: store::Error) -> DataFusionError {
    DataFusionError::External(error.into())
}

//! Running encoders and merges off the threads that serve requests.

use crate::error::Error;

/// Runs `work` on a thread that may block. If it panics, the error says "cannot `task`".
pub(crate) async fn run_blocking<T: Send + 'static>(
    task: &str,
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let joined = tokio::task::spawn_blocking(work).await;
    joined.map_err(|cause| archive::Error::io(task, &cause.into()))?
}

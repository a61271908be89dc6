//! Carries out one unit of work.
//!
//! `worker.rs` ships a file to a known key, as `decide.rs` tells it to, and `body.rs` checks the bytes on their way.
//! For rotating logs, `rotation.rs` first has to find each file's key.

mod body;
mod decide;
mod rotation;
mod worker;

use archive::Error;

pub(crate) use self::decide::Policy;
pub(crate) use self::rotation::deferred_without_reading;
pub(crate) use self::worker::Worker;
use crate::layout::Task;
use crate::pacing::Deferred;

/// Runs a unit's tasks in order. Stops at the first one that fails or leaves bytes for later, and returns those bytes.
pub(crate) async fn run_tasks(mut worker: Worker, tasks: Vec<Task>) -> Result<Option<Deferred>, Error> {
    for task in &tasks {
        if worker.destination.cache().is_done(task) {
            continue;
        }
        let deferred = match task {
            Task::Ship(upload) => worker.ship(upload).await?,
            Task::Retire { key, successor } => worker.destination.retire(key, successor).await.map(|()| None)?,
            Task::Rotate(entries) => rotation::ship_directory(&mut worker, entries).await?,
        };
        if deferred.is_some() {
            return Ok(deferred);
        }
    }
    Ok(None)
}

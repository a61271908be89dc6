//! YARN's applications, from the ResourceManager into the archive. The ResourceManager forgets all
//! but its last thousand, and all of them with the cluster.

mod resourcemanager;
mod shelf;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use archive::{Error, Storage};
pub use resourcemanager::ResourceManager;
pub use shelf::{Application, Summary, read, read_all};
use tokio::time::Instant;

/// The folder below a cluster's.
pub const FOLDER: &str = "yarn";
/// An application's use of resources still grows while its last containers are released.
const OVERLAP_MS: i64 = 60_000;
/// A running application's figures change at every look, and each write costs money.
const RUNNING_REWRITTEN_AFTER: Duration = Duration::from_mins(5);
/// Only a whole list can show that the ResourceManager has begun to leave applications out.
const WHOLE_LIST_INTERVAL: Duration = Duration::from_mins(10);

/// Records one ResourceManager's applications. Several recorders at once do no harm.
pub struct Recorder {
    /// Whose applications are recorded.
    pub resourcemanager: ResourceManager,
    storage: Arc<dyn Storage>,
    /// Those of the last look, as they were written and when.
    recorded: HashMap<String, (Summary, Instant)>,
    /// The next look passes over applications that ended before this time.
    ended_since_ms: i64,
    last_whole_list: Instant,
}

impl Recorder {
    /// `storage` is at [`FOLDER`].
    pub fn new(resourcemanager: ResourceManager, storage: Arc<dyn Storage>) -> Self {
        Self { resourcemanager, storage, recorded: HashMap::new(), ended_since_ms: 0, last_whole_list: Instant::now() }
    }

    /// Has the next [`Self::record`] compare all applications with the archive.
    pub fn forget(&mut self) {
        self.recorded.clear();
        self.ended_since_ms = 0;
    }

    /// Writes what has changed since the last call. If YARN hides applications, it writes the others and then fails.
    pub async fn record(&mut self) -> Result<(), Error> {
        let now = Instant::now();
        if now - self.last_whole_list > WHOLE_LIST_INTERVAL {
            self.ended_since_ms = 0;
            self.last_whole_list = now;
        }
        let Some(listing) = self.resourcemanager.list(self.ended_since_ms).await? else { return Ok(()) };
        let mut recorded = HashMap::new();
        let mut due = Vec::new();
        for application in listing.applications {
            let summary = &application.summary;
            let known = self.recorded.get(&summary.id).filter(|(known, at)| {
                let is_lately = known.state == summary.state && now - *at < RUNNING_REWRITTEN_AFTER;
                if summary.has_ended() { known == summary } else { is_lately }
            });
            recorded.insert(summary.id.clone(), known.cloned().unwrap_or_else(|| (summary.clone(), now)));
            due.extend(known.is_none().then_some(application));
        }
        shelf::store(&*self.storage, due).await?;
        self.recorded = recorded;
        // The hidden applications are asked for again, so that they are recorded once the ACL lets howdah in.
        if let Some(error) = listing.hidden {
            return Err(error);
        }
        let newest_end_ms = self.recorded.values().map(|(summary, _)| summary.finished_time).max().unwrap_or(0);
        self.ended_since_ms = self.ended_since_ms.max(newest_end_ms - OVERLAP_MS);
        Ok(())
    }
}

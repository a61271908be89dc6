//! Which logs are behind and why, and saying so once and not in every cycle.

use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use archive::{Error, ErrorKind};

use crate::health::{Behind, Reason};
use crate::transfer::Paced;

/// When a destination is down every log fails alike, and a few lines say as much as all.
const WARNINGS_PER_CYCLE: usize = 5;

#[derive(Default)]
pub(crate) struct Backlog {
    by_path: HashMap<String, Behind>,
    warnings: usize,
}

impl Backlog {
    /// Forgets the logs that are neither in the new listing nor under way.
    pub fn begin_cycle(&mut self, current: &HashSet<&str>) {
        self.warnings = 0;
        self.by_path.retain(|path, _| current.contains(path.as_str()));
    }

    pub fn queue(&mut self, path: &str, bytes: u64, now: SystemTime) {
        let behind = self.entry(path, now);
        behind.bytes = behind.bytes.max(bytes);
    }

    pub fn pace(&mut self, path: &str, paced: Paced, now: SystemTime) {
        let behind = self.entry(path, now);
        (behind.bytes, behind.reason) = (paced.len, Reason::Paced(paced.slowdown));
        // A directory of busy logs is never up to date as a whole, yet no byte of it waits for long.
        behind.since = behind.since.max(paced.archived_at.min(now).into());
    }

    pub fn clear(&mut self, path: &str) {
        if self.by_path.remove(path).is_some_and(|behind| matches!(behind.reason, Reason::Failed(_))) && self.may_warn()
        {
            tracing::info!("{path} is shipped again");
        }
    }

    /// Returns whether this is news.
    pub fn fail(&mut self, path: &str, error: &Error, now: SystemTime) -> bool {
        let is_race = matches!(error.kind, ErrorKind::Conflict | ErrorKind::NotFound);
        let reason = if is_race { Reason::Retrying(error.to_string()) } else { Reason::Failed(error.to_string()) };
        let before = std::mem::replace(&mut self.entry(path, now).reason, reason);
        !is_race && !matches!(before, Reason::Failed(_))
    }

    pub fn may_warn(&mut self) -> bool {
        self.warnings += 1;
        self.warnings <= WARNINGS_PER_CYCLE
    }

    pub fn len(&self) -> usize {
        self.by_path.len()
    }

    /// Failures first, then those that should not wait, then the oldest.
    pub fn worst(&self, count: usize) -> Vec<Behind> {
        let mut all: Vec<&Behind> = self.by_path.values().collect();
        all.sort_unstable_by_key(|behind| {
            (
                !matches!(behind.reason, Reason::Failed(_)),
                matches!(behind.reason, Reason::Paced(_)),
                behind.since,
                &behind.path,
            )
        });
        all.into_iter().take(count).cloned().collect()
    }

    fn entry(&mut self, path: &str, now: SystemTime) -> &mut Behind {
        let fresh = || Behind { path: path.to_owned(), since: now.into(), bytes: 0, reason: Reason::Sending };
        self.by_path.entry(path.to_owned()).or_insert_with(fresh)
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;
    use crate::Slowdown;

    #[test]
    fn a_directory_that_is_always_behind_lags_by_its_oldest_unshipped_byte() {
        let at = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
        let mut backlog = Backlog::default();
        for (archived, now, lag) in [(0, 100, 0), (0, 200, 100), (150, 400, 250), (3000, 3010, 10)] {
            backlog.pace("logs", Paced { len: 1, slowdown: Slowdown::DaemonLog, archived_at: at(archived) }, at(now));
            assert_eq!(backlog.worst(1)[0].lag(at(now).into()).as_secs(), lag);
        }
    }
}

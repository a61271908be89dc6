//! Tracks which logs are behind and why, so that a failure is logged once and not in every cycle.

use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use archive::{Error, ErrorKind};

use crate::health::{Behind, Reason};
use crate::pacing::Deferred;

/// When a destination is down, every log fails in the same way, and a few lines say as much as all of them.
const WARNINGS_PER_CYCLE: usize = 5;

#[derive(Default)]
pub(super) struct Backlog {
    by_path: HashMap<String, Behind>,
    warnings: usize,
}

impl Backlog {
    /// Forgets the logs that are not `current`, which are those that are neither listed nor being sent.
    pub fn begin_cycle(&mut self, current: &HashSet<&str>) {
        self.warnings = 0;
        self.by_path.retain(|path, _| current.contains(path.as_str()));
    }

    pub fn queue(&mut self, path: &str, bytes: u64, now: SystemTime) {
        let behind = self.entry(path, now);
        behind.bytes = behind.bytes.max(bytes);
    }

    pub fn defer(&mut self, path: &str, deferred: Deferred, now: SystemTime) {
        let behind = self.entry(path, now);
        behind.bytes = deferred.len;
        behind.reason = Reason::Paced(deferred.slowdown);
        // A directory of busy logs is never up to date as a whole, so its lag counts from its oldest unshipped byte.
        behind.since = behind.since.max(deferred.archived_at.min(now).into());
    }

    pub fn clear(&mut self, path: &str) {
        let had_failed = self.by_path.remove(path).is_some_and(|behind| matches!(behind.reason, Reason::Failed(_)));
        if had_failed && self.may_warn() {
            tracing::info!("{path} is shipped again");
        }
    }

    /// Records a failure, and returns whether it should be logged. A repeated failure should not, nor one that only
    /// means that the file changed during the attempt.
    pub fn fail(&mut self, path: &str, error: &Error, now: SystemTime) -> bool {
        let is_race = matches!(error.kind, ErrorKind::Conflict | ErrorKind::NotFound);
        let reason = if is_race { Reason::Retrying(error.to_string()) } else { Reason::Failed(error.to_string()) };
        let before = std::mem::replace(&mut self.entry(path, now).reason, reason);
        !is_race && !matches!(before, Reason::Failed(_))
    }

    /// Counts a warning, and returns whether this cycle may still log it.
    pub fn may_warn(&mut self) -> bool {
        self.warnings += 1;
        self.warnings <= WARNINGS_PER_CYCLE
    }

    pub fn len(&self) -> usize {
        self.by_path.len()
    }

    /// Returns up to `count` logs: the failed ones, then those being sent, then the paced ones. Each group starts with
    /// its oldest.
    pub fn worst(&self, count: usize) -> Vec<Behind> {
        let mut all: Vec<&Behind> = self.by_path.values().collect();
        all.sort_unstable_by_key(|behind| {
            let rank = match behind.reason {
                Reason::Failed(_) => 0,
                Reason::Sending | Reason::Retrying(_) => 1,
                Reason::Paced(_) => 2,
            };
            (rank, behind.since, &behind.path)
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
    use crate::pacing::Slowdown;

    #[test]
    fn a_directory_that_is_always_behind_lags_by_its_oldest_unshipped_byte() {
        let at = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
        let mut backlog = Backlog::default();
        for (archived, now, lag) in [(0, 100, 0), (0, 200, 100), (150, 400, 250), (3000, 3010, 10)] {
            backlog.defer(
                "logs",
                Deferred { len: 1, slowdown: Slowdown::DaemonLog, archived_at: at(archived) },
                at(now),
            );
            assert_eq!(backlog.worst(1)[0].lag(at(now).into()).as_secs(), lag);
        }
    }
}

//! Turns files that vanished before they were shipped into incidents.
//!
//! An incident stays in the ledger until the cluster's archive has it, or until the operator accepts it. A mirror that
//! belongs to no cluster, such as that of `push`, has no archive to record it in, so there it stays until it is
//! accepted.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytesize::ByteSize;
use chrono::{DateTime, Utc};
use incidents::{Incident, Kind};

use crate::ledger::Ledger;

/// Files that vanish within this time of each other make one incident.
const BURST_ENDS_AFTER: Duration = Duration::from_secs(30);
const LONGEST_BURST: Duration = Duration::from_mins(5);
/// How many paths the summary of an incident lists.
const NAMED_FILES: usize = 5;

/// A file that has vanished.
pub(crate) struct LostFile {
    pub path: String,
    /// How many bytes were seen and not shipped.
    pub missing_len: u64,
    /// Whether the file could not be held open, so that it may have had more bytes that were never seen.
    pub was_unheld: bool,
}

/// The incidents of one mirror that are not in the archive yet.
pub(crate) struct Losses {
    ledger: Arc<Ledger>,
    source: String,
    host: Option<String>,
    incidents: Vec<Incident>,
    /// The ids of the incidents that could not be written to the ledger. [`Self::synchronize`] tries again.
    unsaved: HashSet<String>,
    burst: Option<Burst>,
}

/// The files of the newest incident, while more may still join it.
struct Burst {
    began_at: SystemTime,
    last_at: SystemTime,
    files: usize,
    unheld_files: usize,
    missing_len: u64,
    first_paths: Vec<String>,
}

impl Losses {
    pub fn new(source: String, ledger: Arc<Ledger>) -> Self {
        let incidents = ledger.losses().unwrap_or_default();
        Self { ledger, source, host: None, incidents, unsaved: HashSet::new(), burst: None }
    }

    pub fn set_host(&mut self, host: &str) {
        self.host = Some(host.to_owned());
    }

    pub fn incidents(&self) -> &[Incident] {
        &self.incidents
    }

    /// Adds files to the current burst or starts a new one, and saves its incident in the ledger.
    pub fn add(&mut self, files: Vec<LostFile>, now: SystemTime) {
        if files.is_empty() {
            return;
        }
        self.synchronize();
        let earlier = self.burst.take().filter(|burst| burst.is_open(now));
        let is_new = earlier.is_none();
        let mut burst = earlier.unwrap_or_else(|| Burst::new(now));
        burst.extend(files, now);
        let incident = self.incident_of(&burst);
        if is_new {
            tracing::warn!("{incident}");
        }
        if !self.ledger.save_loss(&incident) {
            self.unsaved.insert(incident.id.clone());
        }
        self.incidents.retain(|other| other.id != incident.id);
        self.incidents.push(incident);
        self.burst = Some(burst);
    }

    /// Lets no more files join the newest incident.
    pub fn end_burst(&mut self) {
        self.burst = None;
    }

    /// The incidents that no more files can join.
    pub fn complete_incidents(&mut self, now: SystemTime) -> Vec<Incident> {
        self.burst.take_if(|burst| !burst.is_open(now));
        let growing = usize::from(self.burst.is_some());
        self.incidents[..self.incidents.len() - growing].to_vec()
    }

    /// Forgets an incident that has been recorded in the archive.
    pub fn remove(&mut self, id: &str) {
        self.ledger.remove_loss(id);
        self.unsaved.remove(id);
        self.incidents.retain(|incident| incident.id != id);
    }

    /// Saves the unsaved incidents, and forgets those that `howdah accept` has removed from the ledger.
    pub fn synchronize(&mut self) {
        let Some(newest) = self.incidents.last().map(|incident| incident.id.clone()) else { return };
        for incident in &self.incidents {
            if self.unsaved.contains(&incident.id) && self.ledger.save_loss(incident) {
                self.unsaved.remove(&incident.id);
            }
        }
        let Some(saved) = self.ledger.losses() else { return };
        let is_open = |id: &String| self.unsaved.contains(id) || saved.iter().any(|incident| incident.id == *id);
        self.incidents.retain(|incident| is_open(&incident.id));
        if !is_open(&newest) {
            self.burst = None;
        }
    }

    /// The id depends only on how the burst began, so it stays the same while more files join.
    fn incident_of(&self, burst: &Burst) -> Incident {
        let began_at = DateTime::<Utc>::from(burst.began_at);
        let place = match &self.host {
            Some(host) => format!("{} on {host}", self.source),
            None => self.source.clone(),
        };
        let occurrence = format!("{}\n{}\n{}", self.source, began_at.to_rfc3339(), burst.first_paths[0]);
        let subject = self.host.as_ref().unwrap_or(&self.source);
        Incident::new(Kind::LostLogs, subject, occurrence, burst.summary(&place), began_at)
    }
}

impl Burst {
    fn new(now: SystemTime) -> Self {
        Self { began_at: now, last_at: now, files: 0, unheld_files: 0, missing_len: 0, first_paths: Vec::new() }
    }

    fn is_open(&self, now: SystemTime) -> bool {
        let is_within = |start, span| now.duration_since(start).is_ok_and(|elapsed| elapsed < span);
        is_within(self.last_at, BURST_ENDS_AFTER) && is_within(self.began_at, LONGEST_BURST)
    }

    fn extend(&mut self, files: Vec<LostFile>, now: SystemTime) {
        self.last_at = now;
        for file in files {
            self.files += 1;
            self.unheld_files += usize::from(file.was_unheld);
            self.missing_len += file.missing_len;
            if self.first_paths.len() < NAMED_FILES {
                self.first_paths.push(file.path);
            }
        }
    }

    fn summary(&self, place: &str) -> String {
        let files = if self.files == 1 { "1 file".to_owned() } else { format!("{} files", self.files) };
        let mut summary = format!("{files} of {place} vanished");
        if self.missing_len > 0 {
            write!(summary, " with at least {} not shipped", ByteSize(self.missing_len)).ok();
        }
        write!(summary, ": {}", self.first_paths.join(", ")).ok();
        if self.files > self.first_paths.len() {
            write!(summary, " and {} more", self.files - self.first_paths.len()).ok();
        }
        if self.unheld_files > 0 {
            let unheld = self.unheld_files;
            write!(summary, ". The limit on open files left no room for {unheld}, whose last lines may be lost").ok();
        }
        summary
    }
}

#[cfg(test)]
mod tests {
    use clock::Clock;

    use super::*;

    /// Loses one file at each of these times, in seconds, and returns how many files each incident has.
    fn files_per_incident(times: impl IntoIterator<Item = u64>) -> Vec<usize> {
        let dir = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(dir.path(), "route", "test", Clock::manual(DateTime::UNIX_EPOCH)).unwrap();
        let mut losses = Losses::new("source".into(), Arc::new(ledger));
        let mut now = SystemTime::UNIX_EPOCH;
        for seconds in times {
            now = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
            losses.add(vec![LostFile { path: seconds.to_string(), missing_len: 1, was_unheld: false }], now);
            assert_eq!(losses.complete_incidents(now).len(), losses.incidents().len() - 1);
        }
        let incidents = losses.complete_incidents(now + BURST_ENDS_AFTER);
        incidents.iter().map(|incident| incident.summary.split(' ').next().unwrap().parse().unwrap()).collect()
    }

    #[test]
    fn a_burst_ends_after_thirty_quiet_seconds_or_after_five_minutes() {
        assert_eq!(files_per_incident([0, 29, 58]), [3]);
        assert_eq!(files_per_incident([0, 29, 59]), [2, 1]);
        assert_eq!(files_per_incident((0..=320).step_by(20)), [15, 2]);
    }
}

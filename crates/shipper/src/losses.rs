//! Files that vanished before they were shipped, as incidents.
//!
//! An incident stays in the ledger until the archive has it, or until the operator accepts it. A mirror that belongs
//! to no cluster has no archive for it, so there only the second happens.

use std::collections::HashSet;
use std::fmt::Write;
use std::time::{Duration, SystemTime};

use bytesize::ByteSize;
use chrono::{DateTime, Utc};
use incidents::{Incident, Kind};

use crate::ledger::Ledger;

/// Files that vanish within this time of each other make one incident.
const BURST_ENDS_AFTER: Duration = Duration::from_secs(30);
const LONGEST_BURST: Duration = Duration::from_mins(5);
const NAMED_FILES: usize = 5;

/// A file that has vanished.
pub(crate) struct LostFile {
    pub path: String,
    /// The bytes that were seen and not shipped.
    pub missing_len: u64,
    /// It could not be held open, so it may have had more that was never seen.
    pub was_unheld: bool,
}

/// The losses of one mirror that are not in the archive.
pub(crate) struct Losses {
    source: String,
    host: Option<String>,
    incidents: Vec<Incident>,
    /// The ids of those that the ledger failed to take. They are offered to it again.
    unsaved: HashSet<String>,
    burst: Option<Burst>,
}

/// The newest incident, while more files may join it.
struct Burst {
    began_at: SystemTime,
    last_at: SystemTime,
    files: usize,
    unheld_files: usize,
    missing_len: u64,
    first_paths: Vec<String>,
}

impl Losses {
    pub fn new(source: String, ledger: &Ledger) -> Self {
        let incidents = ledger.losses().unwrap_or_default();
        Self { source, host: None, incidents, unsaved: HashSet::new(), burst: None }
    }

    pub fn set_host(&mut self, host: &str) {
        self.host = Some(host.to_owned());
    }

    pub fn incidents(&self) -> &[Incident] {
        &self.incidents
    }

    pub fn add(&mut self, files: Vec<LostFile>, ledger: &Ledger, now: SystemTime) {
        if files.is_empty() {
            return;
        }
        self.synchronize(ledger);
        let earlier = self.burst.take().filter(|burst| burst.goes_on(now));
        let is_news = earlier.is_none();
        let mut burst = earlier.unwrap_or_else(|| Burst::new(now));
        burst.extend(files, now);
        let incident = self.incident_of(&burst);
        if is_news {
            tracing::warn!("{incident}");
        }
        if !ledger.save_loss(&incident) {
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
        self.burst.take_if(|burst| !burst.goes_on(now));
        let growing = usize::from(self.burst.is_some());
        self.incidents[..self.incidents.len() - growing].to_vec()
    }

    /// Forgets an incident that the archive has taken.
    pub fn remove(&mut self, id: &str, ledger: &Ledger) {
        ledger.remove_loss(id);
        self.unsaved.remove(id);
        self.incidents.retain(|incident| incident.id != id);
    }

    /// Saves what is unsaved, and forgets what `howdah accept` has taken out of the ledger.
    pub fn synchronize(&mut self, ledger: &Ledger) {
        let Some(newest) = self.incidents.last().map(|incident| incident.id.clone()) else { return };
        for incident in &self.incidents {
            if self.unsaved.contains(&incident.id) && ledger.save_loss(incident) {
                self.unsaved.remove(&incident.id);
            }
        }
        let Some(saved) = ledger.losses() else { return };
        let is_open = |id: &String| self.unsaved.contains(id) || saved.iter().any(|incident| incident.id == *id);
        self.incidents.retain(|incident| is_open(&incident.id));
        if !is_open(&newest) {
            self.burst = None;
        }
    }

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

    fn goes_on(&self, now: SystemTime) -> bool {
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

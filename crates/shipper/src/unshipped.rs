//! The files with bytes that were seen and are not archived yet, followed from one listing to the next.
//!
//! A file that leaves its source while it is among these is a loss. The ledger keeps them, so that this also holds
//! across a restart. Nothing here does I/O.

use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use crate::layout::{IN_PROGRESS, Task, Unit, split};
use crate::records::Records;
use crate::rotation::may_start_a_key;
use crate::source::{Entry, FileId, Listing, Stamp};

/// Tells a file from all others. An id alone does not: a local file system gives it to the next file, and two name
/// services behind a router count alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct FileKey {
    /// A hash of the name of the file's unit.
    pub unit: u64,
    pub id: FileId,
}

/// A file that would be a loss if it vanished now.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Pending {
    pub path: String,
    /// Where it goes. The key of a rotating file depends on its content, so it has none here.
    pub key: Option<String>,
    /// As it was last listed.
    pub stamp: Stamp,
    /// The greatest length that it was seen to have. An open file of HDFS is longer than it is listed.
    pub len: u64,
    pub hold: Hold,
    /// How much of it was archived at the last listing.
    pub archived_len: u64,
}

/// Whether the source held a file open at the last listing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hold {
    Held,
    /// There was no room. Its last lines may be written and deleted unseen, so it is pending even when archived.
    Refused,
    NotAsked,
}

/// One listing of the source, and the plan that was made of it.
pub(crate) struct Sighting<'a> {
    /// Its entries have moved to `units`.
    pub listing: &'a Listing,
    pub units: &'a [Unit],
    /// The names of the units whose transfers are under way, and may yet succeed.
    pub busy: &'a HashSet<String>,
    /// Rotations from before this time are not shipped.
    pub mirrored_since: SystemTime,
}

#[derive(Default)]
pub(crate) struct Unshipped {
    files: HashMap<FileKey, Pending>,
    /// The files whose rows in the ledger are out of date.
    changed: HashSet<FileKey>,
}

impl FileKey {
    fn new(unit: &str, id: FileId) -> Self {
        Self { unit: hash(unit), id }
    }
}

impl Pending {
    fn new(entry: &Entry, key: Option<&str>, hold: Hold) -> Self {
        Self {
            path: entry.path.clone(),
            key: key.map(str::to_owned),
            stamp: entry.stamp,
            len: entry.stamp.len,
            hold,
            archived_len: 0,
        }
    }

    /// The keys under which its bytes may be archived. Another shipper may have given a live log its final name.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let key = self.key.as_deref();
        key.into_iter().chain(key.and_then(|key| key.strip_suffix(IN_PROGRESS)))
    }

    /// How many of its bytes the destination lacks.
    pub fn missing_len(&self, records: &Records) -> u64 {
        self.len.saturating_sub(self.archived_len_in(records))
    }

    fn archived_len_in(&self, records: &Records) -> u64 {
        match self.key {
            Some(_) => self.keys().map(|key| records.archived_len(key, self.stamp.id)).max().unwrap_or(0),
            None => records.archived_len_of_rotation(&self.path, self.stamp),
        }
    }
}

impl Unshipped {
    /// From the rows of a ledger.
    pub fn new(files: HashMap<FileKey, Pending>) -> Self {
        Self { files, changed: HashSet::new() }
    }

    /// Takes in a listing. Returns the files that have vanished with missing bytes, which stay until [`Self::remove`].
    pub fn update(&mut self, sighting: &Sighting, records: &Records) -> Vec<(FileKey, Pending)> {
        let Sighting { listing, units, .. } = sighting;
        let mut refused = HashSet::new();
        for entry in &listing.unheld {
            let file = FileKey::new(split(&entry.path).0, entry.stamp.id);
            refused.insert(file);
            if !self.files.contains_key(&file) {
                self.set(file, Pending::new(entry, None, Hold::Refused));
            }
        }

        let mut present = HashSet::new();
        let mut cut_short = HashSet::new();
        for unit in *units {
            for (entry, key, is_due) in files_of(unit, records, sighting.mirrored_since) {
                let file = FileKey::new(&unit.name, entry.stamp.id);
                let before = self.files.get(&file);
                if before.is_none() && !is_due {
                    continue;
                }
                let is_shorter = before.is_some_and(|before| entry.stamp.len < before.stamp.len);
                if is_shorter && before.is_some_and(|before| before.missing_len(records) > 0 && !has_copy(before, unit))
                {
                    cut_short.insert(file);
                    continue;
                }
                let hold = match (refused.contains(&file), listing.held.contains(&file.id)) {
                    (true, _) => Hold::Refused,
                    (false, true) => Hold::Held,
                    (false, false) => Hold::NotAsked,
                };
                let seen_len = before.filter(|_| !is_shorter).map_or(0, |before| before.len);
                let mut pending = Pending::new(entry, key, hold);
                pending.len = pending.len.max(seen_len);
                pending.archived_len = pending.archived_len_in(records);
                if hold == Hold::Refused || (is_due && pending.len > pending.archived_len) {
                    self.set(file, pending);
                    present.insert(file);
                } else {
                    self.remove(file);
                }
            }
        }
        self.vanished(sighting, records, &present, &cut_short)
    }

    /// Notes the true length of a file that a transfer has opened.
    pub fn note_opened(&mut self, unit: &str, entry: &Entry, key: &str, len: u64) {
        self.set(FileKey::new(unit, entry.stamp.id), Pending { len, ..Pending::new(entry, Some(key), Hold::NotAsked) });
    }

    /// Brings every row up to date for the next run, and forgets the files that were shipped since the last listing.
    pub fn close(&mut self, records: &Records) {
        self.changed.extend(self.files.keys());
        self.files.retain(|_, pending| pending.missing_len(records) > 0);
    }

    pub fn remove(&mut self, file: FileKey) {
        if self.files.remove(&file).is_some() {
            self.changed.insert(file);
        }
    }

    /// The rows to write since the last call, with `None` for those to delete.
    pub fn take_changes(&mut self) -> Vec<(FileKey, Option<Pending>)> {
        let changed = std::mem::take(&mut self.changed);
        changed.into_iter().map(|file| (file, self.files.get(&file).cloned())).collect()
    }

    fn set(&mut self, file: FileKey, pending: Pending) {
        // Thousands of rotating files grow in every cycle. The row of one need not follow while it shows that bytes
        // are missing, which is until the next transfer.
        let is_same_row = |before: &Pending| match pending.key {
            Some(_) => *before == pending,
            None => {
                before.path == pending.path
                    && before.archived_len == pending.archived_len
                    && (before.archived_len < before.len && before.len <= pending.len || before.len == pending.len)
            }
        };
        if !self.files.get(&file).is_some_and(is_same_row) {
            self.changed.insert(file);
        }
        self.files.insert(file, pending);
    }

    fn vanished(
        &mut self,
        sighting: &Sighting,
        records: &Records,
        present: &HashSet<FileKey>,
        cut_short: &HashSet<FileKey>,
    ) -> Vec<(FileKey, Pending)> {
        let busy: HashSet<u64> = sighting.busy.iter().map(|unit| hash(unit)).collect();
        let is_hidden = |path: &str| sighting.listing.problems.iter().any(|(above, _)| lies_within(path, above));
        let mut absent: Vec<(FileKey, Pending)> = (self.files.iter())
            .filter(|(file, pending)| {
                !present.contains(file) && !busy.contains(&file.unit) && !is_hidden(&pending.path)
            })
            .map(|(file, pending)| (*file, pending.clone()))
            .collect();
        if absent.is_empty() {
            return absent;
        }
        let jobs = sighting.units.iter().flat_map(Unit::jobs);
        let by_path: HashMap<&str, Stamp> = jobs.map(|job| (job.entry.path.as_str(), job.entry.stamp)).collect();
        absent.retain(|(file, pending)| {
            let has_moved = pending.hold == Hold::Held && sighting.listing.held.contains(&file.id);
            let lives_on = !cut_short.contains(file) && (has_moved || has_successor(pending, &by_path));
            let is_lost = !lives_on && (pending.hold == Hold::Refused || pending.missing_len(records) > 0);
            if !is_lost {
                self.remove(*file);
            }
            is_lost
        });
        absent.sort_by(|(_, a), (_, b)| a.path.cmp(&b.path));
        absent
    }
}

/// Each file of a unit, with its key and whether it may have bytes to ship.
fn files_of<'a>(
    unit: &'a Unit,
    records: &Records,
    mirrored_since: SystemTime,
) -> Vec<(&'a Entry, Option<&'a str>, bool)> {
    let mut files = Vec::new();
    for task in &unit.tasks {
        match task {
            Task::Ship(job) => files.push((&job.entry, Some(job.key.as_str()), !records.is_done(task))),
            Task::Rotate(entries) => {
                let unsettled: HashSet<FileId> =
                    records.unsettled(entries).iter().map(|entry| entry.stamp.id).collect();
                let is_due =
                    |entry: &Entry| unsettled.contains(&entry.stamp.id) && may_start_a_key(entry, mirrored_since);
                files.extend(entries.iter().map(|entry| (entry, None, is_due(entry))));
            }
            Task::Retire { .. } => {}
        }
    }
    files
}

/// Whether a file that was cut short was copied first, as copy-truncate does. The copy is then shipped in its place.
fn has_copy(pending: &Pending, unit: &Unit) -> bool {
    let is_copy = |entry: &Entry| {
        entry.stamp.id != pending.stamp.id
            && entry.path.starts_with(&pending.path)
            && entry.stamp.changed_ns >= pending.stamp.changed_ns
    };
    unit.tasks.iter().any(|task| matches!(task, Task::Rotate(entries) if entries.iter().any(is_copy)))
}

/// Whether a newer file that is no shorter has taken this one's name or its final name. On S3 that is how a file
/// grows, and how it is renamed.
fn has_successor(pending: &Pending, by_path: &HashMap<&str, Stamp>) -> bool {
    let names = [Some(pending.path.as_str()), pending.path.strip_suffix(IN_PROGRESS)];
    let mut successors = names.into_iter().flatten().filter_map(|name| by_path.get(name));
    successors.any(|stamp| stamp.changed_ns >= pending.stamp.changed_ns && stamp.len >= pending.len)
}

fn lies_within(path: &str, above: &str) -> bool {
    above.is_empty() || path.strip_prefix(above).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn hash(unit: &str) -> u64 {
    crc_fast::crc64_nvme(unit.as_bytes())
}

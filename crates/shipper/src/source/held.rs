//! The `--logs` files that a process holds open.
//!
//! These logs are shipped minutes apart, and a rotation or YARN may delete one in between. Linux keeps the bytes of
//! a deleted file while it is open, so a source holds its files, and lists them even after their names are gone.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use clock::Clock;
use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::glob::{absolute, stat_by_mtime};
use super::listing::Listing;
use super::local::{file_id, open_listed};
use crate::file::{Entry, EntryKind, FileId, FileStat};

/// A tenth of the limit on open files, within these bounds, is left for transfers, ledgers and connections.
const MIN_RESERVE: u64 = 192;
const MAX_RESERVE: u64 = 8192;
/// Nobody writes to an old rotation, so it is held only while it is this young or not yet archived.
const HOLD_ROTATIONS_FOR: Duration = Duration::from_hours(1);
/// A daemon may go on writing to a renamed or deleted log until it is told to reopen.
const LAST_WRITES_WITHIN: Duration = Duration::from_mins(1);

/// What the mirrors of one process share: the limit on open files, and the files of mirrors that have ended. The next
/// mirror takes those over, so that a reload loses no deleted file.
#[derive(Clone, Default)]
pub struct OpenFiles {
    /// Has one permit for each file that may be held. It is created at the first use, which also raises the limit.
    slots: Arc<OnceLock<Arc<Semaphore>>>,
    left_behind: Arc<Mutex<HashMap<FileId, HeldFile>>>,
}

/// The files that one source holds open.
pub(super) struct HeldFiles {
    process: OpenFiles,
    clock: Clock,
    by_id: HashMap<FileId, HeldFile>,
    /// New files for which there was no room. The next listing reports them, even if they are gone by then.
    without_room: Vec<Entry>,
    has_ended: bool,
}

struct HeldFile {
    file: Arc<File>,
    /// The last path at which the file was seen.
    path: String,
    /// The file as it was when all of it was last known to be archived.
    archived: Option<FileStat>,
    /// When a listing first lacked the file.
    unlinked_at: Option<Instant>,
    _slot: OwnedSemaphorePermit,
}

impl OpenFiles {
    #[cfg(test)]
    pub(crate) fn with_room_for(files: usize) -> Self {
        Self { slots: Arc::new(Arc::new(Semaphore::new(files)).into()), ..Self::default() }
    }

    fn slots(&self) -> &Arc<Semaphore> {
        self.slots.get_or_init(|| Arc::new(Semaphore::new(room_within(raise_limit()))))
    }
}

impl HeldFiles {
    pub fn new(process: &OpenFiles, clock: Clock) -> Self {
        Self { process: process.clone(), clock, by_id: HashMap::new(), without_room: Vec::new(), has_ended: false }
    }

    pub fn file(&self, id: FileId) -> Option<Arc<File>> {
        self.by_id.get(&id).map(|held| held.file.clone())
    }

    pub fn mark_archived(&mut self, stat: FileStat) {
        if let Some(held) = self.by_id.get_mut(&stat.id) {
            held.archived = Some(stat);
        }
    }

    /// Holds a file that was listed or has just appeared, if there is room.
    pub fn hold(&mut self, entry: &Entry) {
        if let Some(held) = self.by_id.get_mut(&entry.stat.id) {
            held.path.clone_from(&entry.path);
            held.unlinked_at = None;
            return;
        }
        if is_old_rotation(entry, self.clock.now().into()) {
            return;
        }
        let Ok(slot) = self.process.slots().clone().try_acquire_owned() else {
            return self.without_room.push(entry.clone());
        };
        match open_listed(&absolute(&entry.path), entry.stat.id) {
            Ok(file) => {
                let path = entry.path.clone();
                let held = HeldFile { file: Arc::new(file), path, archived: None, unlinked_at: None, _slot: slot };
                self.by_id.insert(entry.stat.id, held);
            }
            Err(cause) if matches!(Errno::from_io_error(&cause), Some(Errno::MFILE | Errno::NFILE)) => {
                self.without_room.push(entry.clone());
            }
            // The transfer meets the same error, and reports it.
            Err(_) => {}
        }
    }

    /// Holds the files of `listing`, and adds to it the held files that have lost their names.
    pub fn reconcile(&mut self, listing: &mut Listing) {
        if self.has_ended {
            return;
        }
        let now = self.clock.now().into();
        let listed: HashSet<FileId> = listing.entries.iter().map(|entry| entry.stat.id).collect();
        self.take_over(&listed);
        for entry in listing.entries.iter().filter(|entry| is_old_rotation(entry, now)) {
            if self.by_id.get(&entry.stat.id).is_some_and(|held| held.archived == Some(entry.stat)) {
                self.by_id.remove(&entry.stat.id);
            }
        }
        let unlinked = self.unlinked(&listed, now);

        // If there is no room for all, those that were written last are the likeliest to be written again.
        listing.entries.sort_by_key(|entry| Reverse(entry.stat.changed_ns));
        listing.entries.iter().for_each(|entry| self.hold(entry));
        listing.entries.extend(unlinked);
        listing.held = self.by_id.keys().copied().collect();

        let mut reported = HashSet::new();
        listing.unheld = std::mem::take(&mut self.without_room);
        listing.unheld.retain(|entry| {
            let is_held_now = self.by_id.get(&entry.stat.id).is_some_and(|held| held.path == entry.path);
            !is_held_now && reported.insert((entry.stat.id, entry.path.clone()))
        });
    }

    /// Leaves the files to the process's next mirror.
    pub fn hand_over(&mut self) {
        self.has_ended = true;
        self.process.left_behind.lock().extend(self.by_id.drain());
    }

    /// Takes over the files of mirrors that have ended. A file that still has its name is taken only if this source
    /// lists it, since the patterns may have changed.
    fn take_over(&mut self, listed: &HashSet<FileId>) {
        for (id, held) in self.process.left_behind.lock().drain() {
            let has_its_name = || absolute(&held.path).metadata().is_ok_and(|named| file_id(&named) == id);
            if listed.contains(&id) || !has_its_name() {
                self.by_id.insert(id, HeldFile { archived: None, ..held });
            }
        }
    }

    /// Returns entries for the held files that are not `listed`. A file that is archived is closed instead, once nobody
    /// writes to it any more or its slot is needed.
    fn unlinked(&mut self, listed: &HashSet<FileId>, now: SystemTime) -> Vec<Entry> {
        let newcomers = listed.iter().filter(|id| !self.by_id.contains_key(id)).count();
        let is_room_short = self.process.slots().available_permits() < newcomers + self.by_id.len() / 4;
        let mut unlinked = Vec::new();
        self.by_id.retain(|id, held| {
            if listed.contains(id) {
                return true;
            }
            let Ok(metadata) = held.file.metadata() else { return false };
            let stat = stat_by_mtime(&metadata);
            let unlinked_for = held.unlinked_at.get_or_insert_with(Instant::now).elapsed();
            let is_quiet = unlinked_for > LAST_WRITES_WITHIN && !is_written_within(stat, LAST_WRITES_WITHIN, now);
            if held.archived == Some(stat) && (is_quiet || is_room_short) {
                return false;
            }
            unlinked.push(Entry { path: held.path.clone(), stat, kind: EntryKind::Unlinked });
            true
        });
        unlinked
    }
}

/// Raises the soft limit on open files, which is usually 1,024, to the hard one. Returns the limit that holds then.
fn raise_limit() -> u64 {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).ok();
    getrlimit(Resource::Nofile).current.unwrap_or(u32::MAX.into())
}

/// How many logs a process with this limit on open files may hold.
fn room_within(limit: u64) -> usize {
    limit.saturating_sub((limit / 10).clamp(MIN_RESERVE, MAX_RESERVE)) as usize
}

fn is_old_rotation(entry: &Entry, now: SystemTime) -> bool {
    entry.kind == EntryKind::Rotated && !is_written_within(entry.stat, HOLD_ROTATIONS_FOR, now)
}

/// A modification time in the future counts as recent.
fn is_written_within(stat: FileStat, span: Duration, now: SystemTime) -> bool {
    now.duration_since(stat.changed()).map_or(true, |age| age < span)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_but_a_reserve_of_the_limit_is_used() {
        assert_eq!([100, 1024, 20_000, 524_288].map(room_within), [0, 832, 18_000, 516_096]);
    }

    /// Writes a log, and returns its entry and a clock that stands at the time of the write.
    fn log_in(dir: &std::path::Path, kind: EntryKind) -> (Entry, Clock) {
        let path = dir.join("a.log");
        std::fs::write(&path, "line").unwrap();
        let stat = stat_by_mtime(&path.metadata().unwrap());
        (Entry { path: path.to_str().unwrap()[1..].to_owned(), stat, kind }, Clock::manual(stat.changed().into()))
    }

    fn reconciled(held: &mut HeldFiles, entries: &[Entry]) -> Listing {
        let mut listing = Listing { entries: entries.to_vec(), ..Listing::default() };
        held.reconcile(&mut listing);
        listing
    }

    #[tokio::test(start_paused = true)]
    async fn a_deleted_file_is_held_until_it_is_archived_and_has_been_quiet_for_a_minute() {
        for (is_archived, seconds, is_still_held) in [(true, 60, true), (true, 61, false), (false, 3600, true)] {
            let dir = tempfile::tempdir().unwrap();
            let (entry, clock) = log_in(dir.path(), EntryKind::Requested);
            let mut held = HeldFiles::new(&OpenFiles::with_room_for(9), clock.clone());
            held.hold(&entry);
            std::fs::remove_file(absolute(&entry.path)).unwrap();
            assert_eq!(reconciled(&mut held, &[]).entries[0].kind, EntryKind::Unlinked);
            if is_archived {
                held.mark_archived(entry.stat);
            }
            clock.advance(Duration::from_secs(seconds));
            tokio::time::advance(Duration::from_secs(seconds)).await;
            assert_eq!(reconciled(&mut held, &[]).held.contains(&entry.stat.id), is_still_held, "{seconds}");
        }
    }

    #[test]
    fn an_archived_rotation_is_held_for_an_hour() {
        let dir = tempfile::tempdir().unwrap();
        let (entry, clock) = log_in(dir.path(), EntryKind::Rotated);
        let mut held = HeldFiles::new(&OpenFiles::with_room_for(9), clock.clone());
        held.hold(&entry);
        held.mark_archived(entry.stat);
        let entries = [entry];
        clock.advance(Duration::from_mins(59));
        assert_eq!(reconciled(&mut held, &entries).held.len(), 1);
        clock.advance(Duration::from_mins(1));
        assert!(reconciled(&mut held, &entries).held.is_empty());
    }
}

//! The `--logs` files that a process holds open.
//!
//! These logs are shipped minutes apart, and a rotation or YARN may delete one in between. Linux keeps the bytes of
//! a deleted file while it is open, so a source holds its files, and lists them even after their names are gone.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::glob::{absolute, stamp};
use super::local::{file_id, open_listed};
use super::{Entry, FileId, Listing, Stamp, Standing};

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
    /// One permit for each file that may be held. It is made at the first use.
    slots: Arc<OnceLock<Arc<Semaphore>>>,
    left_behind: Arc<Mutex<HashMap<FileId, Held>>>,
}

/// The files of one source.
pub(super) struct HeldFiles {
    process: OpenFiles,
    by_id: HashMap<FileId, Held>,
    /// New files for which there was no room. The next listing reports them, even if they are gone by then.
    refused: Vec<Entry>,
    has_ended: bool,
}

struct Held {
    file: Arc<File>,
    /// The last name that it was seen under.
    path: String,
    /// The file as it was when all of it was last known to be archived.
    archived: Option<Stamp>,
    departed_at: Option<Instant>,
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

    fn left_behind(&self) -> MutexGuard<'_, HashMap<FileId, Held>> {
        self.left_behind.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl HeldFiles {
    pub fn new(process: &OpenFiles) -> Self {
        Self { process: process.clone(), by_id: HashMap::new(), refused: Vec::new(), has_ended: false }
    }

    pub fn file(&self, id: FileId) -> Option<Arc<File>> {
        self.by_id.get(&id).map(|held| held.file.clone())
    }

    pub fn is_archived(&mut self, stamp: Stamp) {
        if let Some(held) = self.by_id.get_mut(&stamp.id) {
            held.archived = Some(stamp);
        }
    }

    /// Holds a file that was listed or has just appeared, if there is room.
    pub fn hold(&mut self, entry: &Entry) {
        if let Some(held) = self.by_id.get_mut(&entry.stamp.id) {
            held.path.clone_from(&entry.path);
            held.departed_at = None;
            return;
        }
        if is_old_rotation(entry) {
            return;
        }
        let Ok(slot) = self.process.slots().clone().try_acquire_owned() else {
            return self.refused.push(entry.clone());
        };
        match open_listed(&absolute(&entry.path), entry.stamp.id) {
            Ok(file) => {
                let path = entry.path.clone();
                let held = Held { file: Arc::new(file), path, archived: None, departed_at: None, _slot: slot };
                self.by_id.insert(entry.stamp.id, held);
            }
            Err(cause) if matches!(Errno::from_io_error(&cause), Some(Errno::MFILE | Errno::NFILE)) => {
                self.refused.push(entry.clone());
            }
            // The transfer meets the same error, and reports it.
            Err(_) => {}
        }
    }

    /// Holds the files of `listing`, and adds to it the held files that have lost their names.
    pub fn complete(&mut self, listing: &mut Listing) {
        if self.has_ended {
            return;
        }
        let listed: HashSet<FileId> = listing.entries.iter().map(|entry| entry.stamp.id).collect();
        self.take_over(&listed);
        for entry in listing.entries.iter().filter(|entry| is_old_rotation(entry)) {
            if self.by_id.get(&entry.stamp.id).is_some_and(|held| held.archived == Some(entry.stamp)) {
                self.by_id.remove(&entry.stamp.id);
            }
        }
        let departed = self.departed(&listed);

        // If there is no room for all, those that were written last are the likeliest to be written again.
        listing.entries.sort_by_key(|entry| Reverse(entry.stamp.changed_ns));
        listing.entries.iter().for_each(|entry| self.hold(entry));
        listing.entries.extend(departed);
        listing.held = self.by_id.keys().copied().collect();

        let mut reported = HashSet::new();
        listing.unheld = std::mem::take(&mut self.refused);
        listing.unheld.retain(|entry| {
            let is_held_now = self.by_id.get(&entry.stamp.id).is_some_and(|held| held.path == entry.path);
            !is_held_now && reported.insert((entry.stamp.id, entry.path.clone()))
        });
    }

    /// Leaves the files to the process's next mirror.
    pub fn end(&mut self) {
        self.has_ended = true;
        self.process.left_behind().extend(self.by_id.drain());
    }

    /// A file that still has its name is taken over only if this source lists it.
    fn take_over(&mut self, listed: &HashSet<FileId>) {
        for (id, held) in self.process.left_behind().drain() {
            let has_its_name = || absolute(&held.path).metadata().is_ok_and(|named| file_id(&named) == id);
            if listed.contains(&id) || !has_its_name() {
                self.by_id.insert(id, Held { archived: None, ..held });
            }
        }
    }

    /// The held files that are not `listed`. Lets go of those that are archived and that nobody writes to any more.
    fn departed(&mut self, listed: &HashSet<FileId>) -> Vec<Entry> {
        let newcomers = listed.iter().filter(|id| !self.by_id.contains_key(id)).count();
        let is_room_short = self.process.slots().available_permits() < newcomers + self.by_id.len() / 4;
        let mut departed = Vec::new();
        self.by_id.retain(|id, held| {
            if listed.contains(id) {
                return true;
            }
            let Ok(metadata) = held.file.metadata() else { return false };
            let stamp = stamp(&metadata);
            let departed_for = held.departed_at.get_or_insert_with(Instant::now).elapsed();
            let is_at_rest = departed_for > LAST_WRITES_WITHIN && !is_written_within(stamp, LAST_WRITES_WITHIN);
            if held.archived == Some(stamp) && (is_at_rest || is_room_short) {
                return false;
            }
            departed.push(Entry { path: held.path.clone(), stamp, standing: Standing::Departed });
            true
        });
        departed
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

fn is_old_rotation(entry: &Entry) -> bool {
    entry.standing == Standing::Rotated && !is_written_within(entry.stamp, HOLD_ROTATIONS_FOR)
}

fn is_written_within(stamp: Stamp, span: Duration) -> bool {
    stamp.changed().elapsed().map_or(true, |age| age < span)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_but_a_reserve_of_the_limit_is_used() {
        assert_eq!([100, 1024, 20_000, 524_288].map(room_within), [0, 832, 18_000, 516_096]);
    }
}

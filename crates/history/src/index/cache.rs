//! The indexes that are at hand: recent ones in memory, and more on local disk. Any of them may be lost.

use std::io::{BufWriter, Read, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, io};

use archive::{ErrorKind, Location, Storage, disk};
use tempfile::NamedTempFile;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::index::Index;
use crate::log::Log;
use crate::{Application, Error};

const MAX_HELD: usize = 200;
const MAX_DISK: u64 = 2_000_000_000;
const PARALLEL_PASSES: usize = 2;
const EXTENSION: &str = "index";
/// A smaller log is read again sooner than its index is written.
const WORTH_SAVING_LEN: u64 = 16 * 1024;

pub(crate) struct Indexes {
    dir: Option<PathBuf>,
    memory: usize,
    /// The last one was used last.
    slots: Mutex<Vec<Arc<Slot>>>,
    passes: Semaphore,
}

#[derive(Default)]
struct Slot {
    name: String,
    held: tokio::sync::Mutex<Held>,
    size: AtomicUsize,
}

#[derive(Default)]
struct Held {
    index: Option<Arc<Index>>,
    /// How long the log was when its index was last saved.
    saved_len: u64,
}

/// An application as its log was a moment ago.
#[derive(Clone)]
pub struct LoadedApplication {
    index: Arc<Index>,
    pub(crate) log: Log,
}

impl Indexes {
    pub fn new(dir: Option<PathBuf>, memory: usize) -> Self {
        Self { dir, memory, slots: Mutex::default(), passes: Semaphore::new(PARALLEL_PASSES) }
    }

    pub async fn open(&self, storage: &Arc<dyn Storage>, known: &Log) -> Result<LoadedApplication, Error> {
        let slot = self.slot(cache_name(&storage.location().join(&known.name)));
        let mut held = slot.held.lock().await;
        let opened = match self.catch_up(&slot, &mut held, storage, known).await {
            // Its writer has renamed it meanwhile.
            Err(Error::Storage(error)) if error.kind == ErrorKind::NotFound => {
                self.catch_up(&slot, &mut held, storage, known).await
            }
            opened => opened,
        };
        self.evict();
        opened
    }

    async fn catch_up(
        &self,
        slot: &Arc<Slot>,
        held: &mut Held,
        storage: &Arc<dyn Storage>,
        known: &Log,
    ) -> Result<LoadedApplication, Error> {
        let log = known.look_again(&**storage).await?;
        if let Some(index) = held.index.clone().filter(|index| index.is_current(&log)) {
            return Ok(LoadedApplication { index, log });
        }
        let _turn = self.passes.acquire().await;
        let file = self.dir.as_ref().map(|dir| dir.join(&slot.name).with_extension(EXTENSION));
        let (index, storage, read, stored) = (held.index.take(), storage.clone(), log.clone(), file.clone());
        let pass = spawn_blocking(move || {
            let mut index = index.or_else(|| load(&stored?).map(Arc::new)).unwrap_or_default();
            let outcome = (!index.is_current(&read)).then(|| Arc::make_mut(&mut index).catch_up(&storage, &read));
            (postcard::experimental::serialized_size(&*index).unwrap_or(0), index, outcome)
        });
        let (size, index, outcome) = pass.await?;
        slot.size.store(size, Ordering::Relaxed);
        held.index = Some(index.clone());
        let has_read = outcome.transpose()?.is_some();
        // A growing log is saved each time that it has grown by a quarter.
        let is_due =
            log.len() >= WORTH_SAVING_LEN && (!log.is_open || log.len().abs_diff(held.saved_len) > held.saved_len / 4);
        if !has_read || is_due {
            held.saved_len = log.len();
        }
        if let Some(file) = file.filter(|_| has_read && is_due) {
            let index = index.clone();
            spawn_blocking(move || {
                save(&index, &file).unwrap_or_else(|cause| tracing::debug!("cannot keep {}: {cause}", file.display()));
            });
        }
        Ok(LoadedApplication { index, log })
    }

    fn slot(&self, name: String) -> Arc<Slot> {
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        let known = slots.iter().position(|slot| slot.name == name).map(|at| slots.remove(at));
        let slot = known.unwrap_or_else(|| Arc::new(Slot { name, ..Slot::default() }));
        slots.push(slot.clone());
        slot
    }

    /// One that is in use stays, whatever its size.
    fn evict(&self) {
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        let size_of = |slot: &Arc<Slot>| slot.size.load(Ordering::Relaxed).max(self.memory / MAX_HELD);
        let mut size: usize = slots.iter().map(size_of).sum();
        slots.retain(|slot| {
            let goes = size > self.memory && Arc::strong_count(slot) == 1;
            size = size.saturating_sub(if goes { size_of(slot) } else { 0 });
            !goes
        });
    }
}

impl LoadedApplication {
    /// What could not be read of the log, in sentences. The torn end of an open log is none of it.
    pub fn warnings(&self) -> Vec<String> {
        let gap = self.log.gap.map(|part| format!("Part {part} of the log is missing."));
        let torn = (self.is_torn && !self.log.is_open).then(|| "The log ends in the middle of an event.".to_owned());
        gap.into_iter().chain(self.index.application.warnings()).chain(torn).collect()
    }
}

impl Deref for LoadedApplication {
    type Target = Application;

    fn deref(&self) -> &Application {
        &self.index.application
    }
}

pub(crate) fn cache_name(location: &Location) -> String {
    format!("{:016x}", crc_fast::crc64_nvme(location.to_string().as_bytes()))
}

/// The checksum makes any damage an error.
pub(crate) fn packer<W: Write>(to: W) -> io::Result<zstd::Encoder<'static, W>> {
    let mut packer = zstd::Encoder::new(to, 1)?;
    packer.include_checksum(true)?;
    Ok(packer)
}

fn load(file: &Path) -> Option<Index> {
    let mut bytes = Vec::new();
    zstd::Decoder::new(fs::File::open(file).ok()?).ok()?.read_to_end(&mut bytes).ok()?;
    postcard::from_bytes(&bytes).ok()
}

fn save(index: &Index, file: &Path) -> io::Result<()> {
    let dir = file.parent().unwrap_or(file);
    disk::create_dir(dir)?;
    let packed = postcard::to_io(index, BufWriter::new(packer(NamedTempFile::with_suffix_in(".index", dir)?)?))
        .map_err(io::Error::other)?;
    packed.into_inner()?.finish()?.persist(file)?;

    let entries =
        fs::read_dir(dir)?.flatten().filter(|entry| entry.path().extension().is_some_and(|end| end == EXTENSION));
    let mut files: Vec<_> = entries.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
    files.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
    let mut len = 0;
    for (metadata, path) in files {
        // A floor on each length also bounds their number, and so this listing.
        len += metadata.len().max(MAX_DISK / 2000);
        if len > MAX_DISK && path != file {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

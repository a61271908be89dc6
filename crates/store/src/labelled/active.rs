//! The labelled series that are being written, each with a small id under which the head keeps its samples.
//!
//! A sample of a known series costs one hash of its labels as they were sent, and one lookup. A series that has gone
//! silent is forgotten, and lives on only in the table's files.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use samples::Labels;
use samples::remote_write::Metadata;
use series::Name;
use xxhash_rust::xxh3::xxh3_128_with_secret;

use super::flood::describe_flood;

/// A series is forgotten after this long without a sample. Its next sample simply makes it active again.
const SILENCE_MS: i64 = 10 * 60_000;
/// Roughly the bytes that each kind of entry takes beside its text, with the spare room of its collection.
const SPELLING_SIZE: usize = 48;
const SERIES_SIZE: usize = 40;
const TEXT_SIZE: usize = 64;
const METRIC_SIZE: usize = 400;
/// The descriptions of metrics may take this many bytes. Those that come later are not kept.
const MAX_METADATA_BYTES: usize = 4_000_000;

/// Two spellings that differ have the same hash once in 2 to the 128th, and a sender does not know the secret.
pub(super) type LabelHash = [u64; 2];

pub(crate) struct ActiveSeries {
    index: RwLock<Index>,
    secret: [u8; 192],
    metadata: Mutex<(BTreeMap<String, [String; 3]>, usize)>,
    /// The last description of a flood, and the epoch in which it was made.
    flood: Mutex<Option<(u32, Arc<str>)>>,
}

#[derive(Default)]
pub(super) struct Index {
    /// For each spelling of labels, the id of its series and the last epoch in which it came.
    spellings: HashMap<LabelHash, (u32, AtomicU32)>,
    /// The id of each series by its metric and its other labels, in the order of the table's key.
    pub metrics: BTreeMap<Name, BTreeMap<Name, u32>>,
    /// Most metrics of a target have the same other labels, and share that text.
    texts: HashSet<Name>,
    free_ids: Vec<u32>,
    /// All ids are below this.
    pub id_count: u32,
    bytes: usize,
    /// The current epoch, and those before it that are recent or still in use. Each comes with the time when it ended.
    current: Arc<Epoch>,
    ended: VecDeque<(Arc<Epoch>, i64)>,
}

/// The time between two calls of [`ActiveSeries::forget_silent`]. While one is held, its series keep their ids.
#[derive(Default)]
pub(super) struct Epoch(u32);

impl ActiveSeries {
    /// The memory of the series.
    pub fn size(&self) -> usize {
        self.index.read().bytes
    }

    /// The type, the help and the unit of each metric that a sender has described since the start.
    pub fn metadata(&self) -> BTreeMap<String, [String; 3]> {
        self.metadata.lock().0.clone()
    }

    /// Ends an epoch, and forgets the series that have been silent for long. Call this about once a minute. It blocks.
    pub fn forget_silent(&self, now_ms: i64) {
        let mut index = self.index.write();
        let next = Arc::new(Epoch(index.current.0 + 1));
        let ended = std::mem::replace(&mut index.current, next);
        index.ended.push_back((ended, now_ms));
        let is_over = |(epoch, end_ms): &mut (Arc<Epoch>, i64)| {
            Arc::strong_count(epoch) == 1 && (now_ms - *end_ms).abs() >= SILENCE_MS
        };
        let over = std::iter::from_fn(|| index.ended.pop_front_if(is_over)).last();
        if let Some((last_over, _)) = over {
            index.forget_unseen_after(last_over.0);
        }
    }

    pub(super) fn read(&self) -> RwLockReadGuard<'_, Index> {
        self.index.read()
    }

    #[inline]
    pub(super) fn hash(&self, spelling: &[u8]) -> LabelHash {
        let hash = xxh3_128_with_secret(spelling, &self.secret);
        [hash as u64, (hash >> 64) as u64]
    }

    /// Returns the id of a series whose spelling is new, or why there is no room for it within `max_bytes`.
    pub(super) fn add(&self, hash: LabelHash, labels: &Labels, max_bytes: usize) -> Result<u32, Arc<str>> {
        let mut index = self.index.write();
        if index.bytes < max_bytes {
            return Ok(index.add(hash, labels));
        }
        // A flood sends many series, and finding its source once in an epoch is enough.
        let mut flood = self.flood.lock();
        let known = flood.take().filter(|(epoch, _)| *epoch == index.current.0);
        Err(flood.insert(known.unwrap_or_else(|| (index.current.0, describe_flood(&index.metrics).into()))).1.clone())
    }

    pub(super) fn describe(&self, metric: &str, metadata: &Metadata) {
        let texts = metadata.texts();
        let size = |texts: &[String; 3]| METRIC_SIZE + metric.len() + texts.iter().map(String::len).sum::<usize>();
        let (known, bytes) = &mut *self.metadata.lock();
        let new_bytes = *bytes + size(&texts) - known.get(metric).map_or(0, size);
        if new_bytes <= MAX_METADATA_BYTES {
            *bytes = new_bytes;
            known.insert(metric.to_owned(), texts);
        }
    }
}

impl Default for ActiveSeries {
    fn default() -> Self {
        Self { index: RwLock::default(), secret: rand::random(), metadata: Mutex::default(), flood: Mutex::default() }
    }
}

impl Index {
    pub fn epoch(&self) -> Arc<Epoch> {
        self.current.clone()
    }

    /// Looks a spelling up, and notes that its series is active.
    #[inline]
    pub fn id_of(&self, hash: &LabelHash) -> Option<u32> {
        let (id, seen) = self.spellings.get(hash)?;
        seen.store(self.current.0, Ordering::Relaxed);
        Some(*id)
    }

    fn add(&mut self, hash: LabelHash, Labels { metric, json }: &Labels) -> u32 {
        let text = self.texts.get(json).cloned().unwrap_or_else(|| {
            self.bytes += TEXT_SIZE + json.len();
            self.texts.insert(json.clone());
            json.clone()
        });
        let of_metric = self.metrics.entry(metric.clone()).or_insert_with(|| {
            self.bytes += METRIC_SIZE + metric.len();
            BTreeMap::new()
        });
        let id = *of_metric.entry(text).or_insert_with(|| {
            self.bytes += SERIES_SIZE;
            self.free_ids.pop().unwrap_or_else(|| {
                self.id_count += 1;
                self.id_count - 1
            })
        });
        self.bytes += SPELLING_SIZE;
        self.spellings.insert(hash, (id, self.current.0.into()));
        id
    }

    fn forget_unseen_after(&mut self, epoch: u32) {
        let spellings_before = self.spellings.len();
        self.spellings.retain(|_, (_, seen)| *seen.get_mut() > epoch);
        if self.spellings.len() == spellings_before {
            return;
        }
        let mut is_active = vec![false; self.id_count as usize];
        self.spellings.values().for_each(|(id, _)| is_active[*id as usize] = true);
        self.metrics.retain(|_, of_metric| {
            of_metric.retain(|_, id| is_active[*id as usize]);
            !of_metric.is_empty()
        });
        self.texts.retain(|text| Arc::strong_count(text) > 1);
        self.free_ids = (0..self.id_count).rev().filter(|id| !is_active[*id as usize]).collect();
        self.spellings.shrink_to(self.spellings.len() / 4 * 5);
        self.texts.shrink_to(self.texts.len() / 4 * 5);
        let of_metrics =
            self.metrics.iter().map(|(name, series)| METRIC_SIZE + name.len() + series.len() * SERIES_SIZE);
        let of_texts = self.texts.iter().map(|text| TEXT_SIZE + text.len());
        self.bytes = self.spellings.len() * SPELLING_SIZE + of_metrics.chain(of_texts).sum::<usize>();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(active: &ActiveSeries, host: &str, max_bytes: usize) -> Result<u32, Arc<str>> {
        let labels = Labels::from_sorted([("__name__", "up"), ("host", host), ("job", "node")]);
        active.add(active.hash(host.as_bytes()), &labels, max_bytes)
    }

    #[test]
    fn a_silent_series_gives_up_its_id_and_its_memory_once_no_head_has_it() {
        let active = ActiveSeries::default();
        assert_eq!([add(&active, "a", 9999), add(&active, "b", 9999)], [Ok(0), Ok(1)]);
        let (full, in_head) = (active.size(), active.read().epoch());
        assert!(add(&active, "c", full).unwrap_err().contains("the label host"));

        active.forget_silent(0);
        active.read().id_of(&active.hash(b"b"));
        active.forget_silent(SILENCE_MS);
        assert_eq!(active.size(), full);
        drop(in_head);
        active.forget_silent(SILENCE_MS + 1);
        assert_eq!(add(&active, "c", full), Ok(0));
        assert_eq!([b"a", b"b"].map(|host| active.read().id_of(&active.hash(host))), [None, Some(1)]);
    }
}

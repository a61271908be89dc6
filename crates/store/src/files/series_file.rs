//! A file as its table lists it, and its footer.

use std::ops::{Add, Range};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use archive::{ErrorKind, Location, Storage};
use bytes::Bytes;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use series::{Name, REACH_MS, Step};

use tempfile::TempPath;

use super::filter::Span;
use super::row::parquet_schema;
use super::sums::{self, Fault, Footer};
use super::{Filter, Row, foreign};
use crate::Error;
use crate::layout::MERGED;
use crate::table::DataFile;

/// Up to this length one request for all of a file beats several for parts of it.
const READ_WHOLE_LEN: u64 = 1024 * 1024;
const FOOTER_GUESS_LEN: u64 = 256 * 1024;

/// A file of points or roll-ups, in the archive or in the outbox.
pub(crate) struct SeriesFile {
    storage: Arc<dyn Storage>,
    key: String,
    pub listed: DataFile,
    /// The same in the outbox and in the archive.
    pub id: u64,
    pub weight: Weight,
    /// Parsed when first asked for, which for most files is never.
    stats: OnceLock<Option<Stats>>,
    /// Set if it is read from the outbox, which it leaves with its last reader.
    local: Option<Arc<TempPath>>,
    /// Set by the read that finds it so.
    is_damaged: AtomicBool,
}

/// How many points were ever flushed to an hour. Merging files adds their weights, even where it
/// drops repeats, so an hour's weight changes only when new points come. It ends a file's name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Weight {
    /// For a roll-up: the basis that it was built on.
    pub all: u64,
    /// Of those, how many bear on the hour before.
    pub early: u64,
    /// And on the hour after.
    pub late: u64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Stats {
    pub num_records: usize,
    pub min_values: Bound,
    pub max_values: Bound,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Bound {
    app: Name,
    metric: Name,
    time: DateTime<Utc>,
}

impl SeriesFile {
    pub fn new(storage: &Arc<dyn Storage>, key: String, listed: DataFile, local: Option<Arc<TempPath>>) -> Arc<Self> {
        // Another program's file counts as news, and is refused when it is read.
        let weight = Weight::parse(&listed.path).unwrap_or(Weight { all: listed.len, ..Weight::default() });
        let (id, stats) = (crc_fast::crc64_nvme(listed.path.as_bytes()), OnceLock::new());
        Arc::new(Self { storage: storage.clone(), key, listed, id, weight, stats, local, is_damaged: false.into() })
    }

    /// The same local file, as its table now lists it.
    pub fn local_copy(&self, listed: &DataFile) -> Option<Arc<Self>> {
        Some(Self::new(
            &self.storage,
            self.key.clone(),
            listed.clone(),
            Some(self.local.clone().filter(|_| !self.is_damaged())?),
        ))
    }

    /// When the last of its points reached the archive. A merged file has that in its name.
    pub fn uploaded_ms(&self) -> i64 {
        let named = || self.listed.name().strip_prefix(MERGED)?.split_once('_')?.0.parse().ok();
        named().unwrap_or(self.listed.written_ms)
    }

    pub fn first_ms(&self) -> Option<i64> {
        self.stats().map(|stats| stats.min_values.time.timestamp_millis())
    }

    pub fn last_ms(&self) -> Option<i64> {
        self.stats().map(|stats| stats.max_values.time.timestamp_millis())
    }

    pub fn holds_only(&self, app: &str) -> bool {
        self.apps() == Some((app.as_bytes(), app.as_bytes()))
    }

    pub fn may_hold(&self, filter: &Filter) -> bool {
        let Some(Stats { min_values: min, max_values: max, .. }) = self.stats() else { return true };
        // A host's presence is stamped at the start of its slice.
        let (first_ms, last_ms) = (Step::Slice.floor(min.time.timestamp_millis()), max.time.timestamp_millis());
        let names = Some((min.metric.as_bytes(), max.metric.as_bytes()));
        (first_ms < filter.time_ms.end && last_ms >= filter.time_ms.start)
            && (filter.may_want_rows(self.apps(), names, None) || filter.may_want_presence(self.apps()))
    }

    pub async fn read(&self, range: Range<u64>) -> Result<Bytes, Error> {
        match self.storage.read(&self.key, range).await {
            Err(error) if error.kind == ErrorKind::NotFound && self.is_local() => Err(self.damaged()),
            read => Ok(read.map_err(|error| Error::of_listed_file(&self.place(), error))?.1),
        }
    }

    /// All of it, if it is as it was written.
    pub async fn read_sound(&self) -> Result<Bytes, Error> {
        Some(self.read(0..u64::MAX).await?).filter(|bytes| !sums::is_damaged(bytes)).ok_or_else(|| self.damaged())
    }

    pub fn place(&self) -> Location {
        self.storage.location().join(&self.key)
    }

    pub fn is_local(&self) -> bool {
        self.local.is_some()
    }

    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(Ordering::Relaxed)
    }

    /// Such as "from 2026-01-31 23:00:00 UTC to 2026-01-31 23:59:50 UTC".
    pub fn time_span(&self) -> String {
        let spelt = |stats: &Stats| format!("from {} to {}", stats.min_values.time, stats.max_values.time);
        self.stats().map_or_else(|| "of an unknown time".to_owned(), spelt)
    }

    /// Marks it for mending.
    pub(super) fn damaged(&self) -> Error {
        self.is_damaged.store(true, Ordering::Relaxed);
        let remedy = format!(
            "it has rows {}; a collector of this archive sets it aside when it is asked again",
            self.time_span()
        );
        Error::Damaged { place: self.place().to_string(), remedy }
    }

    pub(super) fn stats(&self) -> Option<&Stats> {
        self.stats.get_or_init(|| serde_json::from_str(self.listed.stats.as_ref()?).ok()).as_ref()
    }

    pub(super) fn failed(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        Error::table(self.place(), error)
    }

    fn apps(&self) -> Span<'_> {
        self.stats().map(|stats| (stats.min_values.app.as_bytes(), stats.max_values.app.as_bytes()))
    }

    pub(super) async fn read_footer<R: Row>(&self) -> Result<Footer, Error> {
        let len = self.listed.len;
        let mut tail_len = if len <= READ_WHOLE_LEN { len } else { FOOTER_GUESS_LEN };
        loop {
            match Footer::of(&self.read(len - tail_len..u64::MAX).await?, tail_len == len) {
                Err(Fault::TooFew(needed)) if (tail_len + 1..=len).contains(&(needed as u64)) => {
                    tail_len = len.min(needed as u64 + FOOTER_GUESS_LEN);
                }
                Err(Fault::Foreign) => return Err(self.failed(&foreign())),
                Err(_) => return Err(self.damaged()),
                Ok(footer) => {
                    let ours = parquet_schema::<R>().map_err(|error| self.failed(&error))?;
                    let is_ours = footer.metadata.file_metadata().schema().get_fields() == ours.get_fields();
                    return if is_ours { Ok(footer) } else { Err(self.failed(&foreign())) };
                }
            }
        }
    }
}

impl Weight {
    /// Of points that are in one hour.
    pub fn of(times_ms: impl Iterator<Item = i64>) -> Self {
        let one = |offset_ms| Self {
            all: 1,
            early: (offset_ms < REACH_MS).into(),
            late: (offset_ms >= Step::Hour.ms() - REACH_MS).into(),
        };
        times_ms.map(|time| one(time % Step::Hour.ms())).fold(Self::default(), Add::add)
    }

    /// A new path in `dir`.
    pub fn path(self, dir: &str, kind: &str) -> String {
        DataFile::fresh_path(&format!("{dir}/{kind}-"), &format!("-{}-{}-{}", self.all, self.early, self.late))
    }

    pub fn parse(path: &str) -> Option<Self> {
        let mut numbers = path.strip_suffix(".parquet")?.rsplit('-').map(|number| number.parse().ok());
        Some(Self { late: numbers.next()??, early: numbers.next()??, all: numbers.next()?? })
    }
}

impl Add for Weight {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { all: self.all + other.all, early: self.early + other.early, late: self.late + other.late }
    }
}

impl Stats {
    /// The statistics as Delta's log holds them. Spark uses a column's bounds only if it also has a count of nulls.
    pub fn to_json(&self) -> Option<String> {
        let mut json = serde_json::to_value(self).ok()?;
        json["nullCount"] = serde_json::json!({ "app": 0, "metric": 0, "time": 0 });
        Some(json.to_string())
    }

    pub fn union(self, other: Self) -> Self {
        let (a, b, c, d) = (self.min_values, other.min_values, self.max_values, other.max_values);
        Self {
            num_records: self.num_records + other.num_records,
            min_values: Bound { app: a.app.min(b.app), metric: a.metric.min(b.metric), time: a.time.min(b.time) },
            max_values: Bound { app: c.app.max(d.app), metric: c.metric.max(d.metric), time: c.time.max(d.time) },
        }
    }
}

impl Bound {
    pub fn new(app: &Name, metric: &Name, time_ms: i64) -> Self {
        let time = DateTime::from_timestamp_millis(time_ms).unwrap_or_default();
        Self { app: app.clone(), metric: metric.clone(), time }
    }
}

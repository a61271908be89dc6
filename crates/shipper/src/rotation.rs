//! A key for each rotation of a daemon's log.
//!
//! A rename keeps a file's inode and a copy-truncate keeps its bytes, but neither keeps its name.
//! So a file continues the object that it begins with, and gets a new key if there is none.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use archive::Error;
use chrono::{DateTime, NaiveDateTime, Utc};

use crate::fingerprint::{Edges, Stored, Tally};
use crate::layout::{Job, Phase, Task, Unit, split};
use crate::plan::{Haste, Slowdown};
use crate::records::{Known, Record, Records};
use crate::source::{Entry, FileId, SourceFile, Standing};
use crate::transfer::{Paced, Worker};

/// Copy-truncate copies first. Until it truncates, the copy would look like a new log.
const COPY_SETTLING_TIME: Duration = Duration::from_secs(10);

const KEY_TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";
/// Files with no more than this to send go in the order in which they were written.
const SMALL_LEN: u64 = 1024 * 1024;

/// When the file of a rotation's key was first seen.
pub(crate) fn first_sight(key: &str) -> Option<SystemTime> {
    let (time, _) = NaiveDateTime::parse_and_remainder(key.rsplit_once('.')?.1, KEY_TIME_FORMAT).ok()?;
    Some(time.and_utc().into())
}

/// Whether a file may be the first of its key. Rotations from before howdah came are not asked for.
pub(crate) fn may_start_a_key(entry: &Entry, mirrored_since: SystemTime) -> bool {
    entry.standing != Standing::Rotated || entry.stamp.changed() >= mirrored_since
}

/// Whether `key` may have been made from an earlier name of the file at `path`.
pub(crate) fn is_related(key: &str, path: &str) -> bool {
    let [key, path] = [key, path].map(|name| split(name).1.split('.').next().unwrap_or_default());
    path.starts_with(key)
}

/// Whether a file still has the name that `key` was made from, and so has been neither rotated nor deleted.
fn is_current_log(entry: &Entry, key: &str) -> bool {
    entry.standing != Standing::Departed && key.rsplit_once('.').is_some_and(|(path, _)| path == entry.path)
}

/// What waits in a directory whose files have only grown since they were shipped, less than five minutes ago.
///
/// A transfer would find the same, but only by opening and reading thousands of files in every cycle.
pub(crate) fn waiting_in(unit: &Unit, records: &Records, now: SystemTime) -> Option<Paced> {
    let [Task::Rotate(entries)] = &unit.tasks[..] else { return None };
    let waiting = |entry: &Entry| {
        let object = &records.continued_by(&entry.path, entry.stamp.id)?.object;
        let is_recent = now.duration_since(object.modified).ok()? < Slowdown::DaemonLog.interval();
        let len = entry.stamp.len.saturating_sub(object.len);
        let paced = Paced { len, slowdown: Slowdown::DaemonLog, archived_at: object.modified };
        (len > 0 && is_recent && is_current_log(entry, &object.key)).then_some(paced)
    };
    let paced: Vec<Paced> = records.unsettled(entries).into_iter().map(waiting).collect::<Option<_>>()?;
    paced.into_iter().reduce(Paced::and)
}

impl Worker {
    /// Ships the files of one directory. One that fails does not hold up the others.
    pub async fn rotate(&mut self, entries: &[Entry]) -> Result<Option<Paced>, Error> {
        // A first write that failed may have landed, under a key that no file would think of again.
        let dir = entries.first().map_or("", |entry| split(&entry.path).0);
        let doubted: Vec<String> =
            self.site.records().doubted.iter().filter(|key| split(key).0 == dir).cloned().collect();
        for key in doubted {
            self.site.learn(&key).await?;
        }

        let mut unsettled = self.site.records().unsettled(entries);
        unsettled.sort_by_key(|entry| entry.stamp.changed_ns);
        let mut outcomes = Vec::new();
        // Keys that their files have left are freed first, so that a copy can take one over.
        let mut due = Vec::new();
        for entry in unsettled {
            match self.own_object(entry).await {
                Ok(own) => due.push((entry, own)),
                Err(error) => outcomes.push(Err(error)),
            }
        }
        due.sort_by_key(|(entry, own)| {
            entry.stamp.len.saturating_sub(own.as_ref().map_or(0, |own| own.len)).max(SMALL_LEN)
        });
        for (entry, own) in due {
            let key = match own {
                Some(own) => Ok(Some(own.key)),
                None => self.find_key(entry, entries).await,
            };
            outcomes.push(match key {
                Ok(Some(key)) => self.ship_rotation(entry, key).await,
                other => other.map(|_| None),
            });
        }
        let paced: Vec<Paced> = outcomes.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?;
        Ok(paced.into_iter().reduce(Paced::and))
    }

    async fn ship_rotation(&mut self, entry: &Entry, key: String) -> Result<Option<Paced>, Error> {
        let phase = if is_current_log(entry, &key) { Phase::Unknown } else { Phase::Ended };
        self.ship(&Job::new(entry.clone(), key, phase)).await
    }

    /// The object that this inode was last shipped to, if it still begins with those bytes.
    async fn own_object(&self, entry: &Entry) -> Result<Option<archive::Object>, Error> {
        let own = self.site.records().continued_by(&entry.path, entry.stamp.id).cloned();
        let Some(Record { object, known: Some(known) }) = own else { return Ok(None) };
        let file = self.site.source.open(entry).await?;
        let fingerprint = known.fingerprint;
        if file.stamp().len >= fingerprint.len && Tally::resume(&*file, fingerprint).await?.is_some() {
            return Ok(Some(object));
        }
        self.disown(object, known);
        Ok(None)
    }

    pub fn disown(&self, object: archive::Object, known: Known) {
        self.site.remember(object, Known { source: None, is_settled: false, ..known });
    }

    async fn find_key(&self, entry: &Entry, listed: &[Entry]) -> Result<Option<String>, Error> {
        let file = self.site.source.open(entry).await?;
        let len = file.stamp().len;
        let listed_ids: HashSet<FileId> = listed.iter().map(|entry| entry.stamp.id).collect();
        let is_free = |record: &Record| {
            (1..=len).contains(&record.object.len)
                && is_related(&record.object.key, &entry.path)
                && !record.source_id().is_some_and(|id| listed_ids.contains(&id))
        };
        let mut candidates = self.neighbours(entry, is_free);
        candidates.sort_by_key(|record| std::cmp::Reverse(record.object.len));
        for record in candidates {
            if self.begins_with(&*file, &record).await? {
                return Ok(Some(record.object.key));
            }
        }

        let since = self.site.records().mirrored_since(Some(self.site.ledger.since()));
        if len == 0 || !may_start_a_key(entry, since) {
            self.site.records().passed_over.insert(entry.stamp.id, file.stamp());
            return Ok(None);
        }
        let is_a_copy = listed.iter().any(|other| other.path != entry.path && entry.path.starts_with(&other.path));
        let is_fresh = self.now.duration_since(file.stamp().changed()).is_ok_and(|age| age < COPY_SETTLING_TIME);
        let is_due = self.policy.haste != Haste::None || !is_a_copy || !is_fresh;
        Ok(is_due.then(|| self.new_key(entry)))
    }

    async fn begins_with(&self, file: &dyn SourceFile, record: &Record) -> Result<bool, Error> {
        let (site, object) = (&self.site, &record.object);
        let cached = record.current().map(|known| known.fingerprint.edges);
        let edges = match cached.or_else(|| site.records().unknown_edges.get(&object.key).copied()) {
            Some(edges) => edges,
            None => {
                let read = Edges::read(&Stored { storage: &*site.storage, object }, object.len).await;
                let edges = read.inspect_err(|_| site.doubt(&object.key))?.checksum();
                site.records().unknown_edges.insert(object.key.clone(), edges);
                edges
            }
        };
        if Edges::read(file, object.len).await?.checksum() != edges {
            return Ok(false);
        }
        let Some((_, known)) = site.learn(&object.key).await? else { return Ok(false) };
        Ok(Tally::prove(file, known.fingerprint).await?.is_some())
    }

    /// The file's path and the time of first sight, so that a listing shows rotations in order.
    fn new_key(&self, entry: &Entry) -> String {
        let first = format!("{}.{}", entry.path, DateTime::<Utc>::from(self.now).format(KEY_TIME_FORMAT));
        let records = self.site.records();
        let mut key = first.clone();
        for count in 2.. {
            if !records.by_key.contains_key(&key) {
                break;
            }
            key = format!("{first}-{count}");
        }
        key
    }

    fn neighbours(&self, entry: &Entry, is_wanted: impl Fn(&Record) -> bool) -> Vec<Record> {
        let records = self.site.records();
        records
            .keys()
            .in_dir(split(&entry.path).0)
            .map(|(_, record)| record)
            .filter(|record| is_wanted(record))
            .cloned()
            .collect()
    }
}

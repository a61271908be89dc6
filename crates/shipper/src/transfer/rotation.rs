//! Finds the key of each rotating log in a directory, and ships the log there.
//!
//! Rotation by renaming keeps a file's inode, and rotation by copy-truncate keeps its bytes, but neither keeps its
//! name. So a file continues the object that it begins with, and gets a new key if there is none.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use archive::{Error, Object};

use super::worker::Worker;
use crate::cache::{CachedObject, ObjectCache};
use crate::destination::Destination;
use crate::file::{Entry, FileId, SourceFile};
use crate::fingerprint::{Edges, RunningChecksum};
use crate::layout::rotating::{is_current_log, is_related, may_get_new_key, new_key};
use crate::layout::{Phase, Task, Upload, WorkUnit};
use crate::pacing::{Deferred, Slowdown, Urgency};
use crate::paths::split;

/// Copy-truncate copies first, and until it truncates, the copy looks like a new log. So a copy waits this long for a
/// key.
const COPY_SETTLING_TIME: Duration = Duration::from_secs(10);
/// Files with no more than this to send go in the order in which they were written. Larger ones follow, by size.
const SMALL_LEN: u64 = 1024 * 1024;

/// Returns the bytes that wait in a directory whose changed files have all only grown, and were all shipped less than
/// five minutes ago. Returns `None` if the unit needs a transfer.
///
/// A transfer would find the same, but only by opening and reading thousands of files in every cycle.
pub(crate) fn deferred_without_reading(unit: &WorkUnit, cache: &ObjectCache, now: SystemTime) -> Option<Deferred> {
    let [Task::Rotate(entries)] = &unit.tasks[..] else { return None };
    let deferred_of = |entry: &Entry| {
        let object = &cache.last_shipped_to(&entry.path, entry.stat.id)?.object;
        let is_recent = now.duration_since(object.modified).ok()? < Slowdown::DaemonLog.interval();
        let len = entry.stat.len.saturating_sub(object.len);
        let deferred = Deferred { len, slowdown: Slowdown::DaemonLog, archived_at: object.modified };
        (len > 0 && is_recent && is_current_log(entry, &object.key)).then_some(deferred)
    };
    let all: Vec<Deferred> = cache.unsettled(entries).into_iter().map(deferred_of).collect::<Option<_>>()?;
    all.into_iter().reduce(Deferred::merge)
}

/// Ships the files of one directory. A file that fails does not hold up the others, and the first error is returned.
pub(super) async fn ship_directory(worker: &mut Worker, entries: &[Entry]) -> Result<Option<Deferred>, Error> {
    // A first write that failed may have landed. Its key contains the time, so no file would choose that key again.
    let dir = entries.first().map_or("", |entry| split(&entry.path).0);
    let invalidated: Vec<String> =
        worker.destination.cache().invalidated.iter().filter(|key| split(key).0 == dir).cloned().collect();
    for key in invalidated {
        worker.destination.lookup_with_content(&key).await?;
    }

    let mut unsettled = worker.destination.cache().unsettled(entries);
    unsettled.sort_by_key(|entry| entry.stat.changed_ns);
    let mut outcomes = Vec::new();
    // All truncated files are detached from their objects before any key is chosen, so that a copy can take one over.
    let mut due = Vec::new();
    for entry in unsettled {
        match object_continued_by(worker, entry).await {
            Ok(object) => due.push((entry, object)),
            Err(error) => outcomes.push(Err(error)),
        }
    }
    due.sort_by_key(|(entry, object)| {
        let archived_len = object.as_ref().map_or(0, |object| object.len);
        entry.stat.len.saturating_sub(archived_len).max(SMALL_LEN)
    });
    for (entry, object) in due {
        outcomes.push(ship_file(worker, entry, object, entries).await);
    }
    let deferred: Vec<Deferred> = outcomes.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?;
    Ok(deferred.into_iter().reduce(Deferred::merge))
}

async fn ship_file(
    worker: &mut Worker,
    entry: &Entry,
    continued: Option<Object>,
    listed: &[Entry],
) -> Result<Option<Deferred>, Error> {
    let key = match continued {
        Some(object) => Some(object.key),
        None => find_key(worker, entry, listed).await?,
    };
    let Some(key) = key else { return Ok(None) };
    let phase = if is_current_log(entry, &key) { Phase::Unknown } else { Phase::Ended };
    worker.ship(&Upload::new(entry.clone(), key, phase)).await
}

/// Returns the object that this inode was last shipped to, if the file still begins with its bytes. If not, the object
/// is detached from the inode.
async fn object_continued_by(worker: &Worker, entry: &Entry) -> Result<Option<Object>, Error> {
    let cached = worker.destination.cache().last_shipped_to(&entry.path, entry.stat.id).cloned();
    let Some(CachedObject { object, content: Some(content) }) = cached else { return Ok(None) };
    let file = worker.source.open(entry).await?;
    let archived = content.fingerprint;
    if file.stat().len >= archived.len && RunningChecksum::resume_by_edges(&*file, archived).await?.is_some() {
        return Ok(Some(object));
    }
    worker.destination.detach_from_source(object, content);
    Ok(None)
}

/// Chooses the key of a file whose inode continues no object. That is the key of the longest unclaimed object that the
/// file begins with, or else a new one. Returns `None` if the file needs no key, or none yet.
async fn find_key(worker: &Worker, entry: &Entry, listed: &[Entry]) -> Result<Option<String>, Error> {
    let destination = &*worker.destination;
    let file = worker.source.open(entry).await?;
    let len = file.stat().len;
    let listed_ids: HashSet<FileId> = listed.iter().map(|entry| entry.stat.id).collect();
    let is_candidate = |cached: &&CachedObject| {
        (1..=len).contains(&cached.object.len)
            && is_related(&cached.object.key, &entry.path)
            && !cached.source_id().is_some_and(|id| listed_ids.contains(&id))
    };
    let mut candidates: Vec<CachedObject> =
        destination.cache().beside(&entry.path).filter(is_candidate).cloned().collect();
    candidates.sort_by_key(|cached| Reverse(cached.object.len));
    for cached in candidates {
        if begins_with(destination, &*file, &cached).await? {
            return Ok(Some(cached.object.key));
        }
    }

    if len == 0 || !may_get_new_key(entry, destination.mirrored_since()) {
        destination.cache().skipped.insert(entry.stat.id, file.stat());
        return Ok(None);
    }
    let may_be_copy = listed.iter().any(|other| other.path != entry.path && entry.path.starts_with(&other.path));
    let is_fresh = worker.now.duration_since(file.stat().changed()).is_ok_and(|age| age < COPY_SETTLING_TIME);
    if may_be_copy && is_fresh && worker.policy.urgency == Urgency::Normal {
        return Ok(None);
    }
    Ok(Some(new_key(&entry.path, worker.now, &destination.cache().keys())))
}

/// Whether `file` begins with the bytes of an object. The edges are compared first, since most candidates fail there.
async fn begins_with(destination: &Destination, file: &dyn SourceFile, cached: &CachedObject) -> Result<bool, Error> {
    let archived_edges = edges_checksum(destination, cached).await?;
    if Edges::read(file, cached.object.len).await?.checksum() != archived_edges {
        return Ok(false);
    }
    let Some((_, content)) = destination.lookup_with_content(&cached.object.key).await? else { return Ok(false) };
    Ok(RunningChecksum::resume_by_all_bytes(file, content.fingerprint).await?.is_some())
}

async fn edges_checksum(destination: &Destination, cached: &CachedObject) -> Result<u64, Error> {
    let object = &cached.object;
    let from_ledger = cached.current_content().map(|content| content.fingerprint.edges);
    if let Some(checksum) = from_ledger.or_else(|| destination.cache().fetched_edges.get(&object.key).copied()) {
        return Ok(checksum);
    }
    let edges = Edges::read(&destination.reader(object), object.len).await;
    let checksum = edges.inspect_err(|_| destination.invalidate(&object.key))?.checksum();
    destination.cache().fetched_edges.insert(object.key.clone(), checksum);
    Ok(checksum)
}

//! Finds the labelled samples of a selection: in the archive, in this collector, and in the others.

use std::num::NonZeroUsize;
use std::sync::LazyLock;

use control::peer::Request;
use samples::{LabelledSeries, Labels, Sample};
use serde::{Deserialize, Serialize};
use series::Name;
use tokio::runtime::Handle;

use super::stream::Sources;
use crate::engine::files::{FileReader, Files, Row, SeriesFile, start_of_hour};
use crate::engine::query::{merge_files, prune, sort_oldest_first};
use crate::error::Error;
use crate::labelled::filter::SampleFilter;
use crate::points::db::Db;
use crate::points::shared::Shared;

/// A thread is worth starting for this many series, counted once for each file.
const SERIES_PER_THREAD: usize = 150;
const MAX_THREADS: usize = 8;
/// A read that may use less than this is not divided, since each thread opens the files.
const MIN_BYTES_PER_THREAD: usize = 16_000_000;
/// The labels of at most this many series of one file decide how a read is divided.
const MAX_EXAMINED_SERIES: usize = 100_000;

static THREADS: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get).min(MAX_THREADS));

/// A collector's answer to another. The order of the fields is part of the protocol between collectors.
#[derive(Serialize, Deserialize)]
pub(crate) struct PeerSamples {
    /// This version of the table has all that the collector has acknowledged, except for `series`.
    version: u64,
    /// In key order.
    series: Vec<LabelledSeries>,
}

/// Finds every wanted sample that a collector has acknowledged. This blocks.
pub(super) fn sources(
    db: &Db,
    filter: SampleFilter,
    reader: FileReader,
    max_bytes: usize,
) -> Result<Sources<Sample>, Error> {
    let shared = &db.shared;
    let mut of_peers = Vec::new();
    if let Some(peers) = shared.peers.get() {
        let request = Request::<(), _>::Samples { filter: &filter, max_bytes: max_bytes / 4 };
        let replies: Vec<PeerSamples> = Handle::current().block_on(peers.ask_live(&request))?;
        // Samples are accepted however late they come, so no time is safe from a collector that does not answer.
        peers.require_live(|_| true)?;
        if replies.iter().any(|reply| reply.version > shared.manifest().samples_version) {
            Handle::current().block_on(db.refresh())?;
        }
        of_peers.extend(replies.into_iter().map(|reply| reply.series));
    }
    let (_, mut sources) = own_sources(shared, filter, reader, max_bytes, true)?;
    sources.lists.extend(of_peers);
    Ok(sources)
}

/// Collects this collector's wanted samples that it has not committed, for another collector. This blocks.
pub(crate) fn samples_for_peer(shared: &Shared, filter: &SampleFilter, max_bytes: usize) -> Result<PeerSamples, Error> {
    let (version, sources) = own_sources(shared, filter.clone(), shared.bulk_reader(), max_bytes, false)?;
    let mut series = Vec::new();
    let mut bytes = 0;
    sources.merge()?.try_for_each(|found| {
        bytes += size_of_val(&found) + found.labels.json.len() + size_of_val(&*found.samples);
        series.push(found);
        if bytes > max_bytes { Err(Error::AnswerTooLarge(max_bytes)) } else { Ok(()) }
    })?;
    Ok(PeerSamples { version, series })
}

/// Returns the version of the table, with this collector's heads and outbox, and the committed files if they are wanted.
fn own_sources(
    shared: &Shared,
    filter: SampleFilter,
    reader: FileReader,
    max_bytes: usize,
    wants_committed: bool,
) -> Result<(u64, Sources<Sample>), Error> {
    let time_ms = &filter.time_ms;
    // The manifest and the stages before it are read under one lock, so no sample can slip between them.
    let stages = shared.buffer.read();
    let manifest = stages.manifest.clone();
    let heads: Vec<_> = stages.heads.iter().map(|head| head.samples.during(time_ms)).collect();
    let persisted = stages.persisted.iter().flat_map(|batch| batch.files_of(Sample::TABLE));
    let mut files: Files = persisted.map(|hour| hour.file.clone()).collect();
    drop(stages);

    prune(&mut files, &filter);
    let hours = manifest.samples.range(start_of_hour(time_ms.start)..time_ms.end).filter(|_| wants_committed);
    for (_, of_hour) in hours {
        let mut of_hour = of_hour.clone();
        prune(&mut of_hour, &filter);
        if reader.fills_cache {
            shared.sample_merge_cache.substitute(&mut of_hour);
        }
        files.extend(of_hour);
    }
    sort_oldest_first(&mut files);
    let mut bytes_left = max_bytes;
    let lists = heads.iter().map(|head| head.select(&filter, &mut bytes_left)).collect::<Option<_>>();
    let lists = lists.ok_or(Error::AnswerTooLarge(max_bytes))?;
    Ok((manifest.samples_version, Sources { reader, files, lists, filter, max_bytes: bytes_left }))
}

/// Divides a large read by the labels of its series, so that each thread decodes other pages. This blocks.
pub(super) fn divide(mut sources: Sources<Sample>) -> Result<Vec<Sources<Sample>>, Error> {
    let max_threads = THREADS.min(sources.max_bytes / MIN_BYTES_PER_THREAD);
    let largest = sources.files.iter().max_by_key(|file| file.counts.all).filter(|_| max_threads > 1);
    let Some(largest) = largest else { return Ok(vec![sources]) };
    let mut merge = merge_files::<Sample>(&sources.reader, vec![largest.clone()], &sources.filter)?;
    let series = std::iter::from_fn(|| merge.next_key().transpose()).take(MAX_EXAMINED_SERIES);
    let mut labels: Vec<Name> = series.map(|series| Ok(series?.labels.json)).collect::<Result<_, Error>>()?;
    labels.sort_unstable();
    let threads = (labels.len() * sources.files.len() / SERIES_PER_THREAD).min(labels.len()).clamp(1, max_threads);
    sources.max_bytes /= threads;

    let mut parts = Vec::new();
    for thread in 1..threads {
        let boundary = labels[thread * labels.len() / threads].clone();
        let filter = SampleFilter { until: Some(boundary.clone()), ..sources.filter.clone() };
        sources.filter.from = boundary;
        let is_in_share = |series: &mut LabelledSeries| filter.is_in_share(&series.labels.json);
        let lists = sources.lists.iter_mut().map(|list| list.extract_if(.., is_in_share).collect()).collect();
        parts.push(Sources { reader: sources.reader.clone(), files: sources.files.clone(), lists, filter, ..sources });
    }
    parts.push(sources);
    Ok(parts)
}

/// Visits the labels of each series that has a sample in the filter's time. One may come several times. This blocks.
pub(super) fn for_each_labels(
    mut sources: Sources<Sample>,
    visit: &mut dyn FnMut(Labels) -> Result<(), Error>,
) -> Result<(), Error> {
    let time_ms = sources.filter.time_ms.clone();
    let is_within = |file: &SeriesFile| {
        file.first_ms()
            .zip(file.last_ms())
            .is_some_and(|(first, last)| time_ms.contains(&first) && time_ms.contains(&last))
    };
    // Every series of a file that lies within the time counts, so its samples need not be decoded.
    let within: Files = sources.files.extract_if(.., |file| is_within(file)).collect();
    let largest = within.iter().map(|file| file.open_size()).max().unwrap_or(1);
    for files in within.chunks((sources.max_bytes / 2 / largest).clamp(1, 64)) {
        let mut merge = merge_files::<Sample>(&sources.reader, files.to_vec(), &sources.filter)?;
        while let Some(series) = merge.next_key()? {
            visit(series.labels)?;
        }
    }
    sources.merge()?.try_for_each(|series| visit(series.labels))
}

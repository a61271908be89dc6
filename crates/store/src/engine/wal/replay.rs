//! Reading segments back, and describing what damage has cost.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::UNIX_EPOCH;

use archive::disk::{self, Existing};
use chrono::DateTime;

use super::format::{self, Contents, Record};
use super::mark::{Mark, mark_path};
use super::segment::{SealedSegments, SegmentId, segment_numbers, segment_path};
use crate::engine::local_files::default_if_missing;
use crate::engine::losses::{Loss, Losses};
use crate::error::Error;

/// Fails if any segment is from a newer howdah. Call this before changing anything.
pub(crate) fn check_versions(dir: &Path) -> Result<(), Error> {
    for number in segment_numbers(dir)? {
        let path = segment_path(dir, number);
        let mut bytes = Vec::new();
        let read = File::open(&path).and_then(|file| file.take(format::HEADER_LEN as u64).read_to_end(&mut bytes));
        default_if_missing(read).map_err(|cause| Error::io("read", &path, &cause))?;
        if let Some(header) = format::decode_header(&bytes).filter(|header| header.version > format::VERSION) {
            return Err(Error::NewerFormat { place: path.display().to_string(), found: header.version.to_string() });
        }
    }
    Ok(())
}

/// Reads a segment that an earlier process has left.
pub(crate) fn replay<R: Record>(dir: &Path, number: u64, losses: &Losses) -> Result<(SealedSegments, Vec<R>), Error> {
    let path = segment_path(dir, number);
    let (writer, records) = read_segment(&path, losses)?;
    Ok((SealedSegments { id: SegmentId { writer, number }, paths: vec![path], is_replayed: true }, records))
}

/// Returns the id of a segment's writer, and its intact records.
///
/// If the segment is damaged, a copy of it is kept and the loss is added to `losses`.
pub(crate) fn read_segment<R: Record>(path: &Path, losses: &Losses) -> Result<(u128, Vec<R>), Error> {
    let bytes = default_if_missing(std::fs::read(path)).map_err(|cause| Error::io("read", path, &cause))?;
    let mut contents = format::decode::<R>(&bytes);
    contents.require_len(Mark::read(path));
    // Under a new id the segment may be committed a second time, which does no harm because merges drop repeats.
    let writer = contents.header.map_or_else(rand::random, |header| header.writer);
    if contents.torn_len > 0 {
        tracing::warn!(
            "{} ends inside a post after {}, which is dropped; a crash leaves such a post before it is acknowledged",
            path.display(),
            time_of(contents.records.last(), "the start of the file")
        );
    }
    if contents.damaged_len > 0 {
        let copy = path.with_extension(format!("{writer:x}.damaged"));
        disk::publish_bytes(&copy, &bytes, Existing::Replace).map_err(|cause| Error::io("write", &copy, &cause))?;
        losses.add(describe_loss(path, &copy, &contents))?;
    }
    Ok((writer, contents.records))
}

fn describe_loss(segment: &Path, copy: &Path, contents: &Contents<impl Record>) -> Loss {
    let Contents { records, damaged_len, damaged_at, .. } = contents;
    // The intact records on both sides of the damage tell roughly what was being sent.
    let from = time_of(records[..damaged_at.start].last(), "the start of the file");
    let to = time_of(records.get(damaged_at.end), "its end");
    let subject = format!("{} of {}", segment.display(), gethostname::gethostname().display());
    let summary = format!(
        "{subject} is damaged, and kept as {}; {damaged_len} bytes of posts are lost, from {from} to {to}",
        copy.display()
    );
    // Numbers are used again once the WAL is empty, so only the files' times tell this segment from an earlier one.
    let modified_ns = [segment, &mark_path(segment)].map(|path| {
        let modified = path.metadata().and_then(|metadata| metadata.modified()).ok()?;
        Some(modified.duration_since(UNIX_EPOCH).ok()?.as_nanos())
    });
    Loss { subject, occurrence: format!("{modified_ns:?} {damaged_len}"), summary }
}

fn time_of(record: Option<&impl Record>, otherwise: &str) -> String {
    let time = record.and_then(Record::newest_ms).and_then(DateTime::from_timestamp_millis);
    time.map_or_else(|| otherwise.to_owned(), |time| time.to_string())
}

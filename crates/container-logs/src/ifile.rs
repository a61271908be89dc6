//! Lists the logs in an IFile, the indexed format of aggregated logs that Hadoop has had since 2.9. Hadoop defines it
//! in `LogAggregationIndexedFileController`.
//!
//! ```text
//! file   = marker, cycle...
//! cycle  = log..., index, length of the index, marker        each log is compressed on its own
//! ```
//!
//! The marker is the SHA-256 hash of the application's id. Rolling aggregation appends a cycle at a time, and each
//! index covers all cycles so far. An index is a serialized Java object.

use memchr::memmem;

use crate::contents::{Contents, Entry, MAX_LOGS, MAX_NAME_LEN};
use crate::error::Fault;
use crate::java::{self, Object};
use crate::log::Part;
use crate::reader::{Block, Compression, LARGE_READ, Reader, SMALL_READ, big_endian};

pub(crate) const MARKER_LEN: u64 = 32;
/// A log takes about 100 bytes of an index, so this is enough for `MAX_LOGS`.
const MAX_INDEX_LEN: u64 = 16 * 1024 * 1024;
/// How many indexes are tried, from the newest back, before the file is given up.
const MAX_ATTEMPTS: usize = 4;

const BAD_INDEX: Fault = Fault::Damaged("its index cannot be read");

/// Lists the logs of the newest index that can be read.
///
/// While it appends, the NodeManager keeps the end of the last whole cycle in a `-checksum` file. That file is not
/// shipped, so the end is found by searching for the marker instead.
pub(crate) async fn list(reader: &mut Reader, marker: &[u8], contents: &mut Contents) -> Result<(), Fault> {
    let mut end = reader.file_len();
    for _ in 0..MAX_ATTEMPTS {
        let Some(marker_start) = find_last_marker(reader, marker, end).await? else {
            return contents.tolerate(Fault::Cut);
        };
        if marker_start + MARKER_LEN < end {
            contents.tolerate(Fault::Cut)?;
        }
        match read_index(reader, marker_start).await.and_then(|index| parse_index(&index, contents)) {
            Ok(()) => break,
            Err(fault) => contents.tolerate(fault)?,
        }
        end = marker_start;
    }
    Ok(())
}

/// Returns where the last marker before `end` begins, not counting the one at the start of the file.
async fn find_last_marker(reader: &mut Reader, marker: &[u8], mut end: u64) -> Result<Option<u64>, Fault> {
    let mut step = SMALL_READ;
    while end >= 2 * MARKER_LEN {
        let start = end.saturating_sub(step).max(MARKER_LEN);
        if let Some(offset) = memmem::rfind(&reader.bytes_at(start..end).await?, marker) {
            return Ok(Some(start + offset as u64));
        }
        // The ranges overlap, so that a marker on the border between two is found.
        end = start + MARKER_LEN - 1;
        step = LARGE_READ;
    }
    Ok(None)
}

/// Reads the index that ends, with its 4-byte length, at `marker_start`.
async fn read_index(reader: &mut Reader, marker_start: u64) -> Result<Vec<u8>, Fault> {
    let end = marker_start - 4;
    let len = big_endian(&reader.bytes_at(end..marker_start).await?);
    let start = end.checked_sub(len).ok_or(BAD_INDEX)?;
    if len > MAX_INDEX_LEN {
        return Err(Fault::Damaged("its index is larger than 16 MiB"));
    }
    reader.bytes_at(start..end).await
}

/// Adds the index's logs to `contents` in the order in which they were written, or none if it is damaged.
fn parse_index(index: &[u8], contents: &mut Contents) -> Result<(), Fault> {
    let mut entries = Vec::new();
    let mut compression = None;
    java::visit_objects(index, &mut |object| {
        if object.is_of_class("$IndexedLogsMeta") {
            compression = Some(Compression::named(&object.text("compressName", MAX_NAME_LEN).ok_or(BAD_INDEX)?)?);
        } else if object.is_of_class("$IndexedFileLogMeta") {
            let entry = parse_entry(object).ok_or(BAD_INDEX)?;
            // One entry too many is kept, so that `contents` reports the limit.
            if contents.wants(entry.container) && entries.len() <= MAX_LOGS {
                entries.push(entry);
            }
        }
        Ok(())
    })?;
    let compression = compression.ok_or(BAD_INDEX)?;
    entries.sort_by_key(|entry| entry.part.block.range.start);
    entries.into_iter().try_for_each(|mut entry| {
        entry.part.block.compression = compression;
        contents.add(entry)
    })
}

fn parse_entry(log: &Object) -> Option<Entry> {
    let container = log.text("containerId", MAX_NAME_LEN)?.parse().ok()?;
    let name = log.text("fileName", MAX_NAME_LEN)?;
    let start = log.number("startIndex")?;
    let end = start.checked_add(log.number("fileCompressedSize")?)?;
    Some(Entry { container, name, part: Part::whole(Block::plain(start..end), log.number("fileSize")?) })
}

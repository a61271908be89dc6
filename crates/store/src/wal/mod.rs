//! The write-ahead log: numbered segment files in one directory.

pub(crate) mod format;
mod mark;
mod room;
mod writer;

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use archive::disk::{self, Existing};
use archive::{Location, note};
use chrono::DateTime;
use mark::Mark;
pub use room::Disk;
use serde::{Deserialize, Serialize};
use series::{Container, Reports};
pub(crate) use writer::{Applier, Writer};

use crate::Error;

const EXTENSION: &str = "wal";
/// Says which archive the segments belong in.
const ARCHIVE_NOTE: &str = "archive.json";

/// One request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Record {
    Points(Reports),
    Containers(Vec<Container>),
}

/// Names a sealed part of the WAL in a Delta commit, so that a replay can see that it has landed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Marker {
    /// Random for each start, so that copies of one data directory never share it.
    pub writer: u128,
    pub segment: u64,
}

/// Segments that take no more records, oldest first.
#[derive(Debug)]
pub(crate) struct Sealed {
    pub marker: Marker,
    pub paths: Vec<PathBuf>,
    /// An earlier process wrote them, and may have committed them.
    pub is_replayed: bool,
}

impl Sealed {
    /// Call this only once the points are committed to the archive.
    pub fn trim(&self) -> Result<(), Error> {
        self.paths.iter().try_for_each(|path| remove(path))
    }
}

fn remove(segment: &Path) -> Result<(), Error> {
    for path in [&mark::path_of(segment), segment] {
        match std::fs::remove_file(path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(failed("remove", path, &cause)),
            _ => {}
        }
    }
    Ok(())
}

/// The numbers of the segments in `dir`, in order.
pub(crate) fn segments(dir: &Path) -> Result<Vec<u64>, Error> {
    let entries = match dir.read_dir() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        listed => {
            listed.and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(|cause| failed("list", dir, &cause))?
        }
    };
    let number = |name: &str| name.strip_suffix(EXTENSION)?.strip_suffix('.')?.parse().ok();
    let mut numbers: Vec<u64> = entries.iter().filter_map(|entry| number(entry.file_name().to_str()?)).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// Ties the WAL to an archive, so that a change of settings cannot mix two clusters.
pub(crate) fn bind(dir: &Path, archive: &Location) -> Result<(), Error> {
    let (note, archive) = (dir.join(ARCHIVE_NOTE), archive.to_string());
    match note::take_over::<String>(&note)? {
        Some(bound) if bound == archive => Ok(()),
        Some(bound) if !segments(dir)?.is_empty() => {
            Err(Error::OtherArchive { wal_dir: dir.to_owned(), note, archive: bound })
        }
        _ => Ok(note::write(&note, &archive)?),
    }
}

/// Fails if any segment is of a newer version, before anything is changed.
pub(crate) fn check_versions(dir: &Path) -> Result<(), Error> {
    for path in segments(dir)?.into_iter().map(|segment| segment_path(dir, segment)) {
        let mut header = Vec::new();
        let read =
            std::fs::File::open(&path).and_then(|file| file.take(format::HEADER_LEN as u64).read_to_end(&mut header));
        read.map_err(|cause| failed("read", &path, &cause))?;
        if let Some((version, _)) = format::read(&header).header.filter(|(version, _)| *version > format::VERSION) {
            return Err(Error::NewerFormat { place: path.display().to_string(), found: version.to_string() });
        }
    }
    Ok(())
}

/// Reads a segment that an earlier process left, and says what is lost of it.
pub(crate) fn replay(dir: &Path, segment: u64) -> Result<(Sealed, Vec<Record>, Option<String>), Error> {
    let path = segment_path(dir, segment);
    let (writer, records, loss) = read(&path)?;
    Ok((Sealed { marker: Marker { writer, segment }, paths: vec![path], is_replayed: true }, records, loss))
}

/// A segment's writer, its records, and what is lost of it. A damaged one is copied aside, and the rest of it used.
pub(crate) fn read(path: &Path) -> Result<(u128, Vec<Record>, Option<String>), Error> {
    let bytes = std::fs::read(path).map_err(|cause| failed("read", path, &cause))?;
    let mut contents = format::read(&bytes);
    contents.require(Mark::read(path));
    let format::Contents { header, records, damaged_len, damaged_at, cut_len, .. } = contents;
    let writer = header.map_or_else(rand::random, |(_, writer)| writer);
    // The records around the damage tell roughly what was being sent.
    let after = |at: usize| time_of(records[..at].last(), "the start of the file");
    if cut_len > 0 {
        tracing::warn!(
            "{} ends inside a post after {}, which is dropped; a crash leaves such a post before it is acknowledged",
            path.display(),
            after(records.len())
        );
    }
    if damaged_len == 0 {
        return Ok((writer, records, None));
    }
    let aside = path.with_extension(format!("{writer:x}.damaged"));
    disk::publish_bytes(&aside, &bytes, Existing::Replace).map_err(|cause| failed("write", &aside, &cause))?;
    let (from, to) = (after(damaged_at.start), time_of(records.get(damaged_at.end), "its end"));
    let (path, aside) = (path.display(), aside.display());
    let loss =
        format!("{path} is damaged, and kept as {aside}; {damaged_len} bytes of posts are lost, from {from} to {to}");
    Ok((writer, records, Some(loss)))
}

/// That of its newest point.
fn time_of(record: Option<&Record>, otherwise: &str) -> String {
    let time_ms = record.and_then(|record| match record {
        Record::Points(reports) => reports.points().iter().map(|point| point.time_ms).max(),
        Record::Containers(reports) => reports.iter().map(|report| report.received_ms).max(),
    });
    time_ms.and_then(DateTime::from_timestamp_millis).map_or_else(|| otherwise.to_owned(), |time| time.to_string())
}

fn segment_path(dir: &Path, segment: u64) -> PathBuf {
    dir.join(format!("{segment:012}.{EXTENSION}"))
}

fn failed(verb: &str, path: &Path, cause: &io::Error) -> Error {
    archive::Error::io(format_args!("{verb} {}", path.display()), cause).into()
}

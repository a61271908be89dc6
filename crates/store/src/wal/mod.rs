//! The write-ahead log: numbered segment files in one directory.

pub(crate) mod format;
mod mark;
mod room;
mod writer;

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use archive::disk::{self, Existing};
use archive::{Location, note};
use chrono::DateTime;
use mark::Mark;
pub use room::Disk;
use serde::{Deserialize, Serialize};
use series::{Container, WriteBatch};
pub(crate) use writer::{Applier, Writer};

use crate::Error;
use crate::losses::{Loss, Losses};

const EXTENSION: &str = "wal";
/// Says which archive the segments belong in.
const ARCHIVE_NOTE: &str = "archive.json";

/// One request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Record {
    Points(WriteBatch),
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

/// The files in `dir`, in order. A directory that does not exist has none.
pub(crate) fn paths_in(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let listed = dir.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = unless_missing(listed).map_err(|cause| failed("list", dir, &cause))?;
    paths.sort_unstable();
    Ok(paths)
}

/// The numbers of the segments in `dir`, in order. A segment's mark is removed first, so a mark that stands alone
/// counts as a segment whose file is lost.
pub(crate) fn segments(dir: &Path) -> Result<Vec<u64>, Error> {
    let number = |path: &PathBuf| {
        let is_of_segment = path.extension().is_some_and(|found| found == EXTENSION || found == mark::EXTENSION);
        path.file_stem().filter(|_| is_of_segment)?.to_str()?.parse().ok()
    };
    let numbers: BTreeSet<u64> = paths_in(dir)?.iter().filter_map(number).collect();
    Ok(numbers.into_iter().collect())
}

/// Whether `dir` holds points, or a loss of points, that the archive may lack.
pub(crate) fn has_backlog(dir: &Path) -> Result<bool, Error> {
    Ok(!segments(dir)?.is_empty() || Losses::are_waiting_in(dir)?)
}

/// Ties the WAL to an archive, so that a change of settings cannot mix two clusters. If the WAL is new to that
/// archive, `on_first_use` runs first.
pub(crate) fn bind(
    dir: &Path,
    archive: &Location,
    on_first_use: impl FnOnce() -> Result<(), Error>,
) -> Result<(), Error> {
    let note = dir.join(ARCHIVE_NOTE);
    let archive = archive.to_string();
    let has_note = note.exists();
    match (note::take_over::<String>(&note)?, has_backlog(dir)?) {
        (Some(bound), _) if bound == archive => return Ok(()),
        (Some(bound), true) => return Err(Error::OtherArchive { wal_dir: dir.to_owned(), note, archive: bound }),
        (None, true) => {}
        // The note is damaged, and the directory is not new.
        (None, false) if has_note => {}
        (_, false) => on_first_use()?,
    }
    Ok(note::write(&note, &archive)?)
}

/// Fails if any segment is of a newer version, before anything is changed.
pub(crate) fn check_versions(dir: &Path) -> Result<(), Error> {
    for path in segments(dir)?.into_iter().map(|segment| segment_path(dir, segment)) {
        let mut header = Vec::new();
        let read =
            std::fs::File::open(&path).and_then(|file| file.take(format::HEADER_LEN as u64).read_to_end(&mut header));
        unless_missing(read).map_err(|cause| failed("read", &path, &cause))?;
        if let Some((version, _)) = format::read(&header).header.filter(|(version, _)| *version > format::VERSION) {
            return Err(Error::NewerFormat { place: path.display().to_string(), found: version.to_string() });
        }
    }
    Ok(())
}

/// Reads a segment that an earlier process left, and says what is lost of it.
pub(crate) fn replay(dir: &Path, segment: u64) -> Result<(Sealed, Vec<Record>, Option<Loss>), Error> {
    let path = segment_path(dir, segment);
    let (writer, records, loss) = read(&path)?;
    Ok((Sealed { marker: Marker { writer, segment }, paths: vec![path], is_replayed: true }, records, loss))
}

/// A segment's writer, its records, and what is lost of it. A damaged one is copied aside, and the rest of it used.
pub(crate) fn read(path: &Path) -> Result<(u128, Vec<Record>, Option<Loss>), Error> {
    let bytes = unless_missing(std::fs::read(path)).map_err(|cause| failed("read", path, &cause))?;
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
    let subject = format!("{} of {}", path.display(), gethostname::gethostname().display());
    let summary = format!(
        "{subject} is damaged, and kept as {}; {damaged_len} bytes of posts are lost, from {from} to {to}",
        aside.display()
    );
    // Numbers are used again once the WAL is empty, so the files' times tell this segment from its namesakes.
    let times = [path, &mark::path_of(path)].map(|path| path.metadata().and_then(|found| found.modified()).ok());
    let nanoseconds = times.map(|time| Some(time?.duration_since(UNIX_EPOCH).ok()?.as_nanos()));
    let occurrence = format!("{nanoseconds:?} {damaged_len}");
    Ok((writer, records, Some(Loss { subject, occurrence, summary })))
}

fn unless_missing<T: Default>(outcome: io::Result<T>) -> io::Result<T> {
    outcome.or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(T::default()) } else { Err(cause) })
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

//! The write-ahead log: numbered segment files in one directory.

mod format;
mod writer;

use std::io;
use std::path::{Path, PathBuf};

use archive::Location;
use archive::disk::{self, Existing};
use serde::{Deserialize, Serialize};
use series::{Container, Reports};
pub(crate) use writer::{Applier, Writer};

use crate::Error;

const EXTENSION: &str = "wal";
/// Says which archive the segments belong in.
const ARCHIVE_NOTE: &str = "archive";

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
        for path in &self.paths {
            match std::fs::remove_file(path) {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(failed("remove", path, &cause)),
                _ => {}
            }
        }
        Ok(())
    }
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
    match std::fs::read_to_string(&note) {
        Ok(bound) if bound == archive => Ok(()),
        Ok(bound) if !segments(dir)?.is_empty() => {
            Err(Error::OtherArchive { wal_dir: dir.to_owned(), note, archive: bound })
        }
        _ => disk::publish_bytes(&note, archive.as_bytes(), Existing::Replace)
            .map_err(|cause| failed("write", &note, &cause)),
    }
}

/// Reads a segment that an earlier process left. A damaged one is copied aside, and the rest of it used.
pub(crate) fn replay(dir: &Path, segment: u64) -> Result<(Sealed, Vec<Record>), Error> {
    let path = segment_path(dir, segment);
    let bytes = std::fs::read(&path).map_err(|cause| failed("read", &path, &cause))?;
    let contents = format::read(&bytes);
    let (version, writer) = contents.header.unwrap_or((format::VERSION, rand::random()));
    if version > format::VERSION {
        return Err(Error::NewerFormat { place: path.display().to_string(), found: version.to_string() });
    }
    if contents.damaged_len > 0 {
        let aside = path.with_extension(format!("{writer:x}.damaged"));
        disk::publish_bytes(&aside, &bytes, Existing::Replace).map_err(|cause| failed("write", &aside, &cause))?;
        let (lost, path, aside) = (contents.damaged_len, path.display(), aside.display());
        tracing::warn!("{lost} bytes of {path} are damaged and their points are lost; the file is kept as {aside}");
    }
    let sealed = Sealed { marker: Marker { writer, segment }, paths: vec![path], is_replayed: true };
    Ok((sealed, contents.records))
}

fn segment_path(dir: &Path, segment: u64) -> PathBuf {
    dir.join(format!("{segment:012}.{EXTENSION}"))
}

fn failed(verb: &str, path: &Path, cause: &io::Error) -> Error {
    archive::Error::io(format_args!("{verb} {}", path.display()), cause).into()
}

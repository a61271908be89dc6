//! What a collector's data directory reveals to another process: whether the collector runs, and whether it has
//! left anything that the archive lacks. The store names its files with the constants here.

use std::io;
use std::path::{Path, PathBuf};

use archive::disk::Lock;

/// The name of the lock that a collector holds on its data directory.
pub const COLLECTOR_LOCK: &str = "collector";
/// The extension of a WAL segment, whose stem is its number.
pub const WAL_EXTENSION: &str = "wal";
/// The extension of the file beside a segment that records how much of the segment was acknowledged.
pub const MARK_EXTENSION: &str = "mark";
/// The extension of a file that describes a loss of points until the archive has it as an incident.
pub const LOSS_EXTENSION: &str = "loss";

/// The directory of the write-ahead log.
pub fn wal_dir(data_dir: &Path) -> PathBuf {
    data_dir.join("wal")
}

/// Whether a collector is running on `data_dir`.
pub fn is_running(data_dir: &Path) -> bool {
    Lock::is_held(data_dir, COLLECTOR_LOCK)
}

/// Whether `data_dir` holds points, or the record of a loss, that may be missing from the archive.
pub fn has_unflushed_points(data_dir: &Path) -> Result<bool, archive::Error> {
    let dir = wal_dir(data_dir);
    let listed: io::Result<Vec<PathBuf>> =
        dir.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    match listed {
        Ok(paths) => Ok(paths.iter().any(|path| is_unflushed(path))),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(cause) => Err(archive::Error::io(format_args!("list {}", dir.display()), &cause)),
    }
}

/// The number of the WAL segment that `path` belongs to, if `path` is a segment or a segment's mark.
pub fn segment_number(path: &Path) -> Option<u64> {
    let extension = path.extension()?;
    if extension != WAL_EXTENSION && extension != MARK_EXTENSION {
        return None;
    }
    path.file_stem()?.to_str()?.parse().ok()
}

/// A flush removes a segment's mark before the segment, so a mark that stands alone means that its segment is lost.
fn is_unflushed(path: &Path) -> bool {
    segment_number(path).is_some() || path.extension().is_some_and(|extension| extension == LOSS_EXTENSION)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segments_marks_and_losses_count_as_unflushed() {
        for (file, expected) in [
            ("000000000007.wal", true),
            ("000000000007.mark", true),
            ("lost-points-1.loss", true),
            ("archive.json", false),
            ("000000000007.1f.damaged", false),
        ] {
            let data_dir = tempfile::tempdir().unwrap();
            assert!(!has_unflushed_points(data_dir.path()).unwrap());
            let dir = wal_dir(data_dir.path());
            std::fs::create_dir(&dir).unwrap();
            std::fs::write(dir.join(file), "").unwrap();
            assert_eq!(has_unflushed_points(data_dir.path()).unwrap(), expected, "{file}");
        }
    }
}

//! Operations on the data directory for which a missing file is not an error.

use std::io;
use std::path::{Path, PathBuf};

use crate::error::Error;

/// Lists `dir` in order. A directory that does not exist is empty.
pub(crate) fn paths_in(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let listed = dir.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = default_if_missing(listed).map_err(|cause| Error::io("list", dir, &cause))?;
    paths.sort_unstable();
    Ok(paths)
}

pub(crate) fn remove_if_present(path: &Path) -> Result<(), Error> {
    default_if_missing(std::fs::remove_file(path)).map_err(|cause| Error::io("remove", path, &cause))
}

pub(crate) fn default_if_missing<T: Default>(outcome: io::Result<T>) -> io::Result<T> {
    outcome.or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(T::default()) } else { Err(cause) })
}

//! Ties a WAL to one archive, so that a change of settings cannot send one cluster's points to another.

use archive::{Location, state_file};
use control::data_dir::has_unflushed_points;

use crate::data_dir::DataDir;
use crate::error::Error;

/// Holds the address of the tables that the segments belong in.
const BINDING_FILE: &str = "archive.json";

/// Binds the WAL to `tables`, and fails if it has unflushed points that belong elsewhere.
///
/// If the WAL is new, or was last used for another archive, `on_first_use` runs before the binding is written.
pub(crate) fn bind_to_archive(
    data_dir: &DataDir,
    tables: &Location,
    on_first_use: impl FnOnce() -> Result<(), Error>,
) -> Result<(), Error> {
    let wal_dir = data_dir.wal_dir();
    let binding_file = wal_dir.join(BINDING_FILE);
    let archive = tables.to_string();
    let file_existed = binding_file.exists();
    let bound = state_file::read_or_set_aside::<String>(&binding_file)?;
    let has_backlog = has_unflushed_points(data_dir.path())?;
    match bound {
        Some(bound) if bound == archive => return Ok(()),
        Some(bound) if has_backlog => return Err(Error::OtherArchive { wal_dir, binding_file, archive: bound }),
        // The binding is lost or damaged, but the directory has been used before.
        None if has_backlog || file_existed => {}
        _ => on_first_use()?,
    }
    Ok(state_file::write(&binding_file, &archive)?)
}

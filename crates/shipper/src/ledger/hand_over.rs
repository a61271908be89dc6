//! Keeps a host's ledger when the patterns of `--logs` change.
//!
//! A ledger is named after its route, and the patterns are part of the route. But the ledger also lists the files with
//! unshipped bytes, and a new ledger could not notice that one of them was lost.

use std::path::Path;

use archive::Error;
use archive::disk::Lock;
use rusqlite::Connection;

use super::schema::{self, unusable};
use super::view::LedgerView;

/// Renames the ledger that last shipped to `destination` to `name`, unless it has that name already or is in use.
pub(crate) fn hand_over(data_dir: &Path, destination: &str, name: &str) -> Result<(), Error> {
    let last_report = |ledger: LedgerView| {
        let health = ledger.health().ok()?.filter(|health| health.destination == destination)?;
        Some((health.reported_at, ledger.name))
    };
    let Some((_, last)) = LedgerView::all(data_dir).into_iter().flatten().filter_map(last_report).max() else {
        return Ok(());
    };
    if last == name {
        return Ok(());
    }
    let [Ok(_old_lock), Ok(_new_lock)] = [&last, name].map(|name| Lock::acquire(data_dir, name, "take over a ledger"))
    else {
        return Ok(());
    };
    let [old, new] = [&last, name].map(|name| schema::path_of(data_dir, name));
    // This moves SQLite's own log into the main file, so that one rename takes everything.
    let checkpointed =
        Connection::open(&old).and_then(|db| db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(())));
    checkpointed.map_err(|cause| unusable(&old, &cause))?;
    for path in [&old, &new] {
        schema::remove_side_files(path);
    }
    std::fs::rename(&old, &new).map_err(|cause| Error::io(format_args!("rename {}", old.display()), &cause))
}

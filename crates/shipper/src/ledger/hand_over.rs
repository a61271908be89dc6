//! Keeps a host's ledger when the patterns of `--logs` change.
//!
//! A ledger is named after its route, and the patterns are a part of that. But it also knows which files had bytes that
//! were not shipped, and a new ledger would forget that they were lost.

use std::path::Path;

use archive::Error;
use archive::disk::Lock;
use rusqlite::Connection;

use super::{DIR, LedgerView, unusable};

/// Gives the ledger that last shipped to `destination` this `name`, unless it has it or is in use.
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
    let [old, new] = [&last, name].map(|name| data_dir.join(DIR).join(format!("{name}.sqlite")));
    // This moves SQLite's own log into the main file, so that one rename takes everything.
    let folded = Connection::open(&old).and_then(|db| db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(())));
    folded.map_err(|cause| unusable(&old, &cause))?;
    for path in [&old, &new] {
        for side_file in ["sqlite-wal", "sqlite-shm"] {
            std::fs::remove_file(path.with_extension(side_file)).ok();
        }
    }
    std::fs::rename(&old, &new).map_err(|cause| Error::io(format_args!("rename {}", old.display()), &cause))
}

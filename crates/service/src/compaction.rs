//! Compacts a cluster on request: through its server if that runs on this machine, and in this process otherwise.

use std::path::Path;

use archive::{Access, Location, layout};
use control::{CompactOptions, CompactionStats, ServerState, data_dir};
use incidents::Kind;
use series::RetentionOverride;
use store::{DataDir, Store};

use crate::error::Error;
use crate::memory::command_memory_limits;
use crate::tables::MetricTables;

/// The outcome of [`compact_cluster`].
pub struct Compacted {
    pub stats: CompactionStats,
    /// Whether a running server did the work. If so, its status report keeps showing any problem in `stats`.
    pub by_server: bool,
}

/// Flushes, merges, rolls up and expires the cluster in `cluster_folder`. Returns `None` if it has no metric tables.
///
/// `server` is the last server that recorded from `data_dir`, whichever cluster that was.
pub async fn compact_cluster(
    access: &Access,
    cluster_folder: &Location,
    data_dir: &Path,
    server: Option<&ServerState>,
    options: &CompactOptions,
) -> Result<Option<Compacted>, Error> {
    let own_server = server.filter(|server| server.cluster_folder() == *cluster_folder);
    let compacted = match own_server {
        Some(server) if data_dir::is_running(data_dir) => {
            let stats = server.compact(options).await.map_err(|error| Error::Unavailable(error.to_string()))?;
            Some(Compacted { stats, by_server: true })
        }
        _ => {
            // The WAL in the data directory belongs to its own cluster, and must not be replayed into another.
            let own_data_dir = own_server.map(|_| data_dir);
            let stats = compact_in_process(access, cluster_folder, own_data_dir, options).await?;
            stats.map(|stats| Compacted { stats, by_server: false })
        }
    };
    // A cluster that is gone has no server left to delete its old catalogs, which may hold secrets.
    history::delete_old_catalogs(access, cluster_folder).await?;
    Ok(compacted)
}

/// Without a `data_dir`, the store gets an empty temporary one.
async fn compact_in_process(
    access: &Access,
    cluster_folder: &Location,
    data_dir: Option<&Path>,
    options: &CompactOptions,
) -> Result<Option<CompactionStats>, Error> {
    let location = cluster_folder.join(layout::METRICS);
    if !Store::exists_in(&*access.storage(&location)?).await? {
        return Ok(None);
    }
    let scratch = tempfile::tempdir().map_err(|cause| archive::Error::io("make a temporary directory", &cause))?;
    let data_dir = DataDir::lock(data_dir.unwrap_or(scratch.path()))?;
    let tables = MetricTables::locate(access.clone(), cluster_folder).await?.check_writable().await?;
    let incidents = tables.incidents()?;
    let known_incidents = incidents.open_incidents().await?;

    let store = tables.open(data_dir, RetentionOverride::default(), command_memory_limits()).await?;
    let stats = store.compactor().compact(options).await;
    // Closing empties the WAL, so a server that was killed on this data directory stops counting as dead.
    store.close().await?;
    let stats = stats?;

    // No server is running that would report the losses that this run has found.
    let mut losses = incidents.open_incidents().await?;
    losses.retain(|incident| incident.kind == Kind::LostPoints && !known_incidents.contains(incident));
    if !losses.is_empty() {
        let losses: Vec<String> = losses.iter().map(ToString::to_string).collect();
        return Err(Error::Internal(format!("{location} is compacted, but {}", losses.join("; "))));
    }
    Ok(Some(stats))
}

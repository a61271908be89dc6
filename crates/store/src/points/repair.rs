//! Chooses the repair for each damaged file of this data model. The engine's `repair` module carries them out.

use std::sync::Arc;

use delta::{DataFile, Directory};
use samples::Sample;
use series::{Bucket, Container, Point};
use tokio::sync::Mutex;

use super::container_row::ContainerRow;
use super::head::PointsHead;
use super::level::{Level, is_raw};
use super::manifest::PointsManifest;
use super::tables::Tables;
use crate::engine::files::{SeriesFile, hour_of};
use crate::engine::flush::Destination;
use crate::engine::ingester::Ingester;
use crate::engine::losses::Losses;
use crate::engine::manifest::Manifest;
use crate::engine::repair::{Quarantined, rebuild_damaged_batches};
use crate::error::Error;

/// Repairs every file of points, roll-ups or samples that a read has marked as damaged.
pub(super) async fn repair_series_files(
    tables: &mut Tables,
    ingester: &Ingester<PointsHead, PointsManifest>,
) -> Result<(), Error> {
    rebuild_damaged_batches(ingester).await?;
    let manifest = ingester.buffer.manifest();
    let damaged: Vec<_> = manifest.files().filter(|file| file.is_damaged()).collect();
    for file in damaged {
        if file.is_local() {
            tracing::warn!("{} is damaged, and is copied from the archive again", file.location());
        } else {
            repair_in_archive(tables, file, &manifest, &ingester.losses).await?;
        }
    }
    tables.invalidate_manifest();
    Box::pin(tables.refresh()).await
}

async fn repair_in_archive(
    tables: &mut Tables,
    file: &Arc<SeriesFile>,
    manifest: &PointsManifest,
    losses: &Losses,
) -> Result<(), Error> {
    let damaged = &file.listed;
    if manifest.samples.values().flatten().any(|sample_file| Arc::ptr_eq(sample_file, file)) {
        let table = tables.samples_mut();
        let Some(quarantined) = Quarantined::copy_if_damaged(&table.directory, damaged).await? else { return Ok(()) };
        return quarantined.salvage_into::<Sample>(table, file, losses).await;
    }
    let table = if is_raw(damaged) { &mut tables.points } else { &mut tables.rollups };
    let Some(quarantined) = Quarantined::copy_if_damaged(&table.directory, damaged).await? else { return Ok(()) };
    if is_raw(damaged) {
        return quarantined.salvage_into::<Point>(table, file, losses).await;
    }

    let period_of = |file: &DataFile| Level::of_rollup(file).map(Level::period).zip(hour_of(file));
    let can_be_rebuilt = period_of(damaged).is_some_and(|(_, start_ms)| !manifest.is_sealed(start_ms));
    if !can_be_rebuilt {
        return quarantined.salvage_into::<Bucket>(table, file, losses).await;
    }
    // The levels of a period are built together, so all of them are removed. The next compaction builds them again.
    let whole_period = |current: &[DataFile]| {
        let same_period = current.iter().filter(|file| period_of(file) == period_of(damaged));
        current.contains(damaged).then(|| same_period.cloned().collect())
    };
    table.replace(&[], whole_period).await?;
    tracing::warn!("{}; it is built again from the raw points", quarantined.description);
    Ok(())
}

/// Reads a file of the table `containers`.
///
/// If the file is damaged, a writable store records the loss, takes the file out of the table and returns `None`. A
/// read-only store has no `losses`, and fails instead.
pub(super) async fn read_containers_or_quarantine(
    tables: &Mutex<Tables>,
    losses: Option<&Losses>,
    directory: &Directory,
    file: &DataFile,
) -> Result<Option<Vec<Container>>, Error> {
    let read = || async { Ok(Some(ContainerRow::into_reports(directory.read_records(file).await?))) };
    let outcome = read().await;
    let (Err(Error::Damaged { .. }), Some(losses)) = (&outcome, losses) else { return outcome };

    let mut tables = tables.lock().await;
    let Some(quarantined) = Quarantined::copy_if_damaged(directory, file).await? else { return read().await };
    let hour = file.partition("hour").unwrap_or_default();
    quarantined.record_loss(losses, &format!("its reports of containers are lost, from the hour {hour} UTC")).await?;
    tables.containers.replace_files(std::slice::from_ref(file), &[]).await?;
    Ok(None)
}

//! Moves batches from the outbox into the archive, each exactly once.

use std::sync::Arc;

use archive::Location;
use chrono::{DateTime, Utc};

use crate::Error;
use crate::losses::{Loss, Losses};
use crate::stages::{Batch, Shared};
use crate::table::Table;
use crate::tables::Tables;

impl Tables {
    /// Commits the batches that wait now, and picks up what other collectors have committed.
    /// It may be dropped at any point.
    pub async fn upload(&mut self, shared: &Arc<Shared>, losses: &Losses) -> Result<(), Error> {
        let batches = shared.read().packed.clone();
        self.refresh(shared).await?;
        for batch in batches {
            // Delta does not compare markers, and a commit that reported an error may have landed.
            let marker = batch.sealed.marker;
            let may_have_landed = batch.sealed.is_replayed || self.attempted.replace(marker) == Some(marker);
            let is_due = async |table: &Table| Ok::<_, Error>(!(may_have_landed && table.has_committed(marker).await?));

            if !batch.parcels.is_empty() && is_due(&self.points).await? {
                let sealed_before_ms = shared.read().archived.terms.sealed_before_ms;
                if let Some(loss) = too_late(&batch, sealed_before_ms, self.storage.location()) {
                    losses.note(loss, Utc::now())?;
                }
                let mut files = Vec::new();
                for parcel in &batch.parcels {
                    files.push(
                        self.points
                            .directory
                            .upload(parcel.file.listed.clone(), parcel.file.read_sound().await?)
                            .await?,
                    );
                }
                self.points.append(&files, marker).await?;
            }
            if let Some((file, bytes)) = batch.containers.clone() {
                self.containers.refresh().await?;
                if is_due(&self.containers).await? {
                    let file = self.containers.directory.upload(file, bytes).await?;
                    self.containers.append(&[file], marker).await?;
                }
            }
            self.refresh(shared).await?;
            batch.sealed.trim()?;
            shared.write().deliver();
        }
        Ok(())
    }
}

/// The points of a batch that waited so long that their days have expired meanwhile. No roll-up will count them.
fn too_late(batch: &Batch, sealed_before_ms: i64, tables: &Location) -> Option<Loss> {
    let late = batch.parcels.iter().filter(|parcel| parcel.hour_ms < sealed_before_ms);
    let count: u64 = late.map(|parcel| parcel.file.weight.all).sum();
    let end = DateTime::from_timestamp_millis(sealed_before_ms).filter(|_| count > 0)?;
    Some(Loss {
        subject: tables.to_string(),
        occurrence: format!("{:x} {}", batch.sealed.marker.writer, batch.sealed.marker.segment),
        summary: format!(
            "{count} points from before {end} reached {tables} after their day had expired, and are in no roll-up"
        ),
    })
}

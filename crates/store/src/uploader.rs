//! Moves batches from the outbox into the archive, each exactly once.

use std::sync::Arc;

use crate::Error;
use crate::stages::Shared;
use crate::table::Table;
use crate::tables::Tables;

impl Tables {
    /// Commits the batches that wait now, and picks up what other collectors have committed.
    /// It may be dropped at any point.
    pub async fn upload(&mut self, shared: &Arc<Shared>) -> Result<(), Error> {
        let batches = shared.read().packed.clone();
        self.refresh(shared).await?;
        for batch in batches {
            // Delta does not compare markers, and a commit that reported an error may have landed.
            let marker = batch.sealed.marker;
            let may_have_landed = batch.sealed.is_replayed || self.attempted.replace(marker) == Some(marker);
            let is_due = async |table: &Table| Ok::<_, Error>(!(may_have_landed && table.has_committed(marker).await?));

            if !batch.parcels.is_empty() && is_due(&self.points).await? {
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

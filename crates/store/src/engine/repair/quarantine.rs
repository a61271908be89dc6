//! Takes a damaged file of the archive out of its table, and keeps a copy of it where no vacuum reaches.

use std::sync::Arc;

use archive::Expect;
use archive::layout::DAMAGED;
use bytes::Bytes;
use delta::{DataFile, Directory, Table, checksums};

use crate::engine::blocking::run_blocking;
use crate::engine::files::{Row, SeriesFile, kind_of, salvage};
use crate::engine::losses::{Loss, Losses};
use crate::error::Error;

/// A damaged file that has been copied to the folder of damaged files, and is still in its table.
pub(crate) struct Quarantined {
    key: String,
    bytes: Bytes,
    /// Names the file and its copy. It is the first half of a message to the operator.
    pub description: String,
}

impl Quarantined {
    /// Reads `file` once more and copies it. Returns `None` if it is intact, since it was then damaged in transit.
    pub async fn copy_if_damaged(directory: &Directory, file: &DataFile) -> Result<Option<Self>, Error> {
        let storage = directory.storage();
        let key = directory.key_of(file);
        let (_, bytes) = storage.read(&key, 0..u64::MAX).await?;
        if !checksums::is_damaged(&bytes) {
            return Ok(None);
        }
        let copy_key = format!("{DAMAGED}/{key}");
        storage.put(&copy_key, Expect::Anything, bytes.clone()).await?;
        let description = format!("{} is damaged, and kept as {copy_key}", storage.location().join(&key));
        Ok(Some(Self { key, bytes, description }))
    }

    /// Records the incident, with `what_is_lost` as the second half of its summary.
    ///
    /// This must succeed before the file leaves its table. Some commands have only a temporary data directory, so for
    /// them the damaged file is the only lasting evidence.
    pub async fn record_loss(&self, losses: &Losses, what_is_lost: &str) -> Result<(), Error> {
        let summary = format!("{}; {what_is_lost}", self.description);
        // No two files of a table ever share a name, so the key alone tells one loss from another.
        losses.add(Loss { subject: self.key.clone(), occurrence: String::new(), summary })?;
        losses.record().await
    }

    /// Replaces the damaged `file` in `table` by one that has its intact rows, and records the loss of the others.
    pub async fn salvage_into<R: Row>(
        self,
        table: &mut Table,
        file: &Arc<SeriesFile>,
        losses: &Losses,
    ) -> Result<(), Error> {
        let damaged = file.clone();
        let bytes = self.bytes.clone();
        let (intact, lost_rows) = run_blocking("rewrite metrics", move || salvage::<R>(&damaged, &bytes)).await?;
        if lost_rows > 0 {
            self.record_loss(losses, &format!("{lost_rows} of its rows are lost, {}", file.time_span())).await?;
        } else {
            tracing::warn!("{}; all its rows are saved", self.description);
        }
        // The new file keeps the old counts. So derived data, which still reflects the lost rows, stays in use.
        let old = &file.listed;
        let new = table.directory.upload_new(file.counts.unique_path(old.dir(), kind_of(old)), intact).await?;
        table.replace_files(std::slice::from_ref(old), &[new]).await?;
        Ok(())
    }
}

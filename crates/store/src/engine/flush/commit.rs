//! Commits the batches in the outbox to their Delta tables, each exactly once, and then trims the WAL.
//!
//! The order of the steps in [`Committer::commit_persisted`] is what keeps an acknowledged record safe: at every
//! moment it is in the WAL or in a commit, and a query finds it in the outbox or in the manifest.

use delta::{Table, TransactionId};
use parking_lot::Mutex;

use crate::engine::batch::{Batch, RecordFile, TableFiles};
use crate::engine::buffer::WriteBuffer;
use crate::engine::head::Head;
use crate::engine::losses::{Loss, Losses};
use crate::engine::manifest::Manifest;
use crate::engine::wal::SegmentId;
use crate::error::Error;

/// The tables that batches are committed to.
pub(crate) trait Destination {
    /// Refreshes every table of series, and publishes a new manifest in the write buffer.
    async fn refresh(&mut self) -> Result<(), Error>;

    /// The table that a batch names.
    fn table(&mut self, name: &str) -> &mut Table;

    /// Describes the rows of `files` that come too late to be of use, if there are any. They are committed anyway.
    fn late_rows(&self, files: &TableFiles, id: SegmentId) -> Option<Loss>;
}

#[derive(Default)]
pub(crate) struct Committer {
    /// The last batch whose commit this process has begun.
    attempted: Mutex<Option<SegmentId>>,
}

impl Committer {
    /// Commits the batches that are in the outbox at the time of the call, oldest first.
    ///
    /// The future may fail or be dropped at any point, and the next call carries on.
    pub async fn commit_persisted<H: Head, M: Manifest>(
        &self,
        buffer: &WriteBuffer<H, M>,
        tables: &mut impl Destination,
        losses: &Losses,
    ) -> Result<(), Error> {
        let batches = buffer.read().persisted.clone();
        tables.refresh().await?;
        for batch in batches {
            self.commit_batch(&batch, tables, losses).await?;
            tables.refresh().await?;
            batch.sealed.trim()?;
            buffer.write().mark_oldest_as_committed();
        }
        Ok(())
    }

    /// Makes one commit in each table that gets rows and does not have them yet.
    async fn commit_batch(&self, batch: &Batch, tables: &mut impl Destination, losses: &Losses) -> Result<(), Error> {
        let segment = batch.sealed.id;
        let id = TransactionId { writer: segment.writer, sequence: segment.number };
        // A commit may have landed although it reported an error, or just before a crash. Asking the table takes a
        // read of its log, so a first attempt does without.
        let may_have_landed = batch.sealed.is_replayed || self.attempted.lock().replace(segment) == Some(segment);

        for files in &batch.series {
            if may_have_landed && tables.table(files.table).has_committed(id).await? {
                continue;
            }
            if let Some(loss) = tables.late_rows(files, segment) {
                losses.add(loss)?;
            }
            let table = tables.table(files.table);
            let mut uploaded = Vec::new();
            for hour in &files.hours {
                let bytes = hour.file.read_verified().await?;
                uploaded.push(table.directory.upload(hour.file.listed.clone(), bytes).await?);
            }
            table.append(&uploaded, id).await?;
        }
        for RecordFile { table, file, bytes } in &batch.records {
            let table = tables.table(table);
            table.refresh().await?;
            if may_have_landed && table.has_committed(id).await? {
                continue;
            }
            let uploaded = table.directory.upload(file.clone(), bytes.clone()).await?;
            table.append(&[uploaded], id).await?;
        }
        Ok(())
    }
}

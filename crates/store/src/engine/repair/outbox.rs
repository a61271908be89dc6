//! Rebuilds the batches whose files in the outbox are damaged. The WAL still has their records.

use std::sync::Arc;

use crate::engine::blocking::run_blocking;
use crate::engine::flush::{Persist, persist};
use crate::engine::ingester::Ingester;
use crate::engine::manifest::Manifest;
use crate::engine::wal;
use crate::error::Error;

/// The caller must keep commits from running meanwhile, because a commit moves the batches that this replaces.
pub(crate) async fn rebuild_damaged_batches<H: Persist, M: Manifest>(ingester: &Ingester<H, M>) -> Result<(), Error> {
    let batches = ingester.buffer.read().persisted.clone();
    for (index, batch) in batches.iter().enumerate() {
        let Some(damaged) = batch.series_files().find(|file| file.is_damaged()) else { continue };
        tracing::warn!("{} is damaged, and is written again from the WAL", damaged.location());
        let mut head = H::default();
        for path in &batch.sealed.paths {
            let (_, records) = wal::read_segment(path, &ingester.losses)?;
            for record in records {
                head.insert(record);
            }
        }
        let sealed = batch.sealed.clone();
        let outbox = ingester.outbox.clone();
        let rebuilt = run_blocking("encode points", move || persist(&head, sealed, &outbox)).await?;
        ingester.buffer.write().persisted[index] = Arc::new(rebuilt);
    }
    Ok(())
}

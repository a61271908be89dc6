//! Encoding a frozen head as a batch of Parquet files, with one file for each table and hour.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use delta::records::{self, Record};
use delta::{DataFile, unique_path};
use parquet::errors::ParquetError;
use series::Name;

use super::outbox::Outbox;
use crate::engine::batch::{Batch, HourFile, RecordFile, TableFiles};
use crate::engine::files::{FLUSHED, FileWriter, PointCounts, Row, Tuning, hour_dir, runs_by_hour, start_of_hour};
use crate::engine::head::Head;
use crate::engine::wal::SealedSegments;
use crate::error::Error;

/// A head that can write out its records.
pub(crate) trait Persist: Head {
    /// Adds the head's rows to `batch`, with one call for each table. This may block.
    fn persist(&self, batch: &mut BatchBuilder) -> Result<(), Error>;
}

/// Encodes `head`, whose records are those of `sealed`, into the outbox. This blocks.
pub(crate) fn persist(head: &impl Persist, sealed: Arc<SealedSegments>, outbox: &Outbox) -> Result<Batch, Error> {
    let mut builder = BatchBuilder { outbox, batch: Batch { sealed, series: Vec::new(), records: Vec::new() } };
    head.persist(&mut builder)?;
    Ok(builder.batch)
}

/// Collects the files of one batch.
pub(crate) struct BatchBuilder<'a> {
    outbox: &'a Outbox,
    batch: Batch,
}

impl BatchBuilder<'_> {
    /// Adds the series that `write` pushes to the table of `R`.
    pub fn add_series<R: Row>(
        &mut self,
        write: impl FnOnce(&mut HourlyWriter<R>) -> Result<(), ParquetError>,
    ) -> Result<(), Error> {
        let failed = |error| Error::library(self.outbox.dir().display(), &error);
        let mut writers = HourlyWriter(BTreeMap::new());
        write(&mut writers).map_err(failed)?;

        let mut hours = Vec::new();
        for (hour_ms, (counts, writer)) in writers.0 {
            if let Some(encoded) = writer.finish().map_err(failed)? {
                let path = counts.unique_path(&hour_dir(hour_ms), FLUSHED);
                hours.push(HourFile { hour_ms, file: self.outbox.add::<R>(path, &encoded)? });
            }
        }
        if !hours.is_empty() {
            self.batch.series.push(TableFiles { table: R::TABLE, hours });
        }
        Ok(())
    }

    /// Adds `rows` to the small table of `R`, as one file in the partition of the hour of `time_ms`.
    pub fn add_records<R: Record>(&mut self, rows: &[R], time_ms: i64) -> Result<(), Error> {
        let encoded = records::encode(rows)?;
        let path = unique_path(&format!("{}/{FLUSHED}-", hour_dir(start_of_hour(time_ms))), "");
        let file = DataFile::new(path, &encoded, self.outbox.clock.now_ms());
        self.batch.records.push(RecordFile { table: R::TABLE, file, bytes: encoded.bytes });
        Ok(())
    }
}

/// Distributes series among one file for each hour.
pub(crate) struct HourlyWriter<R: Row>(BTreeMap<i64, (PointCounts, FileWriter<R>)>);

impl<R: Row> HourlyWriter<R> {
    /// Adds one series. Series must come in the order of their keys, and `rows` in time order.
    pub fn push(&mut self, key: &[&Name], rows: &[R]) -> Result<(), ParquetError> {
        for (hour_ms, run) in runs_by_hour(rows) {
            let (counts, writer) = match self.0.entry(hour_ms) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert((PointCounts::default(), FileWriter::new(Tuning::Speed)?)),
            };
            *counts += PointCounts::of(run.iter().map(R::time_ms));
            writer.push(key, run)?;
        }
        Ok(())
    }
}

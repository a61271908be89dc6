//! A batch is what one flush adds to the tables: the Parquet files made from one frozen head.

use std::sync::Arc;

use bytes::Bytes;
use delta::DataFile;

use crate::engine::files::SeriesFile;
use crate::engine::wal::SealedSegments;

pub(crate) struct Batch {
    /// The WAL segments that hold the same records. They are trimmed once the batch is committed.
    pub sealed: Arc<SealedSegments>,
    /// One entry for each table of series that gets rows.
    pub series: Vec<TableFiles>,
    /// One entry for each small table that gets rows.
    pub records: Vec<RecordFile>,
}

/// A batch's files for one table of series. They are in the outbox.
pub(crate) struct TableFiles {
    pub table: &'static str,
    pub hours: Vec<HourFile>,
}

pub(crate) struct HourFile {
    pub hour_ms: i64,
    pub file: Arc<SeriesFile>,
}

/// A batch's file for a small table. It stays in memory.
pub(crate) struct RecordFile {
    pub table: &'static str,
    pub file: DataFile,
    pub bytes: Bytes,
}

impl Batch {
    pub fn files_of<'a>(&'a self, table: &'a str) -> impl Iterator<Item = &'a HourFile> {
        self.series.iter().filter(move |files| files.table == table).flat_map(|files| &files.hours)
    }

    /// The files in the outbox, for all tables.
    pub fn series_files(&self) -> impl Iterator<Item = &Arc<SeriesFile>> {
        self.series.iter().flat_map(|files| &files.hours).map(|hour| &hour.file)
    }
}

//! Which files hold a table's rows at one moment.
//!
//! The Delta logs are the truth. A manifest is an immutable picture of them that queries share, and a refresh replaces
//! it as a whole.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use delta::Table;

use crate::engine::files::{Files, HOUR_MS, PointCounts, Row, SeriesFile, start_of_hour};
use crate::error::Error;

/// The files of one table, by the start of their hour.
pub(crate) type FilesByHour = BTreeMap<i64, Files>;

/// The committed files of all of a data model's tables of series.
pub(crate) trait Manifest: Default + Send + Sync + 'static {
    /// The Delta version of the table that other collectors ask about. It grows with each flush to that table.
    fn version(&self) -> u64;

    fn files(&self) -> impl Iterator<Item = &Arc<SeriesFile>>;
}

/// The files of `table` as of its last refresh. None of them is opened.
pub(crate) fn committed_files<R: Row>(table: &Table) -> Result<Files, Error> {
    let directory = &table.directory;
    let in_archive = |listed| SeriesFile::in_archive::<R>(directory.storage(), directory.key_of(&listed), listed);
    Ok(table.files()?.into_iter().map(in_archive).collect())
}

/// The acknowledged rows of one table that a manifest does not have yet, by the start of their hour.
#[derive(Default)]
pub(crate) struct Uncommitted(BTreeMap<i64, (PointCounts, Files)>);

impl Uncommitted {
    /// Adds rows that are in a file of the outbox, or with no `file`, rows that are in memory.
    pub fn add(&mut self, hour_ms: i64, counts: PointCounts, file: Option<Arc<SeriesFile>>) {
        let (total, files) = self.0.entry(hour_ms).or_default();
        *total += counts;
        files.extend(file);
    }

    pub fn counts_of(&self, hour_ms: i64) -> PointCounts {
        self.0.get(&hour_ms).map(|(counts, _)| *counts).unwrap_or_default()
    }

    pub fn counts_by_hour(&self) -> Vec<(i64, PointCounts)> {
        self.0.iter().map(|(hour_ms, (counts, _))| (*hour_ms, *counts)).collect()
    }
}

/// Returns each hour that overlaps `time_ms` and has rows, in order.
///
/// Each comes with its own files and those of the hours before and after it, so that a read can look beyond its edges.
pub(crate) fn hours_with_rows(
    committed: &FilesByHour,
    uncommitted: &Uncommitted,
    time_ms: &Range<i64>,
) -> Vec<(i64, Files)> {
    let within = start_of_hour(time_ms.start)..time_ms.end;
    let mut hours: BTreeSet<i64> = committed.range(within.clone()).map(|(hour_ms, _)| *hour_ms).collect();
    hours.extend(uncommitted.0.range(within).map(|(hour_ms, _)| *hour_ms));

    let files_around = |hour_ms| {
        let around = hour_ms - HOUR_MS..=hour_ms + HOUR_MS;
        let in_archive = committed.range(around.clone()).flat_map(|(_, files)| files);
        let in_outbox = uncommitted.0.range(around).flat_map(|(_, (_, files))| files);
        in_archive.chain(in_outbox).cloned().collect()
    };
    hours.into_iter().map(|hour_ms| (hour_ms, files_around(hour_ms))).collect()
}

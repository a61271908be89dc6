//! Stores rows that AMS has rolled up. Their raw points are gone, so they get partitions of their own.

use delta::EncodedFile;
use parquet::errors::ParquetError;
use series::{Bucket, Details, Name, Report, Series, Statistic};

use super::db::Db;
use super::level::Level;
use super::schema::key_of;
use super::shared::Shared;
use crate::engine::files::{FileWriter, PointCounts, Row, Tuning};
use crate::engine::flush::Destination;
use crate::error::Error;

type ImportedSeries = (Series<Bucket>, Details);

/// Commits `rows` as one file. They bypass the WAL, since an import that fails can simply be repeated.
pub(crate) async fn import(db: &Db, level: Level, mut rows: Vec<ImportedSeries>) -> Result<(), Error> {
    db.writer()?;
    rows.sort_by(|(a, _), (b, _)| a.names().cmp(&b.names()));
    register_names(&db.shared, level, &rows);

    let encoded = tokio::task::block_in_place(|| encode(&rows));
    let encoded = encoded.map_err(|error| Error::library(db.storage.location(), &error))?;
    let first_ms = rows.iter().flat_map(|(series, _)| &series.points).map(|row| row.start_ms).min();
    let Some((encoded, first_ms)) = encoded.zip(first_ms) else { return Ok(()) };
    let path = PointCounts::default().unique_path(&level.imported_dir(first_ms), "imported");

    let mut tables = db.tables.lock().await;
    // This refresh commits the names, which must come before their rows.
    tables.refresh().await?;
    let file = tables.rollups.directory.upload_new(path, encoded).await?;
    tables.rollups.replace_files(&[], &[file]).await?;
    tables.refresh().await?;
    // A collector's compaction may have retired the names while they had no rows yet.
    register_names(&db.shared, level, &rows);
    let has_unsaved_names = db.shared.catalog.read().has_unsaved_names();
    if has_unsaved_names { tables.refresh().await } else { Ok(()) }
}

fn register_names(shared: &Shared, level: Level, rows: &[ImportedSeries]) {
    for (series, details) in rows.iter().filter(|(series, _)| !series.metric.is_presence()) {
        let points = series.points.iter().map(|row| row.point(Statistic::Mean)).collect();
        // In a cluster's series, the field `host` does not name a host.
        let host = if level.is_cluster { Name::default() } else { series.host.clone() };
        shared.register(&[Report { series: Series { host, ..series.with(points) }, details: details.clone() }]);
    }
}

/// `rows` must be in key order.
fn encode(rows: &[ImportedSeries]) -> Result<Option<EncodedFile>, ParquetError> {
    let mut writer = FileWriter::new(Tuning::Speed)?;
    for parts in rows.chunk_by(|(a, _), (b, _)| a.names() == b.names()) {
        let mut buckets = parts.iter().flat_map(|(series, _)| series.points.iter().copied()).collect();
        Bucket::sort_and_dedup(&mut buckets);
        let (first_part, _) = &parts[0];
        writer.push(&key_of(first_part), &buckets)?;
    }
    writer.finish()
}

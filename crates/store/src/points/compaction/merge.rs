//! Merges the files of an hour, in the tables `points`, `samples` and `containers`.

use std::collections::BTreeMap;

use delta::{DataFile, records, unique_path};
use samples::Sample;
use series::{Container, HOST_APP, Point, Series, Step};

use super::round::Round;
use super::schedule::{Trigger, has_ended};
use crate::engine::compaction::{Job, is_merged, limit_inputs, merge_hour};
use crate::engine::files::{MERGED, Row, SeriesOf, hour_dir, hour_of, is_flushed};
use crate::engine::flush::Destination;
use crate::engine::manifest::FilesByHour;
use crate::error::Error;
use crate::points::container_row::ContainerRow;
use crate::points::manifest::PointsManifest;
use crate::points::repair::read_containers_or_quarantine;

/// Merges the raw points of one hour. Returns the number of files that were replaced.
pub(super) async fn merge_points(round: &Round<'_>, hour_ms: i64) -> Result<usize, Error> {
    // The raw points of `HOST` outlive the others, so they get files of their own.
    let is_host_metric = |series: &Series| *series.metric.app == *HOST_APP;
    merge_series::<Point>(round, |manifest| &manifest.hours, hour_ms, is_host_metric).await
}

/// Merges the labelled samples of one hour. Returns the number of files that were replaced.
pub(super) async fn merge_samples(round: &Round<'_>, hour_ms: i64) -> Result<usize, Error> {
    merge_series::<Sample>(round, |manifest| &manifest.samples, hour_ms, |_| false).await
}

async fn merge_series<R: Row>(
    round: &Round<'_>,
    hours_of: fn(&PointsManifest) -> &FilesByHour,
    hour_ms: i64,
    is_kept_apart: fn(&SeriesOf<R>) -> bool,
) -> Result<usize, Error> {
    let db = round.db;
    let current_files = || hours_of(&round.manifest()).get(&hour_ms).cloned().unwrap_or_default();
    let mut files = current_files();
    let mut replaced_count = 0;
    while !is_merged(&files) {
        let has_more = limit_inputs(&mut files);
        let inputs: Vec<DataFile> = files.iter().map(|file| file.listed.clone()).collect();
        let directory = db.tables.lock().await.table(R::TABLE).directory.clone();
        let work = move |job: &Job| merge_hour::<R>(job, hour_ms, files, is_kept_apart);
        let merged = Job::run(db.shared.bulk_reader(), directory, work).await?;

        let mut tables = db.tables.lock().await;
        let is_committed = tables.table(R::TABLE).replace_files(&inputs, &merged).await?;
        tables.refresh().await?;
        if is_committed {
            replaced_count += inputs.len();
        }
        // Files that were merely flushed meanwhile wait for the next round.
        if !(is_committed && has_more) {
            break;
        }
        files = current_files();
    }
    Ok(replaced_count)
}

/// Leaves each hour with one file, which has each container's last report. Returns the number of files replaced.
pub(super) async fn merge_containers(round: &Round<'_>) -> Result<usize, Error> {
    let tables = &round.db.tables;
    let table = tables.lock().await.containers.clone();
    let mut by_hour = BTreeMap::<i64, Vec<DataFile>>::new();
    for file in table.files()? {
        by_hour.entry(hour_of(&file).unwrap_or_default()).or_default().push(file);
    }
    let losses = Some(&round.writer.ingester.losses);
    let mut replaced_count = 0;
    for (hour_ms, files) in by_hour {
        let is_ready = round.trigger == Trigger::Operator || has_ended(Step::Hour, hour_ms, round.now_ms);
        let is_merged = matches!(&files[..], [only] if !is_flushed(only));
        if !is_ready || is_merged {
            continue;
        }
        let mut reports = Vec::new();
        let mut inputs = Vec::new();
        for file in files {
            if let Some(intact) = read_containers_or_quarantine(tables, losses, &table.directory, &file).await? {
                reports.extend(intact);
                inputs.push(file);
            }
        }
        if inputs.is_empty() {
            continue;
        }
        Container::keep_last(&mut reports);
        let rows: Vec<_> = reports.into_iter().map(ContainerRow).collect();
        let path = unique_path(&format!("{}/{MERGED}-", hour_dir(hour_ms)), "");
        let merged = table.directory.upload_new(path, records::encode(&rows)?).await?;
        if tables.lock().await.containers.replace_files(&inputs, &[merged]).await? {
            replaced_count += inputs.len();
        }
    }
    Ok(replaced_count)
}

//! Applies retention. Expiry removes a file from its table, and a later vacuum deletes it from the archive.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use archive::Unfinished;
use chrono::DateTime;
use control::ArchiveSettings;
use delta::{DataFile, Table};
use series::Step;

use super::round::Round;
use super::schedule::Trigger;
use crate::engine::compaction::{CLOCK_TOLERANCE_MS, TrustedTime, is_merged};
use crate::engine::files::{SeriesFile, hour_of};
use crate::engine::flush::Destination;
use crate::error::Error;
use crate::log_retention::{self, ExpiredLogs};
use crate::points::level::Level;
use crate::points::manifest::{PointsManifest, has_only_host_metrics};

/// An unfinished multipart upload of this age is taken for the remains of a crash.
const ABANDONED_UPLOAD_AGE: Duration = Duration::from_hours(24);

/// Removes expired points, roll-ups and labelled samples, and returns the number of files.
///
/// Raw points go only after their day has been *sealed*, which declares its roll-ups final. Otherwise a late point
/// would cause them to be built again from the few raw points that are left.
pub(super) async fn expire_series(round: &Round<'_>) -> Result<usize, Error> {
    let manifest = round.manifest();
    let raw_horizon_ms = raw_horizon_ms(&manifest, round.expiry_ms);
    let mut tables = round.db.tables.lock().await;
    if let Some(day_ms) = last_sealable_day(&manifest, raw_horizon_ms) {
        let seal = |settings: ArchiveSettings| ArchiveSettings {
            sealed_before_ms: settings.sealed_before_ms.max(day_ms + Step::Day.ms()),
            ..settings
        };
        ArchiveSettings::update(&*round.db.storage, seal).await?;
        tables.refresh().await?;
    }

    let manifest = round.manifest();
    let points = expired_points(&manifest, raw_horizon_ms, round.expiry_ms);
    let rollups = expired_rollups(&manifest, round.expiry_ms);
    let samples: Vec<_> = expired_samples(&manifest, round.expiry_ms).map(|file| file.listed.clone()).collect();
    let count = remove(&mut tables.points, &points).await?
        + remove(&mut tables.rollups, &rollups).await?
        + remove(tables.samples_mut(), &samples).await?;
    if count > 0 {
        tables.refresh().await?;
    }
    Ok(count)
}

/// Removes expired files of container reports, and returns their number.
pub(super) async fn expire_containers(round: &Round<'_>) -> Result<usize, Error> {
    let horizon_ms = round.db.shared.retention().container_horizon_ms(round.expiry_ms);
    let table = &mut round.db.tables.lock().await.containers;
    table.refresh().await?;
    let mut files = table.files()?;
    files.retain(|file| hour_of(file).is_some_and(|hour_ms| hour_ms < horizon_ms));
    remove(table, &files).await
}

/// Deletes the cluster's expired logs.
pub(super) async fn expire_logs(round: &Round<'_>) -> Result<ExpiredLogs, Error> {
    let retention = round.db.shared.retention();
    let horizons = retention.log_horizon_ms(round.expiry_ms).zip(retention.log_horizon_ms(round.now_ms));
    let Some((horizon_ms, clock_horizon_ms)) = horizons.filter(|_| round.may_delete) else {
        return Ok(ExpiredLogs::default());
    };
    // Listing all logs takes long, and the horizon moves by whole days. So the timer's rounds list them once a day.
    let expired_before_ms = &round.writer.logs_expired_before_ms;
    if round.trigger == Trigger::Timer && expired_before_ms.load(Ordering::Relaxed) == clock_horizon_ms {
        return Ok(ExpiredLogs::default());
    }
    let expired = log_retention::expire(&*round.writer.cluster_folder, horizon_ms, clock_horizon_ms).await?;
    if expired.held == 0 {
        expired_before_ms.store(clock_horizon_ms, Ordering::Relaxed);
    }
    Ok(expired)
}

/// Vacuums every table, and returns the number of deleted files.
pub(super) async fn vacuum(round: &Round<'_>) -> Result<usize, Error> {
    // The vacuum works on copies of the tables, so that flushes can go on meanwhile.
    let tables: Vec<Table> = round.db.tables.lock().await.all().cloned().collect();
    let storage = &*round.db.storage;
    // A file that another collector is about to commit must not look old. So unless the operator has confirmed this
    // machine's clock, the time is also limited by the storage's own.
    let storage_ms = TrustedTime::storage_time_ms(storage).await?.filter(|_| !round.options.trust_clock);
    let vacuum_ms = storage_ms.map_or(round.expiry_ms, |storage_ms| storage_ms.min(round.expiry_ms));

    // The storage measures the age of an upload by this machine's clock, so the time that is in doubt is added.
    let doubted = Duration::from_millis((round.now_ms - vacuum_ms).unsigned_abs());
    // A failure is ignored, because a role may lack this right. Its bucket then needs a lifecycle rule.
    storage.discard(Unfinished::OlderThan(ABANDONED_UPLOAD_AGE + doubted)).await.ok();

    let mut count = 0;
    for table in tables {
        count += table.vacuum(vacuum_ms).await?;
    }
    Ok(count)
}

/// Counts the tables' files that are past their retention by this machine's clock, but not by the trusted time.
pub(super) async fn count_held_files(round: &Round<'_>) -> Result<usize, Error> {
    if round.expiry_ms == round.now_ms {
        return Ok(0);
    }
    let manifest = round.manifest();
    let containers = round.db.tables.lock().await.containers.files()?;
    let past_retention = |now_ms| count_past_retention(&manifest, &containers, now_ms);
    Ok(past_retention(round.now_ms).saturating_sub(past_retention(round.expiry_ms)))
}

pub(super) fn describe_held_expiry(round: &Round<'_>, held_files: usize) -> String {
    let show = |time_ms| DateTime::from_timestamp_millis(time_ms).unwrap_or_default().format("%F %R UTC");
    format!(
        "the clock says {}, but the last time that the archive trusts is {}, so {held_files} of its files have not \
         expired; correct the clock, or if it is right run `howdah compact --trust-clock`",
        show(round.now_ms),
        show(round.expiry_ms)
    )
}

/// The time before which days may be sealed.
fn raw_horizon_ms(manifest: &PointsManifest, expiry_ms: i64) -> i64 {
    // A sealed day takes no more points, and even a trusted clock may be ahead. So today is never sealed.
    let latest_ms = Step::Day.floor(expiry_ms - CLOCK_TOLERANCE_MS).max(manifest.settings.sealed_before_ms);
    manifest.settings.horizon_ms(Step::Raw, expiry_ms).min(latest_ms)
}

/// The last unsealed day before the horizon up to which every day with points has its roll-ups up to date.
fn last_sealable_day(manifest: &PointsManifest, raw_horizon_ms: i64) -> Option<i64> {
    let hours = manifest.hours.range(manifest.settings.sealed_before_ms..raw_horizon_ms);
    let days = hours.map(|(hour_ms, _)| Step::Day.floor(*hour_ms));
    days.take_while(|day_ms| manifest.is_up_to_date(Level::host(Step::Day), *day_ms)).last()
}

fn expired_points(manifest: &PointsManifest, raw_horizon_ms: i64, expiry_ms: i64) -> Vec<DataFile> {
    let sealed_ms = manifest.settings.sealed_before_ms;
    // The last sealed hour is an input of the hour after it, so it stays while that one may be rolled up again.
    let keeps_last_hour = raw_horizon_ms <= sealed_ms || manifest.hours.contains_key(&sealed_ms);
    let end_ms = if keeps_last_hour { sealed_ms - Step::Hour.ms() } else { sealed_ms };
    let host_horizon_ms = manifest.settings.retention.host_horizon_ms(expiry_ms);

    let mut expired = Vec::new();
    // Only a merge puts the points of `HOST` into files of their own, so an hour that is not merged has to wait.
    for (hour_ms, files) in manifest.hours.range(..end_ms).filter(|(_, files)| is_merged(files)) {
        let is_expired = |file: &&Arc<SeriesFile>| *hour_ms < host_horizon_ms || !has_only_host_metrics(file);
        expired.extend(files.iter().filter(is_expired).map(|file| file.listed.clone()));
    }
    expired
}

fn expired_rollups(manifest: &PointsManifest, expiry_ms: i64) -> Vec<DataFile> {
    let settings = &manifest.settings;
    // A roll-up of an unsealed period would only be built again.
    let own = manifest.rollups.iter().filter(|((level, start_ms), _)| {
        manifest.is_sealed(*start_ms) && *start_ms < settings.horizon_ms(level.step, expiry_ms)
    });
    let imported = manifest.imported.iter().flat_map(|(level, files)| {
        let horizon_ms = settings.retention.horizon_ms(level.step, expiry_ms);
        files.iter().filter(move |file| ends_before(file, horizon_ms))
    });
    own.flat_map(|(_, files)| files).chain(imported).map(|file| file.listed.clone()).collect()
}

fn expired_samples(manifest: &PointsManifest, expiry_ms: i64) -> impl Iterator<Item = &Arc<SeriesFile>> {
    manifest.samples.range(..manifest.settings.retention.sample_horizon_ms(expiry_ms)).flat_map(|(_, files)| files)
}

fn count_past_retention(manifest: &PointsManifest, containers: &[DataFile], now_ms: i64) -> usize {
    let retention = manifest.settings.retention;
    let points = manifest.hours.range(..retention.horizon_ms(Step::Raw, now_ms)).flat_map(|(hour_ms, files)| {
        files.iter().filter(move |file| *hour_ms < retention.host_horizon_ms(now_ms) || !has_only_host_metrics(file))
    });
    let own_rollups = manifest.rollups.iter().map(|((level, _), files)| (level, files));
    let rollups = own_rollups.chain(&manifest.imported).flat_map(|(level, files)| {
        let horizon_ms = retention.horizon_ms(level.step, now_ms);
        files.iter().filter(move |file| ends_before(file, horizon_ms))
    });
    let container_horizon_ms = retention.container_horizon_ms(now_ms);
    let containers = containers.iter().filter_map(hour_of).filter(|hour_ms| *hour_ms < container_horizon_ms);
    points.count() + rollups.count() + containers.count() + expired_samples(manifest, now_ms).count()
}

fn ends_before(file: &SeriesFile, time_ms: i64) -> bool {
    file.last_ms().is_some_and(|last_ms| last_ms < time_ms)
}

/// Removes those of `files` that are still in the table. Returns 0 if another process has removed them all.
async fn remove(table: &mut Table, files: &[DataFile]) -> Result<usize, Error> {
    let still_present = |current: &[DataFile]| {
        let present: Vec<DataFile> = files.iter().filter(|file| current.contains(file)).cloned().collect();
        (!present.is_empty()).then_some(present)
    };
    let is_committed = !files.is_empty() && table.replace(&[], still_present).await?;
    Ok(if is_committed { files.len() } else { 0 })
}

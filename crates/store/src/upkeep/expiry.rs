//! Removing what is past its retention, and deleting what no table needs any more.

use std::sync::atomic::Ordering;
use std::time::Duration;

use archive::Unfinished;
use chrono::DateTime;
use series::{HOST_APP, Step};

use super::logs::{self, Expired};
use super::rewrite::is_merged;
use super::trusted_time::TOLERANCE_MS;
use super::{Tending, TrustedTime, Upkeep};
use crate::Error;
use crate::holdings::Archived;
use crate::layout::{Level, period_of};
use crate::table::{DataFile, Table};
use crate::terms::Terms;

impl Upkeep<'_> {
    /// Raw points go only once their day's roll-ups are committed and sealed.
    pub(super) async fn expire_series(&self) -> Result<usize, Error> {
        let archived = self.archived();
        // A sealed day takes no more points, and a trusted clock may be a little ahead. So today is never sealed.
        let latest_ms = Step::Day.floor(self.expiry_ms - TOLERANCE_MS).max(archived.terms.sealed_before_ms);
        let horizon_ms = archived.terms.horizon_ms(Step::Raw, self.expiry_ms).min(latest_ms);
        let days = || {
            archived
                .hours
                .range(archived.terms.sealed_before_ms..horizon_ms)
                .map(|(hour_ms, _)| Step::Day.floor(*hour_ms))
        };
        let unrolled = days().find(|day_ms| !archived.is_up_to_date(Level::host(Step::Day), *day_ms));
        let rolled = days().rfind(|day_ms| unrolled.is_none_or(|unrolled| *day_ms < unrolled));
        let mut tables = self.tables.lock().await;
        if let Some(day_ms) = rolled {
            let seal =
                |terms: Terms| Terms { sealed_before_ms: terms.sealed_before_ms.max(day_ms + Step::Day.ms()), ..terms };
            Terms::update(&*tables.storage, seal).await?;
            tables.refresh(self.shared).await?;
        }

        let archived = self.archived();
        let sealed_ms = archived.terms.sealed_before_ms;
        // The last hour stays while the day after it may still be rolled up again.
        let bears_on_unsealed = horizon_ms <= sealed_ms || archived.hours.contains_key(&sealed_ms);
        let hours = archived.hours.range(..sealed_ms - if bears_on_unsealed { Step::Hour.ms() } else { 0 });
        let host_horizon_ms = archived.terms.retention.host_horizon_ms(self.expiry_ms);
        let points = hours.filter(|(_, files)| is_merged(files)).flat_map(|(hour_ms, files)| {
            files.iter().filter(move |file| *hour_ms < host_horizon_ms || !file.holds_only(HOST_APP))
        });
        let points: Vec<DataFile> = points.map(|file| file.listed.clone()).collect();
        let rollups = archived.rollups.iter().filter(|((level, start_ms), _)| {
            *start_ms < sealed_ms.min(archived.terms.horizon_ms(level.step, self.expiry_ms))
        });
        let imported = archived.imported.iter().flat_map(|(level, files)| {
            let horizon_ms = archived.terms.retention.horizon_ms(level.step, self.expiry_ms);
            files.iter().filter(move |file| file.last_ms().is_some_and(|last_ms| last_ms < horizon_ms))
        });
        let rollups: Vec<DataFile> =
            rollups.flat_map(|(_, files)| files).chain(imported).map(|file| file.listed.clone()).collect();
        let count = remove(&mut tables.points, &points).await? + remove(&mut tables.rollups, &rollups).await?;
        if count > 0 {
            tables.refresh(self.shared).await?;
        }
        Ok(count)
    }

    pub(super) async fn expire_containers(&self) -> Result<usize, Error> {
        let horizon_ms = self.archived().terms.retention.container_horizon_ms(self.expiry_ms);
        let table = &mut self.tables.lock().await.containers;
        table.refresh().await?;
        let mut files = table.files()?;
        files.retain(|file| period_of(file).is_some_and(|hour_ms| hour_ms < horizon_ms));
        remove(table, &files).await
    }

    /// Listing all logs takes long, and they expire by whole days. So a server does it once for each horizon.
    pub(super) async fn expire_logs(&self) -> Result<Expired, Error> {
        let retention = self.archived().terms.retention;
        let horizons = retention.log_horizon_ms(self.expiry_ms).zip(retention.log_horizon_ms(self.now_ms));
        let Some((horizon_ms, clock_horizon_ms)) = horizons.filter(|_| self.may_delete) else {
            return Ok(Expired::default());
        };
        let finished = &self.recorder.finished_log_horizon_ms;
        if self.tending != Tending::Everything && finished.load(Ordering::Relaxed) == clock_horizon_ms {
            return Ok(Expired::default());
        }
        let expired = logs::expire(&*self.recorder.folder, horizon_ms, clock_horizon_ms).await?;
        if expired.held == 0 {
            finished.store(clock_horizon_ms, Ordering::Relaxed);
        }
        Ok(expired)
    }

    /// Outside the lock, so that flushes go on.
    pub(super) async fn sweep(&self) -> Result<usize, Error> {
        let (storage, tables) = {
            let tables = self.tables.lock().await;
            (tables.storage.clone(), tables.swept())
        };
        // A file that another collector is about to commit must not look old, so the storage's clock has a say too.
        let storage_ms = TrustedTime::storage_time_ms(&*storage).await?.filter(|_| !self.options.trust_clock);
        let sweep_ms = storage_ms.map_or(self.expiry_ms, |storage_ms| storage_ms.min(self.expiry_ms));
        // The storage tells the age of an upload by this machine's clock, so the doubted time is added.
        let doubted = Duration::from_millis((self.now_ms - sweep_ms).unsigned_abs());
        // A role may lack the right, and then has a lifecycle rule.
        storage.discard(Unfinished::OlderThan(Duration::from_hours(24) + doubted)).await.ok();
        let mut count = 0;
        for table in tables {
            count += table.sweep(sweep_ms).await?;
        }
        Ok(count)
    }

    /// The number of the tables' files that are past their retention by the clock, and not by the trusted time.
    pub(super) async fn count_held_files(&self) -> Result<usize, Error> {
        if self.expiry_ms == self.now_ms {
            return Ok(0);
        }
        let archived = self.archived();
        let containers = self.tables.lock().await.containers.files()?;
        let past_retention = |now_ms| count_past_retention(&archived, &containers, now_ms);
        Ok(past_retention(self.now_ms).saturating_sub(past_retention(self.expiry_ms)))
    }

    pub(super) fn describe_hold(&self, held_files: usize) -> Option<String> {
        let spell = |time_ms| DateTime::from_timestamp_millis(time_ms).unwrap_or_default().format("%F %R UTC");
        (held_files > 0).then(|| {
            format!(
                "the clock says {}, but the archive can vouch only for {}, so {held_files} of its files have not expired; \
                 correct the clock, or if it is right run `howdah compact --trust-clock`",
                spell(self.now_ms),
                spell(self.expiry_ms)
            )
        })
    }
}

fn count_past_retention(archived: &Archived, containers: &[DataFile], now_ms: i64) -> usize {
    let retention = archived.terms.retention;
    let points = archived.hours.range(..retention.horizon_ms(Step::Raw, now_ms)).flat_map(|(hour_ms, files)| {
        files.iter().filter(move |file| *hour_ms < retention.host_horizon_ms(now_ms) || !file.holds_only(HOST_APP))
    });
    let own = archived.rollups.iter().map(|((level, _), files)| (level, files));
    let rollups = own.chain(&archived.imported).flat_map(|(level, files)| {
        let horizon_ms = retention.horizon_ms(level.step, now_ms);
        files.iter().filter(move |file| file.last_ms().is_some_and(|last_ms| last_ms < horizon_ms))
    });
    let containers = containers.iter().filter_map(period_of);
    points.count()
        + rollups.count()
        + containers.filter(|hour_ms| *hour_ms < retention.container_horizon_ms(now_ms)).count()
}

async fn remove(table: &mut Table, files: &[DataFile]) -> Result<usize, Error> {
    let still_live = |live: &[DataFile]| {
        Some(files.iter().filter(|file| live.contains(file)).cloned().collect())
            .filter(|files: &Vec<_>| !files.is_empty())
    };
    Ok(if !files.is_empty() && table.replace(&[], still_live).await? { files.len() } else { 0 })
}

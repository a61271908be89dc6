//! Removing what is past its retention, and deleting what no table needs any more.

use std::time::Duration;

use archive::Unfinished;
use series::{HOST_APP, Step};

use super::Upkeep;
use super::rewrite::is_merged;
use crate::Error;
use crate::layout::{Level, period_of};
use crate::table::{DataFile, Table};
use crate::terms::Terms;

impl Upkeep<'_> {
    /// Raw points go only once their day's roll-ups are committed and sealed.
    pub(super) async fn expire_series(&self) -> Result<usize, Error> {
        let archived = self.archived();
        let horizon_ms = archived.terms.horizon_ms(Step::Raw, self.now_ms);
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
        let points = hours.filter(|(_, files)| is_merged(files)).flat_map(|(_, files)| files);
        let points: Vec<DataFile> =
            points.filter(|file| !file.holds_only(HOST_APP)).map(|file| file.listed.clone()).collect();
        let rollups = archived.rollups.iter().filter(|((level, start_ms), _)| {
            *start_ms < sealed_ms.min(archived.terms.horizon_ms(level.step, self.now_ms))
        });
        let imported = archived.imported.iter().flat_map(|(level, files)| {
            let horizon_ms = archived.terms.retention.horizon_ms(level.step, self.now_ms);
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
        let horizon_ms = self.archived().terms.retention.container_horizon_ms(self.now_ms);
        let table = &mut self.tables.lock().await.containers;
        table.refresh().await?;
        let mut files = table.files()?;
        files.retain(|file| period_of(file).is_some_and(|hour_ms| hour_ms < horizon_ms));
        remove(table, &files).await
    }

    /// Outside the lock, so that flushes go on.
    pub(super) async fn sweep(&self) -> Result<usize, Error> {
        let (storage, tables, mut count) = {
            let tables = self.tables.lock().await;
            (tables.storage.clone(), tables.swept(), 0)
        };
        // A role may lack the right, and then has a lifecycle rule.
        storage.discard(Unfinished::OlderThan(Duration::from_hours(24))).await.ok();
        for table in tables {
            count += table.sweep(self.now_ms).await?;
        }
        Ok(count)
    }
}

async fn remove(table: &mut Table, files: &[DataFile]) -> Result<usize, Error> {
    let still_live = |live: &[DataFile]| {
        Some(files.iter().filter(|file| live.contains(file)).cloned().collect())
            .filter(|files: &Vec<_>| !files.is_empty())
    };
    Ok(if !files.is_empty() && table.replace(&[], still_live).await? { files.len() } else { 0 })
}

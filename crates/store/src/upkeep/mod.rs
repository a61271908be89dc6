//! Merging, rolling up, expiring and sweeping. None of it changes an answer, and any number of
//! processes may do it at once: each result is one commit, which is dropped if another came first.

mod clock;
mod expiry;
pub(crate) mod logs;
mod names;
mod output;
mod rewrite;
mod trusted_time;

use std::collections::BTreeSet;
use std::sync::Arc;

pub(crate) use clock::Clock;
use names::Senders;
use serde::{Deserialize, Serialize};
use series::{REACH_MS, Step};
use tokio::sync::Mutex;
pub(crate) use trusted_time::TrustedTime;

use crate::Error;
use crate::holdings::Archived;
use crate::layout::{FLUSHED, Level};
use crate::stages::Shared;
use crate::store::Recorder;
use crate::tables::Tables;

/// Hadoop's sinks post every minute, and a flush follows within another.
const QUIET_MS: i64 = 180_000;

/// Which hours to tend.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tending {
    /// Those that have ended and have had no new points for a while, so that few are done twice.
    Settled,
    /// All, and every table is swept.
    Everything,
}

/// What an operator may ask of [`Store::compact`](crate::Store::compact) beside the usual upkeep.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CompactOptions {
    /// Expire by this machine's clock, however far it is from the time that the archive last trusted.
    pub trust_clock: bool,
    /// Retire all names of these apps.
    pub drop_apps: Vec<String>,
    /// Retire these hosts, and the metrics that no other host has.
    pub drop_hosts: Vec<String>,
}

/// What a round of upkeep did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CompactionStats {
    /// Files that were merged into others.
    pub merged_files: usize,
    /// Hours whose roll-ups were built.
    pub rolled_hours: usize,
    /// Days whose roll-ups were built.
    pub rolled_days: usize,
    /// Files that were past their retention.
    pub expired_files: usize,
    /// Files that had left their table or its log long enough ago to be deleted.
    pub deleted_files: usize,
    /// Files of logs that were past their retention.
    pub expired_logs: usize,
    /// Names of metrics, and of hosts with an app, that have left the catalog.
    pub retired_names: usize,
    /// Set if files are kept only because the clock is not trusted. It tells the operator what to do.
    pub held_expiry: Option<String>,
}

/// One round.
pub(crate) struct Upkeep<'a> {
    pub shared: &'a Arc<Shared>,
    pub tables: &'a Mutex<Tables>,
    pub recorder: &'a Recorder,
    pub options: &'a CompactOptions,
    pub tending: Tending,
    pub now_ms: i64,
    /// The time by which data expires. It is before `now_ms` if the clock is not trusted.
    pub expiry_ms: i64,
    /// False for a day after the clock has leapt ahead.
    pub may_delete: bool,
}

impl Upkeep<'_> {
    /// A period that fails holds up no other. The first failure is returned at the end.
    pub async fn run(&self, sweeps: bool) -> Result<CompactionStats, Error> {
        self.tables.lock().await.refresh(self.shared).await?;
        let dropped = Senders::find(self.options, self.shared.read_catalog().directory())?;
        let (mut tended, mut failures) = (CompactionStats::default(), Vec::new());
        let mut count = |outcome: Result<usize, Error>| outcome.map_err(|error| failures.push(error)).unwrap_or(0);

        let hours: Vec<i64> = self.archived().hours.keys().copied().collect();
        for &hour_ms in &hours {
            let archived = self.archived();
            if self.is_settled(&archived, Step::Hour, hour_ms) {
                tended.merged_files += count(self.merge_hour(&archived, hour_ms).await);
            }
            if self.is_due(&self.archived(), Level::host(Step::FiveMinutes), hour_ms) {
                tended.rolled_hours += count(self.roll_hour(hour_ms).await);
            }
        }
        for day_ms in hours.into_iter().map(|hour_ms| Step::Day.floor(hour_ms)).collect::<BTreeSet<_>>() {
            let archived = self.archived();
            let mut hours = archived.hours.range(day_ms..day_ms + Step::Day.ms());
            if self.is_due(&archived, Level::host(Step::Day), day_ms)
                && hours.all(|(hour_ms, _)| archived.is_up_to_date(Level::host(Step::FiveMinutes), *hour_ms))
            {
                tended.rolled_days += count(self.roll_day(archived, day_ms).await);
            }
        }
        if self.may_delete {
            tended.expired_files += count(self.expire_series().await);
        }
        if sweeps && self.may_delete {
            tended.expired_files += count(self.expire_containers().await);
            tended.merged_files += count(self.merge_containers().await);
            tended.deleted_files += count(self.sweep().await);
        }
        if self.tending == Tending::Everything || tended.expired_files > 0 {
            tended.retired_names += count(self.retire_names(&dropped).await);
        }
        if sweeps {
            let logs = self.expire_logs().await;
            let held_logs = logs.as_ref().map_or(0, |logs| logs.held);
            tended.expired_logs += count(logs.map(|logs| logs.deleted));
            tended.held_expiry = self.describe_hold(count(self.count_held_files().await) + held_logs);
        }
        failures.into_iter().next().map_or(Ok(tended), Err)
    }

    fn archived(&self) -> Arc<Archived> {
        self.shared.read().archived.clone()
    }

    fn is_settled(&self, archived: &Archived, period: Step, start_ms: i64) -> bool {
        let end_ms = start_ms + period.ms();
        let own = archived.hours.range(start_ms..end_ms).flat_map(|(_, files)| files);
        let next = archived.hours.get(&end_ms).into_iter().flatten().filter(|file| file.weight.early > 0);
        let mut flushed = own.chain(next).filter(|file| file.listed.name().starts_with(FLUSHED));
        self.tending == Tending::Everything
            || end_ms + REACH_MS <= self.now_ms && flushed.all(|file| file.listed.written_ms + QUIET_MS <= self.now_ms)
    }

    /// Never before the period's last slices are final.
    fn is_due(&self, archived: &Archived, level: Level, start_ms: i64) -> bool {
        (archived.terms.sealed_before_ms..=self.now_ms - REACH_MS - level.period().ms()).contains(&start_ms)
            && !archived.is_up_to_date(level, start_ms)
            && self.is_settled(archived, level.period(), start_ms)
    }
}

/// How many hours have ended and lack roll-ups that are up to date.
pub(crate) fn unrolled_hours(archived: &Archived, now_ms: i64) -> usize {
    let ended = archived.hours.range(archived.terms.sealed_before_ms..).map(|(hour_ms, _)| *hour_ms);
    let ended = ended.take_while(|hour_ms| hour_ms + Step::Hour.ms() <= now_ms);
    ended.filter(|hour_ms| !archived.is_up_to_date(Level::host(Step::FiveMinutes), *hour_ms)).count()
}

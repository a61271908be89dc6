//! The steps of one round of compaction, in order.

use std::collections::BTreeSet;

use control::CompactionStats;
use series::Step;

use super::retire::DroppedSenders;
use super::round::Round;
use super::schedule::{Trigger, is_ready, mergeable_samples, needs_rollup};
use super::{expiry, merge, retire, rollup};
use crate::engine::flush::Destination;
use crate::error::Error;
use crate::points::level::Level;

const HOURLY: Level = Level::host(Step::FiveMinutes);
const DAILY: Level = Level::host(Step::Day);

/// Runs every step. A step that fails holds up no other, and the first failure is returned at the end.
pub(crate) async fn run_round(round: &Round<'_>) -> Result<CompactionStats, Error> {
    let Round { db, trigger, now_ms, .. } = *round;
    db.tables.lock().await.refresh().await?;
    let dropped = DroppedSenders::resolve(round.options, db.shared.catalog.read().index())?;
    let mut stats = CompactionStats::default();
    let mut first_failure = None;
    let mut count = |outcome: Result<usize, Error>| {
        outcome.unwrap_or_else(|error| {
            first_failure.get_or_insert(error);
            0
        })
    };

    let hours: Vec<i64> = round.manifest().hours.keys().copied().collect();
    for &hour_ms in &hours {
        let manifest = round.manifest();
        if is_ready(&manifest, Step::Hour, hour_ms, trigger, now_ms) {
            stats.merged_files += count(merge::merge_points(round, hour_ms).await);
        }
        if needs_rollup(&round.manifest(), HOURLY, hour_ms, trigger, now_ms) {
            stats.rolled_hours += count(rollup::roll_up_hour(round, hour_ms).await);
        }
    }
    for hour_ms in mergeable_samples(&round.manifest(), trigger, now_ms) {
        stats.merged_files += count(merge::merge_samples(round, hour_ms).await);
    }
    let days: BTreeSet<i64> = hours.into_iter().map(|hour_ms| Step::Day.floor(hour_ms)).collect();
    for day_ms in days {
        let manifest = round.manifest();
        let mut hours = manifest.hours.range(day_ms..day_ms + Step::Day.ms());
        if needs_rollup(&manifest, DAILY, day_ms, trigger, now_ms)
            && hours.all(|(hour_ms, _)| manifest.is_up_to_date(HOURLY, *hour_ms))
        {
            stats.rolled_days += count(rollup::roll_up_day(round, manifest, day_ms).await);
        }
    }

    if round.may_delete {
        stats.expired_files += count(expiry::expire_series(round).await);
    }
    if round.vacuums && round.may_delete {
        stats.expired_files += count(expiry::expire_containers(round).await);
        stats.merged_files += count(merge::merge_containers(round).await);
        stats.deleted_files += count(expiry::vacuum(round).await);
    }
    // A name can lose its last data only when files expire.
    if trigger == Trigger::Operator || stats.expired_files > 0 {
        stats.retired_names += count(retire::retire_names(round, &dropped).await);
    }
    if round.vacuums {
        let logs = expiry::expire_logs(round).await;
        let held_logs = logs.as_ref().map_or(0, |logs| logs.held);
        stats.expired_logs += count(logs.map(|logs| logs.deleted));
        let held_files = count(expiry::count_held_files(round).await) + held_logs;
        stats.held_expiry = (held_files > 0).then(|| expiry::describe_held_expiry(round, held_files));
    }
    first_failure.map_or(Ok(stats), Err)
}

//! Decides when a period is ready to be merged and rolled up. There is no I/O here.

use std::sync::Arc;

use series::{SLICE_MARGIN_MS, Step};

use crate::engine::compaction::is_merged;
use crate::engine::files::{Files, SeriesFile, is_flushed};
use crate::points::level::Level;
use crate::points::manifest::PointsManifest;

/// A period is quiet once it has had no new file for this long. Hadoop's sinks post every minute, and a flush follows
/// within another.
const QUIET_MS: i64 = 180_000;

/// What has started a round.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trigger {
    /// The periodic round handles only periods that have ended and are quiet, so that few are done twice.
    Timer,
    /// `howdah compact` handles every period.
    Operator,
}

/// Whether a round should work on the period that starts at `start_ms`, if there is anything to do.
pub(super) fn is_ready(manifest: &PointsManifest, period: Step, start_ms: i64, trigger: Trigger, now_ms: i64) -> bool {
    if trigger == Trigger::Operator {
        return true;
    }
    let end_ms = start_ms + period.ms();
    let own_files = manifest.hours.range(start_ms..end_ms).flat_map(|(_, files)| files);
    let in_margin = manifest.hours.get(&end_ms).into_iter().flatten().filter(|file| file.counts.early > 0);
    has_ended(period, start_ms, now_ms) && is_quiet(own_files.chain(in_margin), now_ms)
}

/// The hours of labelled samples that a round should merge.
pub(super) fn mergeable_samples(manifest: &PointsManifest, trigger: Trigger, now_ms: i64) -> Vec<i64> {
    let is_ready = |hour_ms, files: &Files| has_ended(Step::Hour, hour_ms, now_ms) && is_quiet(files.iter(), now_ms);
    let unmerged = manifest.samples.iter().filter(|(_, files)| !is_merged(files));
    let ready = unmerged.filter(|(hour_ms, files)| trigger == Trigger::Operator || is_ready(**hour_ms, files));
    ready.map(|(hour_ms, _)| *hour_ms).collect()
}

fn is_quiet<'a>(files: impl Iterator<Item = &'a Arc<SeriesFile>>, now_ms: i64) -> bool {
    files.filter(|file| is_flushed(&file.listed)).all(|file| file.listed.written_ms + QUIET_MS <= now_ms)
}

/// Whether a round should build the roll-up of this level and period. Not even an operator's round does so before the
/// period has ended.
pub(super) fn needs_rollup(
    manifest: &PointsManifest,
    level: Level,
    start_ms: i64,
    trigger: Trigger,
    now_ms: i64,
) -> bool {
    !manifest.is_sealed(start_ms)
        && has_ended(level.period(), start_ms, now_ms)
        && !manifest.is_up_to_date(level, start_ms)
        && is_ready(manifest, level.period(), start_ms, trigger, now_ms)
}

/// Whether the period is over, and so is the margin after it from which its last slices are filled.
pub(super) fn has_ended(period: Step, start_ms: i64, now_ms: i64) -> bool {
    start_ms + period.ms() + SLICE_MARGIN_MS <= now_ms
}

/// The number of hours that are over and have no roll-up that is up to date.
pub(crate) fn unrolled_hours(manifest: &PointsManifest, now_ms: i64) -> usize {
    let unsealed = manifest.hours.range(manifest.settings.sealed_before_ms..).map(|(hour_ms, _)| *hour_ms);
    let over = unsealed.take_while(|hour_ms| hour_ms + Step::Hour.ms() <= now_ms);
    over.filter(|hour_ms| !manifest.is_up_to_date(Level::host(Step::FiveMinutes), *hour_ms)).count()
}

#[cfg(test)]
mod tests {
    use archive::{Access, Location};
    use control::ArchiveSettings;
    use delta::DataFile;
    use series::Point;

    use super::*;
    use crate::engine::files::SeriesFile;

    const MINUTE_MS: i64 = 60_000;
    const HOURLY: Level = Level::host(Step::FiveMinutes);

    /// Takes each file's path and the minute at which it was uploaded. The files do not have to exist.
    fn manifest(files: &[(&str, i64)]) -> PointsManifest {
        let dir = tempfile::tempdir().unwrap();
        let storage = Access::default().storage(&Location::Local(dir.path().to_owned())).unwrap();
        let files = files.iter().map(|(path, minute)| {
            let listed = DataFile { path: (*path).into(), len: 1, stats: None, written_ms: minute * MINUTE_MS };
            SeriesFile::in_archive::<Point>(&storage, (*path).into(), listed)
        });
        PointsManifest::new(files.collect(), ArchiveSettings::default(), 1)
    }

    #[test]
    fn an_hour_is_rolled_up_once_it_has_ended_and_its_inputs_are_quiet() {
        let own = ("hour=1970-01-01T00/flushed-a-9-0-0.parquet", 59);
        let in_margin = ("hour=1970-01-01T01/flushed-b-5-2-0.parquet", 64);
        let after_margin = ("hour=1970-01-01T01/flushed-c-5-0-0.parquet", 66);
        let rollup = ("level=host_5m/hour=1970-01-01T00/rolled-d-9-0-0.parquet", 65);
        for (files, trigger, minute, expected) in [
            (vec![own], Trigger::Operator, 64, false),
            (vec![own], Trigger::Timer, 65, true),
            (vec![own, after_margin], Trigger::Timer, 66, true),
            (vec![own, in_margin], Trigger::Timer, 66, false),
            (vec![own, in_margin], Trigger::Operator, 66, true),
            (vec![own, in_margin], Trigger::Timer, 67, true),
            (vec![own, rollup, after_margin], Trigger::Timer, 99, false),
            (vec![own, rollup, in_margin], Trigger::Timer, 99, true),
        ] {
            let needs = needs_rollup(&manifest(&files), HOURLY, 0, trigger, minute * MINUTE_MS);
            assert_eq!(needs, expected, "{files:?} for {trigger:?} at minute {minute}");
        }
    }
}

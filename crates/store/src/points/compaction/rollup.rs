//! Builds the roll-ups of an hour from its raw points, and those of a day from its hours' roll-ups.

use std::sync::Arc;

use delta::DataFile;
use series::{Bucket, Combiner, SLICE_MARGIN_MS, Series, Step, Treatment, coarsen, summarize};

use super::round::Round;
use crate::engine::compaction::{Job, Output};
use crate::engine::files::{KeyFilter, PointCounts, Tuning};
use crate::engine::flush::Destination;
use crate::engine::query::merge_files;
use crate::error::Error;
use crate::points::filter::Filter;
use crate::points::level::Level;
use crate::points::manifest::PointsManifest;
use crate::points::query::{Reader, add_to_cluster, rows_within};
use crate::points::schema::key_of;

/// Returns 1 if this process has committed the hour's roll-ups, and otherwise 0.
pub(super) async fn roll_up_hour(round: &Round<'_>, hour_ms: i64) -> Result<usize, Error> {
    let shared = round.db.shared.clone();
    let now_ms = round.now_ms;
    build_and_commit(round, move |job| build_hour(job, &Reader::of_archive(&shared, now_ms), hour_ms)).await
}

/// Returns 1 if this process has committed the day's roll-ups, and otherwise 0.
///
/// In `manifest`, the roll-ups of all of the day's hours must be up to date.
pub(super) async fn roll_up_day(round: &Round<'_>, manifest: Arc<PointsManifest>, day_ms: i64) -> Result<usize, Error> {
    let build = move |job: &Job| {
        let mut files = Vec::new();
        for base in Level::BASES {
            files.extend(build_day(job, &manifest, base, day_ms)?);
        }
        Ok(files)
    };
    build_and_commit(round, build).await
}

/// Commits all levels of one period at once, in the place of roll-ups that were built from fewer points.
async fn build_and_commit(
    round: &Round<'_>,
    build: impl FnOnce(&Job) -> Result<Vec<DataFile>, Error> + Send + 'static,
) -> Result<usize, Error> {
    let db = round.db;
    let directory = db.tables.lock().await.rollups.directory.clone();
    let built = Job::run(db.shared.bulk_reader(), directory, build).await?;

    let input_count = |file: &DataFile| PointCounts::from_path(&file.path).unwrap_or_default().all;
    let if_outdated = |current: &[DataFile]| {
        let same_period = current.iter().filter(|old| built.iter().any(|new| new.dir() == old.dir()));
        let same_period: Vec<DataFile> = same_period.cloned().collect();
        let is_outdated = |old| built.iter().all(|new| input_count(old) < input_count(new));
        let all_are_outdated = same_period.iter().all(is_outdated);
        all_are_outdated.then_some(same_period)
    };
    let mut tables = db.tables.lock().await;
    let is_committed = !built.is_empty() && tables.rollups.replace(&built, if_outdated).await?;
    tables.refresh().await?;
    Ok(is_committed.into())
}

/// Builds both base levels in one pass over the hour's raw points.
fn build_hour(job: &Job, reader: &Reader, hour_ms: i64) -> Result<Vec<DataFile>, Error> {
    let hour = hour_ms..hour_ms + Step::Hour.ms();
    let input_count = reader.snapshot.manifest.input_count(Step::Hour, hour_ms);
    let [mut hosts, mut cluster] = Level::BASES.map(|level| output(job, level, hour_ms, input_count));
    let mut push_cluster = |series: Series<Bucket>| cluster.push(&key_of(&series), &series.points);
    reader.read(reader.snapshot.raw_pieces(&hour), &Filter::all(hour.clone()), SLICE_MARGIN_MS, |piece| {
        let mut combiner = Combiner::new(Step::Slice, reader.now_ms);
        piece.points()?.try_for_each(|series| {
            if reader.treatment(&series) == Treatment::Transient {
                return Ok(());
            }
            hosts.push(&key_of(&series), &summarize(rows_within(&series.points, &hour), Step::FiveMinutes.ms()))?;
            add_to_cluster(reader, &mut combiner, &series, &hour).into_iter().try_for_each(&mut push_cluster)
        })?;
        combiner.take().try_for_each(&mut push_cluster)
    })?;
    Ok([hosts.finish()?, cluster.finish()?].concat())
}

/// Builds the levels that derive from `base`, each from the next finer one.
fn build_day(job: &Job, manifest: &PointsManifest, base: Level, day_ms: i64) -> Result<Vec<DataFile>, Error> {
    let day = day_ms..day_ms + Step::Day.ms();
    let input_count = manifest.input_count(Step::Day, day_ms);
    let mut outputs: Vec<_> =
        base.derived().map(|level| (level.step, output(job, level, day_ms, input_count))).collect();
    let hours = manifest.rollups.range((base, day.start)..(base, day.end));
    let inputs = hours.flat_map(|(_, files)| files).cloned().collect();
    merge_files::<Bucket>(&job.reader, inputs, &Filter::all(day))?.try_for_each(|mut series| {
        let mut buckets = std::mem::take(&mut series.points);
        let mut finer_step = base.step;
        for (step, output) in &mut outputs {
            buckets = coarsen(buckets, finer_step, *step);
            output.push(&key_of(&series), &buckets)?;
            finer_step = *step;
        }
        Ok(())
    })?;
    let mut files = Vec::new();
    for (_, output) in outputs {
        files.extend(output.finish()?);
    }
    Ok(files)
}

fn output(job: &Job, level: Level, start_ms: i64, input_count: u64) -> Output<'_, Bucket> {
    let counts = PointCounts { all: input_count, ..PointCounts::default() };
    Output::new(job, level.dir(start_ms), "rolled", counts, Tuning::Speed)
}

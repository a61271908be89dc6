//! The work that reads files and writes new ones: merges and roll-ups.

use std::collections::BTreeMap;
use std::sync::Arc;

use archive::disk::blocking;
use series::{Bucket, Combiner, Container, HOST_APP, REACH_MS, Step, Treatment, coarsen, summarize};
use tokio_util::sync::CancellationToken;

use super::output::{Job, Output};
use super::{Tending, Upkeep};
use crate::files::{Filter, Packing, Weight};
use crate::holdings::{Archived, Files, Piece};
use crate::layout::{FLUSHED, Level, MERGED, hour_dir, period_of};
use crate::mending::sound_reports;
use crate::reading::{Reader, within};
use crate::table::{DataFile, Directory};
use crate::{Error, records};

/// Bounds the memory of a merge. An hour has about 72 flushes of each collector.
const MAX_MERGED_FILES: usize = 200;

impl Upkeep<'_> {
    /// Leaves the hour as files of one merge, with each key once. Returns how many files went.
    pub(super) async fn merge_hour(&self, archived: &Archived, hour_ms: i64) -> Result<usize, Error> {
        let (mut files, mut count) = (archived.hours.get(&hour_ms).cloned().unwrap_or_default(), 0);
        while !is_merged(&files) {
            let mut flushed = 0;
            files.retain(|file| {
                flushed += usize::from(file.listed.name().starts_with(FLUSHED));
                flushed <= MAX_MERGED_FILES || !file.listed.name().starts_with(FLUSHED)
            });
            let inputs: Vec<DataFile> = files.iter().map(|file| file.listed.clone()).collect();
            let directory = self.tables.lock().await.points.directory.clone();
            let merged = self.work(directory, move |reader, job| merge(reader, job, hour_ms, files)).await?;
            let mut tables = self.tables.lock().await;
            let is_ours = tables
                .points
                .replace(&merged, |live| inputs.iter().all(|file| live.contains(file)).then(|| inputs.clone()))
                .await?;
            tables.refresh(self.shared).await?;
            count += if is_ours { inputs.len() } else { 0 };
            // What came meanwhile waits for the next round.
            let is_cut = is_ours && flushed > MAX_MERGED_FILES;
            files = self.archived().hours.get(&hour_ms).filter(|_| is_cut).cloned().unwrap_or_default();
        }
        Ok(count)
    }

    pub(super) async fn roll_hour(&self, hour_ms: i64) -> Result<usize, Error> {
        self.roll(move |reader, job| roll_hour(reader, job, hour_ms)).await
    }

    pub(super) async fn roll_day(&self, archived: Arc<Archived>, day_ms: i64) -> Result<usize, Error> {
        self.roll(move |reader, job| {
            let levels = Level::BASES.map(|base| roll_day(reader, job, &archived, base, day_ms));
            Ok(levels.into_iter().collect::<Result<Vec<_>, _>>()?.concat())
        })
        .await
    }

    /// Keeps the last report of each container in each hour.
    pub(super) async fn merge_containers(&self) -> Result<usize, Error> {
        let (mut by_hour, mut count) = (BTreeMap::<i64, Vec<DataFile>>::new(), 0);
        let (directory, files) = {
            let table = &self.tables.lock().await.containers;
            (table.directory.clone(), table.files()?)
        };
        for file in files {
            by_hour.entry(period_of(&file).unwrap_or_default()).or_default().push(file);
        }
        for (hour_ms, files) in by_hour {
            let is_settled = self.tending == Tending::Everything || hour_ms + Step::Hour.ms() + REACH_MS <= self.now_ms;
            if !is_settled || files.len() == 1 && !files[0].name().starts_with(FLUSHED) {
                continue;
            }
            let (mut reports, mut inputs) = (Vec::new(), Vec::new());
            for file in files {
                if let Some(sound) = sound_reports(self.tables, Some(&self.recorder.losses), &directory, &file).await? {
                    reports.extend(sound);
                    inputs.push(file);
                }
            }
            if inputs.is_empty() {
                continue;
            }
            Container::keep_last(&mut reports);
            let encoded = records::encode(&reports)?;
            let file = DataFile::new(DataFile::fresh_path(&format!("{}/{MERGED}-", hour_dir(hour_ms)), ""), &encoded);
            let merged = [directory.upload(file, encoded.bytes).await?];
            let replaced = |live: &[DataFile]| inputs.iter().all(|file| live.contains(file)).then(|| inputs.clone());
            count +=
                if self.tables.lock().await.containers.replace(&merged, replaced).await? { inputs.len() } else { 0 };
        }
        Ok(count)
    }

    /// Commits the roll-ups of one period in the place of older ones. Returns 1 if it did.
    async fn roll(
        &self,
        build: impl FnOnce(&Reader, &Job) -> Result<Vec<DataFile>, Error> + Send + 'static,
    ) -> Result<usize, Error> {
        let directory = self.tables.lock().await.rollups.directory.clone();
        let built = self.work(directory, build).await?;
        let basis = |file: &DataFile| Weight::parse(&file.path).unwrap_or_default().all;
        let outdated = |live: &[DataFile]| {
            let same_period = live.iter().filter(|old| built.iter().any(|new| new.dir() == old.dir()));
            let outdated: Vec<DataFile> = same_period.cloned().collect();
            outdated.iter().all(|old| built.iter().all(|new| basis(old) < basis(new))).then_some(outdated)
        };
        let mut tables = self.tables.lock().await;
        let is_ours = !built.is_empty() && tables.rollups.replace(&built, outdated).await?;
        tables.refresh(self.shared).await?;
        Ok(is_ours.into())
    }

    async fn work(
        &self,
        directory: Directory,
        work: impl FnOnce(&Reader, &Job) -> Result<Vec<DataFile>, Error> + Send + 'static,
    ) -> Result<Vec<DataFile>, Error> {
        let (reader, job) =
            (Reader::of_archive(self.shared, self.now_ms), Job { directory, abandoned: CancellationToken::new() });
        let _waiting = job.abandoned.clone().drop_guard();
        blocking(move || Ok(work(&reader, &job)))
            .await
            .map_err(|cause| archive::Error::io("rewrite metrics", &cause))?
    }
}

/// Whether all files come from one merge.
pub(super) fn is_merged(files: &Files) -> bool {
    let kinds = || files.iter().map(|file| file.listed.name().split('-').next());
    kinds().all(|kind| kind != Some(FLUSHED) && Some(kind) == kinds().next())
}

fn merge(reader: &Reader, job: &Job, hour_ms: i64, files: Files) -> Result<Vec<DataFile>, Error> {
    let weight = files.iter().fold(Weight::default(), |sum, file| sum + file.weight);
    let uploaded_ms = files.iter().map(|file| file.uploaded_ms()).max().unwrap_or_default();
    let kind = format!("{MERGED}{uploaded_ms}_{:08x}", rand::random::<u32>());
    let mut output = Output::new(job, hour_dir(hour_ms), &kind, weight, Packing::Tight);
    let hour = hour_ms..hour_ms + Step::Hour.ms();
    reader.read(vec![Piece { step: Step::Raw, time_ms: hour.clone(), files }], &Filter::all(hour), 0, |piece| {
        let (mut merge, mut was_host) = (piece.points()?, false);
        while let Some(series) = merge.next()? {
            // HOST's points outlive the others, so they get files of their own.
            let is_host = *series.metric.app == *HOST_APP;
            if std::mem::replace(&mut was_host, is_host) != is_host {
                output.end_file()?;
            }
            if output.has_files() {
                output.weight = Weight::default();
            }
            if !series.metric.is_presence() {
                output.push(&series, &series.points)?;
            }
        }
        Ok(())
    })?;
    output.finish()
}

fn roll_hour(reader: &Reader, job: &Job, hour_ms: i64) -> Result<Vec<DataFile>, Error> {
    let hour = hour_ms..hour_ms + Step::Hour.ms();
    let basis = reader.holdings.archived.basis(Step::Hour, hour_ms);
    let [mut hosts, mut cluster] = Level::BASES.map(|level| rollup(job, level, hour_ms, basis));
    reader.read(reader.holdings.raw_pieces(&hour), &Filter::all(hour.clone()), REACH_MS, |piece| {
        let (mut merge, mut combiner) = (piece.points()?, Combiner::new(Step::Slice, reader.now_ms));
        while let Some(series) = merge.next()? {
            if reader.treatment(&series) != Treatment::Transient {
                hosts.push(&series, &summarize(within(&series.points, &hour), Step::FiveMinutes.ms()))?;
                reader
                    .combine(&mut combiner, &series, &hour)
                    .iter()
                    .try_for_each(|done| cluster.push(done, &done.points))?;
            }
        }
        combiner.take().try_for_each(|done| cluster.push(&done, &done.points))
    })?;
    Ok([hosts.finish()?, cluster.finish()?].concat())
}

fn roll_day(reader: &Reader, job: &Job, archived: &Archived, base: Level, day_ms: i64) -> Result<Vec<DataFile>, Error> {
    let (day, basis) = (day_ms..day_ms + Step::Day.ms(), archived.basis(Step::Day, day_ms));
    let mut outputs: Vec<_> = base.coarser().map(|level| (level.step, rollup(job, level, day_ms, basis))).collect();
    let files =
        archived.rollups.range((base, day.start)..(base, day.end)).flat_map(|(_, files)| files).cloned().collect();
    reader.read(vec![Piece { step: base.step, time_ms: day.clone(), files }], &Filter::all(day), 0, |piece| {
        let mut merge = piece.buckets()?;
        while let Some(mut series) = merge.next()? {
            let (mut buckets, mut from) = (std::mem::take(&mut series.points), base.step);
            for (step, output) in &mut outputs {
                buckets = coarsen(buckets, std::mem::replace(&mut from, *step), *step);
                output.push(&series, &buckets)?;
            }
        }
        Ok(())
    })?;
    Ok(outputs.into_iter().map(|(_, output)| output.finish()).collect::<Result<Vec<_>, _>>()?.concat())
}

fn rollup(job: &Job, level: Level, start_ms: i64, basis: u64) -> Output<Bucket> {
    Output::new(job, level.dir(start_ms), "rolled", Weight { all: basis, ..Weight::default() }, Packing::Quick)
}

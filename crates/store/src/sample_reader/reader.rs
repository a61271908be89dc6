//! [`SampleReader`], whose methods all block.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use samples::{Labels, Sample, Selector};
use series::{HOST_APP, LAST_TIME_MS, Step};
use tokio::runtime::Handle;

use super::ams::Wanted;
use super::labelled;
use super::stream::{SamplePart, Sources};
use crate::engine::files::{FileReader, HOUR_MS, QueryStats, Row};
use crate::error::Error;
use crate::labelled::filter::SampleFilter;
use crate::points::db::Db;

/// Reads series for the length of one request, with retention applied as of its start.
///
/// An answer includes every sample that this collector or another has acknowledged.
pub struct SampleReader<'a> {
    db: &'a Db,
    runtime: Handle,
    now_ms: i64,
}

impl<'a> SampleReader<'a> {
    pub(crate) fn new(db: &'a Db, now_ms: i64) -> Self {
        Self { db, runtime: Handle::current(), now_ms }
    }

    /// Selects the series of both data models that have samples in `time_ms`, in parts that can run side by side.
    pub fn select(&self, selector: &Selector, time_ms: Range<i64>, max_bytes: usize) -> Result<Vec<SamplePart>, Error> {
        let _runtime = self.runtime.enter();
        let wanted = self.wanted_of_ams(selector, max_bytes)?;
        let has_ams = !wanted.metrics.is_empty();
        let max_bytes = if has_ams { max_bytes / 2 } else { max_bytes };
        let sources = self.sources(selector, &time_ms, self.caching_reader(), max_bytes)?;
        let mut parts: Vec<_> = labelled::divide(sources)?.into_iter().map(part_of).collect();
        if has_ams {
            parts.push(wanted.select(&self.db.shared, within(&time_ms, 0), max_bytes, self.now_ms)?);
        }
        Ok(parts.into_iter().map(|part| self.on_runtime(part)).collect())
    }

    /// Selects only labelled series, for a scan that must leave the cache alone. Its work is added to `stats`.
    pub fn scan(
        &self,
        selector: &Selector,
        time_ms: &Range<i64>,
        stats: Arc<QueryStats>,
        max_bytes: usize,
    ) -> Result<SamplePart, Error> {
        let _runtime = self.runtime.enter();
        let reader = FileReader { stats, ..self.db.shared.bulk_reader() };
        Ok(self.on_runtime(part_of(self.sources(selector, time_ms, reader, max_bytes)?)))
    }

    /// Visits the labels of the series that have samples in `time_ms`. A series may come several times.
    ///
    /// Unless `is_exact`, AMS's series are not read. Each of its wanted metrics and hosts then appears in some labels,
    /// whatever the time, which is enough to list the names and the values of labels.
    pub fn for_each_labels(
        &self,
        selector: &Selector,
        time_ms: &Range<i64>,
        is_exact: bool,
        max_bytes: usize,
        visit: &mut dyn FnMut(Labels) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let _runtime = self.runtime.enter();
        let shared = &self.db.shared;
        labelled::for_each_labels(self.sources(selector, time_ms, self.caching_reader(), max_bytes)?, visit)?;
        let wanted = self.wanted_of_ams(selector, max_bytes)?;
        if wanted.metrics.is_empty() {
            Ok(())
        } else if is_exact {
            wanted.select(shared, within(time_ms, 0), max_bytes, self.now_ms)?(&mut |series| visit(series.labels))
        } else {
            let possible = wanted.possible_series(shared.catalog.read().index());
            possible.into_iter().try_for_each(visit)
        }
    }

    /// If some of what `selector` wants from `start_ms` is past its retention, returns the time from which all is kept.
    pub fn horizon_after(&self, selector: &Selector, start_ms: i64, max_bytes: usize) -> Result<Option<i64>, Error> {
        let shared = &self.db.shared;
        let retention = shared.retention();
        let of_samples = retention.sample_horizon_ms(self.now_ms);
        if start_ms >= of_samples.max(shared.horizon_ms(Step::Raw, self.now_ms)) {
            return Ok(None);
        }
        let of_metric = |app: &str| match app {
            HOST_APP => retention.host_horizon_ms(self.now_ms),
            _ => shared.horizon_ms(Step::Raw, self.now_ms),
        };
        let of_ams = self.wanted_of_ams(selector, max_bytes)?.metrics.keys().map(|metric| of_metric(&metric.app)).max();
        Ok(Some(of_ams.unwrap_or(of_samples)).filter(|horizon_ms| *horizon_ms > start_ms.max(0)))
    }

    /// The times between which this store knows of labelled samples, if it knows of any.
    pub fn stored_time_ms(&self) -> Option<Range<i64>> {
        let stages = self.db.shared.buffer.read();
        let persisted =
            stages.persisted.iter().flat_map(|batch| batch.files_of(Sample::TABLE)).map(|hour| &hour.hour_ms);
        let hours = stages.manifest.samples.keys().chain(persisted).map(|hour_ms| *hour_ms..hour_ms + HOUR_MS);
        let all = hours.chain(stages.heads.iter().filter_map(|head| head.samples.time_ms()));
        all.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }

    /// The type, the help and the unit of each metric that a sender has described to this process.
    pub fn metadata(&self) -> BTreeMap<String, [String; 3]> {
        self.db.shared.active_series.metadata()
    }

    /// Repairs the files that a read has found damaged, so that it can be tried again.
    pub fn repair(&self) -> Result<(), Error> {
        self.runtime.block_on(self.db.repair_if_needed())
    }

    fn wanted_of_ams(&self, selector: &Selector, max_bytes: usize) -> Result<Wanted, Error> {
        Wanted::of(selector, self.db.shared.catalog.read().index(), max_bytes).ok_or(Error::AnswerTooLarge(max_bytes))
    }

    fn sources(
        &self,
        selector: &Selector,
        time_ms: &Range<i64>,
        reader: FileReader,
        max_bytes: usize,
    ) -> Result<Sources<Sample>, Error> {
        let time_ms = within(time_ms, self.db.shared.retention().sample_horizon_ms(self.now_ms));
        labelled::sources(self.db, SampleFilter::new(selector.clone(), time_ms), reader, max_bytes)
    }

    fn caching_reader(&self) -> FileReader {
        FileReader { fills_cache: true, ..self.db.shared.bulk_reader() }
    }

    /// A part waits for the storage, which needs the runtime on whichever thread it runs.
    fn on_runtime(&self, part: SamplePart) -> SamplePart {
        let runtime = self.runtime.clone();
        Box::new(move |visit| {
            let _runtime = runtime.enter();
            part(visit)
        })
    }
}

fn part_of(sources: Sources<Sample>) -> SamplePart {
    Box::new(|visit| sources.merge()?.try_for_each(visit))
}

/// The part of `time_ms` from `horizon_ms` in which a sample can lie.
fn within(time_ms: &Range<i64>, horizon_ms: i64) -> Range<i64> {
    let start_ms = time_ms.start.clamp(horizon_ms, LAST_TIME_MS);
    start_ms..time_ms.end.clamp(start_ms, LAST_TIME_MS)
}

//! Answering a selection from roll-ups where they are up to date, and from raw points elsewhere.

mod answer;
mod latest;
pub(crate) mod range;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
pub(crate) use latest::LatestValues;
use series::{Bucket, Combiner, MAX_POINTS, Point, REACH_MS, Series, Step, Treatment, stretch_means};
use tokio::runtime::Handle;

use crate::Error;
use crate::files::{Fetched, Filter, Merge, Row};
use crate::head::Head;
use crate::holdings::{Holdings, Piece};
use crate::stages::{Batch, Shared};

const PARALLEL_FILES: usize = 16;
const PARALLEL_PIECES: usize = 8;

/// The store at one moment. All of it blocks.
pub(crate) struct Reader {
    pub shared: Arc<Shared>,
    pub holdings: Holdings,
    /// The wanted series of the heads.
    recent: Vec<Vec<Series>>,
    /// Keeps the outbox's files on disk.
    _packed: VecDeque<Arc<Batch>>,
    pub now_ms: i64,
}

/// A piece that is ready to be read.
pub(crate) struct Opened<'a> {
    reader: &'a Reader,
    files: Vec<Fetched>,
    filter: Filter,
    pub step: Step,
    /// The part of the piece that is asked for.
    pub time_ms: Range<i64>,
}

impl Reader {
    /// Sees every acknowledged point that `filter` wants.
    pub fn new(shared: &Arc<Shared>, filter: &Filter, now_ms: i64) -> Result<Self, Error> {
        let stages = shared.read();
        let mut holdings = Holdings { archived: stages.archived.clone(), ..Holdings::default() };
        let parcels = stages.packed.iter().flat_map(|batch| &batch.parcels);
        let in_outbox = parcels.map(|parcel| (parcel.hour_ms, parcel.file.weight, Some(parcel.file.clone())));
        let in_heads = stages.heads().flat_map(Head::weights).map(|(hour_ms, weight)| (hour_ms, weight, None));
        for (hour_ms, weight, file) in in_outbox.chain(in_heads) {
            let pending = holdings.pending.entry(hour_ms).or_default();
            pending.0 = pending.0 + weight;
            pending.1.extend(file);
        }
        let filter = filter.during(widened(&filter.time_ms, REACH_MS));
        let recent: Vec<Vec<Series>> = stages.heads().flat_map(|head| head.select(&filter)).collect();
        if recent.iter().flatten().map(|series| series.points.len()).sum::<usize>() > 2 * MAX_POINTS {
            return Err(Error::TooManyPoints(MAX_POINTS));
        }
        Ok(Self { shared: shared.clone(), holdings, recent, _packed: stages.packed.clone(), now_ms })
    }

    /// Sees what is committed, and nothing else.
    pub fn of_archive(shared: &Arc<Shared>, now_ms: i64) -> Self {
        let holdings = Holdings { archived: shared.read().archived.clone(), ..Holdings::default() };
        Self { shared: shared.clone(), holdings, recent: Vec::new(), _packed: VecDeque::new(), now_ms }
    }

    /// Opens `pieces` in order, several ahead. Raw points are read `margin_ms` beyond their piece.
    pub fn read(
        &self,
        pieces: Vec<Piece>,
        filter: &Filter,
        margin_ms: i64,
        mut visit: impl FnMut(Opened) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let open = async |Piece { step, time_ms, files }| {
            let time_ms = time_ms.start.max(filter.time_ms.start)..time_ms.end.min(filter.time_ms.end);
            let filter = filter.during(widened(&time_ms, if step == Step::Raw { margin_ms } else { 0 }));
            let fetch = async |file| match step {
                Step::Raw => Fetched::new::<Point>(file, filter.clone(), &self.shared.footers).await,
                _ => Fetched::new::<Bucket>(file, filter.clone(), &self.shared.footers).await,
            };
            let wanted = files.into_iter().filter(|file| file.may_hold(&filter));
            let files = futures::stream::iter(wanted).map(fetch).buffered(PARALLEL_FILES).try_collect().await?;
            Ok::<_, Error>(Opened { reader: self, files, filter, step, time_ms })
        };
        let mut opened = Box::pin(futures::stream::iter(pieces).map(open).buffered(PARALLEL_PIECES));
        while let Some(piece) = Handle::current().block_on(opened.try_next())? {
            visit(piece)?;
        }
        Ok(())
    }

    pub fn treatment(&self, series: &Series) -> Treatment {
        self.shared.read_catalog().directory().treatment(&series.metric)
    }

    /// A host's mean in each slice of `time_ms`. `series` must reach beyond that by [`REACH_MS`].
    pub fn slice_means(&self, series: &Series, time_ms: &Range<i64>) -> Vec<Point> {
        let means = stretch_means(&series.points, Step::Slice.ms(), self.treatment(series) != Treatment::Event);
        within(&means, time_ms).to_vec()
    }

    /// Adds a host's `series` to the slices of `time_ms`. Returns the cluster series that are
    /// complete, since another metric has begun.
    pub fn combine(&self, combiner: &mut Combiner, series: &Series, time_ms: &Range<i64>) -> Vec<Series<Bucket>> {
        let complete = if combiner.is_at(&series.metric) { Vec::new() } else { combiner.take().collect() };
        combiner.meet(series);
        combiner.add(series, &self.slice_means(series, time_ms));
        complete
    }
}

impl Opened<'_> {
    /// For a piece of raw points.
    pub fn points(self) -> Result<Merge<Point>, Error> {
        let time_ms = self.filter.time_ms;
        let is_wanted = |series: &&Series| series.points.iter().any(|point| time_ms.contains(&point.time_ms));
        let recent = self.reader.recent.iter().map(|list| list.iter().filter(is_wanted).cloned().collect()).collect();
        Merge::new(self.files, recent, time_ms)
    }

    /// For a roll-up.
    pub fn buckets(self) -> Result<Merge<Bucket>, Error> {
        Merge::new(self.files, Vec::new(), self.filter.time_ms)
    }
}

/// Of rows that are in time order.
pub(crate) fn within<'a, R: Row>(rows: &'a [R], time_ms: &Range<i64>) -> &'a [R] {
    let [start, end] = [time_ms.start, time_ms.end].map(|bound| rows.partition_point(|row| row.time_ms() < bound));
    &rows[start..end.max(start)]
}

fn widened(time_ms: &Range<i64>, margin_ms: i64) -> Range<i64> {
    time_ms.start - margin_ms..time_ms.end + margin_ms
}

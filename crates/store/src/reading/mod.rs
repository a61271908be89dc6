//! Answering a selection from roll-ups where they are up to date, and from raw points elsewhere.

mod answer;
mod imported;
mod latest;
pub(crate) mod range;
mod scan;

use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
pub(crate) use latest::LatestValues;
pub use scan::{Scan, ScanRequest};
use series::{Bucket, Combiner, Point, REACH_MS, Series, Step, Treatment, stretch_means};
use tokio::runtime::Handle;

use crate::Error;
use crate::files::{Fetched, Filter, Merge, QueryStats, Row};
use crate::head::Head;
use crate::holdings::{Archived, Holdings, Piece};
use crate::peers::Unseen;
use crate::stages::{Shared, Stages};

const PARALLEL_FILES: usize = 16;
const PARALLEL_PIECES: usize = 8;

/// The store at one moment. All of it blocks.
pub(crate) struct Reader {
    pub shared: Arc<Shared>,
    pub holdings: Holdings,
    /// The wanted series of the heads and of other collectors.
    recent: Vec<Vec<Series>>,
    effort: Arc<QueryStats>,
    /// Only selections do. A merge or a scan would push out what dashboards ask for.
    fills_cache: bool,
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
    /// Sees every point that `filter` wants and that a live collector has acknowledged.
    pub fn new(shared: &Arc<Shared>, filter: &Filter, now_ms: i64) -> Result<Self, Error> {
        Ok(Self { fills_cache: true, ..Self::within_limit(shared, filter, 2 * shared.budget.max_points(), now_ms)? })
    }

    /// `max_recent` is the most points that are copied from one collector's memory.
    fn within_limit(shared: &Arc<Shared>, filter: &Filter, max_recent: usize, now_ms: i64) -> Result<Self, Error> {
        let filter = filter.during(widened(&filter.time_ms, REACH_MS));
        let mut reader = {
            let stages = shared.read();
            let mut reader = Self::of(shared, stages.archived.clone(), now_ms);
            reader.add_stages(&stages, &filter, stages.archived.version, max_recent)?;
            reader
        };
        if let Some(peers) = shared.peers.get() {
            let asking = peers.unseen_points(&filter, reader.holdings.archived.version, max_recent);
            for Unseen { weights, lists } in Handle::current().block_on(asking)? {
                weights.into_iter().for_each(|(hour_ms, weight)| reader.holdings.add_pending(hour_ms, weight, None));
                reader.recent.extend(lists);
            }
        }
        Ok(reader)
    }

    /// Sees what is committed, and nothing else.
    pub fn of_archive(shared: &Arc<Shared>, now_ms: i64) -> Self {
        Self::of(shared, shared.read().archived.clone(), now_ms)
    }

    /// This collector's wanted points that `version` of the table may lack. `None` if it is too old to tell.
    pub fn unseen(
        shared: &Arc<Shared>,
        filter: &Filter,
        version: u64,
        max_points: usize,
    ) -> Result<Option<Unseen>, Error> {
        let mut reader = Self::of(shared, Arc::default(), 0);
        {
            let stages = shared.read();
            if version < stages.settled_version {
                return Ok(None);
            }
            reader.add_stages(&stages, filter, version, max_points)?;
        }
        let (mut lists, mut count) = (Vec::new(), 0);
        reader.read(reader.holdings.raw_pieces(&filter.time_ms), filter, 0, |piece| {
            let (mut merge, mut list) = (piece.points()?, Vec::new());
            while let Some(series) = merge.next()? {
                count += series.points.len();
                if count > max_points {
                    return Err(Error::TooManyPoints(max_points));
                }
                list.push(series);
            }
            lists.push(list);
            Ok(())
        })?;
        let weights = reader.holdings.pending.iter().map(|(hour_ms, (weight, _))| (*hour_ms, *weight)).collect();
        Ok(Some(Unseen { weights, lists }))
    }

    fn of(shared: &Arc<Shared>, archived: Arc<Archived>, now_ms: i64) -> Self {
        let holdings = Holdings { archived, ..Holdings::default() };
        Self {
            shared: shared.clone(),
            holdings,
            recent: Vec::new(),
            effort: Arc::default(),
            fills_cache: false,
            now_ms,
        }
    }

    fn add_stages(&mut self, stages: &Stages, filter: &Filter, version: u64, max_recent: usize) -> Result<(), Error> {
        for parcel in stages.batches_after(version).flat_map(|batch| &batch.parcels) {
            self.holdings.add_pending(parcel.hour_ms, parcel.file.weight, Some(parcel.file.clone()));
        }
        for (hour_ms, weight) in stages.heads().flat_map(Head::weights) {
            self.holdings.add_pending(hour_ms, weight, None);
        }
        self.recent = stages.heads().flat_map(|head| head.select(filter)).collect();
        let count: usize = self.recent.iter().flatten().map(|series| series.points.len()).sum();
        if count > max_recent { Err(Error::TooManyPoints(max_recent)) } else { Ok(()) }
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
            let fetch = async |file| {
                let (filter, cache, effort) = (filter.clone(), self.shared.budget.cache.clone(), self.effort.clone());
                match step {
                    Step::Raw => Fetched::new::<Point>(file, filter, cache, self.fills_cache, effort).await,
                    _ => Fetched::new::<Bucket>(file, filter, cache, self.fills_cache, effort).await,
                }
            };
            let mut wanted: Vec<_> = files.into_iter().filter(|file| file.may_hold(&filter)).collect();
            if step == Step::Raw {
                if self.fills_cache {
                    self.shared.digests.substitute(&mut wanted);
                }
                wanted.sort_by_cached_key(|file| file.first_ms());
            }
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

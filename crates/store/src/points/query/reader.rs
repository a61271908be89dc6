//! A consistent view of all points at one moment: in the archive, in this collector, and in the others.

use std::ops::Range;
use std::sync::Arc;

use control::peer::Request;
use serde::{Deserialize, Serialize};
use series::{Bucket, Point, SLICE_MARGIN_MS, Series, Step, Treatment};
use tokio::runtime::Handle;

use crate::engine::buffer::Stages;
use crate::engine::files::{FileReader, Merge, OpenFile, PointCounts, Row};
use crate::engine::manifest::Uncommitted;
use crate::engine::query::{Weight, open_files, prune, read_ahead, sort_oldest_first};
use crate::error::Error;
use crate::points::filter::Filter;
use crate::points::head::PointsHead;
use crate::points::manifest::{Piece, PointsManifest, Snapshot};
use crate::points::schema::AmsKey;
use crate::points::shared::Shared;

/// The bytes of memory that a copied series takes without its points.
const COPIED_SERIES_SIZE: usize = 120;

pub(crate) struct Reader {
    pub shared: Arc<Shared>,
    pub snapshot: Snapshot,
    pub now_ms: i64,
    pub(super) files: FileReader,
    /// Copies of the wanted series in the heads and at other collectors, as lists that are each in key order.
    pub in_memory: Vec<Vec<Series>>,
}

/// The most that a reader may copy from the memory of one collector.
#[derive(Clone, Copy)]
pub(super) struct CopyLimit {
    pub points: usize,
    pub bytes: usize,
}

/// A piece whose files are open.
pub(crate) struct OpenPiece<'a> {
    pub step: Step,
    /// The part of the piece that is asked for.
    pub time_ms: Range<i64>,
    /// The same, together with the margin that is read around it.
    read_ms: Range<i64>,
    files: Vec<OpenFile<AmsKey>>,
    in_memory: &'a [Vec<Series>],
}

/// A collector's answer to another: the points that the asker's version of the table may lack.
///
/// The order of the fields is part of the protocol between collectors.
#[derive(Serialize, Deserialize)]
pub(crate) struct PeerPoints {
    /// These count the points of all series and not only the wanted ones, since any point outdates a roll-up.
    counts_by_hour: Vec<(i64, PointCounts)>,
    /// Each list is in key order.
    lists: Vec<Vec<Series>>,
}

impl Reader {
    /// Makes a reader for a selection. It sees every point that `filter` wants and a live collector has acknowledged.
    pub fn for_selection(shared: &Arc<Shared>, filter: &Filter, max_bytes: usize, now_ms: i64) -> Result<Self, Error> {
        let points = (2 * shared.limits.max_points()).min(max_bytes / size_of::<Point>());
        let mut reader = Self::with_unflushed(shared, filter, CopyLimit { points, bytes: max_bytes }, now_ms)?;
        reader.files.fills_cache = true;
        Ok(reader)
    }

    /// Makes a reader that sees only what is committed.
    pub fn of_archive(shared: &Arc<Shared>, now_ms: i64) -> Self {
        Self::new(shared, shared.manifest(), now_ms)
    }

    /// Like [`Self::for_selection`], but leaves the cache alone.
    pub(super) fn with_unflushed(
        shared: &Arc<Shared>,
        filter: &Filter,
        limit: CopyLimit,
        now_ms: i64,
    ) -> Result<Self, Error> {
        let filter = filter.during(widened(&filter.time_ms, SLICE_MARGIN_MS));
        // The manifest and the stages before it are read under one lock, so no point can slip between them.
        let stages = shared.buffer.read();
        let version = stages.manifest.version;
        let mut reader = Self::new(shared, stages.manifest.clone(), now_ms);
        reader.add_uncommitted(&stages, &filter, version, limit)?;
        drop(stages);

        if let Some(peers) = shared.peers.get() {
            let request = Request::<_, ()>::Points { filter, version, max_points: limit.points };
            for PeerPoints { counts_by_hour, lists } in Handle::current().block_on(peers.ask_live(&request))? {
                for (hour_ms, counts) in counts_by_hour {
                    reader.snapshot.uncommitted.add(hour_ms, counts, None);
                }
                reader.in_memory.extend(lists);
            }
        }
        Ok(reader)
    }

    /// Collects this collector's wanted points that `version` of the table may lack, for another collector.
    ///
    /// Returns `None` if `version` is so old that some of those points have left the write buffer.
    pub fn points_after(
        shared: &Arc<Shared>,
        filter: &Filter,
        version: u64,
        max_points: usize,
    ) -> Result<Option<PeerPoints>, Error> {
        let mut reader = Self::new(shared, Arc::default(), 0);
        let stages = shared.buffer.read();
        if version < stages.settled_version {
            return Ok(None);
        }
        reader.add_uncommitted(&stages, filter, version, CopyLimit { points: max_points, bytes: usize::MAX })?;
        drop(stages);

        let mut lists = Vec::new();
        let mut point_count = 0;
        reader.read(reader.snapshot.raw_pieces(&filter.time_ms), filter, 0, |piece| {
            let mut list = Vec::new();
            piece.points()?.try_for_each(|series| {
                point_count += series.points.len();
                list.push(series);
                if point_count > max_points { Err(Error::TooManyPoints(max_points)) } else { Ok(()) }
            })?;
            lists.push(list);
            Ok(())
        })?;
        Ok(Some(PeerPoints { counts_by_hour: reader.snapshot.uncommitted.counts_by_hour(), lists }))
    }

    /// Opens `pieces` and passes them to `visit` in order. Raw points are read `margin_ms` beyond each end of a piece.
    pub fn read(
        &self,
        pieces: Vec<Piece>,
        filter: &Filter,
        margin_ms: i64,
        visit: impl FnMut(OpenPiece) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let limit = Weight::limit(self.shared.limits.read_ahead_bytes());
        self.read_within(limit, pieces.into_iter(), filter, margin_ms, visit)
    }

    /// Like [`Self::read`], with another `limit` on the files that are open ahead of their turn.
    pub(super) fn read_within(
        &self,
        limit: Weight,
        pieces: impl Iterator<Item = Piece>,
        filter: &Filter,
        margin_ms: i64,
        visit: impl FnMut(OpenPiece) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let opening = |Piece { step, time_ms, mut files }| {
            let time_ms = time_ms.start.max(filter.time_ms.start)..time_ms.end.min(filter.time_ms.end);
            let filter = filter.during(widened(&time_ms, if step == Step::Raw { margin_ms } else { 0 }));
            prune(&mut files, &filter);
            let weight = Weight { files: files.len(), bytes: files.iter().map(|file| file.open_size()).sum() };
            (weight, self.open(Piece { step, time_ms, files }, filter))
        };
        read_ahead(pieces.map(opening), limit, visit)
    }

    /// The memory of the series that were copied from heads and from other collectors.
    pub(super) fn copied_size(&self) -> usize {
        self.in_memory.iter().flatten().map(copied_size).sum()
    }

    pub fn treatment(&self, series: &Series) -> Treatment {
        self.shared.catalog.read().index().treatment(&series.metric)
    }

    fn new(shared: &Arc<Shared>, manifest: Arc<PointsManifest>, now_ms: i64) -> Self {
        let snapshot = Snapshot { manifest, uncommitted: Uncommitted::default() };
        Self { shared: shared.clone(), snapshot, now_ms, files: shared.bulk_reader(), in_memory: Vec::new() }
    }

    /// Adds this collector's batches that `version` of the table may lack, and the wanted series of its heads.
    fn add_uncommitted(
        &mut self,
        stages: &Stages<PointsHead, PointsManifest>,
        filter: &Filter,
        version: u64,
        limit: CopyLimit,
    ) -> Result<(), Error> {
        let uncommitted = &mut self.snapshot.uncommitted;
        for hour in stages.batches_after(version).flat_map(|batch| batch.files_of(Point::TABLE)) {
            uncommitted.add(hour.hour_ms, hour.file.counts, Some(hour.file.clone()));
        }
        for (hour_ms, counts) in stages.heads.iter().flat_map(PointsHead::counts_by_hour) {
            uncommitted.add(hour_ms, counts, None);
        }
        let (mut points, mut bytes) = (0, 0);
        let mut count = |series: &Series| {
            points += series.points.len();
            bytes += copied_size(series);
            if points > limit.points {
                return Err(Error::TooManyPoints(limit.points));
            }
            if bytes > limit.bytes { Err(Error::AnswerTooLarge(limit.bytes)) } else { Ok(()) }
        };
        for head in stages.heads.iter() {
            self.in_memory.extend(head.select(filter, &mut count)?);
        }
        Ok(())
    }

    async fn open(&self, piece: Piece, filter: Filter) -> Result<OpenPiece<'_>, Error> {
        let Piece { step, time_ms, mut files } = piece;
        let files = if step == Step::Raw {
            if self.files.fills_cache {
                self.shared.merge_cache.substitute(&mut files);
            }
            sort_oldest_first(&mut files);
            open_files::<Point>(&self.files, files, &filter).await?
        } else {
            open_files::<Bucket>(&self.files, files, &filter).await?
        };
        Ok(OpenPiece { step, time_ms, read_ms: filter.time_ms, files, in_memory: &self.in_memory })
    }
}

impl OpenPiece<'_> {
    /// Merges a piece of raw points, together with the points in memory.
    pub fn points(self) -> Result<Merge<Point>, Error> {
        let is_in_piece = |series: &&Series| series.points.iter().any(|point| self.read_ms.contains(&point.time_ms));
        let in_memory = self.in_memory.iter().map(|list| list.iter().filter(is_in_piece).cloned().collect()).collect();
        Merge::new(self.files, in_memory, self.read_ms)
    }

    /// Merges a piece of a roll-up.
    pub fn buckets(self) -> Result<Merge<Bucket>, Error> {
        Merge::new(self.files, Vec::new(), self.read_ms)
    }
}

fn copied_size(series: &Series) -> usize {
    COPIED_SERIES_SIZE + size_of_val(&*series.points)
}

fn widened(time_ms: &Range<i64>, margin_ms: i64) -> Range<i64> {
    time_ms.start - margin_ms..time_ms.end + margin_ms
}

//! Rows that came from AMS. Where one exists it is the answer, so that a graph looks as it did there.

use std::collections::BTreeMap;

use series::{Bucket, Point, Selection, Series};

use super::Reader;
use super::answer::Answer;
use crate::files::{Filter, Merge};
use crate::holdings::Piece;
use crate::{Error, Level};

/// Tells which steps of a series are imported, to a reader that asks in the order of names.
pub(super) struct Shadow {
    merge: Merge<Bucket>,
    next: Option<Series<Bucket>>,
}

impl Reader {
    /// Each imported series at `level` once, in the order of their names.
    pub(super) fn imported(&self, level: Level, filter: &Filter) -> Result<Merge<Bucket>, Error> {
        let files = self.holdings.archived.imported.get(&level).cloned().unwrap_or_default();
        let mut merge = Merge::new(Vec::new(), Vec::new(), filter.time_ms.clone())?;
        self.read(vec![Piece { step: level.step, time_ms: filter.time_ms.clone(), files }], filter, 0, |piece| {
            merge = piece.buckets()?;
            Ok(())
        })?;
        Ok(merge)
    }

    /// Lays the imported rows over the points that were `found`. A host's changes are taken afterwards.
    pub(super) fn with_imported(
        &self,
        found: Vec<Series>,
        selection: &Selection,
        level: Level,
        filter: &Filter,
    ) -> Result<Vec<Series>, Error> {
        if !self.holdings.archived.imported.contains_key(&level) {
            return Ok(found);
        }
        let (mut merge, mut imported) = (self.imported(level, filter)?, Answer::<Bucket>::new(selection));
        while let Some(series) = merge.next()? {
            imported.add(series)?;
        }
        let mut by_series = BTreeMap::<_, Vec<Point>>::new();
        for Series { metric, host, points } in imported.finish() {
            // AMS keeps a cluster's rows for longer than its hosts', so the change is that of the whole.
            let change = selection.change.filter(|_| level.is_cluster);
            by_series.insert((metric, host), change.map(|change| change.apply(&mut None, &points)).unwrap_or(points));
        }
        for Series { metric, host, points } in found {
            let all = by_series.entry((metric, host)).or_default();
            all.extend(points);
            all.sort_by_key(|point| point.time_ms);
            all.dedup_by_key(|point| point.time_ms);
        }
        by_series.retain(|_, points| !points.is_empty());
        if by_series.values().map(Vec::len).sum::<usize>() > selection.max_points {
            return Err(Error::TooManyPoints(selection.max_points));
        }
        Ok(by_series.into_iter().map(|((metric, host), points)| Series { metric, host, points }).collect())
    }
}

impl Shadow {
    pub fn new(mut merge: Merge<Bucket>) -> Result<Self, Error> {
        Ok(Self { next: merge.next()?, merge })
    }

    /// Takes the imported steps out of `series`.
    pub fn cut(&mut self, series: &mut Series<Bucket>) -> Result<(), Error> {
        while self.next.as_ref().is_some_and(|next| next.names() < series.names()) {
            self.next = self.merge.next()?;
        }
        if let Some(imported) = self.next.as_ref().filter(|next| next.names() == series.names()) {
            series
                .points
                .retain(|row| imported.points.binary_search_by_key(&row.start_ms, |row| row.start_ms).is_err());
        }
        Ok(())
    }
}

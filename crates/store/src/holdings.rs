//! Which files hold what at one moment, and which roll-ups are up to date. Pure: no I/O.
//!
//! A roll-up records its basis: the weight of all raw points that bear on it. Weights only grow
//! until their points expire, so a roll-up is up to date while the weight is not above its basis.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Add, Range};
use std::sync::Arc;

use series::Step;

use crate::files::{SeriesFile, Weight};
use crate::layout::Level;
use crate::terms::Terms;

pub(crate) type Files = Vec<Arc<SeriesFile>>;

/// The archive's tables.
#[derive(Default)]
pub(crate) struct Archived {
    pub hours: BTreeMap<i64, Files>,
    pub rollups: BTreeMap<(Level, i64), Files>,
    /// Rows that came from AMS. They are never built again.
    pub imported: BTreeMap<Level, Files>,
    pub terms: Terms,
    /// That of the table of points.
    pub version: u64,
}

/// The archive's tables, and what this collector has yet to commit.
#[derive(Default)]
pub(crate) struct Holdings {
    pub archived: Arc<Archived>,
    pub pending: BTreeMap<i64, (Weight, Files)>,
}

/// Where the answer for a stretch of time comes from.
pub(crate) struct Piece {
    /// The step of the roll-up, or [`Step::Raw`].
    pub step: Step,
    pub time_ms: Range<i64>,
    /// For raw points, those of the neighbouring hours too.
    pub files: Files,
}

impl Archived {
    pub fn files(&self) -> impl Iterator<Item = &Arc<SeriesFile>> {
        self.hours.values().chain(self.rollups.values()).chain(self.imported.values()).flatten()
    }

    pub fn weight(&self, hour_ms: i64) -> Weight {
        self.hours.get(&hour_ms).into_iter().flatten().map(|file| file.weight).fold(Weight::default(), Add::add)
    }

    /// What a roll-up of a period would be built on now.
    pub fn basis(&self, period: Step, start_ms: i64) -> u64 {
        let hours = self.hours.range(start_ms..start_ms + period.ms());
        hours.map(|(hour_ms, _)| basis(*hour_ms, |hour_ms| self.weight(hour_ms))).sum()
    }

    pub fn is_up_to_date(&self, level: Level, start_ms: i64) -> bool {
        let built_on = self.rollups.get(&(level, start_ms)).and_then(|files| files.first()).map(|file| file.weight.all);
        built_on.is_some_and(|built_on| {
            start_ms < self.terms.sealed_before_ms || built_on >= self.basis(level.period(), start_ms)
        })
    }
}

impl Holdings {
    pub fn add_pending(&mut self, hour_ms: i64, weight: Weight, file: Option<Arc<SeriesFile>>) {
        let pending = self.pending.entry(hour_ms).or_default();
        pending.0 = pending.0 + weight;
        pending.1.extend(file);
    }

    /// The fewest pieces that cover `time_ms` at `level`, in time order.
    pub fn pieces(&self, level: Level, time_ms: &Range<i64>) -> Vec<Piece> {
        let mut pieces = BTreeMap::<i64, Piece>::new();
        let is_covered = |pieces: &BTreeMap<i64, Piece>, start_ms: i64| {
            pieces.range(..=start_ms).next_back().is_some_and(|(_, piece)| start_ms < piece.time_ms.end)
        };
        for level in [level, level.base()] {
            let period = level.period();
            for (&(_, start_ms), files) in
                self.archived.rollups.range((level, period.floor(time_ms.start))..(level, time_ms.end))
            {
                let covered = start_ms..start_ms + period.ms();
                if !is_covered(&pieces, start_ms) && self.is_usable(level, &covered) {
                    pieces.insert(start_ms, Piece { step: level.step, time_ms: covered, files: files.clone() });
                }
            }
        }
        for piece in self.raw_pieces(time_ms) {
            if !is_covered(&pieces, piece.time_ms.start) {
                pieces.insert(piece.time_ms.start, piece);
            }
        }
        pieces.into_values().collect()
    }

    /// One for each hour of `time_ms` that has points.
    pub fn raw_pieces(&self, time_ms: &Range<i64>) -> Vec<Piece> {
        let (hour, within) = (Step::Hour.ms(), Step::Hour.floor(time_ms.start)..time_ms.end);
        let archived = self.archived.hours.range(within.clone()).map(|(hour_ms, _)| *hour_ms);
        let hours: BTreeSet<i64> = archived.chain(self.pending.range(within).map(|(hour_ms, _)| *hour_ms)).collect();
        let piece = |hour_ms| {
            let around = hour_ms - hour..=hour_ms + hour;
            let pending = self.pending.range(around.clone()).flat_map(|(_, (_, files))| files);
            let files = self.archived.hours.range(around).flat_map(|(_, files)| files).chain(pending);
            Piece { step: Step::Raw, time_ms: hour_ms..hour_ms + hour, files: files.cloned().collect() }
        };
        hours.into_iter().map(piece).collect()
    }

    fn is_usable(&self, level: Level, covered: &Range<i64>) -> bool {
        let pending = |hour_ms| self.pending.get(&hour_ms).map(|(weight, _)| *weight).unwrap_or_default();
        let has_news =
            covered.clone().step_by(Step::Hour.ms().unsigned_abs() as usize).any(|hour_ms| basis(hour_ms, pending) > 0);
        let is_sealed = covered.start < self.archived.terms.sealed_before_ms;
        self.archived.is_up_to_date(level, covered.start) && (is_sealed || !has_news)
    }
}

fn basis(hour_ms: i64, weight: impl Fn(i64) -> Weight) -> u64 {
    weight(hour_ms - Step::Hour.ms()).late + weight(hour_ms).all + weight(hour_ms + Step::Hour.ms()).early
}

//! Which files hold which points and roll-ups at one moment, and which roll-ups are up to date. There is no I/O here.
//!
//! Every answer is defined by raw points, and roll-ups only save work. A roll-up records its *input count*, which is
//! the number of raw points that affect it: those of its period, and those of the five minutes on each side. That
//! count only grows until the points expire, so a roll-up is up to date for as long as the count has not grown.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use control::ArchiveSettings;
use series::{HOST_APP, SLICE_MARGIN_MS, Step};

use super::level::{Level, is_raw};
use crate::engine::files::{EDGE_MS, Files, HOUR_MS, PointCounts, SeriesFile, hour_of};
use crate::engine::manifest::{FilesByHour, Manifest, Uncommitted, hours_with_rows};

// The edges that the engine counts must be the margin that a cluster's slices are filled from.
const _: () = assert!(EDGE_MS == SLICE_MARGIN_MS);

/// The committed files of the tables `points`, `rollups` and `samples`, with the settings that apply to them.
#[derive(Default)]
pub(crate) struct PointsManifest {
    /// The raw points.
    pub hours: FilesByHour,
    /// By level and by the start of the period.
    pub rollups: BTreeMap<(Level, i64), Files>,
    /// The rows that came from AMS. They have no raw points, and are never built again.
    pub imported: BTreeMap<Level, Files>,
    pub settings: ArchiveSettings,
    /// The version of the table `points`.
    pub version: u64,
    /// The labelled samples.
    pub samples: FilesByHour,
    pub samples_version: u64,
}

/// A manifest together with the acknowledged points that it lacks. A query plans its reads on this.
#[derive(Default)]
pub(crate) struct Snapshot {
    pub manifest: Arc<PointsManifest>,
    pub uncommitted: Uncommitted,
}

/// The files from which a query reads one stretch of time.
pub(crate) struct Piece {
    /// The step of the roll-up, or [`Step::Raw`].
    pub step: Step,
    pub time_ms: Range<i64>,
    /// For raw points, this includes the files of the neighbouring hours.
    pub files: Files,
}

impl Manifest for PointsManifest {
    fn version(&self) -> u64 {
        self.version
    }

    fn files(&self) -> impl Iterator<Item = &Arc<SeriesFile>> {
        self.point_files().chain(self.samples.values().flatten())
    }
}

impl PointsManifest {
    /// Sorts the files of both tables by their partitions. A file of an unknown level is left out.
    pub fn new(files: Files, settings: ArchiveSettings, version: u64) -> Self {
        let mut manifest = Self { settings, version, ..Self::default() };
        for file in files {
            let start_ms = hour_of(&file.listed).unwrap_or_default();
            if let Some(level) = Level::of_rollup(&file.listed) {
                manifest.rollups.entry((level, start_ms)).or_default().push(file);
            } else if let Some(level) = Level::of_imported(&file.listed) {
                manifest.imported.entry(level).or_default().push(file);
            } else if is_raw(&file.listed) {
                manifest.hours.entry(start_ms).or_default().push(file);
            }
        }
        manifest
    }

    /// The files of the tables `points` and `rollups`.
    pub fn point_files(&self) -> impl Iterator<Item = &Arc<SeriesFile>> {
        self.hours.values().chain(self.rollups.values()).chain(self.imported.values()).flatten()
    }

    /// The input count that a roll-up of this period would get if it were built from this manifest.
    pub fn input_count(&self, period: Step, start_ms: i64) -> u64 {
        let counts_of = |hour_ms| self.hours.get(&hour_ms).into_iter().flatten().map(|file| file.counts).sum();
        let hours = self.hours.range(start_ms..start_ms + period.ms());
        hours.map(|(hour_ms, _)| input_count_of_hour(*hour_ms, counts_of)).sum()
    }

    /// Whether the roll-up of this level and period exists, and reflects every committed point.
    pub fn is_up_to_date(&self, level: Level, start_ms: i64) -> bool {
        let Some(file) = self.rollups.get(&(level, start_ms)).and_then(|files| files.first()) else { return false };
        self.is_sealed(start_ms) || file.counts.all >= self.input_count(level.period(), start_ms)
    }

    /// Whether raw points at this time may have expired, so that the roll-ups there are final.
    pub fn is_sealed(&self, time_ms: i64) -> bool {
        time_ms < self.settings.sealed_before_ms
    }

    /// When points, samples or imported rows last reached the archive.
    pub fn last_upload_ms(&self) -> Option<i64> {
        let uploaded = self.hours.values().chain(self.samples.values()).chain(self.imported.values());
        uploaded.flatten().map(|file| file.uploaded_ms()).max()
    }

    /// The time before which `level` has no rows while a coarser level has imported ones, or zero if there is none.
    ///
    /// AMS keeps fine rows for less time than howdah does, so after an import the retention does not tell where a
    /// level's rows begin.
    pub fn coarser_until_ms(&self, level: Level) -> i64 {
        let is_coarser =
            |other: &Level| other.is_cluster == level.is_cluster && other.step > level.step.max(Step::Minute);
        // For each coarser file, the times at which its first and its last row end.
        let row_ends = self.imported.iter().filter(|(other, _)| is_coarser(other)).flat_map(|(other, files)| {
            let step_ms = other.step.ms();
            files.iter().filter_map(move |file| Some((file.first_ms()? + step_ms, file.last_ms()? + step_ms)))
        });
        let Some((first_end_ms, last_end_ms)) = row_ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) else { return 0 };

        let first_raw_files = self.hours.values().next().into_iter().flatten();
        let imported_files = self.imported.get(&level).into_iter().flatten();
        let first_rollup = self.rollups.range((level, 0)..(level, i64::MAX)).next();
        let own_starts_ms = first_raw_files
            .chain(imported_files)
            .filter_map(|file| file.first_ms())
            .chain(first_rollup.map(|((_, start_ms), _)| *start_ms));
        let until_ms = own_starts_ms.fold(last_end_ms, i64::min);
        if first_end_ms <= until_ms { until_ms } else { 0 }
    }
}

impl Snapshot {
    /// Covers `time_ms` for a read at `level`, in time order.
    ///
    /// Each stretch comes from the coarsest source that is up to date: the level's own roll-up, the roll-up of its
    /// base level, or raw points.
    pub fn pieces(&self, level: Level, time_ms: &Range<i64>) -> Vec<Piece> {
        let mut pieces = BTreeMap::<i64, Piece>::new();
        let is_covered = |pieces: &BTreeMap<i64, Piece>, start_ms: i64| {
            pieces.range(..=start_ms).next_back().is_some_and(|(_, piece)| start_ms < piece.time_ms.end)
        };
        for level in [level, level.base()] {
            let period = level.period();
            let overlapping = (level, period.floor(time_ms.start))..(level, time_ms.end);
            for (&(_, start_ms), files) in self.manifest.rollups.range(overlapping) {
                let period_ms = start_ms..start_ms + period.ms();
                if !is_covered(&pieces, start_ms) && self.is_usable(level, &period_ms) {
                    pieces.insert(start_ms, Piece { step: level.step, time_ms: period_ms, files: files.clone() });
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

    /// One piece for each hour that overlaps `time_ms` and has points.
    pub fn raw_pieces(&self, time_ms: &Range<i64>) -> Vec<Piece> {
        let hours = hours_with_rows(&self.manifest.hours, &self.uncommitted, time_ms);
        let piece = |(hour_ms, files)| Piece { step: Step::Raw, time_ms: hour_ms..hour_ms + HOUR_MS, files };
        hours.into_iter().map(piece).collect()
    }

    /// Whether the roll-up of this period reflects every acknowledged point, committed or not.
    fn is_usable(&self, level: Level, period_ms: &Range<i64>) -> bool {
        let uncommitted_inputs = |hour_ms| input_count_of_hour(hour_ms, |hour_ms| self.uncommitted.counts_of(hour_ms));
        let mut hours = period_ms.clone().step_by(HOUR_MS.unsigned_abs() as usize);
        let has_uncommitted_inputs = hours.any(|hour_ms| uncommitted_inputs(hour_ms) > 0);
        self.manifest.is_up_to_date(level, period_ms.start)
            && (self.manifest.is_sealed(period_ms.start) || !has_uncommitted_inputs)
    }
}

/// Whether a file of raw points has only those of the app `HOST`, which have a retention of their own.
pub(crate) fn has_only_host_metrics(file: &SeriesFile) -> bool {
    let apps = file.stats().and_then(|stats| stats.bounds(0));
    apps == Some((HOST_APP.as_bytes(), HOST_APP.as_bytes()))
}

fn input_count_of_hour(hour_ms: i64, counts_of: impl Fn(i64) -> PointCounts) -> u64 {
    counts_of(hour_ms - HOUR_MS).late + counts_of(hour_ms).all + counts_of(hour_ms + HOUR_MS).early
}

//! The levels of roll-ups, and the partitions of the table `rollups` that hold them.
//!
//! ```text
//! an hour of raw points ─┬─ host_5m ────── a day of those ── host_1h, host_1d
//!                        └─ cluster_30s ── a day of those ── cluster_5m, cluster_1h, cluster_1d
//! ```

use delta::DataFile;
use series::Step;

use crate::engine::files::hour_dir;

/// The partition column that holds the name of a level.
pub(crate) const LEVEL_COLUMN: &str = "level";
/// Precedes the name of the level in the partitions of rows that were imported from AMS.
const IMPORTED_PREFIX: &str = "ams_";

/// The resolution of rows, in hosts and in time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Level {
    /// Whether a row combines all hosts.
    pub is_cluster: bool,
    /// The time that one row covers.
    pub step: Step,
}

impl Level {
    /// The two levels that are built from raw points. All others are built from one of these.
    pub(crate) const BASES: [Self; 2] = [Self::host(Step::FiveMinutes), Self::cluster(Step::Slice)];

    const NAMES: [(Self, &str); 7] = [
        (Self::host(Step::FiveMinutes), "host_5m"),
        (Self::host(Step::Hour), "host_1h"),
        (Self::host(Step::Day), "host_1d"),
        (Self::cluster(Step::Slice), "cluster_30s"),
        (Self::cluster(Step::FiveMinutes), "cluster_5m"),
        (Self::cluster(Step::Hour), "cluster_1h"),
        (Self::cluster(Step::Day), "cluster_1d"),
    ];

    /// The level at which each host has its own rows.
    pub const fn host(step: Step) -> Self {
        Self { is_cluster: false, step }
    }

    /// The level at which hosts are combined.
    pub const fn cluster(step: Step) -> Self {
        Self { is_cluster: true, step }
    }

    /// The one of [`Self::BASES`] that this level is built from, or that it is.
    pub(crate) fn base(self) -> Self {
        Self::BASES[usize::from(self.is_cluster)]
    }

    /// The levels that are built from this one, finest first.
    pub(crate) fn derived(self) -> impl Iterator<Item = Self> {
        Self::NAMES.into_iter().map(|(level, _)| level).filter(move |level| level.base() == self && *level != self)
    }

    /// The time that one partition of this level covers.
    pub(crate) fn period(self) -> Step {
        if self == self.base() { Step::Hour } else { Step::Day }
    }

    /// The partition of the period that starts at `start_ms`.
    pub(crate) fn dir(self, start_ms: i64) -> String {
        format!("{LEVEL_COLUMN}={}/{}", self.name(), hour_dir(start_ms))
    }

    /// The partition of an imported file whose first row is at `first_ms`.
    pub(crate) fn imported_dir(self, first_ms: i64) -> String {
        format!("{LEVEL_COLUMN}={IMPORTED_PREFIX}{}/{}", self.name(), hour_dir(Step::Day.floor(first_ms)))
    }

    /// The level of a roll-up that howdah has built, or `None` for any other file.
    pub(crate) fn of_rollup(file: &DataFile) -> Option<Self> {
        Self::named(file.partition(LEVEL_COLUMN)?)
    }

    /// The level of a file of imported rows, or `None` for any other file.
    pub(crate) fn of_imported(file: &DataFile) -> Option<Self> {
        Self::named(file.partition(LEVEL_COLUMN)?.strip_prefix(IMPORTED_PREFIX)?)
    }

    fn name(self) -> &'static str {
        Self::NAMES.iter().find_map(|(level, name)| (*level == self).then_some(*name)).unwrap_or_default()
    }

    fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find_map(|(level, known)| (*known == name).then_some(*level))
    }
}

/// Whether `file` belongs to the table `points`, and not to `rollups`.
pub(crate) fn is_raw(file: &DataFile) -> bool {
    file.partition(LEVEL_COLUMN).is_none()
}

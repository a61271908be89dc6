//! The partitions of the tables, and the levels of roll-ups.

use chrono::{DateTime, NaiveDate};
use series::Step;

use crate::table::DataFile;

/// Starts the name of a file as a collector flushed it.
pub(crate) const FLUSHED: &str = "flushed";
/// And of one that a merge wrote.
pub(crate) const MERGED: &str = "merged";
/// Starts the level of rows that came from AMS.
const IMPORTED: &str = "ams_";

const PERIOD_FORMAT: &str = "%Y-%m-%dT%H";

/// A kind of rows: whose they are, and how fine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Level {
    /// Whether hosts are combined.
    pub is_cluster: bool,
    /// The stretch of one row.
    pub step: Step,
}

impl Level {
    /// The two that are built from an hour's raw points.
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

    /// Of each host by itself.
    pub const fn host(step: Step) -> Self {
        Self { is_cluster: false, step }
    }

    /// Of hosts combined.
    pub const fn cluster(step: Step) -> Self {
        Self { is_cluster: true, step }
    }

    pub(crate) fn base(self) -> Self {
        Self::BASES[usize::from(self.is_cluster)]
    }

    /// Those that are built from this one, a day at a time.
    pub(crate) fn coarser(self) -> impl Iterator<Item = Self> {
        Self::NAMES.into_iter().map(|(level, _)| level).filter(move |level| level.base() == self && *level != self)
    }

    /// How much time one of its files covers.
    pub(crate) fn period(self) -> Step {
        if self == self.base() { Step::Hour } else { Step::Day }
    }

    pub(crate) fn dir(self, period_ms: i64) -> String {
        format!("level={}/{}", self.name(), hour_dir(period_ms))
    }

    pub(crate) fn imported_dir(self, first_ms: i64) -> String {
        format!("level={IMPORTED}{}/{}", self.name(), hour_dir(Step::Day.floor(first_ms)))
    }

    pub(crate) fn of(file: &DataFile) -> Option<Self> {
        Self::named(file.partition("level")?)
    }

    pub(crate) fn of_imported(file: &DataFile) -> Option<Self> {
        Self::named(file.partition("level")?.strip_prefix(IMPORTED)?)
    }

    fn name(self) -> &'static str {
        Self::NAMES.iter().find_map(|(level, name)| (*level == self).then_some(*name)).unwrap_or_default()
    }

    fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find_map(|(level, known)| (*known == name).then_some(*level))
    }
}

/// Every table with times is partitioned by the UTC hour at which a file's period starts.
pub(crate) fn hour_dir(period_ms: i64) -> String {
    format!("hour={}", DateTime::from_timestamp_millis(period_ms).unwrap_or_default().format(PERIOD_FORMAT))
}

/// A start does this for each file, and chrono's parser of formats is slow.
pub(crate) fn period_of(file: &DataFile) -> Option<i64> {
    let mut numbers = file.partition("hour")?.split(['-', 'T']).map(|number| number.parse::<u16>().ok());
    let [year, month, day, hour] = std::array::from_fn(|_| numbers.next().flatten());
    let date = NaiveDate::from_ymd_opt(year?.into(), month?.into(), day?.into())?;
    Some(date.and_hms_opt(hour?.into(), 0, 0)?.and_utc().timestamp_millis())
}

//! What the path of a file says about it.
//!
//! A path has the form `hour=2026-01-31T23/<kind>-<random>-<all>-<early>-<late>.parquet`. The kind tells what wrote
//! the file, and the three numbers are its [`PointCounts`].

use std::iter::Sum;
use std::ops::AddAssign;

use chrono::{DateTime, NaiveDate};
use delta::DataFile;
use serde::{Deserialize, Serialize};
use series::Step;

use super::schema::Row;

pub(crate) const HOUR_MS: i64 = Step::Hour.ms();
/// The length of an hour's early and late edges, whose points are counted separately.
pub(crate) const EDGE_MS: i64 = Step::FiveMinutes.ms();

/// The kind of a file that a flush wrote.
pub(crate) const FLUSHED: &str = "flushed";
/// Begins the kind of a file that a merge wrote.
pub(crate) const MERGED: &str = "merged";

/// How many points were flushed into a file, or into the files that it was merged from.
///
/// A merge adds up the counts of its inputs even where it drops repeats. So an hour's total changes only when new
/// points arrive, which tells whether data that was derived from the hour is out of date.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PointCounts {
    /// The number of all points. In a derived file, it is the number of points that the file was built from.
    pub all: u64,
    /// The number of points in the hour's first five minutes. They also affect what is derived from the previous hour.
    pub early: u64,
    /// The number of points in the hour's last five minutes. They also affect what is derived from the next hour.
    pub late: u64,
}

impl PointCounts {
    /// Counts points that all lie in one hour.
    pub fn of(times_ms: impl Iterator<Item = i64>) -> Self {
        let count_one = |time_ms| {
            let offset_ms = time_ms % HOUR_MS;
            Self { all: 1, early: (offset_ms < EDGE_MS).into(), late: (offset_ms >= HOUR_MS - EDGE_MS).into() }
        };
        times_ms.map(count_one).sum()
    }

    /// Returns a new path in `dir` for a file with these counts.
    pub fn unique_path(self, dir: &str, kind: &str) -> String {
        delta::unique_path(&format!("{dir}/{kind}-"), &format!("-{}-{}-{}", self.all, self.early, self.late))
    }

    pub fn from_path(path: &str) -> Option<Self> {
        let mut numbers = path.strip_suffix(".parquet")?.rsplit('-').map(|number| number.parse().ok());
        Some(Self { late: numbers.next()??, early: numbers.next()??, all: numbers.next()?? })
    }
}

impl AddAssign for PointCounts {
    fn add_assign(&mut self, other: Self) {
        self.all += other.all;
        self.early += other.early;
        self.late += other.late;
    }
}

impl Sum for PointCounts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        let mut total = Self::default();
        counts.for_each(|counts| total += counts);
        total
    }
}

pub(crate) fn kind_of(file: &DataFile) -> &str {
    file.name().split('-').next().unwrap_or_default()
}

pub(crate) fn is_flushed(file: &DataFile) -> bool {
    file.name().starts_with(FLUSHED)
}

pub(crate) fn start_of_hour(time_ms: i64) -> i64 {
    Step::Hour.floor(time_ms)
}

/// Splits `rows` into consecutive runs within one hour, and gives each with the start of that hour.
pub(crate) fn runs_by_hour<R: Row>(rows: &[R]) -> impl Iterator<Item = (i64, &[R])> {
    let runs = rows.chunk_by(|a, b| start_of_hour(a.time_ms()) == start_of_hour(b.time_ms()));
    runs.map(|run| (start_of_hour(run[0].time_ms()), run))
}

/// The partition of the files whose period starts at `hour_ms`. Hours are in UTC.
pub(crate) fn hour_dir(hour_ms: i64) -> String {
    format!("hour={}", DateTime::from_timestamp_millis(hour_ms).unwrap_or_default().format("%Y-%m-%dT%H"))
}

/// The inverse of [`hour_dir`]. It splits the text itself, because opening a store does this for every file, and
/// chrono's parser is slow.
pub(crate) fn hour_of(file: &DataFile) -> Option<i64> {
    let mut numbers = file.partition("hour")?.split(['-', 'T']).map(|number| number.parse::<u16>().ok());
    let [year, month, day, hour] = std::array::from_fn(|_| numbers.next().flatten());
    let date = NaiveDate::from_ymd_opt(year?.into(), month?.into(), day?.into())?;
    Some(date.and_hms_opt(hour?.into(), 0, 0)?.and_utc().timestamp_millis())
}

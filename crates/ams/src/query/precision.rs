//! Chooses the precision of an answer from the size of the query, or checks the one that the client has named.

use series::{MAX_POINTS, Step};

use crate::failure::Failure;
use crate::rules::Rules;

/// The points in a minute of raw data, at the sinks' usual period of ten seconds.
const POINTS_PER_MINUTE: i64 = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Precision {
    Seconds,
    Minutes,
    Hours,
    Days,
}

/// How much a query asks for.
pub(super) struct QuerySize {
    pub is_cluster: bool,
    pub range_ms: i64,
    /// The part of the range since the first of its metrics appeared.
    pub recorded_ms: i64,
    /// The number of series as AMS estimates it: the names times the hosts, where a pattern counts as one.
    pub named_series: i64,
    /// The number of series that really match.
    pub read_series: i64,
    /// The number of those that remain after `topN`.
    pub returned_series: i64,
    /// The fewest rows that give an answer. It is 2 for a rate or a difference, and 1 otherwise.
    pub min_rows: i64,
    pub limit: i64,
}

impl Precision {
    pub const NAMES: [(&str, Self); 4] =
        [("seconds", Self::Seconds), ("minutes", Self::Minutes), ("hours", Self::Hours), ("days", Self::Days)];

    /// The time that one row covers.
    pub fn step(self, is_cluster: bool) -> Step {
        match self {
            Self::Seconds if is_cluster => Step::Slice,
            Self::Seconds => Step::Minute,
            Self::Minutes => Step::FiveMinutes,
            Self::Hours => Step::Hour,
            Self::Days => Step::Day,
        }
    }
}

impl QuerySize {
    /// Refuses a named precision where AMS would. The Ambari server relies on that, and then asks for the next coarser one.
    pub fn check(&self, precision: Precision, rules: &Rules) -> Result<Precision, Failure> {
        let rows = self.rows(precision, self.range_ms, self.named_series);
        if rows > rules.result_limit {
            return Err(Failure::TooManyPoints(format!(
                "about {rows} rows are above the limit of {}",
                rules.result_limit
            )));
        }
        Ok(precision)
    }

    /// Chooses the finest precision that the archive has kept and that is not too large.
    ///
    /// That is AMS's choice, or a coarser one where patterns match many series. But it is never so coarse that the range
    /// would have no row. In that case the answer is complete, and above the limit.
    pub fn choose(&self, rules: &Rules, is_kept: impl Fn(Step) -> bool) -> Precision {
        let all = Precision::NAMES.map(|(_, precision)| precision);
        let longest_ranges_s = rules.longest_ranges_s[usize::from(self.is_cluster)];
        for ((&precision, coarser), longest_range_s) in all.iter().zip(&all[1..]).zip(longest_ranges_s) {
            let ams_accepts = self.range_ms / 1000 < longest_range_s
                && self.rows(precision, self.range_ms, self.named_series) <= self.limit;
            let coarser_has_no_row = self.recorded_ms < coarser.step(self.is_cluster).ms() * self.min_rows;
            if is_kept(precision.step(self.is_cluster)) && (ams_accepts && self.fits(precision) || coarser_has_no_row) {
                return precision;
            }
        }
        Precision::Days
    }

    /// Whether the series that really match stay within the limits, both on the rows returned and on the points read.
    fn fits(&self, precision: Precision) -> bool {
        let points_per_row = if precision.step(self.is_cluster) == Step::Minute { POINTS_PER_MINUTE } else { 1 };
        let returned_rows = self.rows(precision, self.recorded_ms, self.returned_series);
        let read_points = self.rows(precision, self.recorded_ms, self.read_series * points_per_row);
        returned_rows <= self.limit && read_points <= (MAX_POINTS as u64).cast_signed()
    }

    fn rows(&self, precision: Precision, span_ms: i64, series: i64) -> i64 {
        (span_ms / precision.step(self.is_cluster).ms()).saturating_mul(series)
    }
}

#[cfg(test)]
mod tests {
    use super::Precision::{Days, Hours, Minutes, Seconds};
    use super::*;

    const HOUR: i64 = 60;
    const DAY: i64 = 24 * HOUR;

    fn size(is_cluster: bool, minutes: i64, named_series: i64, series: i64) -> QuerySize {
        let range_ms = minutes * 60_000;
        QuerySize {
            is_cluster,
            range_ms,
            recorded_ms: range_ms,
            named_series,
            read_series: series,
            returned_series: series,
            min_rows: 1,
            limit: 5760,
        }
    }

    #[test]
    fn the_automatic_choice_is_that_of_ams_with_real_series_counted() {
        for (size, expected) in [
            (size(false, 23 * HOUR, 1, 1), Seconds),
            (size(false, DAY, 1, 1), Minutes),
            (size(false, 7 * DAY, 1, 1), Hours),
            (size(false, 30 * DAY, 1, 1), Days),
            (size(true, 48 * HOUR, 1, 1), Seconds),
            (size(true, 49 * HOUR, 1, 1), Minutes),
            (size(true, 20 * DAY, 1, 1), Minutes),
            (size(true, 21 * DAY, 1, 1), Hours),
            (size(true, 241 * DAY, 1, 1), Days),
            (size(false, HOUR, 100, 100), Minutes),
            (size(false, HOUR, 1000, 1000), Hours),
            (size(false, HOUR, 1, 200), Minutes),
            (size(false, 30, 1, 2000), Minutes),
            (QuerySize { min_rows: 2, ..size(false, HOUR, 1000, 1000) }, Minutes),
            (QuerySize { recorded_ms: 2_400_000, ..size(false, 6 * HOUR, 1, 2000) }, Minutes),
            (QuerySize { recorded_ms: 600_000, ..size(false, HOUR, 1000, 1000) }, Minutes),
            (QuerySize { recorded_ms: 18_000_000, ..size(false, 30 * DAY, 1, 1) }, Hours),
            (QuerySize { returned_series: 5, ..size(false, 6 * HOUR, 1, 200) }, Seconds),
            (QuerySize { returned_series: 5, ..size(false, 6 * HOUR, 1, 1000) }, Minutes),
        ] {
            assert_eq!(size.choose(&Rules::default(), |_| true), expected, "{} ms", size.range_ms);
        }
    }

    #[test]
    fn an_old_range_gets_the_finest_precision_that_is_kept() {
        assert_eq!(size(false, HOUR, 1, 1).choose(&Rules::default(), |step| step > Step::Minute), Minutes);
    }

    #[test]
    fn an_explicit_precision_is_refused_above_the_limit() {
        assert!(size(false, HOUR, 96, 96).check(Seconds, &Rules::default()).is_ok());
        assert!(matches!(
            size(false, HOUR, 100, 100).check(Seconds, &Rules::default()),
            Err(Failure::TooManyPoints(_))
        ));
    }
}

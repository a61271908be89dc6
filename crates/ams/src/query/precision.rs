//! How finely a range is answered.

use series::{MAX_POINTS, Step};

use crate::{Failure, Rules};

/// What a raw row holds at the sinks' usual period.
const POINTS_PER_MINUTE: i64 = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Precision {
    Seconds,
    Minutes,
    Hours,
    Days,
}

/// How much a query asks for.
pub(super) struct Demand {
    pub is_cluster: bool,
    pub range_ms: i64,
    /// The part of the range since the first of its metrics appeared.
    pub recorded_ms: i64,
    /// As AMS counts: names times hosts, with a pattern as one.
    pub written_series: i64,
    /// The series that match.
    pub read_series: i64,
    /// Those that topN leaves of them.
    pub returned_series: i64,
    /// A rate needs two rows.
    pub least_rows: i64,
    pub limit: i64,
}

impl Precision {
    pub const NAMES: [(&str, Self); 4] =
        [("seconds", Self::Seconds), ("minutes", Self::Minutes), ("hours", Self::Hours), ("days", Self::Days)];

    /// The stretch of one row.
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

impl Demand {
    /// Refuses what AMS refuses, since the Ambari server then asks for the next precision.
    pub fn check(&self, precision: Precision, rules: &Rules) -> Result<Precision, Failure> {
        let rows = self.rows(precision, self.range_ms, self.written_series);
        if rows > rules.result_limit {
            return Err(Failure::TooManyPoints(format!(
                "about {rows} rows are above the limit of {}",
                rules.result_limit
            )));
        }
        Ok(precision)
    }

    /// AMS's choice, or a coarser one where patterns match many series. It is never so coarse that
    /// the range has no row: then the answer is whole, and above the limit.
    pub fn choose(&self, rules: &Rules, is_kept: impl Fn(Step) -> bool) -> Precision {
        let all = Precision::NAMES.map(|(_, precision)| precision);
        let longest_ranges_s = rules.longest_ranges_s[usize::from(self.is_cluster)];
        let suits = |&((&precision, &next), longest_s): &((&Precision, &Precision), i64)| {
            let suits_ams = self.range_ms / 1000 < longest_s
                && self.rows(precision, self.range_ms, self.written_series) <= self.limit;
            let points_per_row = if precision.step(self.is_cluster) == Step::Minute { POINTS_PER_MINUTE } else { 1 };
            let is_small = self.rows(precision, self.recorded_ms, self.returned_series) <= self.limit
                && self.rows(precision, self.recorded_ms, self.read_series * points_per_row)
                    <= (MAX_POINTS as u64).cast_signed();
            let next_needs_ms = next.step(self.is_cluster).ms() * self.least_rows;
            is_kept(precision.step(self.is_cluster)) && (suits_ams && is_small || self.recorded_ms < next_needs_ms)
        };
        all.iter()
            .zip(&all[1..])
            .zip(longest_ranges_s)
            .find(suits)
            .map_or(Precision::Days, |((precision, _), _)| *precision)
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

    fn demand(is_cluster: bool, minutes: i64, written_series: i64, series: i64) -> Demand {
        let range_ms = minutes * 60_000;
        Demand {
            is_cluster,
            range_ms,
            recorded_ms: range_ms,
            written_series,
            read_series: series,
            returned_series: series,
            least_rows: 1,
            limit: 5760,
        }
    }

    #[test]
    fn the_automatic_choice_is_that_of_ams_with_real_series_counted() {
        for (demand, expected) in [
            (demand(false, 23 * HOUR, 1, 1), Seconds),
            (demand(false, DAY, 1, 1), Minutes),
            (demand(false, 7 * DAY, 1, 1), Hours),
            (demand(false, 30 * DAY, 1, 1), Days),
            (demand(true, 48 * HOUR, 1, 1), Seconds),
            (demand(true, 49 * HOUR, 1, 1), Minutes),
            (demand(true, 20 * DAY, 1, 1), Minutes),
            (demand(true, 21 * DAY, 1, 1), Hours),
            (demand(true, 241 * DAY, 1, 1), Days),
            (demand(false, HOUR, 100, 100), Minutes),
            (demand(false, HOUR, 1000, 1000), Hours),
            (demand(false, HOUR, 1, 200), Minutes),
            (demand(false, 30, 1, 2000), Minutes),
            (Demand { least_rows: 2, ..demand(false, HOUR, 1000, 1000) }, Minutes),
            (Demand { recorded_ms: 2_400_000, ..demand(false, 6 * HOUR, 1, 2000) }, Minutes),
            (Demand { recorded_ms: 600_000, ..demand(false, HOUR, 1000, 1000) }, Minutes),
            (Demand { recorded_ms: 18_000_000, ..demand(false, 30 * DAY, 1, 1) }, Hours),
            (Demand { returned_series: 5, ..demand(false, 6 * HOUR, 1, 200) }, Seconds),
            (Demand { returned_series: 5, ..demand(false, 6 * HOUR, 1, 1000) }, Minutes),
        ] {
            assert_eq!(demand.choose(&Rules::default(), |_| true), expected, "{} ms", demand.range_ms);
        }
    }

    #[test]
    fn an_old_range_gets_the_finest_precision_that_is_kept() {
        assert_eq!(demand(false, HOUR, 1, 1).choose(&Rules::default(), |step| step > Step::Minute), Minutes);
    }

    #[test]
    fn an_explicit_precision_is_refused_above_the_limit() {
        assert!(demand(false, HOUR, 96, 96).check(Seconds, &Rules::default()).is_ok());
        assert!(matches!(
            demand(false, HOUR, 100, 100).check(Seconds, &Rules::default()),
            Err(Failure::TooManyPoints(_))
        ));
    }
}

//! The columns of the table `samples`.

use std::ops::Range;

use archive::layout::metrics::SAMPLES;
use samples::{LabelledSeries, Labels, Sample, merge_repeats};
use series::Name;

use super::decimal::{Decimals, value_of};
use super::filter::SampleFilter;
use crate::engine::files::{ColumnType, Columns, FooterSummary, Key, Row, column, slices_of};

pub(crate) struct LabelKey;

/// The footer's entry only marks a file as howdah's.
#[derive(Default)]
pub(crate) struct NoSummary;

impl Key for LabelKey {
    const COLUMNS: &[&str] = &["metric", "labels"];
    const STATS_COLUMNS: &[&str] = &["metric"];
    type Array<T> = [T; 2];
    type Series<R: Row> = LabelledSeries<R>;
    type Filter = SampleFilter;

    fn array<T>(mut element: impl FnMut(usize) -> T) -> [T; 2] {
        [element(0), element(1)]
    }

    fn series<R: Row>(key: &[Name], samples: Vec<R>) -> LabelledSeries<R> {
        LabelledSeries { labels: Labels { metric: key[0].clone(), json: key[1].clone() }, samples }
    }

    fn key_of<R: Row>(series: &LabelledSeries<R>) -> [&Name; 2] {
        [&series.labels.metric, &series.labels.json]
    }

    fn rows_of<R: Row>(series: &LabelledSeries<R>) -> &[R] {
        &series.samples
    }
}

impl Row for Sample {
    type Key = LabelKey;
    type Summary = NoSummary;
    const TABLE: &'static str = SAMPLES;
    const COLUMNS: &[(&str, ColumnType)] = &[
        ("time", ColumnType::Time),
        ("digits", ColumnType::Count),
        ("divisor", ColumnType::Double),
        ("rest", ColumnType::Double),
    ];
    const ROW_GROUP_LEN: usize = 128 * 1024;
    /// Labels are long, and a merge holds a dictionary of them for each of an hour's files.
    const MAX_DICTIONARY_LEN: usize = 256 * 1024;
    const HAS_JUMPS: bool = true;

    fn time_ms(&self) -> i64 {
        self.time_ms
    }

    fn encode(rows: &[Self]) -> Columns {
        let mut decimals = Decimals::default();
        // Where the time goes back, another series begins.
        rows.chunk_by(|a, b| a.time_ms < b.time_ms).for_each(|series| decimals.push_series(series));
        let Decimals { digits, divisors, rests } = decimals;
        Columns { longs: vec![column(rows, |row| row.time_ms * 1000), digits], doubles: vec![divisors, rests] }
    }

    /// Leaves the milliseconds and the values, which take half of the cache that the stored columns would.
    fn prepare(Columns { mut longs, mut doubles }: Columns) -> Columns {
        if let ([times, digits], [divisors, rests]) = (&mut longs[..], &mut doubles[..]) {
            times.iter_mut().for_each(|time| *time /= 1000);
            for ((divisor, digits), rest) in divisors.iter_mut().zip(digits).zip(rests) {
                *divisor = value_of(*digits, *divisor, *rest);
            }
            longs.pop();
            doubles.pop();
        }
        Columns { longs, doubles }
    }

    fn decode(columns: &Columns, wanted: Range<usize>, rows: &mut Vec<Self>) -> Option<()> {
        let [times_ms] = slices_of(&columns.longs, &wanted)?;
        let [values] = slices_of(&columns.doubles, &wanted)?;
        rows.extend(times_ms.iter().zip(values).map(|(&time_ms, &value)| Self { time_ms, value }));
        Some(())
    }

    fn sort_and_dedup(rows: &mut Vec<Self>) {
        merge_repeats(rows);
    }
}

impl FooterSummary<Sample> for NoSummary {
    const FOOTER_KEY: &str = "howdah.samples";

    fn add(&mut self, _: &[&Name], _: &[Sample]) {}

    fn encode(&self) -> String {
        "{}".to_owned()
    }

    fn decode(_: &str, _: i64, _: &SampleFilter) -> serde_json::Result<Vec<LabelledSeries>> {
        Ok(Vec::new())
    }

    fn is_derived(_: &LabelledSeries) -> bool {
        false
    }
}

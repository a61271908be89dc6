//! The columns of the tables `points` and `rollups`.

use std::ops::Range;

use archive::layout::metrics::{POINTS, ROLLUPS};
use series::{Bucket, Metric, Name, Point, Series, merge_repeats};

use super::filter::Filter;
use super::presence::Presence;
use crate::engine::files::{ColumnType, Columns, FooterSummary, Key, Row, column, slices_of};

const PRESENCE_FOOTER_KEY: &str = "howdah.presence";

/// The key of both tables.
pub(crate) struct AmsKey;

/// The values of the key columns of a series.
pub(crate) fn key_of<R>(series: &Series<R>) -> [&Name; 4] {
    [&series.metric.app, &series.metric.name, &series.metric.instance, &series.host]
}

impl Key for AmsKey {
    const COLUMNS: &[&str] = &["app", "metric", "instance", "host"];
    const STATS_COLUMNS: &[&str] = &["app", "metric"];

    type Array<T> = [T; 4];
    type Series<R: Row> = Series<R>;
    type Filter = Filter;

    fn array<T>(mut element: impl FnMut(usize) -> T) -> [T; 4] {
        [element(0), element(1), element(2), element(3)]
    }

    fn series<R: Row>(key: &[Name], points: Vec<R>) -> Series<R> {
        let [app, name, instance, host] = Self::array(|column| key[column].clone());
        Series { metric: Metric { app, name, instance }, host, points }
    }

    fn key_of<R: Row>(series: &Series<R>) -> [&Name; 4] {
        key_of(series)
    }

    fn rows_of<R: Row>(series: &Series<R>) -> &[R] {
        &series.points
    }
}

impl Row for Point {
    type Key = AmsKey;
    type Summary = Presence;

    const TABLE: &'static str = POINTS;
    const COLUMNS: &[(&str, ColumnType)] = &[("time", ColumnType::Time), ("value", ColumnType::Double)];
    const ROW_GROUP_LEN: usize = 128 * 1024;

    fn time_ms(&self) -> i64 {
        self.time_ms
    }

    fn encode(rows: &[Self]) -> Columns {
        Columns { longs: vec![column(rows, |row| row.time_ms * 1000)], doubles: vec![column(rows, |row| row.value)] }
    }

    fn decode(columns: &Columns, wanted: Range<usize>, rows: &mut Vec<Self>) -> Option<()> {
        let [times] = slices_of(&columns.longs, &wanted)?;
        let [values] = slices_of(&columns.doubles, &wanted)?;
        rows.extend(times.iter().zip(values).map(|(time, &value)| Self { time_ms: time / 1000, value }));
        Some(())
    }

    fn sort_and_dedup(rows: &mut Vec<Self>) {
        merge_repeats(rows);
    }
}

impl FooterSummary<Point> for Presence {
    const FOOTER_KEY: &str = PRESENCE_FOOTER_KEY;

    fn add(&mut self, key: &[&Name], points: &[Point]) {
        if let [app, _, instance, host] = key {
            self.mark(app, instance, host, Self::slice_bits(points.iter().map(Row::time_ms)));
        }
    }

    fn encode(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    fn decode(text: &str, hour_ms: i64, filter: &Filter) -> serde_json::Result<Vec<Series>> {
        if !filter.may_want_presence(None) {
            return Ok(Vec::new());
        }
        Ok(serde_json::from_str::<Self>(text)?.series(hour_ms, filter))
    }

    fn is_derived(series: &Series) -> bool {
        series.metric.is_presence()
    }
}

impl Row for Bucket {
    type Key = AmsKey;
    type Summary = EmptyPresence;

    const TABLE: &'static str = ROLLUPS;
    const COLUMNS: &[(&str, ColumnType)] = &[
        ("time", ColumnType::Time),
        ("sum", ColumnType::Double),
        ("count", ColumnType::Count),
        ("min", ColumnType::Double),
        ("max", ColumnType::Double),
        ("slices", ColumnType::Count),
        ("last_time", ColumnType::Time),
        ("last_value", ColumnType::Double),
    ];
    const ROW_GROUP_LEN: usize = 32 * 1024;

    fn time_ms(&self) -> i64 {
        self.start_ms
    }

    fn encode(rows: &[Self]) -> Columns {
        Columns {
            longs: vec![
                column(rows, |row| row.start_ms * 1000),
                column(rows, |row| row.count),
                column(rows, |row| row.slices),
                column(rows, |row| row.last.time_ms * 1000),
            ],
            doubles: vec![
                column(rows, |row| row.sum),
                column(rows, |row| row.min),
                column(rows, |row| row.max),
                column(rows, |row| row.last.value),
            ],
        }
    }

    fn decode(columns: &Columns, wanted: Range<usize>, rows: &mut Vec<Self>) -> Option<()> {
        let [start, count, slices, last_time] = slices_of(&columns.longs, &wanted)?;
        let [sum, min, max, last_value] = slices_of(&columns.doubles, &wanted)?;
        let bucket = |row: usize| Self {
            start_ms: start[row] / 1000,
            sum: sum[row],
            count: count[row],
            min: min[row],
            max: max[row],
            slices: slices[row],
            last: Point { time_ms: last_time[row] / 1000, value: last_value[row] },
        };
        rows.extend((0..wanted.len()).map(bucket));
        Some(())
    }

    fn sort_and_dedup(rows: &mut Vec<Self>) {
        rows.sort_by_key(|row| row.start_ms);
        // An import that is repeated brings some rows again.
        rows.dedup_by_key(|row| row.start_ms);
    }
}

/// The footer entry of a roll-up, which is empty because a roll-up stores its presence series as ordinary rows.
#[derive(Default)]
pub(crate) struct EmptyPresence;

impl FooterSummary<Bucket> for EmptyPresence {
    const FOOTER_KEY: &str = PRESENCE_FOOTER_KEY;

    fn add(&mut self, _: &[&Name], _: &[Bucket]) {}

    fn encode(&self) -> String {
        "{}".to_owned()
    }

    fn decode(_: &str, _: i64, _: &Filter) -> serde_json::Result<Vec<Series<Bucket>>> {
        Ok(Vec::new())
    }

    fn is_derived(_: &Series<Bucket>) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::cast::AsArray;
    use arrow_array::types::Float64Type;
    use bytes::Bytes;
    use delta::checksums::{Footer, FooterError, is_damaged};
    use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
    use proptest::prelude::*;

    use super::*;
    use crate::engine::files::{FileWriter, Tuning};
    use crate::points::fixtures::report;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(8))]

        /// With more than 256 hosts an index into the dictionary has two bytes, and a long series spans row groups.
        #[test]
        fn the_parquet_library_reads_what_is_written(hosts in 1..400usize, long in 0..140_000i64, name in ".{0,9}") {
            let mut writer = FileWriter::<Point>::new(Tuning::Speed)?;
            let mut expected = Vec::new();
            for host in 0..hosts {
                let len = if host == hosts / 2 { long } else { 3 };
                let points: Vec<_> = (0..len).map(|time_ms| Point { time_ms, value: host as f64 }).collect();
                let series = Series { metric: Metric::new("app", &name), host: format!("{host:03}").into(), points };
                expected.extend(series.points.iter().map(|point| (series.names().join("/"), point.value)));
                writer.push_series(&series)?;
            }
            let mut found = Vec::new();
            for batch in ParquetRecordBatchReaderBuilder::try_new(writer.finish()?.unwrap().bytes)?.build()? {
                let batch = batch?;
                let keys = [0, 1, 2, 3].map(|column| batch.column(column).as_string::<i32>());
                let values = batch.column(5).as_primitive::<Float64Type>();
                for row in 0..batch.num_rows() {
                    found.push((keys.map(|column| column.value(row)).join("/"), values.value(row)));
                }
            }
            prop_assert!(found == expected);
        }
    }

    proptest! {
        /// No checksum covers the `PAR1` that begins a file, or the checksums' own magic. No value comes from either.
        #[test]
        fn any_flipped_bit_or_cut_is_found(at: prop::sample::Index, bit in 0..8u8) {
            let mut writer = FileWriter::<Point>::new(Tuning::Speed)?;
            writer.push_series(&report("m", "h", &[(1, 0.5), (2, 1.5)]).series)?;
            let file = writer.finish()?.unwrap().bytes;
            let at = 4 + at.index(file.len() - 4);
            let mut flipped = file.to_vec();
            flipped[at] ^= 1u8 << bit;
            let magic = file.windows(4).position(|letters| letters == b"HWDH").unwrap();
            prop_assert_eq!(is_damaged(&flipped.into()), !(magic..magic + 4).contains(&at));
            prop_assert!(!is_damaged(&file) && is_damaged(&file.slice(..at)));
            let without_checksums = Bytes::from([&file[..magic - 12], &file[magic + 4..]].concat());
            prop_assert!(matches!(Footer::parse(&without_checksums, true), Err(FooterError::Foreign)));
        }
    }
}

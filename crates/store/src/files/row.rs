//! The columns of points and of roll-ups.

use std::ops::Range;

use arrow_schema::{DataType, Field, Schema, TimeUnit};
use parquet::arrow::ArrowSchemaConverter;
use parquet::errors::ParquetError;
use parquet::schema::types::TypePtr;
use series::{Bucket, Point, merge_repeats};

pub(super) const NAME_COLUMNS: [&str; 4] = ["app", "metric", "instance", "host"];

/// What follows the names in a row.
pub(crate) trait Row: Copy + Send + Sync + 'static {
    const COLUMNS: &[(&str, Kind)];
    /// A query fetches whole row groups, and each group adds to the footer.
    const ROW_GROUP_LEN: usize;
    /// The point that shows a host's presence, in files whose footer holds that.
    const PRESENT_AT: Option<fn(i64) -> Self>;

    fn time_ms(&self) -> i64;
    fn encode(rows: &[Self]) -> Columns;
    /// Adds the `wanted` rows of `columns` to `rows`. `None` if these are not its columns.
    fn decode(columns: &Columns, wanted: Range<usize>, rows: &mut Vec<Self>) -> Option<()>;
    /// Puts the rows of one series from several files in time order, with each time once.
    fn tidy(rows: &mut Vec<Self>);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Delta's timestamps are always in microseconds.
    Time,
    Count,
    Double,
}

/// The values of some rows: by column, in the order of the file.
#[derive(Default)]
pub(crate) struct Columns {
    pub longs: Vec<Vec<i64>>,
    pub doubles: Vec<Vec<f64>>,
}

/// The columns in a file. A table adds its partition columns.
pub(crate) fn schema<R: Row>() -> Schema {
    let names = NAME_COLUMNS.into_iter().map(|name| Field::new(name, DataType::Utf8, false));
    let rest = R::COLUMNS.iter().map(|(name, kind)| {
        let kind = match kind {
            Kind::Time => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Kind::Count => DataType::Int64,
            Kind::Double => DataType::Float64,
        };
        Field::new(*name, kind, false)
    });
    Schema::new(names.chain(rest).collect::<Vec<_>>())
}

pub(super) fn parquet_schema<R: Row>() -> Result<TypePtr, ParquetError> {
    Ok(ArrowSchemaConverter::new().convert(&schema::<R>())?.root_schema_ptr())
}

impl Row for Point {
    const COLUMNS: &[(&str, Kind)] = &[("time", Kind::Time), ("value", Kind::Double)];
    const ROW_GROUP_LEN: usize = 128 * 1024;
    const PRESENT_AT: Option<fn(i64) -> Self> = Some(|time_ms| Self { time_ms, value: 1.0 });

    fn time_ms(&self) -> i64 {
        self.time_ms
    }

    fn encode(rows: &[Self]) -> Columns {
        Columns { longs: vec![column(rows, |row| row.time_ms * 1000)], doubles: vec![column(rows, |row| row.value)] }
    }

    fn decode(columns: &Columns, wanted: Range<usize>, rows: &mut Vec<Self>) -> Option<()> {
        let ([times], [values]) = (split(&columns.longs, &wanted)?, split(&columns.doubles, &wanted)?);
        rows.extend(times.iter().zip(values).map(|(time, &value)| Self { time_ms: time / 1000, value }));
        Some(())
    }

    fn tidy(rows: &mut Vec<Self>) {
        merge_repeats(rows);
    }
}

impl Row for Bucket {
    const COLUMNS: &[(&str, Kind)] = &[
        ("time", Kind::Time),
        ("sum", Kind::Double),
        ("count", Kind::Count),
        ("min", Kind::Double),
        ("max", Kind::Double),
        ("slices", Kind::Count),
        ("last_time", Kind::Time),
        ("last_value", Kind::Double),
    ];
    const ROW_GROUP_LEN: usize = 32 * 1024;
    const PRESENT_AT: Option<fn(i64) -> Self> = None;

    fn time_ms(&self) -> i64 {
        self.start_ms
    }

    fn encode(rows: &[Self]) -> Columns {
        let longs: [fn(&Self) -> i64; 4] =
            [|row| row.start_ms * 1000, |row| row.count, |row| row.slices, |row| row.last.time_ms * 1000];
        let doubles: [fn(&Self) -> f64; 4] = [|row| row.sum, |row| row.min, |row| row.max, |row| row.last.value];
        Columns { longs: longs.map(|of| column(rows, of)).into(), doubles: doubles.map(|of| column(rows, of)).into() }
    }

    fn decode(columns: &Columns, wanted: Range<usize>, rows: &mut Vec<Self>) -> Option<()> {
        let [start, count, slices, last_time] = split(&columns.longs, &wanted)?;
        let [sum, min, max, last_value] = split(&columns.doubles, &wanted)?;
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

    fn tidy(rows: &mut Vec<Self>) {
        rows.sort_by_key(|row| row.start_ms);
        // An import that is repeated brings some rows again.
        rows.dedup_by_key(|row| row.start_ms);
    }
}

fn column<R, T>(rows: &[R], of: impl Fn(&R) -> T) -> Vec<T> {
    rows.iter().map(of).collect()
}

fn split<'a, T, const N: usize>(columns: &'a [Vec<T>], wanted: &Range<usize>) -> Option<[&'a [T]; N]> {
    Some(<&[_; N]>::try_from(columns).ok()?.each_ref().map(|values| &values[wanted.clone()]))
}

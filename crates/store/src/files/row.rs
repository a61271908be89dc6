//! The columns of points and of roll-ups.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, TimestampMicrosecondArray};
use arrow_schema::{DataType, Field, Schema};
use series::{Bucket, Point, merge_repeats};

pub(super) const NAME_COLUMNS: [&str; 4] = ["app", "metric", "instance", "host"];

/// What follows the names in a row.
pub(crate) trait Row: Copy + Send + Sync + 'static {
    /// A query fetches whole row groups, and each group adds to the footer.
    const ROW_GROUP_LEN: usize;
    /// The point that shows a host's presence, in files whose footer holds that.
    const PRESENT_AT: Option<fn(i64) -> Self>;

    fn time_ms(&self) -> i64;
    fn encode(rows: &[Self]) -> Vec<(&'static str, ArrayRef)>;
    /// Adds the `len` rows of `columns` to `rows`. `None` if these are not its columns.
    fn decode(columns: &Columns, len: usize, rows: &mut Vec<Self>) -> Option<()>;
    /// Puts the rows of one series from several files in time order, with each time once.
    fn tidy(rows: &mut Vec<Self>);
}

/// The values of some rows: one column after the other, in the order of the file.
#[derive(Default)]
pub(crate) struct Columns {
    pub longs: Vec<i64>,
    pub doubles: Vec<f64>,
}

/// The columns in a file, with the names as `text`. A table adds its partition columns.
pub(crate) fn schema<R: Row>(text: &DataType) -> Schema {
    let names = NAME_COLUMNS.into_iter().map(|name| Field::new(name, text.clone(), false));
    let rest = R::encode(&[]).into_iter().map(|(name, column)| Field::new(name, column.data_type().clone(), false));
    Schema::new(names.chain(rest).collect::<Vec<_>>())
}

impl Row for Point {
    const ROW_GROUP_LEN: usize = 128 * 1024;
    const PRESENT_AT: Option<fn(i64) -> Self> = Some(|time_ms| Self { time_ms, value: 1.0 });

    fn time_ms(&self) -> i64 {
        self.time_ms
    }

    fn encode(rows: &[Self]) -> Vec<(&'static str, ArrayRef)> {
        vec![("time", times(rows, |row| row.time_ms)), ("value", doubles(rows, |row| row.value))]
    }

    fn decode(columns: &Columns, len: usize, rows: &mut Vec<Self>) -> Option<()> {
        let ([times], [values]) = (split(&columns.longs, len)?, split(&columns.doubles, len)?);
        rows.extend(times.iter().zip(values).map(|(time, &value)| Self { time_ms: time / 1000, value }));
        Some(())
    }

    fn tidy(rows: &mut Vec<Self>) {
        merge_repeats(rows);
    }
}

impl Row for Bucket {
    const ROW_GROUP_LEN: usize = 32 * 1024;
    const PRESENT_AT: Option<fn(i64) -> Self> = None;

    fn time_ms(&self) -> i64 {
        self.start_ms
    }

    fn encode(rows: &[Self]) -> Vec<(&'static str, ArrayRef)> {
        let counts = |of: fn(&Self) -> i64| Arc::new(Int64Array::from_iter_values(rows.iter().map(of)));
        vec![
            ("time", times(rows, |row| row.start_ms)),
            ("sum", doubles(rows, |row| row.sum)),
            ("count", counts(|row| row.count)),
            ("min", doubles(rows, |row| row.min)),
            ("max", doubles(rows, |row| row.max)),
            ("slices", counts(|row| row.slices)),
            ("last_time", times(rows, |row| row.last.time_ms)),
            ("last_value", doubles(rows, |row| row.last.value)),
        ]
    }

    fn decode(columns: &Columns, len: usize, rows: &mut Vec<Self>) -> Option<()> {
        let [start, count, slices, last_time] = split(&columns.longs, len)?;
        let [sum, min, max, last_value] = split(&columns.doubles, len)?;
        let bucket = |row: usize| Self {
            start_ms: start[row] / 1000,
            sum: sum[row],
            count: count[row],
            min: min[row],
            max: max[row],
            slices: slices[row],
            last: Point { time_ms: last_time[row] / 1000, value: last_value[row] },
        };
        rows.extend((0..len).map(bucket));
        Some(())
    }

    fn tidy(rows: &mut Vec<Self>) {
        rows.sort_by_key(|row| row.start_ms);
        // An import that is repeated brings some rows again.
        rows.dedup_by_key(|row| row.start_ms);
    }
}

/// Delta's timestamps are always in microseconds.
fn times<R>(rows: &[R], time_ms: impl Fn(&R) -> i64) -> ArrayRef {
    Arc::new(
        TimestampMicrosecondArray::from_iter_values(rows.iter().map(|row| time_ms(row) * 1000)).with_timezone("UTC"),
    )
}

fn doubles<R>(rows: &[R], value: impl Fn(&R) -> f64) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(rows.iter().map(value)))
}

fn split<T, const N: usize>(values: &[T], len: usize) -> Option<[&[T]; N]> {
    (values.len() == N * len).then(|| std::array::from_fn(|column| &values[column * len..][..len]))
}

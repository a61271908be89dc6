//! How a table describes its columns to the engine.
//!
//! A file has the string columns of a [`Key`], followed by the numeric columns of a [`Row`]. All rows with the same
//! key form one series.

use std::ops::Range;

use arrow_schema::{DataType, Field, Schema, TimeUnit};
use parquet::arrow::ArrowSchemaConverter;
use parquet::errors::ParquetError;
use parquet::schema::types::TypePtr;
use series::Name;

/// The key columns of a table. Several tables may share them.
///
/// Series are sorted by these columns in order. The reader calls all but the last of them the *prefix*, and is fastest
/// when many series share one prefix.
pub(crate) trait Key: 'static {
    /// The names of the columns. There must be at least one.
    const COLUMNS: &[&str];
    /// The leading columns whose bounds go into the Delta log, so that a read can skip a file without opening it.
    const STATS_COLUMNS: &[&str];

    /// An array with one element for each column, which lets keys be compared without an allocation.
    type Array<T>: AsRef<[T]>;
    /// The data model's type for a key together with its rows.
    type Series<R: Row>: Clone + 'static;
    type Filter: KeyFilter;

    /// Builds an array from the element for each column's index.
    fn array<T>(element: impl FnMut(usize) -> T) -> Self::Array<T>;

    /// Builds a series from the values of its key columns.
    fn series<R: Row>(key: &[Name], rows: Vec<R>) -> Self::Series<R>;

    fn key_of<R: Row>(series: &Self::Series<R>) -> Self::Array<&Name>;

    fn rows_of<R: Row>(series: &Self::Series<R>) -> &[R];
}

/// A series of the table whose rows are `R`.
pub(crate) type SeriesOf<R> = <<R as Row>::Key as Key>::Series<R>;

/// What follows the key in a row of one table.
pub(crate) trait Row: Copy + Send + Sync + 'static {
    type Key: Key;
    type Summary: FooterSummary<Self>;

    /// The name of the Delta table.
    const TABLE: &'static str;
    /// The first column must be a time called `time`.
    const COLUMNS: &[(&str, ColumnType)];
    /// The number of rows in a full row group. A query fetches whole groups, but each group makes the footer longer.
    const ROW_GROUP_LEN: usize;
    /// A row group ends early once the dictionary of one of its key columns has this many bytes.
    const MAX_DICTIONARY_LEN: usize = 1024 * 1024;
    /// Whether the columns of integers jump at the start of each series, so that `integer_column.rs` packs them better.
    const HAS_JUMPS: bool = false;

    fn time_ms(&self) -> i64;

    fn encode(rows: &[Self]) -> Columns;

    /// Brings a block of a file's columns into the form in which it is cached, and which [`Self::decode`] gets.
    fn prepare(columns: Columns) -> Columns {
        columns
    }

    /// Appends the `wanted` rows of `columns` to `rows`. Returns `None` if these are not this table's columns.
    fn decode(columns: &Columns, wanted: Range<usize>, rows: &mut Vec<Self>) -> Option<()>;

    /// Puts the rows that several files have of one series in time order, and keeps one row for each time.
    fn sort_and_dedup(rows: &mut Vec<Self>);
}

/// A summary of a file's rows that is stored in its footer, and that a merge presents as further series.
///
/// A file whose footer lacks the entry is taken for another program's, whose rows need not be sorted.
pub(crate) trait FooterSummary<R: Row>: Default {
    /// The key of the entry in Parquet's key-value metadata.
    const FOOTER_KEY: &str;

    fn add(&mut self, key: &[&Name], rows: &[R]);

    fn encode(&self) -> String;

    /// Returns the summary's series that `filter` wants, in order. `hour_ms` is the hour of the file's last row.
    fn decode(text: &str, hour_ms: i64, filter: &<R::Key as Key>::Filter) -> serde_json::Result<Vec<SeriesOf<R>>>;

    /// Whether a merge made `series` from summaries. Such a series must not be written to a file as rows.
    fn is_derived(series: &SeriesOf<R>) -> bool;
}

/// The smallest and the largest value of a key column in a file or a row group, if they are known.
pub(crate) type Bounds<'a> = Option<(&'a [u8], &'a [u8])>;

/// Says which series and times a read wants, and lets the reader leap over the others.
pub(crate) trait KeyFilter: Clone + Send + Sync {
    /// The filter for every series.
    fn all(time_ms: Range<i64>) -> Self;

    fn time_ms(&self) -> &Range<i64>;

    /// Whether a file may have wanted series, given the times of its first and last row and each column's bounds.
    fn may_match_file<'a>(&self, first_ms: i64, last_ms: i64, bounds: impl Fn(usize) -> Bounds<'a>) -> bool;

    /// Whether a row group may have wanted series, given each column's bounds.
    fn may_match_row_group<'a>(&self, bounds: impl Fn(usize) -> Bounds<'a>) -> bool;

    fn matches_prefix(&self, prefix: &[&str]) -> bool;

    /// After an unwanted `prefix`, the leading values of the next one that may be wanted. `None` if there is none.
    fn next_prefix<'a>(&'a self, prefix: &[&str]) -> Option<impl AsRef<[&'a str]>>;

    /// Whether this value of the last key column is wanted.
    fn matches_last(&self, value: &str) -> bool;

    /// After an unwanted `value` of the last key column, the next one that may be wanted. `None` if there is none.
    fn next_last(&self, value: &str) -> Option<&str>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ColumnType {
    /// A timestamp, which Delta always stores in microseconds.
    Time,
    Count,
    Double,
}

/// The values of some rows, by column. Times and counts are in `longs`. Each list is in the order of [`Row::COLUMNS`].
#[derive(Default)]
pub(crate) struct Columns {
    pub longs: Vec<Vec<i64>>,
    pub doubles: Vec<Vec<f64>>,
}

/// Extracts one column, for [`Row::encode`].
pub(crate) fn column<R, T>(rows: &[R], value_of: impl Fn(&R) -> T) -> Vec<T> {
    rows.iter().map(value_of).collect()
}

/// Cuts the `wanted` rows out of each column, for [`Row::decode`]. Returns `None` unless there are `N` columns.
pub(crate) fn slices_of<'a, T, const N: usize>(columns: &'a [Vec<T>], wanted: &Range<usize>) -> Option<[&'a [T]; N]> {
    let columns = <&[_; N]>::try_from(columns).ok()?;
    Some(columns.each_ref().map(|values| &values[wanted.clone()]))
}

/// The columns in a file. The Delta table has its partition columns in addition.
pub(crate) fn arrow_schema<R: Row>() -> Schema {
    let keys = R::Key::COLUMNS.iter().map(|name| Field::new(*name, DataType::Utf8, false));
    let values = R::COLUMNS.iter().map(|(name, column_type)| {
        let data_type = match column_type {
            ColumnType::Time => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            ColumnType::Count => DataType::Int64,
            ColumnType::Double => DataType::Float64,
        };
        Field::new(*name, data_type, false)
    });
    Schema::new(keys.chain(values).collect::<Vec<_>>())
}

pub(super) fn parquet_schema<R: Row>() -> Result<TypePtr, ParquetError> {
    Ok(ArrowSchemaConverter::new().convert(&arrow_schema::<R>())?.root_schema_ptr())
}

/// The error for a file that is intact, but does not have the layout that howdah writes.
pub(super) fn foreign_file() -> ParquetError {
    ParquetError::General("howdah did not write this file; remove it from the table".into())
}

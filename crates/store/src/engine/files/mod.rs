//! Parquet files of series. The rows of a file are sorted by their key columns and then by time.
//!
//! `schema.rs` has the traits with which a table describes its columns. [`FileWriter`] encodes a file. To read, wrap
//! the table's entry in a [`SeriesFile`], open that as an [`OpenFile`], and [`Merge`] any number of those.

mod cache;
mod chunk;
mod cursor;
mod integer_column;
mod key_column;
mod merge;
mod naming;
mod open_file;
mod row_group;
mod salvage;
mod schema;
mod series_file;
mod stats;
mod writer;

pub(crate) use cache::FileCache;
pub(crate) use merge::Merge;
pub(crate) use naming::{
    EDGE_MS, FLUSHED, HOUR_MS, MERGED, PointCounts, hour_dir, hour_of, is_flushed, kind_of, runs_by_hour, start_of_hour,
};
pub use open_file::QueryStats;
pub(crate) use open_file::{FileReader, OpenFile};
pub(crate) use salvage::salvage;
pub(crate) use schema::{
    Bounds, ColumnType, Columns, FooterSummary, Key, KeyFilter, Row, SeriesOf, arrow_schema, column, slices_of,
};
pub(crate) use series_file::{Files, LocalFile, SeriesFile};
pub(crate) use writer::{FileWriter, Tuning};

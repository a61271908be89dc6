//! Parquet files of series, sorted by app, metric, instance, host and time.

mod cache;
mod cursor;
mod filter;
mod group;
mod merge;
mod names;
mod presence;
mod row;
mod salvage;
mod series_file;
pub(crate) mod sums;
mod writer;

pub(crate) use cache::FileCache;
pub(crate) use cursor::Fetched;
pub use cursor::QueryStats;
pub(crate) use filter::Filter;
pub(crate) use merge::Merge;
pub(crate) use presence::Presence;
pub(crate) use row::{Row, schema};
pub(crate) use salvage::salvage;
pub(crate) use series_file::{SeriesFile, Weight};
pub(crate) use writer::{Encoded, FileWriter, Packing};

fn foreign() -> parquet::errors::ParquetError {
    parquet::errors::ParquetError::General("howdah did not write this file; remove it from the table".into())
}

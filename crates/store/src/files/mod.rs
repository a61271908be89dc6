//! Parquet files of series, sorted by app, metric, instance, host and time.

mod cursor;
mod filter;
mod merge;
mod presence;
mod row;
mod series_file;
mod writer;

pub use cursor::Effort;
pub(crate) use cursor::Fetched;
pub(crate) use filter::Filter;
pub(crate) use merge::Merge;
pub(crate) use presence::Presence;
pub(crate) use row::{Row, schema};
pub(crate) use series_file::{Footers, SeriesFile, Weight};
pub(crate) use writer::{Encoded, FileWriter, compressed};

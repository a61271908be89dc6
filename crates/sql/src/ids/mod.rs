//! AMS's UUIDs in SQL. They are stored as bytes, and behave as hex wherever a query mixes them with text.
//!
//! A metric's id has 16 bytes and a host's has 4. The id of a host's series is the metric's followed by the host's.

mod comparisons;
mod functions;

pub(crate) use comparisons::CompareIds;
pub(crate) use functions::IdFunction;

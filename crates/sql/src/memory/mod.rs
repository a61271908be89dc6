//! Holds a query to its memory limit.
//!
//! DataFusion only counts what its sorts, joins and groups keep. So `meter.rs` counts everything that a query's threads
//! allocate. The meter can only stop a query between two steps, though, and one step could allocate any amount at once.
//! `growth.rs` makes such a step check first that its result will fit.

mod growth;
mod meter;

pub(crate) use growth::BoundGrowth;
pub(crate) use meter::MemoryMeter;

//! Holding a query to its memory limit.
//!
//! DataFusion counts only what sorts, joins and groups keep. The meter counts all that a query's threads
//! allocate, but can stop it only between steps. So a step that could take any amount at once asks first.

mod growth;
mod meter;

pub(crate) use growth::BoundGrowth;
pub(crate) use meter::Meter;

//! The part of a server that stands in for AMS's collector.
//!
//! [`Ingester`] stores what senders post, and [`AmsQueries`] answers AMS's read API. [`Collector`] holds both, and
//! has the operations for operators and for other collectors.

mod agents;
mod ams_queries;
mod ingest;
mod intake;
mod operations;
mod self_metrics;

pub(crate) use agents::AgentMonitor;
pub use ams_queries::AmsQueries;
pub use ingest::Ingester;
pub use operations::Collector;
pub use self_metrics::MetricFamily;

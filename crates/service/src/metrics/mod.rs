//! Reads a cluster's metrics for charts and tables.
//!
//! [`Service::metrics`](crate::Service::metrics) gives a [`ClusterMetrics`], and the files here add one kind of
//! answer each. An answer picks its own resolution, and says why it is empty if it is.

pub(crate) mod answers;
pub(crate) mod cluster;
mod dashboards;
mod explorer;
mod hosts;
mod lines;
mod load;
mod node_exporter;
mod operations;
mod plot;
mod resolution;

pub use cluster::{ClusterMetrics, NO_METRICS};
pub use dashboards::{Dashboard, HDFS, YARN};
pub use explorer::{MetricNames, MetricQuery, STATISTICS};
pub use hosts::HostSummary;
pub use load::HostLoad;
pub use plot::{Line, Plot, Plots, Unit, highest};

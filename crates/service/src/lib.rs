//! Everything that a user can ask of a howdah server.
//!
//! The page, the HTTP APIs and the commands are thin layers over this crate. It takes plain arguments and returns
//! plain data or an [`Error`], and it knows nothing of routes, flags or terminals.
//!
//! Start with [`Service`], which opens an archive and hands out the rest:
//!
//! - [`collector`] receives points and answers AMS's queries. A posted point enters at [`collector::Ingester`].
//! - [`metrics`] reads host metrics for charts.
//! - [`applications`] searches and explains Spark, Tez and YARN applications.
//! - [`logs`] finds and reads container logs.
//! - [`queries`] runs SQL, and [`prometheus`] runs PromQL and rules.
//! - [`export`] packs one run into a file, and [`tools`] gives answers that fit a language model's context.
//! - [`Notifier`] posts to a webhook when a run has failed or was slow.
//! - [`auth`] finds out who a caller is, and [`Service::on_behalf_of`] holds every answer to that caller's rights.

mod ams_site;
pub mod applications;
pub mod auth;
mod clusters;
pub mod collector;
mod command;
mod compaction;
mod error;
pub mod export;
pub mod logs;
mod memory;
pub mod metrics;
mod notifier;
mod open;
mod outgoing;
pub mod prometheus;
pub mod queries;
mod service;
mod stores;
mod summaries;
mod tables;
#[cfg(test)]
mod tests;
pub mod tools;

pub use ams_site::AmsSite;
pub use command::CommandConfig;
pub use compaction::{Compacted, Compaction};
pub use error::{ConfigError, Error, StopError};
pub use memory::{available_memory, command_memory_limits};
pub use notifier::Notifier;
pub use open::FirstLook;
pub use runs::Report as SummaryReport;
pub use service::{BackgroundTasks, Recording, Service, ServiceConfig};
pub use store::{DataDir, MemoryLimits};
pub use summaries::{summarise_directories, with_summaries};
pub use tables::{MetricTables, WritableTables};

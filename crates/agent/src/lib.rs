//! The part of howdah that runs on every node of a cluster.
//!
//! The agent finds the node's logs and daemons in the configuration of Hadoop and Spark (`discovery`). It then has
//! `shipper` copy the logs, has `monitor` sample the host and the daemons, and records YARN's applications
//! (`supervisor`, `yarn`). It writes what it is doing into its data directory (`state`), where the [`checks`] behind
//! `status`, `verify` and `accept` read it.
//!
//! Start with [`AgentConfig`], then [`LogShipping`] and [`Sampling`]. This crate parses no flags and prints nothing.
//! It must not depend on `store` either, because `howdah-slim` has to stay small; it asks collectors through `control`.

pub mod checks;
mod config;
mod discovery;
mod emr;
mod error;
mod host;
mod list;
mod node;
mod state;
mod supervisor;
mod text;
mod yarn;

pub use config::{AgentConfig, DaemonsConfig, PacingConfig, SourceSetting, SourcesConfig};
pub use error::Error;
pub use host::full_host_name;
pub use node::{Identity, NodeConfig, S3Config};
pub use state::{check_data_dir, has_run, lock_data_dir};
pub use supervisor::{Change, DrainReport, LogShipping, Plan, SampleTarget, Sampling, Supervisor};
pub use text::count;

//! The long-running work of an agent, in two parts that start and stop separately.
//!
//! [`LogShipping`] turns the settings into a [`Plan`], and has a [`Supervisor`] run one task for each source in it.
//! When the plan changes, it stops those tasks and starts new ones. [`Sampling`] measures the host and scrapes its
//! daemons.

mod drain;
pub mod former;
mod lag;
mod lease;
mod log_shipping;
mod mirrors;
mod plan;
mod sampling;
mod scraping;

pub use drain::DrainReport;
pub use log_shipping::{Change, LogShipping};
pub use mirrors::Supervisor;
pub use plan::Plan;
pub use sampling::{SampleTarget, Sampling};

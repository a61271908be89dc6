//! Keeps a summary of every run in Delta tables that span the archive, and gives SQL the rows of any run.
//!
//! A summary is a run's rows in all tables but `tasks`. It is derived from the run's logs, and counts only while those
//! are unchanged. So summaries make answers fast, and never decide what an answer is.
//!
//! Start reading at [`Runs`]. Its [scan](Runs::scan) takes each run from its summary, or else from its logs, and its
//! [`Writer`] summarises runs and closes dead clusters. [`Summaries`] hands the list of applications to `history`.
//! An [`Explainer`] finds a run's baseline, and has `diagnosis` compare the two.
//!
//! Below those, `rows` turns a run into rows, and `tables` stores them.

mod baselines;
mod directories;
mod error;
mod explainer;
mod profiles;
mod rows;
mod runs;
mod scan;
mod summaries;
mod summariser;
mod tables;
#[cfg(test)]
mod tests;
mod writer;

pub use error::Error;
pub use explainer::{ContainerLogEnds, Evidence, Explainer};
pub use rows::{HostMetrics, Notify, Table};
pub use runs::Runs;
pub use scan::Scan;
pub use summaries::Summaries;
pub use summariser::{Pace, Report, ended_runs_checksum};
pub use writer::Writer;

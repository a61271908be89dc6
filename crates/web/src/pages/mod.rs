//! The pages for people. Each asks the service for plain data, and describes a page with the parts in `view/`.
//!
//! `router.rs` finds the page that an address names.

mod activity;
mod application;
mod applications;
mod clusters;
mod dashboard;
mod explanation;
mod explorer;
mod history_links;
mod host;
mod raw_log;
mod router;
mod sql;
mod start;
mod view;
mod workload;

pub(crate) use router::routes;
pub use view::{application_path, run_path, with_links};

//! Scrapes the `/jmx` pages of Hadoop, HBase and Hive, and names the metrics as AMS's sink does.
//!
//! `discovery.rs` finds the daemons of this host in the site files, and returns each as a [`Target`]. `scrape.rs` makes
//! the requests that `queries.rs` lists for a target. `records.rs`, `hive.rs` and `top_users.rs` turn the beans in the
//! replies into metrics.

mod bean;
mod discovery;
mod hive;
mod queries;
mod records;
mod scrape;
mod target;
mod top_users;

#[cfg(test)]
mod tests;

pub use discovery::{discover, discover_service};
pub use scrape::{Outcome, scrape_every, scrape_once};
pub use target::Target;

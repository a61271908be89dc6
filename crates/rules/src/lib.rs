//! Prometheus's alerting and recording rules. This crate does no I/O and reads no clock.
//!
//! [`parse_file`] reads a rule file into [`Group`]s. The caller evaluates each rule's query, and hands the result to the
//! rule's [`RuleState`]. That returns the samples to record, and says which alerts to send to an Alertmanager.

mod alert;
mod file;
mod state;
mod template;

pub use file::{Group, InvalidRules, Rule, parse_file};
pub use state::{ACTIVE_SINCE_METRIC, RuleState};

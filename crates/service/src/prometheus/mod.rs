//! Answers Prometheus's query API from a store, and evaluates rules. Samples come in at `collector::Ingester`.
//!
//! The crate `promql` evaluates queries. `evaluation.rs` runs one within the limits, `api.rs` writes the replies, and
//! `rule_manager.rs` evaluates the rules and sends their alerts.

mod api;
mod error;
pub(crate) mod evaluation;
mod rule_manager;

pub use api::{LabelRequest, Listed, QueryScope};
pub use error::QueryError;
pub use evaluation::DEFAULT_TIME_LIMIT;
pub use promql::{Steps, parse_duration};
pub use rule_manager::RuleManager;

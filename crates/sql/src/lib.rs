//! Read-only SQL over one cluster's metrics: AMS's tables and `points`. The only crate that uses DataFusion.

mod answer;
mod engine;
mod error;
mod ids;
mod source;
mod summarize;
mod tables;
mod text;

pub use answer::Answer;
pub use engine::{Engine, Limits};
pub use error::Error;
pub use text::{is_blank, split_statement};

//! Read-only SQL over one cluster: AMS's tables, `points` and its applications. The only crate that uses DataFusion.

mod answer;
mod engine;
mod error;
mod ids;
mod memory;
mod source;
mod summarize;
mod tables;
mod text;

pub use answer::Answer;
pub use engine::{Engine, Limits};
pub use error::Error;
pub use text::{is_blank, split_statement};

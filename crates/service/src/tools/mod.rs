//! The read-only tools that `howdah mcp` offers to a language model.
//!
//! `requests.rs` describes each tool and its arguments, and `answers.rs` runs it. Every answer is masked, and `fit.rs`
//! cuts it down to a size that leaves room in a model's context.

mod answers;
mod fit;
mod requests;

pub use requests::{Description, descriptions};

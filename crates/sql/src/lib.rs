//! Read-only SQL over one cluster: `points`, AMS's tables, and the tables of applications.
//!
//! [`Engine::run`] parses a query (`parse.rs`), plans it with DataFusion (`session.rs`), and runs it on threads of its
//! own within limits on time and memory (`engine.rs` and `memory/`). `tables/` reads rows from the store and from the
//! history, and `ids/` lets a query treat AMS's binary ids as hex.
//!
//! Start reading in `engine.rs`. No other crate calls DataFusion, and this one knows nothing of HTTP.

mod answer;
mod context;
mod engine;
mod error;
mod ids;
mod memory;
mod parse;
mod session;
mod tables;
mod types;

pub use answer::Answer;
pub use engine::{Engine, Limits};
pub use error::Error;
pub use parse::{is_blank, split_statement};

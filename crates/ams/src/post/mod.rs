//! Reads the body of `POST /metrics`.
//!
//! `scanner.rs` reads the bodies that real senders write, quickly. `parser.rs` reads any other with the JSON library.
//! Both hand each entry to `validate.rs`, which decides what is stored.

mod entry;
mod parser;
mod scanner;
mod validate;

pub use validate::{Post, read_post, read_series};

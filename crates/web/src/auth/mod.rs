//! Decides who may use which route. `rules.rs` says what each rule demands, and `guard.rs` enforces that.

mod cookies;
mod guard;
mod headers;
mod rules;
mod sign_in;
mod spnego;
mod user;

pub(crate) use guard::enforce;
pub use rules::Credentials;
pub(crate) use rules::{Guards, Rule};

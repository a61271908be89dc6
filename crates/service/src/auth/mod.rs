//! The three proofs of identity that a server accepts: its token, a browser's session, and a Kerberos ticket.
//!
//! This module only checks a proof. The `web` crate decides which route needs which one.

mod kerberos;
mod sessions;
mod token;

pub use kerberos::Negotiator;
pub use sessions::{SESSION_LIFETIME, Sessions};
pub use token::Token;

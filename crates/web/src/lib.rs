//! The HTTP server. It turns requests into calls of the `service` crate, and turns the answers into JSON or HTML.
//!
//! Start with `routes.rs`, which lists every route with the rule that guards it. Then:
//!
//! - `server/` listens, speaks TLS and limits connections.
//! - `auth/` enforces the rules: allowed networks, tokens and their roles, signed-in users, and Kerberos.
//! - `api/` has one file for each protocol, such as AMS's and Spark's.
//! - `pages/` lays out the pages.
//!
//! Nothing here reads the archive or computes an answer. That belongs in `service`, where commands can use it too.

mod api;
mod auth;
mod bodies;
mod error;
mod pages;
mod routes;
mod server;
mod state;

pub use auth::{AccessLog, Credentials, OIDC_CALLBACK_PATH, TrustedProxy};
pub use pages::{application_path, run_path, with_links};
pub use routes::{paths, serve, serve_control};
pub use server::{ListenError, Listener, Tls, set_base_path};

//! Decides who may use which route. `rules.rs` says what each rule demands, and `guard.rs` enforces that.

mod access_log;
mod cookies;
mod guard;
mod headers;
mod proxy;
mod rules;
mod session_routes;
mod sign_in;
mod spnego;
mod user;

pub use access_log::AccessLog;
pub(crate) use access_log::Subject;
pub(crate) use guard::enforce;
pub use proxy::TrustedProxy;
pub use rules::Credentials;
pub(crate) use rules::{Guards, Rule};
pub use session_routes::OIDC_CALLBACK_PATH;
pub(crate) use session_routes::routes as session_routes;

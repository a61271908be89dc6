//! Finds out who a caller is: by a token, a browser's session, a provider of `OpenID Connect`, or a Kerberos ticket.
//!
//! Start with [`Accounts`]. This module only checks a proof. The `web` crate decides which route needs which one.

mod accounts;
mod kerberos;
mod named_tokens;
mod oidc;
mod role;
mod sessions;
mod throttle;
mod token;

pub use accounts::{Accounts, AclPolicy, Caller, Identity};
pub use kerberos::Negotiator;
pub use named_tokens::{NamedToken, TokenFile};
pub use oidc::{OidcProvider, OidcSettings, PendingSignIn};
pub use role::Role;
pub use sessions::{SESSION_LIFETIME, Sessions};
pub use throttle::Throttle;
pub use token::Token;

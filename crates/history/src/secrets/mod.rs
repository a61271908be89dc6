//! Finds secrets in text and masks them. Event logs are masked as they are parsed, so that no page, API, table or
//! index can hold a secret. The commands' output and howdah's own log pass through [`mask`] too.
//!
//! Start at `masking`. It runs four rules, each of which adds the byte ranges of the secrets that it finds to a list:
//!
//! - `notations` finds the value after a name such as `password`. It asks `names` which names count, `prose` whether
//!   the name is only mentioned in a sentence, and `values` where the value ends.
//! - `addresses` finds the password in a URL or a connection string.
//! - `commands` finds the password on a command line, as in `mysql -px`.
//! - `shapes` finds tokens and keys by their own form.
//!
//! Every search moves forward and looks only a bounded distance ahead, so the time is linear in the text's length.
//!
//! Stored indexes hold masked text and are not masked again. So a change of any rule here needs a new version of
//! them, and a test in `catalog/versions.rs` fails until it has one.

mod addresses;
mod commands;
mod escapes;
mod json;
mod masking;
mod names;
mod notations;
mod prose;
mod redacted;
mod scan;
mod shapes;
mod values;

#[cfg(test)]
mod tests;

pub(crate) use json::mask_event;
pub use json::mask_json;
pub use masking::mask;
pub(crate) use redacted::Properties;
pub use redacted::Redacted;

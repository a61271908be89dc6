//! Hadoop's site files, read by Hadoop's rules. `settings.rs` is the place to start.

mod error;
mod service;
mod settings;
mod variables;
mod viewfs;
mod xml;

#[cfg(test)]
mod tests;

pub use error::{ConfigError, MountError};
pub use service::Service;
pub use settings::Config;

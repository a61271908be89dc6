//! The commands and their settings.
//!
//! Every setting is a flag, a `HOWDAH_*` variable and a key of the TOML file, in that order of precedence (`layers`).
//! `cli` lists the commands, and the other files hold their flags. A doc comment on a flag is its text in `--help`.
//!
//! Both binaries compile all of this, so that they accept the same settings file. It must therefore use none of the
//! server's crates.

#![expect(clippy::doc_markdown, reason = "the comments on flags are the text of --help")]

mod access;
mod agent;
mod applications;
mod blame;
mod checks;
mod cli;
mod common;
mod import;
mod layers;
mod metrics;
mod s3;
mod server;
mod values;

pub use self::access::{Role, Token, Users};
pub use self::agent::{Agent, Collectors, Push};
pub use self::applications::{AnswerFormat, Apps, BadVerdict, Explain, Export, Logs, Mcp, RunSource};
pub use self::blame::Blame;
pub use self::checks::{Accept, Status, Verify};
pub use self::cli::{Cli, Command};
pub use self::common::{Common, LogLevel};
pub use self::import::ImportAms;
pub use self::layers::TOKEN_VARIABLE;
pub use self::metrics::{Compact, Format, Reading, Sql, Uuid};
pub use self::server::{Demo, Open, Server};
pub use self::values::{LEAST_MEMORY, address, base_path, event_logs};

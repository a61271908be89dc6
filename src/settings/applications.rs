//! The settings of `apps`, `explain`, `export`, `mcp` and `logs`.

use std::path::PathBuf;

use archive::Location;
use clap::builder::BoolishValueParser;
use clap::{Args, ValueEnum};
use container_logs::{ApplicationId, ContainerId};
use url::Url;

use super::values;

#[derive(Args, Clone)]
pub struct Apps {
    /// Each must occur in the cluster, id, user, name, queue, type, status or errors
    #[arg(value_name = "WORD")]
    pub words: Vec<String>,
    /// Also read this directory of Spark event logs. Repeat it for each
    #[arg(long, value_name = "URL", value_parser = values::event_logs)]
    pub history: Vec<Location>,
    /// Show this many of the newest
    #[arg(long, value_name = "COUNT", default_value = "50")]
    pub limit: usize,
    /// Print JSON
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub json: bool,
}

#[derive(Args, Clone)]
pub struct Explain {
    /// The application's id, or the path of its event log or of its export
    #[arg(value_name = "APP")]
    pub application: String,
    /// Compare it with this run, and not with the usual one
    #[arg(long, value_name = "APP")]
    pub against: Option<String>,
    #[command(flatten)]
    pub source: RunSource,
    /// Exit with 3 if the run was slower than usual, or has failed
    #[arg(long, value_name = "VERDICT", value_delimiter = ',', ignore_case = true)]
    pub fail_on: Vec<BadVerdict>,
    /// How the answer is printed
    #[arg(long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub format: AnswerFormat,
}

/// Where runs are read, if not in the archive.
#[derive(Args, Clone)]
pub struct RunSource {
    /// Read this directory of Spark event logs, and no archive unless --archive is given. Repeat it for each
    #[arg(long, value_name = "URL", value_parser = values::event_logs)]
    pub history: Vec<Location>,
    /// Ask this server, with the token in HOWDAH_TOKEN [default: the one on this data directory, or else the archive]
    #[arg(long, value_name = "URL", value_parser = values::server)]
    pub server: Option<Url>,
}

#[derive(ValueEnum, Clone, Copy, PartialEq)]
pub enum BadVerdict {
    Slower,
    Failed,
}

#[derive(Args, Clone)]
pub struct Export {
    /// The application's id, or the path of its event log
    #[arg(value_name = "APP")]
    pub application: String,
    /// The zip to write
    #[arg(value_parser = values::path)]
    pub file: PathBuf,
    #[command(flatten)]
    pub source: RunSource,
}

#[derive(Args, Clone)]
pub struct Mcp {
    #[command(flatten)]
    pub source: RunSource,
}

#[derive(ValueEnum, Clone, Copy, PartialEq)]
pub enum AnswerFormat {
    // One settings file serves all commands, and these are the values that it may have for `sql`.
    #[value(alias = "table", alias = "csv")]
    Text,
    Json,
}

#[derive(Args, Clone)]
pub struct Logs {
    /// The application's id, such as application_1700000000000_0042
    #[arg(value_name = "APP")]
    pub application: ApplicationId,
    /// Print only the logs of this container
    #[arg(long, value_name = "ID")]
    pub container: Option<ContainerId>,
    /// Print only the logs with these names, such as stderr
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub file: Vec<String>,
    /// List the logs, and do not print them
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub list: bool,
}

//! The settings of the commands that read and import metrics.

#![expect(clippy::doc_markdown, reason = "these comments are the text of --help")]

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use series::RetentionWish;
use url::Url;

use super::values;

#[derive(Args, Clone)]
pub struct Sql {
    /// One SELECT, !tables or "!describe TABLE" [default: read queries from a prompt or from standard input]
    #[arg(value_name = "QUERY", allow_hyphen_values = true, value_parser = values::query)]
    pub query: Option<String>,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args, Clone)]
pub struct Uuid {
    /// An id of 4, 16 or 20 bytes in hex, or the name of a metric or a host
    #[arg(value_name = "ID_OR_NAME", required_unless_present_any = ["metric", "host"], conflicts_with_all = ["metric", "host"])]
    pub word: Option<String>,
    /// Give the id of this metric, known or not
    #[arg(long, value_name = "NAME", requires = "app")]
    pub metric: Option<String>,
    /// The metric's app, such as HOST or namenode
    #[arg(long, value_name = "NAME", requires = "metric")]
    pub app: Option<String>,
    /// The metric's instance
    #[arg(long, value_name = "NAME", requires = "metric")]
    pub instance: Option<String>,
    /// Give the id of this host, or with --metric that of its series
    #[arg(long, value_name = "NAME")]
    pub host: Option<String>,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args, Clone)]
pub struct Reading {
    /// Ask this server, with the token in HOWDAH_TOKEN [default: the one on this data directory, or else the archive]
    #[arg(long, value_name = "URL", value_parser = values::server)]
    pub server: Option<Url>,
    /// How rows are printed
    #[arg(long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    pub format: Format,
    #[command(flatten)]
    pub limits: SqlLimits,
}

#[derive(ValueEnum, Clone, Copy, PartialEq)]
pub enum Format {
    Table,
    Csv,
    Json,
}

#[derive(Args, Clone, Copy, PartialEq)]
pub struct SqlLimits {
    /// The longest that a query may take. A server's cannot be raised by its clients [default: 2m]
    #[arg(long, value_name = "TIME", value_parser = values::interval)]
    pub sql_time_limit: Option<Duration>,
    /// The most memory for a query's work, and for its answer [default: 1GB, or a quarter of all]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    pub sql_memory_limit: Option<NonZeroU64>,
}

#[derive(Args, Clone)]
pub struct ImportAms {
    /// The AMS collector, such as http://ams.example.com:6188
    #[arg(value_name = "URL", value_parser = values::server)]
    pub url: Url,
    /// The most requests in a second. After each, AMS also gets a rest as long as it took
    #[arg(long, value_name = "COUNT", default_value = "20")]
    pub rate: NonZeroU32,
    /// Keep rows at least as long as this ams-site.xml has AMS keep them
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    pub ams_site: Option<PathBuf>,
    #[command(flatten)]
    pub retention: RetentionChanges,
}

#[derive(Args, Clone, PartialEq)]
pub struct RetentionChanges {
    /// Set what the archive keeps, such as raw=30d. The kinds are raw, minutes, hours, days and containers
    #[arg(long, value_name = "KIND=TIME", value_delimiter = ',', value_parser = values::retention)]
    retention: Vec<(usize, u16)>,
}

impl SqlLimits {
    pub fn memory(self) -> Option<usize> {
        self.sql_memory_limit.map(|bytes| bytes.get() as usize)
    }

    pub fn or_default(self, budget: &store::Budget) -> sql::Limits {
        let default = sql::Limits::default();
        sql::Limits {
            time: self.sql_time_limit.unwrap_or(default.time),
            memory: self.memory().unwrap_or(default.memory.min(budget.memory() / 4)),
        }
    }
}

impl RetentionChanges {
    pub fn wish(&self) -> RetentionWish {
        let mut wish = RetentionWish::default();
        self.retention.iter().for_each(|&(kind, days)| wish.exactly[kind] = Some(days));
        wish
    }
}

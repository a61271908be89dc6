//! The settings of the commands that read and compact metrics.

use std::num::NonZeroU64;
use std::time::Duration;

use archive::Location;
use clap::builder::BoolishValueParser;
use clap::{Args, ValueEnum};
use series::{Retention, RetentionOverride};
use url::Url;

use super::values::{self, InvalidValue};

#[derive(Args, Clone)]
pub struct Sql {
    /// One SELECT, !tables or "!describe TABLE" [default: read queries from a prompt or from standard input]
    #[arg(value_name = "QUERY", allow_hyphen_values = true, value_parser = values::query)]
    pub query: Option<String>,
    /// Query every cluster of the archive. The column `cluster` tells their rows apart
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub all_clusters: bool,
    /// Query this directory of Spark event logs, and no archive unless --archive is given. Repeat it for each
    #[arg(long, value_name = "URL", value_parser = values::event_logs)]
    pub history: Vec<Location>,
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
    #[value(alias = "text")]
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

#[derive(Args, Clone, PartialEq)]
pub struct RetentionChanges {
    /// Set what the archive keeps, such as raw=30d or logs=forever. The kinds are raw, minutes, hours, days, containers, host, logs and samples
    #[arg(long, value_name = "KIND=TIME", value_delimiter = ',', value_parser = retention)]
    retention: Vec<(usize, u16)>,
}

#[derive(Args, Clone)]
pub struct Compact {
    /// Compact every cluster of the archive, including those that are gone
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub all_clusters: bool,
    /// Confirm that this machine's clock is right. After a pause of more than a day, expiry waits for this
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub trust_clock: bool,
    /// Forget all metrics of these apps, to make room for other names
    #[arg(long, value_name = "APP", value_delimiter = ',', conflicts_with = "all_clusters")]
    pub drop_app: Vec<String>,
    /// Forget these hosts, and the metrics that no other host has
    #[arg(long, value_name = "HOST", value_delimiter = ',', conflicts_with = "all_clusters")]
    pub drop_host: Vec<String>,
}

impl Compact {
    pub fn options(&self) -> control::CompactOptions {
        control::CompactOptions {
            trust_clock: self.trust_clock,
            drop_apps: self.drop_app.clone(),
            drop_hosts: self.drop_host.clone(),
        }
    }
}

impl SqlLimits {
    pub fn memory(self) -> Option<usize> {
        self.sql_memory_limit.map(|bytes| bytes.get() as usize)
    }
}

impl RetentionChanges {
    pub fn to_override(&self) -> RetentionOverride {
        let mut changes = RetentionOverride::default();
        for &(kind, days) in &self.retention {
            changes.exactly[kind] = Some(days);
        }
        changes
    }
}

/// Parses `KIND=TIME` into the index of the kind in [`Retention::KINDS`] and a number of days.
fn retention(text: &str) -> Result<(usize, u16), InvalidValue> {
    let parse = || {
        let (kind, time) = text.split_once('=')?;
        let index = Retention::KINDS.iter().position(|known| known.eq_ignore_ascii_case(kind.trim()))?;
        Some((index, days(&time.trim().to_lowercase())?))
    };
    parse().ok_or_else(|| {
        let kinds = Retention::KINDS.join(", ");
        format!("write a kind and a day or more, such as raw=30d or logs=forever; the kinds are {kinds}").into()
    })
}

/// Parses a time of at least one day, and rounds it up to whole days.
fn days(time: &str) -> Option<u16> {
    if time == "forever" {
        return Some(Retention::FOREVER);
    }
    // A bare "m" could mean minutes or months.
    if time.ends_with('m') {
        return None;
    }
    let time = humantime::parse_duration(time).ok().filter(|time| *time >= Duration::from_hours(24))?;
    Some(time.as_secs().div_ceil(86_400).try_into().unwrap_or(u16::MAX))
}

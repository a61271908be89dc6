//! The settings of `import-ams`.

use std::num::NonZeroU32;
use std::path::PathBuf;

use chrono::{DateTime, FixedOffset};
use clap::Args;
use clap::builder::BoolishValueParser;
use url::Url;

use super::metrics::RetentionChanges;
use super::values;

#[derive(Args, Clone)]
pub struct ImportAms {
    /// The AMS collector, such as http://ams.example.com:6188
    #[arg(value_name = "URL", value_parser = values::server)]
    pub url: Url,
    /// The most requests in a second. After each request, the import also pauses for as long as that took
    #[arg(long, value_name = "COUNT", default_value = "20")]
    pub rate: NonZeroU32,
    /// Keep rows at least as long as the TTLs in this ams-site.xml
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    pub ams_site: Option<PathBuf>,
    /// Only show what AMS holds and where it would go
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub dry_run: bool,
    /// Then ask AMS and the archive the same questions, and fail if the answers differ
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub compare: bool,
    /// Then go on copying new points until AMS is stopped
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub follow: bool,
    /// Only copy the raw points that AMS has stored since this time, which an earlier import has printed
    #[arg(long, value_name = "TIME", value_parser = DateTime::parse_from_rfc3339, conflicts_with = "compare")]
    pub new_points_since: Option<DateTime<FixedOffset>>,
    #[command(flatten)]
    pub retention: RetentionChanges,
}

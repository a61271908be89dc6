//! The settings of the agent in `up` and `agent`, and those of `push`.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use agent::{AgentConfig, DaemonsConfig, PacingConfig, SourceSetting, SourcesConfig};
use archive::Location;
use clap::Args;
use clap::builder::BoolishValueParser;
use url::Url;

use super::common::Common;
use super::values::{self, Choice};

#[derive(Args, Clone, PartialEq)]
#[group(skip)]
pub struct Agent {
    /// How often the host and its daemons are sampled
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = values::interval)]
    sample_interval: Duration,
    /// How often samples are sent
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = values::interval)]
    send_interval: Duration,
    /// Scrape this daemon beside those of Hadoop's configuration, or "none" to find none. Repeat it for each
    #[arg(long, value_name = "APP=URL", value_parser = values::daemon)]
    jmx: Vec<Choice<(String, Url)>>,

    /// Scrape this Prometheus endpoint, such as node=http://localhost:9100/metrics. Repeat it for each
    #[arg(long, value_name = "JOB=URL", value_parser = values::scrape_target)]
    scrape: Vec<(String, Url)>,
    #[command(flatten)]
    sources: Sources,
    /// The nodes that ship the logs in HDFS and on S3 [default: EMR's primary; elsewhere this one if they are named, else the NameNodes']
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    ship_from: Vec<String>,
    /// Also ship to the bucket of EMR's InstanceController, usually http://localhost:8321
    #[arg(long, value_name = "URL", value_parser = values::controller)]
    emr_controller: Option<Url>,
    #[command(flatten)]
    pacing: Pacing,
}

#[derive(Args, Clone, PartialEq)]
pub struct Collectors {
    /// Collectors, tried in turn, or "none" [default: one on this host, if it runs]
    #[arg(long, value_name = "URL", value_delimiter = ',', value_parser = values::collector)]
    collector: Vec<Choice<Url>>,
}

#[derive(Args, Clone, PartialEq)]
pub struct Sources {
    /// Spark's event log directory, or "none" [default: the setting of each Spark on this node]
    #[arg(long, value_name = "URL", value_parser = values::source)]
    spark_logs: Option<Choice<Location>>,
    /// The parent of the timeline server's active and done, or "none" [default: YARN's own setting, where Hadoop is configured]
    #[arg(long, value_name = "URL", value_parser = values::source)]
    yts_logs: Option<Choice<Location>>,
    /// The root of YARN's aggregated container logs, or "none" [default: YARN's own setting, where it aggregates]
    #[arg(long, value_name = "URL", value_parser = values::source)]
    yarn_logs: Option<Choice<Location>>,
    /// Daemon and container logs of this host, or "none" [default: EMR's, on EMR]
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = values::pattern)]
    logs: Vec<Choice<String>>,
}

#[derive(Args, Clone, PartialEq)]
pub struct Pacing {
    /// How often sources are looked at
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = values::interval)]
    interval: Duration,
    /// The most bytes per second to ship, such as 10MB. A drain ignores it
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    bandwidth: Option<NonZeroU64>,
    /// Shipping pauses while this file holds anything but 1 [default: switch in the data directory]
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    switch_file: Option<PathBuf>,
}

#[derive(Args, Clone)]
pub struct Push {
    /// A path, hdfs:// or s3:// URL
    #[arg(value_name = "SRC", value_parser = values::location)]
    pub source: Location,
    /// A path, s3:// or hdfs:// URL
    #[arg(value_name = "DEST", value_parser = values::location)]
    pub destination: Location,
    /// Ship what is there now, and exit
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub once: bool,
    #[command(flatten)]
    pub pacing: Pacing,
}

impl Agent {
    pub fn config(&self, common: &Common) -> AgentConfig {
        AgentConfig {
            node: common.node(),
            sources: self.sources.config(),
            ship_from: self.ship_from.clone(),
            emr_controller: self.emr_controller.clone(),
            pacing: self.pacing.config(),
            daemons: DaemonsConfig {
                named: self.jmx.iter().filter_map(Choice::chosen).collect(),
                skips_discovery: self.jmx.contains(&Choice::Off),
            },
            endpoints: self.scrape.clone(),
            sample_interval: self.sample_interval,
            send_interval: self.send_interval,
        }
    }

    pub(super) fn has_same_sampling(&self, other: &Self) -> bool {
        self.sample_interval == other.sample_interval
            && self.send_interval == other.send_interval
            && self.jmx == other.jmx
            && self.scrape == other.scrape
    }
}

impl Collectors {
    /// Returns `None` if the flag was not given, and an empty list for "none".
    pub fn named(&self) -> Option<Vec<Url>> {
        chosen_if_given(&self.collector)
    }
}

impl Sources {
    pub fn config(&self) -> SourcesConfig {
        let setting = |flag: &Option<Choice<Location>>| match flag {
            None => SourceSetting::Discover,
            Some(Choice::Off) => SourceSetting::Off,
            Some(Choice::Use(location)) => SourceSetting::Named(location.clone()),
        };
        SourcesConfig {
            spark_logs: setting(&self.spark_logs),
            timeline_logs: setting(&self.yts_logs),
            aggregated_logs: setting(&self.yarn_logs),
            host_logs: chosen_if_given(&self.logs),
        }
    }
}

impl Pacing {
    pub fn config(&self) -> PacingConfig {
        PacingConfig { interval: self.interval, bandwidth: self.bandwidth, switch_file: self.switch_file.clone() }
    }
}

/// The values of a flag that takes a list or "none". Returns `None` if the flag was not given.
fn chosen_if_given<T: Clone>(choices: &[Choice<T>]) -> Option<Vec<T>> {
    (!choices.is_empty()).then(|| choices.iter().filter_map(Choice::chosen).collect())
}

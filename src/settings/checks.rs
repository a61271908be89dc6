//! The settings of `verify`, `status` and `accept`. `doctor` takes those of the agent.

use std::time::Duration;

use agent::checks::verify::VerifyConfig;
use archive::Location;
use clap::Args;
use clap::builder::BoolishValueParser;
use shipper::Depth;

use super::agent::{Collectors, Sources};
use super::common::Common;
use super::values;

#[derive(Args, Clone)]
pub struct Verify {
    /// As given to `push`
    #[arg(value_name = "SRC", requires = "destination", value_parser = values::location)]
    pub source: Option<Location>,
    /// As given to `push`
    #[arg(value_name = "DEST", value_parser = values::location)]
    pub destination: Option<Location>,
    /// Read every byte of both sides
    #[arg(long, value_parser = BoolishValueParser::new())]
    deep: bool,
    /// Do not ask YARN which applications have run, as on a cluster that does not use it
    #[arg(long, value_parser = BoolishValueParser::new())]
    skip_yarn: bool,
    /// How long a running howdah may take to catch up
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = values::duration)]
    wait: Duration,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    collectors: Collectors,
}

#[derive(Args, Clone)]
pub struct Status {
    /// Show the ledger's history of the files whose keys contain this
    pub file: Option<String>,
    /// Print JSON
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub json: bool,
}

#[derive(Args, Clone)]
pub struct Accept {
    /// The incidents to accept, as `verify` and `status` name them [default: accept none, and list all]
    #[arg(value_name = "ID")]
    pub ids: Vec<String>,
    /// Accept every incident that is open now
    #[arg(long, conflicts_with = "ids")]
    pub all: bool,
}

impl Verify {
    pub fn config(&self, common: &Common) -> VerifyConfig {
        VerifyConfig {
            node: common.node(),
            sources: self.sources.config(),
            collectors: self.collectors.named().unwrap_or_default(),
            depth: if self.deep { Depth::EveryByte } else { Depth::Recorded },
            wait: self.wait,
            skips_yarn: self.skip_yarn,
        }
    }
}

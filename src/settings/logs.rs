//! The settings of `logs`.

use clap::Args;
use container_logs::{ApplicationId, ContainerId};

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
    #[arg(long, value_parser = clap::builder::BoolishValueParser::new())]
    pub list: bool,
}

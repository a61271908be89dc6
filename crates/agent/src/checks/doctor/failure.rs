//! What `doctor` can find wrong. Each message ends with a remedy.

use archive::Location;

use crate::error::Error;

const REPORTING_REMEDY: &str =
    "start the agent, or check the collector's address in the daemon's hadoop-metrics2.properties";

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("every host that is called {0} would share one set of metrics; set the host's name, or give --hostname")]
    Localhost(String),
    #[error("{0} does not give back what was just written; use a store with strong consistency")]
    InconsistentStore(Location),
    #[error("the settings name {named}, but this host's server still records to {used}; restart it")]
    StaleServer { named: Location, used: Location },
    #[error("the directory of {0} does not exist; check the path")]
    MissingPatternRoot(String),
    #[error("{0} does not exist; check the path")]
    MissingSource(String),
    #[error("it is {seconds} s {direction} the collector's; run chrony or NTP on both")]
    ClockSkew { seconds: i64, direction: &'static str },
    #[error("the collector knows {host} as {alias} too; give --hostname and the sinks' slave.host.name the same name")]
    HostAlias { host: String, alias: String },
    #[error("{app} has been silent for {minutes} minutes; unless it was retired, {REPORTING_REMEDY}")]
    SilentApp { app: String, minutes: i64 },
    #[error("the collector has no point of {app} on {host}; {REPORTING_REMEDY}")]
    UnknownApp { app: String, host: String },
    /// The check itself could not be carried out.
    #[error(transparent)]
    Other(Error),
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

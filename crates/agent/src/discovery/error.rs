//! Why howdah cannot follow a setting of Spark or YARN to a directory of logs.

use std::path::PathBuf;

/// Names the setting that cannot be followed. It reaches the user as a [`Problem`](crate::state::Problem).
#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error("cannot read spark.eventLog.dir in {}: {cause}", file.display())]
    UnreadableSparkDefaults { file: PathBuf, cause: PropertiesError },
    #[error("cannot follow spark.eventLog.dir in {}: {cause}", file.display())]
    SparkPath { file: PathBuf, cause: PathError },
    #[error("{}, the default of spark.eventLog.dir, is a symbolic link", .0.display())]
    LinkedSparkDefault(PathBuf),
    #[error("cannot follow {key}: {cause}")]
    YarnPath { key: String, cause: PathError },
    #[error(transparent)]
    Config(#[from] hadoop::ConfigError),
}

/// Why the value of a setting does not lead to a location.
#[derive(Debug, thiserror::Error)]
pub enum PathError {
    #[error("it holds a variable whose value howdah cannot know")]
    Variable,
    #[error("it is a relative path, so it depends on who writes the log")]
    Relative,
    #[error("it names no NameNode, and howdah sees no HDFS in fs.defaultFS (is HADOOP_CONF_DIR right?)")]
    NoNameNode,
    #[error("fs.defaultFS is not a URL")]
    BadDefaultFileSystem,
    #[error("howdah needs it to end in /{0}")]
    WrongLastFolder(&'static str),
    #[error("howdah needs it beside {0}")]
    NotBeside(&'static str),
    #[error(transparent)]
    Config(#[from] hadoop::ConfigError),
    #[error(transparent)]
    Location(#[from] archive::LocationError),
}

/// Why a file of Java properties cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum PropertiesError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Syntax(#[from] java_properties::PropertiesError),
}

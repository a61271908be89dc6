//! Finds the directories that Spark writes its event logs to, by Spark's own rules.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use archive::Location;
use hadoop::Config;
use java_properties::PropertiesIter;

use super::error::{DiscoveryError, PathError, PropertiesError};
use super::hadoop_path;

const DIR_KEY: &str = "spark.eventLog.dir";
/// Spark's own default for [`DIR_KEY`], below the system's root.
const DEFAULT_DIR: &str = "tmp/spark-events";
/// Packages and tarballs put each Spark in a folder such as `spark2` below one of these. A node may have several.
const INSTALL_PARENTS: [&str; 4] = ["etc", "opt", "usr/lib", "usr/local"];

type Properties = HashMap<String, String>;

#[derive(Default)]
pub struct EventLogDirs {
    /// For each Spark, its directory or the reason why howdah cannot tell.
    pub found: Vec<Result<Location, DiscoveryError>>,
    /// Whether any Spark on this node sets [`DIR_KEY`].
    pub is_set: bool,
}

/// Reads the configuration of every Spark on this node.
pub fn event_log_dirs(system_root: &Path, hadoop: &Config) -> EventLogDirs {
    let mut dirs = EventLogDirs::default();
    for conf_dir in conf_dirs(system_root) {
        let file = conf_dir.join("spark-defaults.conf");
        let properties = match read_properties(&file) {
            Ok(Some(properties)) => properties,
            Ok(None) if runs_on_defaults(&conf_dir) => Properties::new(),
            Ok(None) => continue,
            Err(cause) => {
                dirs.found.push(Err(DiscoveryError::UnreadableSparkDefaults { file, cause }));
                continue;
            }
        };
        match properties.get(DIR_KEY) {
            Some(value) => {
                dirs.found.push(resolve(value, hadoop).map_err(|cause| DiscoveryError::SparkPath { file, cause }));
                dirs.is_set = true;
            }
            None => dirs.found.extend(default_dir(system_root, &properties)),
        }
    }
    dirs
}

/// The directories that may hold a `spark-defaults.conf`. The agent seldom has the environment of those who submit
/// jobs, so Spark's variables add to the usual places and do not replace them.
fn conf_dirs(system_root: &Path) -> Vec<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let mut installed: Vec<PathBuf> = INSTALL_PARENTS
        .iter()
        .filter_map(|parent| system_root.join(parent).read_dir().ok())
        .flat_map(|entries| entries.filter_map(Result::ok))
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("spark"))
        .map(|entry| entry.path().join("conf"))
        .collect();
    installed.sort();
    let in_spark_home = variable("SPARK_HOME").map(|home| home.join("conf"));
    variable("SPARK_CONF_DIR").into_iter().chain(in_spark_home).chain(installed).collect()
}

/// Whether a directory with no `spark-defaults.conf` still belongs to a Spark. A tarball comes with templates only.
fn runs_on_defaults(conf_dir: &Path) -> bool {
    conf_dir.join("spark-defaults.conf.template").exists() || conf_dir.join("spark-env.sh").exists()
}

/// Reads Java properties in UTF-8, as Spark does. Returns `None` only if there is no such file.
fn read_properties(file: &Path) -> Result<Option<Properties>, PropertiesError> {
    let bytes = match std::fs::read(file) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
        read => read?,
    };
    let mut properties = Properties::new();
    PropertiesIter::new_with_encoding(bytes.as_slice(), encoding_rs::UTF_8).read_into(|key, value| {
        properties.insert(key, value.trim().to_owned());
    })?;
    Ok(Some(properties))
}

/// Resolves the value of [`DIR_KEY`]. Unlike Hadoop, Spark takes a path with no scheme to be on the driver's own disk.
fn resolve(value: &str, hadoop: &Config) -> Result<Location, PathError> {
    if value.starts_with('/') {
        hadoop_path::resolve(&format!("file://{value}"), hadoop)
    } else {
        hadoop_path::resolve(value, hadoop)
    }
}

/// Returns Spark's default directory if event logs are on. It also returns the directory if that exists, because a
/// job may switch event logs on for itself.
fn default_dir(system_root: &Path, properties: &Properties) -> Option<Result<Location, DiscoveryError>> {
    let dir = system_root.join(DEFAULT_DIR);
    // Any user may create this path, and a link could lead a privileged agent to other people's files.
    if dir.is_symlink() {
        return Some(Err(DiscoveryError::LinkedSparkDefault(dir)));
    }
    let is_enabled = properties.get("spark.eventLog.enabled").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    (is_enabled || dir.is_dir()).then_some(Ok(Location::Local(dir)))
}

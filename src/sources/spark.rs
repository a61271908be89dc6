//! Where Spark writes its event logs, by Spark's own rules.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use archive::Location;
use hadoop::Config;
use java_properties::PropertiesIter;

use super::{Directories, hadoop_path};

const DIR_KEY: &str = "spark.eventLog.dir";
/// Spark's own default for [`DIR_KEY`].
const DEFAULT_DIR: &str = "tmp/spark-events";
/// Packages and tarballs put each Spark in a folder such as `spark2` below one of these. A node may have several.
const INSTALL_PARENTS: [&str; 4] = ["etc", "opt", "usr/lib", "usr/local"];

#[derive(Default)]
pub struct EventLogDirs {
    pub found: Directories,
    /// Whether any Spark of this node names a directory itself.
    pub is_set: bool,
}

/// The directories of every Spark that is configured on this node, whose root directory is `system_root`.
pub fn event_log_dirs(system_root: &Path, hadoop: &Config) -> EventLogDirs {
    let mut dirs = EventLogDirs::default();
    for conf_dir in conf_dirs(system_root) {
        let file = conf_dir.join("spark-defaults.conf");
        let settings = match read_settings(&file) {
            Ok(Some(settings)) => settings,
            // A tarball comes with templates only, and Spark then runs on its defaults.
            Ok(None)
                if conf_dir.join("spark-defaults.conf.template").exists() || conf_dir.join("spark-env.sh").exists() =>
            {
                HashMap::new()
            }
            Ok(None) => continue,
            Err(error) => {
                dirs.found.push(Err(anyhow!("cannot read {DIR_KEY} in {}: {error}", file.display())));
                continue;
            }
        };
        match settings.get(DIR_KEY) {
            Some(value) => {
                let explain = |cause| anyhow!("cannot follow {DIR_KEY} in {}: {cause}", file.display());
                dirs.found.push(resolve(value, hadoop).map_err(explain));
                dirs.is_set = true;
            }
            None => dirs.found.extend(default_dir(system_root, &settings)),
        }
    }
    dirs
}

/// The service seldom has the environment of those who submit jobs, so the variables add to the usual places.
fn conf_dirs(system_root: &Path) -> Vec<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let mut installed: Vec<PathBuf> = INSTALL_PARENTS
        .iter()
        .flat_map(|parent| system_root.join(parent).read_dir().into_iter().flatten().flatten())
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("spark"))
        .map(|entry| entry.path().join("conf"))
        .collect();
    installed.sort();
    let of_home = variable("SPARK_HOME").map(|home| home.join("conf"));
    variable("SPARK_CONF_DIR").into_iter().chain(of_home).chain(installed).collect()
}

/// Reads Java properties in UTF-8, as Spark does. Returns `None` only if there is no such file.
fn read_settings(file: &Path) -> anyhow::Result<Option<HashMap<String, String>>> {
    let bytes = match std::fs::read(file) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
        read => read?,
    };
    let mut settings = HashMap::new();
    PropertiesIter::new_with_encoding(bytes.as_slice(), encoding_rs::UTF_8).read_into(|key, value| {
        settings.insert(key, value.trim().to_owned());
    })?;
    Ok(Some(settings))
}

/// Unlike Hadoop, Spark takes a path with no scheme for one on the driver's own disk.
fn resolve(value: &str, hadoop: &Config) -> anyhow::Result<Location> {
    if value.starts_with('/') {
        hadoop_path::resolve(&format!("file://{value}"), hadoop)
    } else {
        hadoop_path::resolve(value, hadoop)
    }
}

/// Spark's default counts if event logs are on, and also if it exists, since a job may switch them on for itself.
fn default_dir(system_root: &Path, settings: &HashMap<String, String>) -> Option<anyhow::Result<Location>> {
    let dir = system_root.join(DEFAULT_DIR);
    // Any user may create it, and a link could lead a privileged agent to other people's files.
    if dir.is_symlink() {
        return Some(Err(anyhow!("{}, the default of {DIR_KEY}, is a symbolic link", dir.display())));
    }
    let is_on = settings.get("spark.eventLog.enabled").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    (is_on || dir.is_dir()).then_some(Ok(Location::Local(dir)))
}

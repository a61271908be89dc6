//! Finds the site files of services that run on top of Hadoop.

use std::path::{Path, PathBuf};

use super::error::ConfigError;
use super::settings::Config;

/// A service with a configuration directory of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    /// Its settings are in `hbase-site.xml`.
    HBase,
    /// Its settings are in `hive-site.xml`, which `hiveserver2-site.xml` overrides.
    Hive,
}

impl Service {
    pub const ALL: [Self; 2] = [Self::HBase, Self::Hive];

    /// Reads `core-site.xml` and then the service's site files. Returns `None` if this machine has none of the latter.
    pub fn config(self) -> Result<Option<Config>, ConfigError> {
        // A missing `HADOOP_CONF_DIR` is reported when Hadoop's own settings are read, so it is ignored here.
        let hadoop_dir = Config::directory().unwrap_or_else(|_| Config::NO_DIRECTORY.into());
        self.load(&hadoop_dir, &|name| std::env::var(name).ok())
    }

    /// Looks for the site files in the service's own directory, and then in `hadoop_dir`. The former is, for example,
    /// `HIVE_CONF_DIR`, or else `HIVE_HOME/conf`, or else `/etc/hive/conf`.
    pub(super) fn load(
        self,
        hadoop_dir: &Path,
        environment: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Option<Config>, ConfigError> {
        let (name, site_files): (_, &[&str]) = match self {
            Self::HBase => ("hbase", &["hbase-site.xml"]),
            Self::Hive => ("hive", &["hive-site.xml", "hiveserver2-site.xml"]),
        };
        let variable = |suffix: &str| {
            environment(&format!("{}_{suffix}", name.to_uppercase())).filter(|dir| !dir.is_empty()).map(PathBuf::from)
        };
        let own_dir = variable("CONF_DIR").or_else(|| Some(variable("HOME")?.join("conf")));
        let own_dir = own_dir.unwrap_or_else(|| format!("/etc/{name}/conf").into());
        let has_site = |dir: &&Path| site_files.iter().any(|file| dir.join(file).exists());
        let Some(dir) = [&own_dir, hadoop_dir].into_iter().find(has_site) else { return Ok(None) };
        let files = [hadoop_dir.join("core-site.xml")].into_iter().chain(site_files.iter().map(|file| dir.join(file)));
        Config::from_files(files.filter(|file| file.exists()), environment).map(Some)
    }
}

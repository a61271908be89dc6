//! The site files of services that run on top of Hadoop.

use std::path::{Path, PathBuf};

use super::{Config, ConfigError};

/// A service with a configuration directory of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    /// With `hbase-site.xml`.
    HBase,
    /// With `hive-site.xml`, and `hiveserver2-site.xml` over it.
    Hive,
}

impl Service {
    /// All of them.
    pub const ALL: [Self; 2] = [Self::HBase, Self::Hive];

    /// Its settings, over Hadoop's common ones. `None` if this machine has no site file of it.
    pub fn config(self) -> Result<Option<Config>, ConfigError> {
        // Hadoop's own settings report a directory that is missing.
        let hadoop_dir = Config::directory().unwrap_or_else(|_| Config::NO_DIRECTORY.into());
        self.load(&hadoop_dir, &|name| std::env::var(name).ok())
    }

    pub(super) fn load(
        self,
        hadoop_dir: &Path,
        environment: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Option<Config>, ConfigError> {
        let (name, site_files): (_, &[&str]) = match self {
            Self::HBase => ("hbase", &["hbase-site.xml"]),
            Self::Hive => ("hive", &["hive-site.xml", "hiveserver2-site.xml"]),
        };
        let variable = |end: &str| {
            environment(&format!("{}_{end}", name.to_uppercase())).filter(|dir| !dir.is_empty()).map(PathBuf::from)
        };
        let own_dir = variable("CONF_DIR").or_else(|| Some(variable("HOME")?.join("conf")));
        let own_dir = own_dir.unwrap_or_else(|| format!("/etc/{name}/conf").into());
        let has_site = |dir: &&Path| site_files.iter().any(|file| dir.join(file).exists());
        let Some(dir) = [&own_dir, hadoop_dir].into_iter().find(has_site) else { return Ok(None) };
        let files = [hadoop_dir.join("core-site.xml")].into_iter().chain(site_files.iter().map(|file| dir.join(file)));
        Config::of_files(files.filter(|file| file.exists()), environment).map(Some)
    }
}

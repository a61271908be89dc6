//! Hadoop's site files, read by Hadoop's rules.

mod service;
mod variables;
mod viewfs;
mod xml;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

pub use service::Service;
pub use viewfs::MountError;

const SITE_FILES: [&str; 2] = ["core-site.xml", "hdfs-site.xml"];
const PACKAGED_DIR: &str = "/etc/hadoop/conf";

/// The settings of a Hadoop configuration directory, with includes and variables resolved.
#[derive(Debug, Clone, Default)]
pub struct Config {
    values: HashMap<String, String>,
    /// Hadoop fails on a circular setting only when it is read, so the others stay usable.
    circular: HashMap<String, PathBuf>,
}

/// Why the configuration gives no answer.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages describe the fields")]
pub enum ConfigError {
    /// Hadoop would refuse this file too.
    #[error("cannot read {}: {cause}; correct the file or the setting that names it", file.display())]
    File { file: PathBuf, cause: String },
    /// A `viewfs://` address does not lead to one directory.
    #[error("cannot follow {url}: {cause}")]
    Mount { url: String, cause: MountError },
}

impl Config {
    /// A configuration directory with no files in it, for libraries that get [`Self::to_map`].
    pub(crate) const NO_DIRECTORY: &str = "/dev/null";

    /// Reads `HADOOP_CONF_DIR`, else `HADOOP_HOME/etc/hadoop`, else `/etc/hadoop/conf`.
    /// A machine with none of them has an empty configuration.
    pub fn from_environment() -> Result<Self, ConfigError> {
        Self::load(&Self::directory()?, &|name| std::env::var(name).ok())
    }

    /// As [`Self::from_environment`], with YARN's settings. A client of HDFS does not depend on those.
    pub fn with_yarn() -> Result<Self, ConfigError> {
        Self::with_files(&["yarn-site.xml"])
    }

    /// As [`Self::with_yarn`], with the settings of `mapred-site.xml` too.
    pub fn with_mapreduce() -> Result<Self, ConfigError> {
        Self::with_files(&["yarn-site.xml", "mapred-site.xml"])
    }

    fn with_files(more: &[&str]) -> Result<Self, ConfigError> {
        let dir = Self::directory()?;
        let files = SITE_FILES.iter().chain(more).map(|name| dir.join(name));
        Self::of_files(files.filter(|file| file.exists()), &|name| std::env::var(name).ok())
    }

    fn directory() -> Result<PathBuf, ConfigError> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        Ok(if let Some(dir) = variable("HADOOP_CONF_DIR") {
            std::fs::read_dir(&dir).map_err(|cause| ConfigError::new(Path::new(&dir), cause))?;
            PathBuf::from(dir)
        } else if let Some(home) = variable("HADOOP_HOME") {
            Path::new(&home).join("etc/hadoop")
        } else {
            PathBuf::from(PACKAGED_DIR)
        })
    }

    /// Reads the site files of `dir`. `environment` answers `${env.NAME}`.
    pub fn load(dir: &Path, environment: &dyn Fn(&str) -> Option<String>) -> Result<Self, ConfigError> {
        Self::of_files(SITE_FILES.map(|name| dir.join(name)).into_iter().filter(|file| file.exists()), environment)
    }

    /// The settings of one file in Hadoop's form.
    pub fn read_file(file: &Path) -> Result<BTreeMap<String, String>, ConfigError> {
        let config = Self::of_files([file.to_owned()], &|name| std::env::var(name).ok())?;
        config.circular.keys().try_for_each(|key| config.get(key).map(drop))?;
        Ok(config.values.into_iter().collect())
    }

    fn of_files(
        files: impl IntoIterator<Item = PathBuf>,
        environment: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, ConfigError> {
        let mut raw: HashMap<String, xml::Property> = HashMap::new();
        for file in files {
            for property in xml::read(&file)? {
                if !raw.get(&property.name).is_some_and(|earlier| earlier.is_final) {
                    raw.insert(property.name.clone(), property);
                }
            }
        }
        let mut config = Self::default();
        let setting = |name: &str| raw.get(name).map(|property| property.value.clone());
        for (name, property) in &raw {
            if let Some(value) = variables::expand(&property.value, &setting, environment) {
                config.values.insert(name.clone(), value.trim().to_owned());
            } else {
                config.circular.insert(name.clone(), property.file.clone());
            }
        }
        Ok(config)
    }

    /// The value of `key`. As in Hadoop, an empty value is no value.
    pub fn get(&self, key: &str) -> Result<Option<&str>, ConfigError> {
        if let Some(file) = self.circular.get(key) {
            return Err(ConfigError::new(file, format!("the variables in {key} refer to each other")));
        }
        Ok(self.values.get(key).map(String::as_str).filter(|value| !value.is_empty()))
    }

    /// The values of the keys below `key`, such as those of each name service, and then its own.
    pub fn variants<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let is_below = |name: &str| name.strip_prefix(key).is_some_and(|rest| rest.starts_with('.'));
        let below: BTreeMap<_, _> = self.values.iter().filter(|(name, _)| is_below(name)).collect();
        below.into_values().chain(self.values.get(key)).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Every setting, for libraries that cannot read the files as Hadoop does.
    pub(crate) fn to_map(&self) -> HashMap<String, String> {
        self.values.clone()
    }

    /// The `host:port` of each NameNode behind the authority of an `hdfs://` URL: a name service,
    /// a host, or nothing for `fs.defaultFS`. Empty if there is no default HDFS.
    pub fn namenodes(&self, authority: &str) -> Result<Vec<String>, ConfigError> {
        let Some(authority) = self.authority_or_default(authority)? else {
            return Ok(Vec::new());
        };
        let mut addresses = Vec::new();
        let address_key = format!("dfs.namenode.rpc-address.{authority}");
        for id in self.get(&format!("dfs.ha.namenodes.{authority}"))?.unwrap_or_default().split(',') {
            addresses.extend(self.get(&format!("{address_key}.{}", id.trim()))?);
        }
        if addresses.is_empty() {
            addresses.push(self.get(&address_key)?.unwrap_or(authority));
        }
        Ok(addresses.into_iter().map(with_default_port).collect())
    }

    /// `authority`, or that of `fs.defaultFS` if it is empty and the default file system is HDFS.
    pub fn authority_or_default<'a>(&'a self, authority: &'a str) -> Result<Option<&'a str>, ConfigError> {
        if !authority.is_empty() {
            return Ok(Some(authority));
        }
        self.default_authority("hdfs")
    }

    /// The authority of `fs.defaultFS`, if that URL has this scheme.
    fn default_authority(&self, scheme: &str) -> Result<Option<&str>, ConfigError> {
        let url = self.get("fs.defaultFS")?.or(self.get("fs.default.name")?);
        let authority = url.and_then(|url| split_url(url, scheme)).map(|(authority, _)| authority);
        Ok(authority.filter(|authority| !authority.is_empty()))
    }
}

impl ConfigError {
    fn new(file: &Path, cause: impl std::fmt::Display) -> Self {
        Self::File { file: file.to_owned(), cause: cause.to_string() }
    }
}

/// The authority and the path of a URL with this scheme. Hadoop reads `scheme:/path` as `scheme:///path`.
fn split_url<'a>(url: &'a str, scheme: &str) -> Option<(&'a str, &'a str)> {
    let (_, rest) = url.split_once(":/").filter(|(written, _)| written.eq_ignore_ascii_case(scheme))?;
    Some(match rest.strip_prefix('/') {
        Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
        None => ("", rest),
    })
}

fn with_default_port(address: &str) -> String {
    let has_port = address.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
    if has_port { address.to_owned() } else { format!("{address}:8020") }
}

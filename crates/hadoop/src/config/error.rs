//! Why Hadoop's configuration cannot be used.

use std::path::{Path, PathBuf};

/// Why the configuration gives no answer.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    /// A site file is unreadable or malformed. Hadoop would refuse it too.
    #[error("cannot read {}: {cause}; correct the file or the setting that names it", file.display())]
    File { file: PathBuf, cause: String },
    /// A `viewfs://` address does not lead to one directory.
    #[error("cannot follow {url}: {cause}")]
    Mount { url: String, cause: MountError },
}

impl ConfigError {
    pub(super) fn file(file: &Path, cause: impl std::fmt::Display) -> Self {
        Self::File { file: file.to_owned(), cause: cause.to_string() }
    }
}

/// Why a `viewfs://` address does not lead to one directory.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum MountError {
    #[error("no setting begins with fs.viewfs.mounttable.{0}; check the address and HADOOP_CONF_DIR")]
    NoTable(String),
    #[error("no link of the mount table {0} covers it, and the table has no linkFallback; check the address")]
    NotMounted(String),
    #[error("it lies above the mount point {0}, so it is not one directory; name a path at or below a mount point")]
    AboveMountPoint(String),
    #[error("howdah cannot follow links like {0}; give the directory's own hdfs:// address")]
    UnsupportedLink(String),
    #[error("the value of {0} is not a full URL; write it like hdfs://NAMESERVICE/PATH")]
    PartialTarget(String),
    #[error("the links of its mount tables form a circle; correct them")]
    Circular,
}

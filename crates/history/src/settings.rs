//! What a [`History`](crate::History) is configured with.

use std::path::PathBuf;

use archive::{Access, Location};
use clock::Clock;

/// Where to look for applications, and where to cache what was found.
pub struct HistorySettings {
    /// The archive's root. The applications of all its clusters are listed.
    pub archive: Location,
    /// The credentials and options for reaching the archive.
    pub access: Access,
    /// The server's own cluster. It is listed even if the archive's root may not be, and the logs in `directories`
    /// count as its applications.
    pub cluster: Option<String>,
    /// Whether this process records that cluster, and therefore writes its catalogs to the archive.
    pub is_recording: bool,
    /// Further directories of Spark event logs, from `--history`.
    pub directories: Vec<Location>,
    /// A local directory for catalogs and indexes. Without one, they do not outlive the process.
    pub cache_dir: Option<PathBuf>,
    /// How much memory the indexes may take. Those in use are kept even beyond it.
    pub memory_bytes: usize,
    /// Tells the time of each listing, by which an application counts as running or as long over.
    pub clock: Clock,
}

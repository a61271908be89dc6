//! What is shipped and where to, as the settings name it.

use std::fmt;
use std::sync::Arc;

use archive::{Access, Error, ErrorKind, Location};
use clock::Clock;
use serde::{Deserialize, Serialize};

use crate::layout::{Layout, TIMELINE_ROOTS};
use crate::paths::split;
use crate::source::{
    AggregatedSource, Globs, HdfsSource, LocalSource, OpenFiles, RotatingSource, S3Source, Source, Tree,
    has_missing_root,
};

/// A set of logs and the folder that their copies go to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub origin: Origin,
    pub destination: Location,
}

/// A set of logs, by kind and place.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// A directory of Spark event logs, or of any other files.
    Directory(Location),
    /// The directory that holds the timeline server's `active`, `done` and `yarn-direct-logs`.
    Timeline(Location),
    /// The root of YARN's aggregated container logs, `yarn.nodemanager.remote-app-log-dir`.
    Aggregated(Location),
    /// Local files that are rotated, given by absolute glob patterns.
    Rotating(Vec<String>),
}

impl Route {
    /// A hash of the route, which names its ledger and its lock.
    pub fn name(&self) -> String {
        format!("{:016x}", crc_fast::crc64_nvme(format!("{}\n{}", self.origin, self.destination).as_bytes()))
    }

    /// Builds the source that reads the origin. Given `open_files`, a source of rotating logs holds its files open, as
    /// a mirror needs.
    pub(crate) fn open_source(
        &self,
        access: &Access,
        open_files: Option<&OpenFiles>,
    ) -> Result<Arc<dyn Source>, Error> {
        let clock = &access.clock;
        let root = match &self.origin {
            Origin::Rotating(patterns) => {
                let globs = Globs::new(patterns, &self.destination)?;
                return Ok(Arc::new(RotatingSource::new(globs, open_files, clock)));
            }
            Origin::Directory(root) | Origin::Timeline(root) | Origin::Aggregated(root) => root,
        };
        self.check_root(root)?;
        let layout = self.origin.layout();
        Ok(match root {
            Location::Local(path) => source_of_tree(LocalSource::new(path, layout), layout, clock),
            Location::Hdfs { authority, path } => {
                let hdfs = access.hdfs_reader(root, authority)?;
                source_of_tree(HdfsSource::new(hdfs, root, path, layout), layout, clock)
            }
            Location::S3 { .. } | Location::Cloud { .. } => {
                Arc::new(S3Source { storage: access.storage(root)?, layout, clock: clock.clone() })
            }
        })
    }

    fn check_root(&self, root: &Location) -> Result<(), Error> {
        let destination = &self.destination;
        let refuse =
            |cause: &str| Err(Error::new(ErrorKind::Refused, format!("cannot ship {root} to {destination}: {cause}")));
        if root.contains(destination) || destination.contains(root) {
            return refuse("one lies inside the other; choose a separate destination");
        }
        if self.origin.layout() == Layout::Timeline && TIMELINE_ROOTS.contains(&split(&root.to_string()).1) {
            return refuse("--yts-logs takes the directory that holds active and done; name its parent");
        }
        Ok(())
    }
}

fn source_of_tree(tree: impl Tree + 'static, layout: Layout, clock: &Clock) -> Arc<dyn Source> {
    if layout == Layout::Aggregated { Arc::new(AggregatedSource::new(tree, clock.clone())) } else { Arc::new(tree) }
}

impl Origin {
    /// The glob patterns whose part before the first wildcard does not exist, which suggests a typing mistake.
    pub fn rootless_patterns(&self) -> Vec<&String> {
        match self {
            Self::Rotating(patterns) => patterns.iter().filter(|pattern| has_missing_root(pattern)).collect(),
            _ => Vec::new(),
        }
    }

    pub(crate) fn layout(&self) -> Layout {
        match self {
            Self::Directory(_) => Layout::Spark,
            Self::Timeline(_) => Layout::Timeline,
            Self::Aggregated(_) => Layout::Aggregated,
            Self::Rotating(_) => Layout::Rotating,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(root) | Self::Timeline(root) | Self::Aggregated(root) => root.fmt(f),
            Self::Rotating(patterns) => patterns.join(", ").fmt(f),
        }
    }
}

//! Where logs are written. Sources are only ever read.

pub(crate) mod aggregated;
mod glob;
mod hdfs;
mod held;
mod local;
mod rotating;
mod s3;
mod watch;

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use archive::{Access, Error, ErrorKind, Location};
use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use self::aggregated::{AggregatedSource, Tree};
pub use self::held::OpenFiles;
use self::rotating::RotatingSource;
use crate::layout::{Layout, TIMELINE_ROOTS, split};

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
    /// Local files that are rotated, by absolute glob patterns.
    Rotating(Vec<String>),
}

impl Origin {
    /// The patterns whose directory does not exist.
    pub fn rootless_patterns(&self) -> Vec<&String> {
        if let Self::Rotating(patterns) = self { glob::rootless(patterns).collect() } else { Vec::new() }
    }

    pub(crate) fn layout(&self) -> Layout {
        match self {
            Self::Directory(_) => Layout::Spark,
            Self::Timeline(_) => Layout::Timeline,
            Self::Aggregated(_) => Layout::Aggregated,
            Self::Rotating(_) => Layout::Rotating,
        }
    }

    /// Only a source with `open_files` holds its files open, as a mirror needs.
    pub(crate) fn source(
        &self,
        access: &Access,
        destination: &Location,
        open_files: Option<&OpenFiles>,
    ) -> Result<Arc<dyn Source>, Error> {
        let root = match self {
            Self::Rotating(patterns) => {
                return Ok(Arc::new(RotatingSource::new(glob::Globs::new(patterns, destination)?, open_files)));
            }
            Self::Directory(root) | Self::Timeline(root) | Self::Aggregated(root) => root,
        };
        let refuse =
            |cause: &str| Err(Error::new(ErrorKind::Refused, format!("cannot ship {root} to {destination}: {cause}")));
        if root.contains(destination) || destination.contains(root) {
            return refuse("one lies inside the other; choose a separate destination");
        }
        if self.layout() == Layout::Timeline && TIMELINE_ROOTS.contains(&split(&root.to_string()).1) {
            return refuse("--yts-logs takes the directory that holds active and done; name its parent");
        }
        match root {
            Location::Local(path) => Ok(self.source_in(local::LocalSource::new(path, self.layout()))),
            Location::Hdfs { authority, path } => {
                let hdfs = access.hdfs_client(root, |config, who| hadoop::Hdfs::new(authority, config, who))?;
                Ok(self.source_in(hdfs::HdfsSource::new(hdfs, root, path, self.layout())))
            }
            Location::S3 { .. } => Ok(Arc::new(s3::S3Source { storage: access.storage(root)?, layout: self.layout() })),
        }
    }

    fn source_in(&self, tree: impl Tree + 'static) -> Arc<dyn Source> {
        if self.layout() == Layout::Aggregated { Arc::new(AggregatedSource::new(tree)) } else { Arc::new(tree) }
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

#[async_trait]
pub(crate) trait Source: Send + Sync {
    /// Fails with `NotFound` while the source does not exist.
    async fn list(&self, scan: Scan) -> Result<Listing, Error>;

    /// Opens the very file that was listed, or fails with `NotFound` or `Conflict`.
    async fn open(&self, entry: &Entry) -> Result<Box<dyn SourceFile>, Error>;

    /// Tells the source that all of `entry` is archived.
    fn is_archived(&self, _entry: &Entry) {}

    /// Takes back [`Self::is_archived`], so that the next listing has the file at `path` if it exists.
    fn list_again(&self, _path: &str) {}

    /// Tells the source that shipping is switched off. It opens no more files until the next listing.
    fn pause(&self) {}
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scan {
    /// May reuse an earlier listing of a directory whose application has ended.
    Quick,
    Full,
}

#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub entries: Vec<Entry>,
    /// Paths that could not be listed. They do not hold up the others.
    pub problems: Vec<(String, Error)>,
    /// Paths of files that are not shipped until their writer has finished and renamed them.
    pub unfinished: Vec<String>,
    /// The source has files, though `entries` leaves out those that it knows to be archived.
    pub omits_archived: bool,
    /// The files that the source holds open. No other file can get one of their ids.
    pub held: HashSet<FileId>,
    /// The files that it would hold but for the limit on open files. Some may be gone already.
    pub unheld: Vec<Entry>,
    /// What an operator should know about the listing itself.
    pub notices: Vec<String>,
}

impl Listing {
    pub fn is_of_an_empty_source(&self) -> bool {
        self.entries.is_empty()
            && self.problems.is_empty()
            && self.unfinished.is_empty()
            && self.unheld.is_empty()
            && !self.omits_archived
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    /// Below the source's root.
    pub path: String,
    pub stamp: Stamp,
    pub standing: Standing,
}

/// Why an entry is in a listing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    /// The user asked for it.
    Wanted,
    /// The user asked for it, and a writer may have reopened it, which a listing of HDFS does not show.
    Reopened,
    /// It is named as a rotation of a wanted file.
    Rotated,
    /// It was deleted or moved away, but the source still holds it open.
    Departed,
}

/// Changes whenever a file does, unless a writer holds it open on HDFS.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Stamp {
    pub id: FileId,
    pub changed_ns: i64,
    pub len: u64,
}

impl Stamp {
    pub fn changed(self) -> SystemTime {
        UNIX_EPOCH + Duration::from_nanos(self.changed_ns.max(0).cast_unsigned())
    }
}

/// An inode number: kept across a rename. HDFS never reuses one, but local file systems do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct FileId(pub u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writer {
    /// The file is open, and can grow without its listing changing.
    Present,
    /// The file is closed.
    Gone,
    /// A local file: it may change at any time and at any offset, but its listing shows that.
    Unknown,
}

#[async_trait]
pub(crate) trait ReadAt: Send + Sync {
    /// All of `range`, or an error.
    async fn read(&self, range: Range<u64>) -> Result<Bytes, Error>;
}

pub(crate) trait SourceFile: ReadAt {
    /// As of its opening, with the true length.
    fn stamp(&self) -> Stamp;

    fn writer(&self) -> Writer;
}

pub(crate) fn changed_meanwhile(file: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Conflict, format!("{file} was cut short or replaced while it was being read"))
}

/// A link could lead a privileged shipper to any file of the machine.
fn is_a_link(file: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Refused, format!("{file} is a symbolic link, which howdah does not follow; ship its target"))
}

fn path_in(dir: &str, name: &str) -> String {
    if dir.is_empty() { name.to_owned() } else { format!("{dir}/{name}") }
}

#[cfg(any(test, feature = "fuzzing"))]
#[async_trait]
impl ReadAt for Bytes {
    async fn read(&self, range: Range<u64>) -> Result<Bytes, Error> {
        let part = self.get(range.start as usize..range.end as usize);
        part.map(Bytes::copy_from_slice).ok_or_else(|| changed_meanwhile("the test's bytes"))
    }
}

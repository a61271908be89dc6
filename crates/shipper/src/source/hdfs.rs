//! A directory of HDFS as a source.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use archive::{Error, Location};
use async_trait::async_trait;
use bytes::Bytes;
use hadoop::{Hdfs, HdfsFile};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::listing::{DirectoryListing, Listing, Scan, Source, Tree, symlink_refused};
use crate::file::{Entry, EntryKind, FileId, FileStat, ReadAt, SourceFile, WriteState, changed_while_read};
use crate::layout::Layout;
use crate::paths::path_in;

const FULL_SCAN_INTERVAL: Duration = Duration::from_mins(10);

pub(crate) struct HdfsSource {
    hdfs: Hdfs,
    location: Location,
    root: String,
    layout: Layout,
    ended: Mutex<EndedDirectories>,
}

/// A cache of the listings of applications that have ended. Listing thousands of those directories every few seconds
/// would load the NameNode for nothing.
struct EndedDirectories {
    by_directory: HashMap<DirectoryState, Vec<Entry>>,
    cleared_at: Instant,
}

/// A directory's path and its status, which changes whenever a name in it does.
type DirectoryState = (String, FileStat);

struct Walk<'a> {
    source: &'a HdfsSource,
    cached: &'a mut HashMap<DirectoryState, Vec<Entry>>,
    still_ended: HashMap<DirectoryState, Vec<Entry>>,
    listing: Listing,
}

impl HdfsSource {
    pub fn new(hdfs: Hdfs, location: &Location, root: &str, layout: Layout) -> Self {
        let ended = Mutex::new(EndedDirectories { by_directory: HashMap::new(), cleared_at: Instant::now() });
        Self { hdfs, location: location.clone(), root: root.to_owned(), layout, ended }
    }

    fn absolute(&self, path: &str) -> String {
        format!("/{}", path_in(&self.root, path))
    }

    async fn contents(&self, dir: &str) -> Result<DirectoryListing, hadoop::Error> {
        let mut contents = DirectoryListing::default();
        for child in self.hdfs.list(&self.absolute(dir)).await? {
            let path = path_in(dir, &child.name);
            let changed_ns = child.modified_ms.cast_signed().saturating_mul(1_000_000);
            let stat = FileStat { id: FileId(child.id), changed_ns, len: child.listed_len };
            match child.kind {
                _ if !self.layout.covers(&path) => {}
                hadoop::EntryKind::Link => {
                    contents.files.problems.push((path.clone(), symlink_refused(self.location.join(&path))));
                }
                hadoop::EntryKind::Directory => contents.subdirectories.push((path, stat)),
                hadoop::EntryKind::File => {
                    contents.files.entries.push(Entry { path, stat, kind: EntryKind::Requested });
                }
            }
        }
        Ok(contents)
    }
}

#[async_trait]
impl Tree for HdfsSource {
    async fn list_directory(&self, dir: &str) -> Result<DirectoryListing, Error> {
        self.contents(dir).await.map_err(|cause| Error::hdfs(format_args!("list {}", self.location.join(dir)), &cause))
    }
}

#[async_trait]
impl Source for HdfsSource {
    async fn list(&self, scan: Scan) -> Result<Listing, Error> {
        let mut ended = self.ended.lock().await;
        if scan == Scan::Full || ended.cleared_at.elapsed() > FULL_SCAN_INTERVAL {
            *ended = EndedDirectories { by_directory: HashMap::new(), cleared_at: Instant::now() };
        }
        let cached = &mut ended.by_directory;
        let mut walk = Walk { source: self, cached, still_ended: HashMap::new(), listing: Listing::default() };
        walk.visit("").await.map_err(|cause| Error::hdfs(format_args!("list {}", self.location), &cause))?;
        let Walk { still_ended, listing, .. } = walk;
        ended.by_directory = still_ended;
        Ok(listing)
    }

    async fn open(&self, entry: &Entry) -> Result<Box<dyn SourceFile>, Error> {
        let location = self.location.join(&entry.path);
        let opened = self.hdfs.open_listed(&self.absolute(&entry.path), entry.stat.id.0).await;
        let file = opened.map_err(|cause| unreadable(&location, &cause))?;
        Ok(Box::new(OpenFile { stat: FileStat { len: file.visible_len(), ..entry.stat }, file, location }))
    }
}

impl Walk<'_> {
    /// Lists `dir` and all below it in name order. `active` thus comes before `done`, so an application that moves from
    /// one to the other during the walk is not missed.
    async fn visit(&mut self, dir: &str) -> Result<(), hadoop::Error> {
        let DirectoryListing { files, subdirectories } = self.source.contents(dir).await?;
        self.listing.entries.extend(files.entries);
        self.listing.problems.extend(files.problems);
        for state in subdirectories {
            Box::pin(self.descend(state)).await?;
        }
        Ok(())
    }

    /// Visits a subdirectory, unless its listing is cached. Only an unreachable NameNode ends the whole walk.
    async fn descend(&mut self, state: DirectoryState) -> Result<(), hadoop::Error> {
        if let Some(entries) = self.cached.remove(&state) {
            self.listing.entries.extend_from_slice(&entries);
            self.still_ended.insert(state, entries);
            return Ok(());
        }
        let dir = &state.0;
        let entries_before = self.listing.entries.len();
        let problems_before = self.listing.problems.len();
        match self.visit(dir).await {
            Ok(()) => {}
            Err(cause @ hadoop::Error::Unreachable(_)) => return Err(cause),
            Err(cause) => {
                let location = self.source.location.join(dir);
                let problem = match cause {
                    hadoop::Error::NotFound => changed_while_read(location),
                    _ => unreadable(&location, &cause),
                };
                self.listing.problems.push((dir.clone(), problem));
            }
        }
        let entries = &self.listing.entries[entries_before..];
        if self.listing.problems.len() == problems_before && self.source.layout.has_ended(dir, entries) {
            self.still_ended.insert(state, entries.to_vec());
        }
        Ok(())
    }
}

struct OpenFile {
    file: HdfsFile,
    location: Location,
    stat: FileStat,
}

impl SourceFile for OpenFile {
    fn stat(&self) -> FileStat {
        self.stat
    }

    fn write_state(&self) -> WriteState {
        if self.file.is_being_written() { WriteState::Open } else { WriteState::Closed }
    }
}

#[async_trait]
impl ReadAt for OpenFile {
    async fn read(&self, range: Range<u64>) -> Result<Bytes, Error> {
        if range.end > self.stat.len {
            return Err(changed_while_read(&self.location));
        }
        Ok(self.file.read(range).await.map_err(|cause| unreadable(&self.location, &cause))?.into())
    }
}

fn unreadable(location: &Location, cause: &hadoop::Error) -> Error {
    Error::hdfs(format_args!("read {location}"), cause)
}

//! A directory of HDFS as a source.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use archive::{Error, Location};
use async_trait::async_trait;
use bytes::Bytes;
use hadoop::{EntryKind, Hdfs, HdfsFile};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::aggregated::{Contents, Tree};
use super::{
    Entry, FileId, Listing, ReadAt, Scan, Source, SourceFile, Stamp, Standing, Writer, changed_meanwhile, is_a_link,
    path_in,
};
use crate::layout::Layout;

const FULL_SCAN_INTERVAL: Duration = Duration::from_mins(10);

pub(super) struct HdfsSource {
    hdfs: Hdfs,
    location: Location,
    root: String,
    layout: Layout,
    ended: Mutex<Ended>,
}

/// The directories of ended applications. Listing thousands of them every few seconds would load
/// the NameNode for nothing.
struct Ended {
    by_directory: HashMap<DirectoryState, Vec<Entry>>,
    since: Instant,
}

/// A directory's path and its stamp, which changes with the names in it.
type DirectoryState = (String, Stamp);

struct Walk<'a> {
    source: &'a HdfsSource,
    known: &'a mut HashMap<DirectoryState, Vec<Entry>>,
    still_ended: HashMap<DirectoryState, Vec<Entry>>,
    listing: Listing,
}

impl HdfsSource {
    pub fn new(hdfs: Hdfs, location: &Location, root: &str, layout: Layout) -> Self {
        let ended = Mutex::new(Ended { by_directory: HashMap::new(), since: Instant::now() });
        Self { hdfs, location: location.clone(), root: root.to_owned(), layout, ended }
    }

    fn absolute(&self, path: &str) -> String {
        format!("/{}", path_in(&self.root, path))
    }

    async fn contents(&self, dir: &str) -> Result<Contents, hadoop::Error> {
        let mut contents = Contents::default();
        for child in self.hdfs.list(&self.absolute(dir)).await? {
            let path = path_in(dir, &child.name);
            let changed_ns = child.modified_ms.cast_signed().saturating_mul(1_000_000);
            let stamp = Stamp { id: FileId(child.id), changed_ns, len: child.listed_len };
            match child.kind {
                _ if !self.layout.covers(&path) => {}
                EntryKind::Link => contents.files.problems.push((path.clone(), is_a_link(self.location.join(&path)))),
                EntryKind::Directory => contents.subdirectories.push((path, stamp)),
                EntryKind::File => contents.files.entries.push(Entry { path, stamp, standing: Standing::Wanted }),
            }
        }
        Ok(contents)
    }
}

#[async_trait]
impl Tree for HdfsSource {
    async fn list_directory(&self, dir: &str) -> Result<Contents, Error> {
        self.contents(dir).await.map_err(|cause| Error::hdfs(format_args!("list {}", self.location.join(dir)), &cause))
    }
}

#[async_trait]
impl Source for HdfsSource {
    async fn list(&self, scan: Scan) -> Result<Listing, Error> {
        let mut ended = self.ended.lock().await;
        if scan == Scan::Full || ended.since.elapsed() > FULL_SCAN_INTERVAL {
            *ended = Ended { by_directory: HashMap::new(), since: Instant::now() };
        }
        let known = &mut ended.by_directory;
        let mut walk = Walk { source: self, known, still_ended: HashMap::new(), listing: Listing::default() };
        walk.visit("").await.map_err(|cause| Error::hdfs(format_args!("list {}", self.location), &cause))?;
        let Walk { still_ended, listing, .. } = walk;
        ended.by_directory = still_ended;
        Ok(listing)
    }

    async fn open(&self, entry: &Entry) -> Result<Box<dyn SourceFile>, Error> {
        let location = self.location.join(&entry.path);
        let opened = self.hdfs.open_listed(&self.absolute(&entry.path), entry.stamp.id.0).await;
        let file = opened.map_err(|cause| unreadable(&location, &cause))?;
        Ok(Box::new(OpenFile { stamp: Stamp { len: file.visible_len(), ..entry.stamp }, file, location }))
    }
}

impl Walk<'_> {
    /// Goes in name order, so `active` comes before `done` and a moving application is not missed.
    async fn visit(&mut self, dir: &str) -> Result<(), hadoop::Error> {
        let Contents { files, subdirectories } = self.source.contents(dir).await?;
        self.listing.entries.extend(files.entries);
        self.listing.problems.extend(files.problems);
        for state in subdirectories {
            Box::pin(self.descend(state)).await?;
        }
        Ok(())
    }

    async fn descend(&mut self, state: DirectoryState) -> Result<(), hadoop::Error> {
        if let Some(entries) = self.known.remove(&state) {
            self.listing.entries.extend_from_slice(&entries);
            self.still_ended.insert(state, entries);
            return Ok(());
        }
        let dir = &state.0;
        let (entries_before, problems_before) = (self.listing.entries.len(), self.listing.problems.len());
        match self.visit(dir).await {
            Ok(()) => {}
            Err(cause @ hadoop::Error::Unreachable(_)) => return Err(cause),
            Err(cause) => {
                let location = self.source.location.join(dir);
                let problem = match cause {
                    hadoop::Error::NotFound => changed_meanwhile(location),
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
    stamp: Stamp,
}

impl SourceFile for OpenFile {
    fn stamp(&self) -> Stamp {
        self.stamp
    }

    fn writer(&self) -> Writer {
        if self.file.is_being_written() { Writer::Present } else { Writer::Gone }
    }
}

#[async_trait]
impl ReadAt for OpenFile {
    async fn read(&self, range: Range<u64>) -> Result<Bytes, Error> {
        if range.end > self.stamp.len {
            return Err(changed_meanwhile(&self.location));
        }
        Ok(self.file.read(range).await.map_err(|cause| unreadable(&self.location, &cause))?.into())
    }
}

fn unreadable(location: &Location, cause: &hadoop::Error) -> Error {
    Error::hdfs(format_args!("read {location}"), cause)
}

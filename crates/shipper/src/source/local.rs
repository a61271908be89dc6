//! A local directory as a source.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use archive::disk::blocking;
use archive::{Error, ErrorKind};
use async_trait::async_trait;
use bytes::Bytes;
use rustix::fs::{Mode, OFlags};

use super::listing::{DirectoryListing, Listing, Scan, Source, Tree, symlink_refused};
use crate::file::{Entry, EntryKind, FileId, FileStat, ReadAt, SourceFile, WriteState, changed_while_read};
use crate::layout::Layout;
use crate::paths::path_in;

pub(crate) struct LocalSource {
    root: Arc<Path>,
    layout: Layout,
}

impl LocalSource {
    pub fn new(root: &Path, layout: Layout) -> Self {
        Self { root: root.into(), layout }
    }
}

#[async_trait]
impl Source for LocalSource {
    async fn list(&self, _: Scan) -> Result<Listing, Error> {
        let root = self.root.clone();
        let layout = self.layout;
        let walked = blocking(move || {
            let mut listing = Listing::default();
            walk(&root, "", layout, &mut listing)?;
            Ok(listing)
        });
        walked.await.map_err(|cause| Error::io(format_args!("list {}", self.root.display()), &cause))
    }

    async fn open(&self, entry: &Entry) -> Result<Box<dyn SourceFile>, Error> {
        let path = self.root.join(&entry.path);
        let id = entry.stat.id;
        let opened = blocking({
            let path = path.clone();
            move || LocalFile::new(Arc::new(open_listed(&path, id)?), path, stat_by_ctime)
        });
        Ok(Box::new(opened.await.map_err(|cause| unreadable(&path, &cause))?))
    }
}

#[async_trait]
impl Tree for LocalSource {
    async fn list_directory(&self, dir: &str) -> Result<DirectoryListing, Error> {
        let root = self.root.clone();
        let layout = self.layout;
        let owned_dir = dir.to_owned();
        let listed = blocking(move || contents(&root, &owned_dir, layout)).await;
        listed.map_err(|cause| Error::io(format_args!("list {}", self.root.join(dir).display()), &cause))
    }
}

fn walk(root: &Path, dir: &str, layout: Layout, listing: &mut Listing) -> io::Result<()> {
    let DirectoryListing { files, subdirectories } = contents(root, dir, layout)?;
    listing.entries.extend(files.entries);
    listing.problems.extend(files.problems);
    for (subdirectory, _) in subdirectories {
        if let Err(cause) = walk(root, &subdirectory, layout, listing) {
            listing.problems.push(problem(root, subdirectory, &cause));
        }
    }
    Ok(())
}

fn contents(root: &Path, dir: &str, layout: Layout) -> io::Result<DirectoryListing> {
    let mut contents = DirectoryListing::default();
    for name in names_in(&root.join(dir), dir, &mut contents.files)? {
        let path = path_in(dir, &name);
        if !layout.covers(&path) {
            continue;
        }
        let child = root.join(&path);
        match child.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => contents.subdirectories.push((path, stat_by_ctime(&metadata))),
            Ok(metadata) if metadata.is_file() => {
                contents.files.entries.push(Entry { path, stat: stat_by_ctime(&metadata), kind: EntryKind::Requested });
            }
            Ok(metadata) if metadata.is_symlink() => {
                contents.files.problems.push((path, symlink_refused(child.display())));
            }
            Ok(_) => {}
            Err(cause) => contents.files.problems.push(problem(root, path, &cause)),
        }
    }
    Ok(contents)
}

fn problem(root: &Path, path: String, cause: &io::Error) -> (String, Error) {
    let child = root.join(&path);
    // A file that is gone was renamed after its directory was read, so the listing may lack it under both names.
    let is_renamed = cause.kind() == io::ErrorKind::NotFound;
    (path, if is_renamed { changed_while_read(child.display()) } else { unreadable(&child, cause) })
}

/// Returns the sorted names in the directory at `path`, which the listing calls `dir`.
///
/// Callers read all names before any length, so a length is never older than a name beside it. Rolling logs depend on
/// that: once part N+1 is seen, the length of part N is final.
pub(super) fn names_in(path: &Path, dir: &str, listing: &mut Listing) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in path.read_dir()? {
        match entry?.file_name().into_string() {
            Ok(name) => names.push(name),
            Err(name) => {
                let message = format!("the name of {} is not UTF-8; rename it", path.join(&name).display());
                listing.problems.push((path_in(dir, &name.to_string_lossy()), Error::new(ErrorKind::Refused, message)));
            }
        }
    }
    names.sort_unstable();
    Ok(names)
}

/// Opens `path` if it still is the file that was listed, and not a link or a pipe put in its place.
pub(super) fn open_listed(path: &Path, id: FileId) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let metadata = file.metadata()?;
    if metadata.is_file() && file_id(&metadata) == id { Ok(file) } else { Err(io::ErrorKind::NotFound.into()) }
}

pub(super) fn file_id(metadata: &Metadata) -> FileId {
    FileId(metadata.ino() ^ metadata.dev().rotate_left(40))
}

/// Describes a file by its inode's change time, which no writer can set back.
fn stat_by_ctime(metadata: &Metadata) -> FileStat {
    let changed_ns = metadata.ctime().saturating_mul(1_000_000_000).saturating_add(metadata.ctime_nsec());
    FileStat { id: file_id(metadata), changed_ns, len: metadata.len() }
}

pub(super) fn unreadable(path: &Path, cause: &io::Error) -> Error {
    Error::io(format_args!("read {}", path.display()), cause)
}

pub(super) struct LocalFile {
    file: Arc<File>,
    path: PathBuf,
    stat: FileStat,
}

impl LocalFile {
    pub fn new(file: Arc<File>, path: PathBuf, stat: fn(&Metadata) -> FileStat) -> io::Result<Self> {
        Ok(Self { stat: stat(&file.metadata()?), file, path })
    }
}

impl SourceFile for LocalFile {
    fn stat(&self) -> FileStat {
        self.stat
    }

    fn write_state(&self) -> WriteState {
        WriteState::Unknown
    }
}

#[async_trait]
impl ReadAt for LocalFile {
    async fn read(&self, range: Range<u64>) -> Result<Bytes, Error> {
        let file = self.file.clone();
        let mut bytes = vec![0; (range.end - range.start) as usize];
        match blocking(move || file.read_exact_at(&mut bytes, range.start).map(|()| bytes)).await {
            Ok(bytes) => Ok(bytes.into()),
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Err(changed_while_read(self.path.display())),
            Err(cause) => Err(unreadable(&self.path, &cause)),
        }
    }
}

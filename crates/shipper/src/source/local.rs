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

use super::{
    Entry, FileId, Listing, ReadAt, Scan, Source, SourceFile, Stamp, Standing, Writer, changed_meanwhile, is_a_link,
    path_in,
};
use crate::layout::Layout;

pub(super) struct LocalSource {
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
        let (root, layout) = (self.root.clone(), self.layout);
        let walked = blocking(move || {
            let mut listing = Listing::default();
            walk(&root, "", layout, &mut listing)?;
            Ok(listing)
        });
        walked.await.map_err(|cause| Error::io(format_args!("list {}", self.root.display()), &cause))
    }

    async fn open(&self, entry: &Entry) -> Result<Box<dyn SourceFile>, Error> {
        let (path, id) = (self.root.join(&entry.path), entry.stamp.id);
        let opened = blocking({
            let path = path.clone();
            move || LocalFile::new(Arc::new(open_listed(&path, id)?), path, stamp)
        });
        Ok(Box::new(opened.await.map_err(|cause| unreadable(&path, &cause))?))
    }
}

fn walk(path: &Path, dir: &str, layout: Layout, listing: &mut Listing) -> io::Result<()> {
    for name in names_in(path, dir, listing)? {
        let (child, relative) = (path.join(&name), path_in(dir, &name));
        if !layout.covers(&relative) {
            continue;
        }
        let visited = child.symlink_metadata().and_then(|metadata| {
            if metadata.is_dir() {
                walk(&child, &relative, layout, listing)?;
            } else if metadata.is_file() {
                listing.entries.push(Entry {
                    path: relative.clone(),
                    stamp: stamp(&metadata),
                    standing: Standing::Wanted,
                });
            } else if metadata.is_symlink() {
                listing.problems.push((relative.clone(), is_a_link(child.display())));
            }
            Ok(())
        });
        match visited {
            // Renamed since its directory was read, so the listing may lack it under both names.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                listing.problems.push((relative, changed_meanwhile(child.display())));
            }
            Err(cause) => listing.problems.push((relative, unreadable(&child, &cause))),
            Ok(()) => {}
        }
    }
    Ok(())
}

/// All names are read before any length, so a length is never older than a name beside it. Rolling
/// logs depend on that: once part N+1 is seen, the length of part N is final.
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

/// By the inode's change time, which no writer can set back.
fn stamp(metadata: &Metadata) -> Stamp {
    let changed_ns = metadata.ctime().saturating_mul(1_000_000_000).saturating_add(metadata.ctime_nsec());
    Stamp { id: file_id(metadata), changed_ns, len: metadata.len() }
}

pub(super) fn unreadable(path: &Path, cause: &io::Error) -> Error {
    Error::io(format_args!("read {}", path.display()), cause)
}

pub(super) struct LocalFile {
    file: Arc<File>,
    path: PathBuf,
    stamp: Stamp,
}

impl LocalFile {
    pub fn new(file: Arc<File>, path: PathBuf, stamp: fn(&Metadata) -> Stamp) -> io::Result<Self> {
        Ok(Self { stamp: stamp(&file.metadata()?), file, path })
    }
}

impl SourceFile for LocalFile {
    fn stamp(&self) -> Stamp {
        self.stamp
    }

    fn writer(&self) -> Writer {
        Writer::Unknown
    }
}

#[async_trait]
impl ReadAt for LocalFile {
    async fn read(&self, range: Range<u64>) -> Result<Bytes, Error> {
        let file = self.file.clone();
        let mut bytes = vec![0; (range.end - range.start) as usize];
        match blocking(move || file.read_exact_at(&mut bytes, range.start).map(|()| bytes)).await {
            Ok(bytes) => Ok(bytes.into()),
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Err(changed_meanwhile(self.path.display())),
            Err(cause) => Err(unreadable(&self.path, &cause)),
        }
    }
}

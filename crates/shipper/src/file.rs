//! A file of a source: how a listing describes it, and how it is read.

use std::fmt;
use std::ops::Range;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use archive::{Error, ErrorKind, Object, Storage};
use async_trait::async_trait;
use bytes::Bytes;

/// A file in a listing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    /// Relative to the source's root.
    pub path: String,
    pub stat: FileStat,
    pub kind: EntryKind,
}

/// Why a file is in a listing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum EntryKind {
    /// The user named its directory, or a pattern that matches it.
    Requested,
    /// It is requested, and a writer may have opened it again, which a listing of HDFS does not show.
    Reopened,
    /// Its name is that of a requested file with a rotation's ending, such as `.1`.
    Rotated,
    /// It was deleted or moved away, but the source still holds it open.
    Unlinked,
}

/// A file's identity, time and length. They change whenever the file does, except while it is open in HDFS.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct FileStat {
    pub id: FileId,
    /// In nanoseconds since 1970.
    pub changed_ns: i64,
    pub len: u64,
}

impl FileStat {
    pub fn changed(self) -> SystemTime {
        UNIX_EPOCH + Duration::from_nanos(self.changed_ns.max(0).cast_unsigned())
    }
}

/// An inode number, which a file keeps when it is renamed. HDFS never reuses one, but local file systems do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct FileId(pub u64);

/// Whether a program has a file open for writing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WriteState {
    /// The file can grow without its listing changing.
    Open,
    Closed,
    /// The file is local. It may change at any time and at any offset, but its listing then changes too.
    Unknown,
}

#[async_trait]
pub(crate) trait ReadAt: Send + Sync {
    /// Returns exactly the bytes of `range`, or fails.
    async fn read(&self, range: Range<u64>) -> Result<Bytes, Error>;
}

/// A file that has been opened for reading.
pub(crate) trait SourceFile: ReadAt {
    /// The file as it was when it was opened. Unlike a listing, this has the true length of an open file in HDFS.
    fn stat(&self) -> FileStat;

    fn write_state(&self) -> WriteState;
}

/// Reads one version of a stored object, and fails with a conflict once the object has another.
pub(crate) struct ObjectReader<'a> {
    pub storage: &'a dyn Storage,
    pub object: &'a Object,
}

#[async_trait]
impl ReadAt for ObjectReader<'_> {
    async fn read(&self, range: Range<u64>) -> Result<Bytes, Error> {
        let len = range.end - range.start;
        let (found, bytes) = self.storage.read(&self.object.key, range).await?;
        if found.version != self.object.version || bytes.len() as u64 != len {
            let message = format!("{} changed while it was being read", self.storage.location().join(&found.key));
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        Ok(bytes)
    }
}

#[cfg(any(test, feature = "fuzzing"))]
#[async_trait]
impl ReadAt for Bytes {
    async fn read(&self, range: Range<u64>) -> Result<Bytes, Error> {
        let part = self.get(range.start as usize..range.end as usize);
        part.map(Bytes::copy_from_slice).ok_or_else(|| changed_while_read("the test's bytes"))
    }
}

/// The error for a file that is not what its listing said. It is a conflict, so the next cycle tries again.
pub(crate) fn changed_while_read(file: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Conflict, format!("{file} was cut short or replaced while it was being read"))
}

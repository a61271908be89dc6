//! The contract that every kind of archive keeps.

mod hdfs;
mod local;

use std::ops::Range;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;

use crate::{Error, ErrorKind, Location};
pub(crate) use hdfs::HdfsStorage;
pub(crate) use local::LocalStorage;

/// How much of a body is in memory at once: S3's smallest part.
pub(crate) const CHUNK_LEN: u64 = 5 * 1024 * 1024;

/// Counts as a write in progress, so no listing shows it.
pub(crate) const PROBE_KEY: &str = ".howdah-writing-probe";

/// Objects under a root, named by keys such as `a/b/c`.
///
/// A write that returns `Ok` survives a power cut. A new or replaced object appears whole or not at
/// all. In HDFS a failed append may leave a leading part of its body behind, and never anything else.
#[async_trait]
pub trait Storage: Send + Sync {
    /// The root.
    fn location(&self) -> &Location;

    /// Every object below `dir` whose key sorts after `after`, in key order. Either may be empty.
    async fn list(&self, dir: &str, after: &str) -> Result<Vec<Object>, Error>;

    /// As [`Self::list`] of the root, but a directory below it that may not be read is left out, and its error returned.
    async fn list_readable(&self) -> Result<(Vec<Object>, Vec<Error>), Error> {
        Ok((self.list("", "").await?, Vec::new()))
    }

    /// The names of the directories at the root, in order.
    async fn folders(&self) -> Result<Vec<String>, Error> {
        self.folders_in("").await
    }

    /// The names of the directories in `dir`, in order. `dir` may be empty, and need not exist.
    async fn folders_in(&self, dir: &str) -> Result<Vec<String>, Error>;

    /// The object as it is now, if there is one.
    async fn head(&self, key: &str) -> Result<Option<Object>, Error>;

    /// The bytes of `range`, cut at the object's end, and the object that they came from.
    async fn read(&self, key: &str, range: Range<u64>) -> Result<(Object, Bytes), Error>;

    /// Stores the bytes of `write.base` followed by those of `body`.
    async fn write(&self, write: Write<'_>, body: &mut dyn Body) -> Result<Object, Error>;

    /// Removes an object, if there is one.
    async fn delete(&self, key: &str) -> Result<(), Error>;

    /// Removes a directory if it is empty, and otherwise does nothing. S3 has no directories.
    async fn remove_empty_folder(&self, _dir: &str) -> Result<(), Error> {
        Ok(())
    }

    /// Discards what howdah's own interrupted writes left behind, and nothing of any other program.
    ///
    /// On S3 that is every abandoned multipart upload below the root that the data directory has a record of.
    async fn discard(&self, unfinished: Unfinished<'_>) -> Result<(), Error>;

    /// Fails if objects cannot be written. On S3 it also fails unless the store proves to honour conditional writes.
    ///
    /// It leaves nothing behind, except one small object on S3 if the role may not delete.
    async fn check_writable(&self) -> Result<(), Error> {
        // Rights are checked before conditions, and no object has this version.
        let impossible = Version(format!("\"{:032}\"", 0));
        match self.put(PROBE_KEY, Expect::Version(&impossible), Bytes::new()).await {
            Err(error) if error.kind != ErrorKind::Conflict => return Err(error),
            // Some stores ignore the condition where there is no object.
            Ok(_) => drop(self.delete(PROBE_KEY).await),
            Err(_) => {}
        }
        Ok(())
    }

    /// The shortest [`Write::base`] that a body can follow. Below it, send the whole content.
    fn min_base_len(&self) -> u64 {
        0
    }

    /// Whether every rewrite may be kept, and paid for, in full. That is assumed while it is not known.
    ///
    /// The storage remembers the answer for a while and logs the warnings, so this can be called in every cycle.
    async fn keeps_versions(&self) -> bool {
        false
    }

    /// Whether nothing below it guards against flipped bits, as S3 and HDFS do.
    fn is_on_plain_disk(&self) -> bool {
        matches!(self.location(), Location::Local(_))
    }

    /// All of a small object, if there is one.
    async fn get(&self, key: &str) -> Result<Option<(Object, Bytes)>, Error> {
        match self.read(key, 0..u64::MAX).await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            read => read.map(Some),
        }
    }

    /// Stores a small object from memory.
    async fn put(&self, key: &str, expect: Expect<'_>, mut bytes: Bytes) -> Result<Object, Error> {
        self.write(Write { key, expect, base: None }, &mut bytes).await
    }
}

/// A stored object at one moment.
#[derive(Debug, Clone)]
pub struct Object {
    /// Its name below the root.
    pub key: String,
    /// Its length in bytes.
    pub len: u64,
    /// Changes whenever the content does.
    pub version: Version,
    /// When it was last written.
    pub modified: SystemTime,
}

/// An opaque mark of an object's content, such as an ETag.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Version(pub String);

/// A conditional write. It fails with a conflict if `expect` or `base` is out of date.
#[derive(Debug, Clone, Copy)]
pub struct Write<'a> {
    /// Where to write.
    pub key: &'a str,
    /// What must be there now.
    pub expect: Expect<'a>,
    /// An object whose bytes come first, without travelling. Often the one at `key` itself.
    pub base: Option<&'a Object>,
}

/// What a [`Write`] must find at its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expect<'a> {
    /// No object.
    Absent,
    /// This very content.
    Version(&'a Version),
    /// Whatever is there.
    Anything,
}

/// Which interrupted writes to [`Storage::discard`].
#[derive(Debug, Clone, Copy)]
pub enum Unfinished<'a> {
    /// All that were aimed at this key.
    Of(&'a str),
    /// All that began longer ago than this.
    OlderThan(Duration),
}

/// The new bytes of a write, fetched as the storage needs them.
#[async_trait]
pub trait Body: Send {
    /// How many bytes are still to come.
    fn remaining(&self) -> u64;

    /// The next `len` bytes, which must not be more than remain. An error ends the write.
    async fn next(&mut self, len: u64) -> Result<Bytes, Error>;
}

impl dyn Body + '_ {
    /// The next piece of at most `max` bytes, until there is none.
    pub(crate) async fn chunk(&mut self, max: u64) -> Result<Option<Bytes>, Error> {
        match self.remaining().min(max) {
            0 => Ok(None),
            len => self.next(len).await.map(Some),
        }
    }
}

#[async_trait]
impl Body for Bytes {
    fn remaining(&self) -> u64 {
        self.len() as u64
    }

    async fn next(&mut self, len: u64) -> Result<Bytes, Error> {
        Ok(self.split_to(len as usize))
    }
}

impl Object {
    /// When it was last written, in Unix milliseconds.
    pub fn modified_ms(&self) -> i64 {
        self.modified.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |time| time.as_millis() as i64)
    }
}

impl Write<'_> {
    fn is_append(&self) -> bool {
        self.base.is_some_and(|base| base.key == self.key)
    }
}

impl Unfinished<'_> {
    /// Where the temporary files in question lie.
    fn dir(&self) -> &str {
        match self {
            Self::Of(key) => key.rsplit_once('/').map_or("", |(dir, _)| dir),
            Self::OlderThan(_) => "",
        }
    }

    fn covers_file(&self, file: &Object) -> bool {
        is_temporary(&file.key)
            && match self {
                Self::Of(key) => file_name(&file.key).starts_with(&temporary_prefix(key)),
                Self::OlderThan(age) => file.modified.elapsed().is_ok_and(|elapsed| elapsed > *age),
            }
    }
}

const TEMPORARY_PREFIX: &str = ".howdah-writing-";

/// Whether a key or path is that of a write in progress on a file system, or of a probe object on S3.
pub fn is_temporary(key: &str) -> bool {
    file_name(key).starts_with(TEMPORARY_PREFIX)
}

/// Starts with a dot, which Spark's History Server and Delta readers pass over.
fn temporary_prefix(key: &str) -> String {
    format!("{TEMPORARY_PREFIX}{:016x}-", crc_fast::crc64_nvme(key.as_bytes()))
}

fn file_name(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or(key)
}

fn key_in(dir: &str, name: &str) -> String {
    if dir.is_empty() { name.to_owned() } else { format!("{dir}/{name}") }
}

/// What is below a directory of a file system.
#[derive(Default)]
struct Walk {
    objects: Vec<Object>,
    /// For each directory that may not be read.
    closed: Vec<Error>,
}

impl Walk {
    fn whole(self) -> Result<Vec<Object>, Error> {
        self.closed.into_iter().next().map_or(Ok(self.objects), Err)
    }
}

/// Puts a listing in the form that [`Storage::list`] promises.
pub(crate) fn finished_in_order(mut objects: Vec<Object>) -> Vec<Object> {
    objects.retain(|object| !is_temporary(&object.key));
    objects.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    objects
}

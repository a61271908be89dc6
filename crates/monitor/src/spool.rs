//! A queue on disk for the samples that no collector has taken yet.
//!
//! Each file holds the series of one request, and the files are numbered from the oldest to the newest:
//!
//! ```text
//! "HOWDAHSP" | u32 format version | a zstd frame with a checksum, of postcard's (format version, series)
//! ```

use std::io::{self, Write};
use std::marker::PhantomData;
use std::ops::Range;
use std::path::{Path, PathBuf};

use archive::disk::{self, Existing};
use chrono::{DateTime, Utc};

use crate::collector::Sendable;

const MAGIC: &[u8; 8] = b"HOWDAHSP";
const FORMAT_VERSION: u32 = 1;
const EXTENSION: &str = "spool";
/// The size of a file is rounded up to this, since a file system allocates whole blocks.
const BLOCK_LEN: u64 = 4096;

/// The queue. Its methods block. It keeps no list of its files, so its memory does not grow during an outage.
pub(crate) struct Spool<S> {
    dir: PathBuf,
    max_len: u64,
    /// The numbers of the files. There are no gaps, unless a person removes some files.
    numbers: Range<u64>,
    /// The number of bytes that the files take on disk.
    len: u64,
    /// The time of the oldest sample in the first file, as of the last `peek` or `push`.
    oldest_ms: Option<i64>,
    /// Whether the user has been warned that the spool is full, since it was last empty.
    has_warned: bool,
    series: PhantomData<S>,
}

impl<S: Sendable> Spool<S> {
    /// Opens the spool in `dir`, with the files that an earlier process has left there.
    pub fn open(dir: &Path, max_len: u64) -> io::Result<Self> {
        disk::create_dir(dir)?;
        let mut first = u64::MAX;
        let mut end = 0;
        let mut len = 0;
        for entry in dir.read_dir()? {
            let path = entry?.path();
            if let Some(number) = file_number(&path) {
                first = first.min(number);
                end = end.max(number + 1);
                len += len_on_disk(&path);
            }
        }
        let numbers = first.min(end)..end;
        let mut spool = Self {
            dir: dir.to_owned(),
            max_len,
            numbers,
            len,
            oldest_ms: None,
            has_warned: false,
            series: PhantomData,
        };
        spool.peek()?;
        Ok(spool)
    }

    /// Returns the time of the oldest sample, in Unix milliseconds.
    pub fn oldest_ms(&self) -> Option<i64> {
        self.oldest_ms
    }

    /// Appends a request. If the spool then exceeds its limit, this drops the oldest requests.
    pub fn push(&mut self, series: &[S]) -> io::Result<()> {
        let path = self.path(self.numbers.end);
        disk::publish_bytes(&path, &encode(series)?, Existing::Replace)?;
        self.numbers.end += 1;
        self.len += len_on_disk(&path);
        self.oldest_ms = self.oldest_ms.or(oldest_ms(series));
        while self.len > self.max_len && !self.numbers.is_empty() {
            if !self.has_warned {
                tracing::warn!("{} is full; from now on the oldest samples are dropped", self.dir.display());
                self.has_warned = true;
            }
            self.pop()?;
            self.peek()?;
        }
        Ok(())
    }

    /// Reads the oldest request. On the way it skips missing files, and sets damaged ones aside.
    pub fn peek(&mut self) -> io::Result<Option<Vec<S>>> {
        while !self.numbers.is_empty() {
            let path = self.path(self.numbers.start);
            match std::fs::read(&path).and_then(|bytes| decode(&bytes, &path)) {
                Ok(Some(series)) => {
                    self.oldest_ms = oldest_ms(&series);
                    return Ok(Some(series));
                }
                Ok(None) => self.set_aside(&path)?,
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => return Err(cause),
            }
            self.pop()?;
        }
        self.len = 0;
        self.oldest_ms = None;
        self.has_warned = false;
        Ok(None)
    }

    /// Removes the oldest request.
    pub fn pop(&mut self) -> io::Result<()> {
        let path = self.path(self.numbers.start);
        let len = len_on_disk(&path);
        if let Err(cause) = std::fs::remove_file(path)
            && cause.kind() != io::ErrorKind::NotFound
        {
            return Err(cause);
        }
        self.numbers.start += 1;
        self.len = self.len.saturating_sub(len);
        Ok(())
    }

    /// Moves a damaged file out of the queue, and tells the user which samples are lost.
    fn set_aside(&mut self, path: &Path) -> io::Result<()> {
        let written = DateTime::<Utc>::from(path.metadata()?.modified()?).format("%F %T UTC");
        self.len = self.len.saturating_sub(len_on_disk(path));
        let loss = format!("the samples of one send are lost, from just before {written}");
        disk::set_aside(path, &loss).map_err(io::Error::other)?;
        Ok(())
    }

    fn path(&self, number: u64) -> PathBuf {
        self.dir.join(format!("{number:012}.{EXTENSION}"))
    }
}

/// Returns the time of the oldest point in `series`.
pub(crate) fn oldest_ms(series: &[impl Sendable]) -> Option<i64> {
    series.iter().flat_map(Sendable::times_ms).min()
}

/// Returns the number in the name of a spool file, or `None` for any other file.
fn file_number(path: &Path) -> Option<u64> {
    if path.extension()? != EXTENSION {
        return None;
    }
    path.file_stem()?.to_str()?.parse().ok()
}

fn encode(series: &[impl Sendable]) -> io::Result<Vec<u8>> {
    let header = [&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat();
    let payload = postcard::to_stdvec(&(FORMAT_VERSION, series)).map_err(io::Error::other)?;
    let mut encoder = zstd::Encoder::new(header, 1)?;
    encoder.include_checksum(true)?;
    // zstd allocates less memory when it knows the length in advance.
    encoder.set_pledged_src_size(Some(payload.len() as u64))?;
    encoder.write_all(&payload)?;
    encoder.finish()
}

/// Decodes the file at `path`. Returns `None` if it is damaged, and an error if it is in a newer format.
fn decode<S: Sendable>(bytes: &[u8], path: &Path) -> io::Result<Option<Vec<S>>> {
    let Some((version, frame)) = bytes.get(MAGIC.len()..).and_then(<[u8]>::split_first_chunk) else { return Ok(None) };
    // The version inside the frame decides, because a checksum covers it. The header's may be damaged.
    let payload = zstd::decode_all(frame).ok().and_then(|payload| postcard::from_bytes(&payload).ok());
    match (payload, u32::from_le_bytes(*version)) {
        (Some((FORMAT_VERSION, series)), _) => Ok(Some(series)),
        (_, version) if version > FORMAT_VERSION && bytes.starts_with(MAGIC) => Err(io::Error::other(format!(
            "{} has format {version}, from a newer howdah; upgrade, or remove it",
            path.display()
        ))),
        _ => Ok(None),
    }
}

fn len_on_disk(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len().next_multiple_of(BLOCK_LEN))
}

#[cfg(test)]
mod tests {
    use series::{Metric, Point, Series};

    use super::*;

    type Spool = super::Spool<Series>;

    fn filled(dir: &Path, max_files: u64, times: std::ops::Range<i64>) -> Spool {
        let mut spool = Spool::open(dir, max_files * BLOCK_LEN).unwrap();
        for time_ms in times {
            let points = vec![Point { time_ms, value: 0.5 }];
            spool.push(&[Series { metric: Metric::new("a", "m"), host: "h".into(), points }]).unwrap();
        }
        spool
    }

    fn drained(mut spool: Spool) -> Vec<i64> {
        let next = || oldest_ms(&spool.peek().unwrap()?).inspect(|_| spool.pop().unwrap());
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn the_newest_requests_are_kept_within_the_limit_across_restarts() {
        let dir = tempfile::tempdir().unwrap();
        assert_eq!(filled(dir.path(), 3, 0..5).oldest_ms(), Some(2));
        assert_eq!(drained(filled(dir.path(), 3, 5..6)), [3, 4, 5]);
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    }

    #[test]
    fn a_damaged_or_missing_file_costs_only_itself_and_a_newer_one_is_left() {
        let dir = tempfile::tempdir().unwrap();
        let spool = filled(dir.path(), 9, 0..6);
        let mut bytes = std::fs::read(spool.path(1)).unwrap();
        bytes[30] ^= 1;
        std::fs::write(spool.path(1), &bytes).unwrap();
        std::fs::write(spool.path(2), &bytes[..10]).unwrap();
        std::fs::remove_file(spool.path(3)).unwrap();
        std::fs::write(spool.path(5), [0xa5; 99]).unwrap();
        let newer = spool.path(7);
        assert_eq!(drained(spool), [0, 4]);

        bytes[8] = 2;
        std::fs::write(&newer, bytes).unwrap();
        assert!(
            Spool::open(dir.path(), 0).is_err_and(|error| error.to_string().contains("newer howdah")) && newer.exists()
        );
    }
}

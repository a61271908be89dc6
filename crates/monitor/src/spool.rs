//! Samples that wait on disk for a collector: one compressed file for each request, oldest first.

use std::io;
use std::path::{Path, PathBuf};

use archive::disk::{self, Existing};
use chrono::{DateTime, Utc};
use series::Series;

const MAGIC: &[u8; 8] = b"HOWDAHSP";
const FORMAT_VERSION: u32 = 1;
const EXTENSION: &str = "spool";
const BLOCK_LEN: u64 = 4096;

/// All of it blocks. Its memory does not grow with an outage.
pub(crate) struct Spool {
    dir: PathBuf,
    max_len: u64,
    /// Files are numbered without gaps, unless a person removes some.
    numbers: std::ops::Range<u64>,
    len: u64,
    /// That of the first file, once it is known.
    oldest_ms: Option<i64>,
    has_overflowed: bool,
}

impl Spool {
    /// Takes up what an earlier process has left in `dir`.
    pub fn open(dir: &Path, max_len: u64) -> io::Result<Self> {
        disk::create_dir(dir)?;
        let (mut first, mut end, mut len) = (u64::MAX, 0, 0);
        for entry in dir.read_dir()? {
            let path = entry?.path();
            let is_ours = path.extension().is_some_and(|extension| extension == EXTENSION);
            if let Some(number) =
                path.file_stem().and_then(|stem| stem.to_str()?.parse::<u64>().ok()).filter(|_| is_ours)
            {
                (first, end, len) = (first.min(number), end.max(number + 1), len + len_on_disk(&path));
            }
        }
        let mut spool = Self {
            dir: dir.to_owned(),
            max_len,
            numbers: first.min(end)..end,
            len,
            oldest_ms: None,
            has_overflowed: false,
        };
        spool.first()?;
        Ok(spool)
    }

    /// The time of the oldest sample, in Unix milliseconds.
    pub fn oldest_ms(&self) -> Option<i64> {
        self.oldest_ms
    }

    /// Past its bound it drops the oldest files.
    pub fn push(&mut self, series: &[Series]) -> io::Result<()> {
        let mut encoder = zstd::Encoder::new([&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat(), 1)?;
        let plain = postcard::to_stdvec(&(FORMAT_VERSION, series)).map_err(io::Error::other)?;
        encoder.include_checksum(true)?;
        // Knowing the length, it takes less memory.
        encoder.set_pledged_src_size(Some(plain.len() as u64))?;
        io::Write::write_all(&mut encoder, &plain)?;
        let path = self.path(self.numbers.end);
        disk::publish_bytes(&path, &encoder.finish()?, Existing::Replace)?;
        (self.numbers.end, self.len) = (self.numbers.end + 1, self.len + len_on_disk(&path));
        self.oldest_ms = self.oldest_ms.or(oldest_ms(series));
        while self.len > self.max_len && !self.numbers.is_empty() {
            if !std::mem::replace(&mut self.has_overflowed, true) {
                tracing::warn!("{} is full; from now on the oldest samples are dropped", self.dir.display());
            }
            self.pop()?;
            self.first()?;
        }
        Ok(())
    }

    /// The oldest request. A damaged file is set aside.
    pub fn first(&mut self) -> io::Result<Option<Vec<Series>>> {
        while !self.numbers.is_empty() {
            let path = self.path(self.numbers.start);
            match std::fs::read(&path).and_then(|bytes| decode(&bytes, &path)) {
                Ok(Some(series)) => {
                    self.oldest_ms = oldest_ms(&series);
                    return Ok(Some(series));
                }
                Ok(None) => {
                    let written = DateTime::<Utc>::from(path.metadata()?.modified()?).format("%F %T UTC");
                    self.len = self.len.saturating_sub(len_on_disk(&path));
                    disk::set_aside(&path, &format!("the samples of one send are lost, from just before {written}"))
                        .map_err(io::Error::other)?;
                }
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
                Err(_) => {}
            }
            self.pop()?;
        }
        (self.len, self.oldest_ms, self.has_overflowed) = (0, None, false);
        Ok(None)
    }

    /// Removes the oldest request.
    pub fn pop(&mut self) -> io::Result<()> {
        let path = self.path(self.numbers.start);
        let len = len_on_disk(&path);
        match std::fs::remove_file(path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
            _ => (self.numbers.start, self.len) = (self.numbers.start + 1, self.len.saturating_sub(len)),
        }
        Ok(())
    }

    fn path(&self, number: u64) -> PathBuf {
        self.dir.join(format!("{number:012}.{EXTENSION}"))
    }
}

pub(crate) fn oldest_ms(series: &[Series]) -> Option<i64> {
    series.iter().flat_map(|series| &series.points).map(|point| point.time_ms).min()
}

/// `None` if it is damaged.
fn decode(bytes: &[u8], path: &Path) -> io::Result<Option<Vec<Series>>> {
    let Some((version, frame)) = bytes.get(MAGIC.len()..).and_then(<[u8]>::split_first_chunk) else { return Ok(None) };
    // The version is in the frame too, where a checksum covers it.
    let sound = zstd::decode_all(frame).ok().and_then(|plain| postcard::from_bytes(&plain).ok());
    match (sound, u32::from_le_bytes(*version)) {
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
    use series::{Metric, Point};

    use super::*;

    fn filled(dir: &Path, max_files: u64, times: std::ops::Range<i64>) -> Spool {
        let mut spool = Spool::open(dir, max_files * BLOCK_LEN).unwrap();
        for time_ms in times {
            let points = vec![Point { time_ms, value: 0.5 }];
            spool.push(&[Series { metric: Metric::new("a", "m"), host: "h".into(), points }]).unwrap();
        }
        spool
    }

    fn drained(mut spool: Spool) -> Vec<i64> {
        let next = || oldest_ms(&spool.first().unwrap()?).inspect(|_| spool.pop().unwrap());
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn it_keeps_the_newest_within_its_bound_across_restarts() {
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

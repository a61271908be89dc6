//! The thread that appends to the WAL. This is where a record becomes durable: see [`Log::write_and_sync`].
//!
//! Requests queue up while the thread syncs, and the next sync serves all of them. This is known as group commit.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use archive::disk;
use tokio::sync::{mpsc, oneshot};

use super::format::{self, Record};
use super::mark::Mark;
use super::quota::Quota;
use super::segment::{SealedSegments, SegmentId, remove_segment, segment_path};
use crate::error::Error;

const QUEUE_LEN: usize = 1024;
const BUFFER_LEN: usize = 128 * 1024;

/// Receives the records that have become durable, and the seals between them, in the order of the log.
pub(crate) trait Applier<R>: Send + 'static {
    /// Makes a record visible to queries.
    fn apply(&self, record: R);
    /// Is called once all records of one sync are applied.
    fn end_group(&self);
    /// Says that the records since the last seal are exactly those in `sealed`.
    fn seal(&self, sealed: SealedSegments);
}

/// The handle of the WAL's thread, which ends when this is dropped.
pub(crate) struct Writer<R> {
    commands: mpsc::Sender<Command<R>>,
    dir: PathBuf,
}

type Reply = oneshot::Sender<Result<(), Error>>;

enum Command<R> {
    Append(Append<R>),
    Seal { is_last: bool, reply: Reply },
}

struct Append<R> {
    /// The encoded record. Each request encodes its own, so that the one thread only has to write.
    bytes: Vec<u8>,
    record: R,
    reply: Reply,
}

/// The state of the WAL's thread.
struct Log {
    dir: PathBuf,
    quota: Quota,
    writer_id: u128,
    newest_segment: u64,
    /// The newest segment and its mark, unless the next write has to begin a new one.
    open_segment: Option<(File, Mark)>,
    /// The segments since the last seal that hold acknowledged records.
    unsealed: Vec<PathBuf>,
}

impl<R: Record> Writer<R> {
    /// Starts the thread. It numbers its segments from `last_segment + 1`.
    pub fn start(dir: &Path, last_segment: u64, max_bytes: u64, applier: impl Applier<R>) -> Result<Self, Error> {
        let (commands, queue) = mpsc::channel(QUEUE_LEN);
        let log = Log {
            dir: dir.to_owned(),
            quota: Quota::new(dir, max_bytes),
            writer_id: rand::random(),
            newest_segment: last_segment,
            open_segment: None,
            unsealed: Vec::new(),
        };
        let thread = std::thread::Builder::new().name("wal".to_owned()).spawn(move || log.serve(queue, &applier));
        thread.map_err(|cause| Error::io("start writing", dir, &cause))?;
        Ok(Self { commands, dir: dir.to_owned() })
    }

    /// Returns once the record is synced to disk and applied.
    pub async fn append(&self, record: R) -> Result<(), Error> {
        let bytes = format::encode_record(&record).map_err(|cause| Error::io("write", &self.dir, &cause))?;
        self.send(|reply| Command::Append(Append { bytes, record, reply })).await
    }

    /// Returns once every record that was acknowledged before the call is in a sealed segment.
    pub async fn seal(&self) -> Result<(), Error> {
        self.send(|reply| Command::Seal { is_last: false, reply }).await
    }

    /// Seals the WAL and ends the thread, so that every later append fails.
    pub async fn close(&self) -> Result<(), Error> {
        self.send(|reply| Command::Seal { is_last: true, reply }).await
    }

    async fn send(&self, command: impl FnOnce(Reply) -> Command<R>) -> Result<(), Error> {
        let (reply, outcome) = oneshot::channel();
        // If the thread has ended, `reply` is dropped with the command, and the wait below fails.
        self.commands.send(command(reply)).await.ok();
        outcome.await.map_err(|_| Error::io("write", &self.dir, &io::Error::other("the collector is stopping")))?
    }
}

impl Log {
    fn serve<R>(mut self, mut queue: mpsc::Receiver<Command<R>>, applier: &impl Applier<R>) {
        let mut commands = Vec::new();
        while queue.blocking_recv_many(&mut commands, QUEUE_LEN) > 0 {
            let mut appends = Vec::new();
            let mut seals = Vec::new();
            for command in commands.drain(..) {
                match command {
                    Command::Append(append) => appends.push(append),
                    Command::Seal { is_last, reply } => seals.push((is_last, reply)),
                }
            }
            if !appends.is_empty() {
                self.commit_group(appends, applier);
                applier.end_group();
            }
            let is_closed = seals.iter().any(|(is_last, _)| *is_last);
            for (_, reply) in seals {
                if let Some(sealed) = self.seal() {
                    applier.seal(sealed);
                }
                reply.send(Ok(())).ok();
            }
            if is_closed {
                return;
            }
        }
    }

    /// Makes the records durable, then visible, and only then acknowledges them.
    fn commit_group<R>(&mut self, appends: Vec<Append<R>>, applier: &impl Applier<R>) {
        let len = appends.iter().map(|append| append.bytes.len() as u64).sum();
        let outcome = self.quota.reserve(len).and_then(|()| {
            let written = self.write_and_sync(&appends);
            self.finish_write(written)
        });
        for Append { record, reply, .. } in appends {
            if outcome.is_ok() {
                applier.apply(record);
            }
            reply.send(outcome.clone()).ok();
        }
    }

    /// Appends the records to the open segment and syncs it. **When this returns `Ok`, they are durable.**
    ///
    /// After a failure the segment is closed, because a failed sync leaves the file in an unknown state.
    fn write_and_sync<R>(&mut self, appends: &[Append<R>]) -> io::Result<()> {
        let (mut file, mark) = match self.open_segment.take() {
            Some(open) => open,
            None => self.begin_segment()?,
        };
        let mut buffered = BufWriter::with_capacity(BUFFER_LEN, &mut file);
        appends.iter().try_for_each(|append| buffered.write_all(&append.bytes))?;
        buffered.into_inner()?;
        file.sync_data()?;
        // The mark only helps to detect later damage, so a failure to write it does not fail the records.
        file.stream_position().and_then(|len| mark.set(len)).ok();
        self.open_segment = Some((file, mark));
        Ok(())
    }

    /// After the first write to a segment, lists it as unsealed, or deletes it if that write has failed.
    fn finish_write(&mut self, written: io::Result<()>) -> Result<(), Error> {
        let path = segment_path(&self.dir, self.newest_segment);
        let outcome = written.map_err(|cause| Error::io("write", &path, &cause));
        let was_first_write = self.unsealed.last() != Some(&path);
        if was_first_write && outcome.is_ok() {
            self.unsealed.push(path);
        } else if was_first_write {
            // Nothing in the segment was acknowledged, and a full disk should not fill up with empty segments.
            remove_segment(&path).ok();
        }
        outcome
    }

    fn begin_segment(&mut self) -> io::Result<(File, Mark)> {
        self.newest_segment += 1;
        let path = segment_path(&self.dir, self.newest_segment);
        let mut file = disk::private_file().create_new(true).open(&path)?;
        let mark = Mark::create(&path)?;
        file.write_all(&format::encode_header(self.writer_id))?;
        // Syncing the file would not make its name survive a power cut.
        disk::sync_dir(&self.dir)?;
        Ok((file, mark))
    }

    /// Closes the open segment. Returns `None` if nothing was acknowledged since the last seal.
    fn seal(&mut self) -> Option<SealedSegments> {
        self.open_segment = None;
        let paths = std::mem::take(&mut self.unsealed);
        let id = SegmentId { writer: self.writer_id, number: self.newest_segment };
        (!paths.is_empty()).then_some(SealedSegments { id, paths, is_replayed: false })
    }
}

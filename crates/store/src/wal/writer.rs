//! The thread that appends to the WAL. One sync serves all the requests that wait for it.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use archive::disk;
use tokio::sync::{mpsc, oneshot};

use super::mark::Mark;
use super::room::Room;
use super::{Marker, Record, Sealed, failed, format, remove, segment_path};
use crate::Error;

const QUEUE_LEN: usize = 1024;
const BUFFER_LEN: usize = 128 * 1024;

/// Hears of records once they are durable and of seals, in the order of the log.
pub(crate) trait Applier: Send + 'static {
    fn apply(&self, record: Record);
    /// Follows the records of each sync.
    fn end_commit(&self);
    fn seal(&self, sealed: Sealed);
}

pub(crate) struct Writer {
    commands: mpsc::Sender<Command>,
    dir: PathBuf,
}

type Reply = oneshot::Sender<Result<(), Error>>;

enum Command {
    Append(Append),
    Seal { is_last: bool, reply: Reply },
}

struct Append {
    bytes: Vec<u8>,
    record: Record,
    reply: Reply,
}

struct Log<A> {
    applier: A,
    dir: PathBuf,
    room: Room,
    id: u128,
    /// The number of the newest segment.
    segment: u64,
    file: Option<(File, Mark)>,
    /// The segments since the last seal that hold acknowledged records.
    unsealed: Vec<PathBuf>,
}

impl Writer {
    /// New segments are numbered after `last_segment`.
    pub fn start(dir: &Path, last_segment: u64, max_len: u64, applier: impl Applier) -> Result<Self, Error> {
        let (commands, queue) = mpsc::channel(QUEUE_LEN);
        let log = Log {
            applier,
            dir: dir.to_owned(),
            room: Room::new(dir, max_len),
            id: rand::random(),
            segment: last_segment,
            file: None,
            unsealed: Vec::new(),
        };
        let thread = std::thread::Builder::new().name("wal".to_owned()).spawn(move || log.serve(queue));
        thread.map_err(|cause| failed("start writing", dir, &cause))?;
        Ok(Self { commands, dir: dir.to_owned() })
    }

    /// Returns once the record is synced to disk and applied.
    pub async fn append(&self, record: Record) -> Result<(), Error> {
        let bytes = format::record(&record).map_err(|cause| failed("write", &self.dir, &cause))?;
        self.ask(|reply| Command::Append(Append { bytes, record, reply })).await
    }

    /// Returns once all that was acknowledged before is sealed.
    pub async fn seal(&self) -> Result<(), Error> {
        self.ask(|reply| Command::Seal { is_last: false, reply }).await
    }

    /// Seals, and acknowledges nothing afterwards.
    pub async fn close(&self) -> Result<(), Error> {
        self.ask(|reply| Command::Seal { is_last: true, reply }).await
    }

    async fn ask(&self, command: impl FnOnce(Reply) -> Command) -> Result<(), Error> {
        let (reply, outcome) = oneshot::channel();
        // If the thread is gone, the reply is dropped with the command.
        self.commands.send(command(reply)).await.ok();
        outcome.await.map_err(|_| failed("write", &self.dir, &io::Error::other("the collector is stopping")))?
    }
}

impl<A: Applier> Log<A> {
    fn serve(mut self, mut queue: mpsc::Receiver<Command>) {
        let mut commands = Vec::new();
        while queue.blocking_recv_many(&mut commands, QUEUE_LEN) > 0 {
            let (mut appends, mut seals) = (Vec::new(), Vec::new());
            for command in commands.drain(..) {
                match command {
                    Command::Append(append) => appends.push(append),
                    Command::Seal { is_last, reply } => seals.push((is_last, reply)),
                }
            }
            if !appends.is_empty() {
                self.commit(appends);
                self.applier.end_commit();
            }
            let is_closed = seals.iter().any(|(is_last, _)| *is_last);
            for (_, reply) in seals {
                self.seal();
                reply.send(Ok(())).ok();
            }
            if is_closed {
                return;
            }
        }
    }

    fn commit(&mut self, appends: Vec<Append>) {
        if let Err(error) = self.room.take(appends.iter().map(|append| append.bytes.len() as u64).sum()) {
            return appends.into_iter().for_each(|append| drop(append.reply.send(Err(error.clone()))));
        }
        let written = self.write(&appends);
        let path = segment_path(&self.dir, self.segment);
        let is_listed = self.unsealed.last() == Some(&path);
        let outcome = written.map_err(|cause| failed("write", &path, &cause));
        match (&outcome, is_listed) {
            (Ok(()), false) => self.unsealed.push(path),
            // Nothing in it was acknowledged, and a full disk should not fill with empty segments.
            (Err(_), false) => drop(remove(&path)),
            _ => {}
        }
        for Append { record, reply, .. } in appends {
            if outcome.is_ok() {
                self.applier.apply(record);
            }
            reply.send(outcome.clone()).ok();
        }
    }

    /// After a failure the file is given up, since a failed sync leaves its state unknown.
    fn write(&mut self, appends: &[Append]) -> io::Result<()> {
        let (mut file, mark) = match self.file.take() {
            Some(file) => file,
            None => self.begin_segment()?,
        };
        let mut buffered = BufWriter::with_capacity(BUFFER_LEN, &mut file);
        appends.iter().try_for_each(|append| buffered.write_all(&append.bytes))?;
        buffered.into_inner()?;
        file.sync_data()?;
        // The points are safe even without it.
        file.stream_position().and_then(|len| mark.set(len)).ok();
        self.file = Some((file, mark));
        Ok(())
    }

    fn begin_segment(&mut self) -> io::Result<(File, Mark)> {
        self.segment += 1;
        let path = segment_path(&self.dir, self.segment);
        let mut file = disk::private_file().create_new(true).open(&path)?;
        let mark = Mark::create(&path)?;
        file.write_all(&format::header(self.id))?;
        disk::sync_dir(&self.dir)?;
        Ok((file, mark))
    }

    fn seal(&mut self) {
        self.file = None;
        if !self.unsealed.is_empty() {
            let marker = Marker { writer: self.id, segment: self.segment };
            self.applier.seal(Sealed { marker, paths: std::mem::take(&mut self.unsealed), is_replayed: false });
        }
    }
}

//! Running a job that writes new files for a table. Each file is uploaded as soon as it is full.

use delta::{DataFile, Directory};
use parquet::errors::ParquetError;
use series::Name;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::engine::blocking::run_blocking;
use crate::engine::files::{FileReader, FileWriter, PointCounts, Row, Tuning};
use crate::error::Error;

const FULL_FILE_LEN: usize = 32 * 1024 * 1024;

/// What a job reads with, and where it writes.
pub(crate) struct Job {
    pub reader: FileReader,
    directory: Directory,
    cancelled: CancellationToken,
}

impl Job {
    /// Runs `work` on a thread that may block, and returns the files that it has uploaded to `directory`.
    ///
    /// If this future is dropped, the job fails at its next series, so that a long merge does not hold up a shutdown.
    pub async fn run(
        reader: FileReader,
        directory: Directory,
        work: impl FnOnce(&Job) -> Result<Vec<DataFile>, Error> + Send + 'static,
    ) -> Result<Vec<DataFile>, Error> {
        let job = Self { reader, directory, cancelled: CancellationToken::new() };
        let _cancel_on_drop = job.cancelled.clone().drop_guard();
        run_blocking("rewrite metrics", move || work(&job)).await
    }
}

/// The new files of one partition. Its methods block.
pub(crate) struct Output<'a, R: Row> {
    job: &'a Job,
    partition: String,
    /// Begins the name of each file.
    kind: String,
    /// Ends the name of the next file.
    pub(super) counts: PointCounts,
    tuning: Tuning,
    writer: Option<FileWriter<R>>,
    uploaded: Vec<DataFile>,
}

impl<'a, R: Row> Output<'a, R> {
    pub fn new(job: &'a Job, partition: String, kind: &str, counts: PointCounts, tuning: Tuning) -> Self {
        Self { job, partition, kind: kind.to_owned(), counts, tuning, writer: None, uploaded: Vec::new() }
    }

    /// Adds one series. Series must come in the order of their keys, and `rows` in time order.
    pub fn push(&mut self, key: &[&Name], rows: &[R]) -> Result<(), Error> {
        if self.job.cancelled.is_cancelled() {
            return Err(self.failed(&ParquetError::General("the collector is stopping".into())));
        }
        let file_len = self.write(key, rows).map_err(|error| self.failed(&error))?;
        if file_len >= FULL_FILE_LEN { self.end_file() } else { Ok(()) }
    }

    /// Uploads the last file, and returns all of them.
    pub fn finish(mut self) -> Result<Vec<DataFile>, Error> {
        self.end_file()?;
        Ok(self.uploaded)
    }

    /// Uploads the current file, if it has rows. The next series begins a new one.
    pub(super) fn end_file(&mut self) -> Result<(), Error> {
        let Some(writer) = self.writer.take() else { return Ok(()) };
        if let Some(encoded) = writer.finish().map_err(|error| self.failed(&error))? {
            let path = self.counts.unique_path(&self.partition, &self.kind);
            self.uploaded.push(Handle::current().block_on(self.job.directory.upload_new(path, encoded))?);
        }
        Ok(())
    }

    pub(super) fn has_files(&self) -> bool {
        !self.uploaded.is_empty()
    }

    /// Returns the length that the current file has reached.
    fn write(&mut self, key: &[&Name], rows: &[R]) -> Result<usize, ParquetError> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => none.insert(FileWriter::new(self.tuning)?),
        };
        writer.push(key, rows)?;
        Ok(writer.bytes_written())
    }

    fn failed(&self, error: &ParquetError) -> Error {
        Error::library(self.job.directory.location().join(&self.partition), error)
    }
}

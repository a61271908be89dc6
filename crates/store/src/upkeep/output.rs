//! Writing one partition's new files, each uploaded as soon as it is full.

use parquet::errors::ParquetError;
use series::Series;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::Error;
use crate::files::{FileWriter, Packing, Row, Weight};
use crate::table::{DataFile, Directory};

const FULL_FILE_LEN: usize = 32 * 1024 * 1024;

/// Where a job writes, and whether anyone still waits for it.
#[derive(Clone)]
pub(super) struct Job {
    pub directory: Directory,
    pub abandoned: CancellationToken,
}

/// Blocks.
pub(super) struct Output<R> {
    job: Job,
    partition: String,
    /// Starts the name of each file.
    kind: String,
    /// For the next file.
    pub weight: Weight,
    packing: Packing,
    writer: Option<FileWriter<R>>,
    files: Vec<DataFile>,
}

impl<R: Row> Output<R> {
    pub fn new(job: &Job, partition: String, kind: &str, weight: Weight, packing: Packing) -> Self {
        Self { job: job.clone(), partition, kind: kind.to_owned(), weight, packing, writer: None, files: Vec::new() }
    }

    /// Adds `rows` under the names of `series`.
    pub fn push<P>(&mut self, series: &Series<P>, rows: &[R]) -> Result<(), Error> {
        if self.job.abandoned.is_cancelled() {
            return Err(self.failed(&ParquetError::General("the collector is stopping".into())));
        }
        let mut writer = self
            .writer
            .take()
            .map_or_else(|| FileWriter::new(self.packing), Ok)
            .map_err(|error| self.failed(&error))?;
        writer.push(series, rows).map_err(|error| self.failed(&error))?;
        let is_full = writer.len() >= FULL_FILE_LEN;
        self.writer = Some(writer);
        if is_full { self.end_file() } else { Ok(()) }
    }

    pub fn end_file(&mut self) -> Result<(), Error> {
        let finished = self.writer.take().map(FileWriter::finish).transpose().map_err(|error| self.failed(&error))?;
        if let Some(encoded) = finished.flatten() {
            let file = DataFile::new(self.weight.path(&self.partition, &self.kind), &encoded);
            self.files.push(Handle::current().block_on(self.job.directory.upload(file, encoded.bytes))?);
        }
        Ok(())
    }

    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    pub fn finish(mut self) -> Result<Vec<DataFile>, Error> {
        self.end_file()?;
        Ok(self.files)
    }

    fn failed(&self, error: &ParquetError) -> Error {
        Error::table(self.job.directory.place().join(&self.partition), error)
    }
}

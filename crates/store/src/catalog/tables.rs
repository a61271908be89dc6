//! Keeps the catalog and its two Delta tables in step.
//!
//! Ids are assigned by a commit that fails if anyone else has committed meanwhile. The loser reads
//! the winner's rows and chooses again, so a committed id is unique and never changes.

use std::collections::HashSet;
use std::marker::PhantomData;
use std::sync::{Arc, PoisonError, RwLock};

use archive::Storage;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::errors::ParquetError;

use super::Catalog;
use super::rows::{HostRow, MetricRow, Row};
use crate::table::{Commit, DataFile, Table};
use crate::{Error, points_file};

const PARALLEL_READS: usize = 16;

pub(crate) struct CatalogTables {
    metrics: NameTable<MetricRow>,
    hosts: NameTable<HostRow>,
}

struct NameTable<R> {
    table: Table,
    loaded_files: HashSet<String>,
    row: PhantomData<R>,
}

impl CatalogTables {
    pub async fn open(storage: &Arc<dyn Storage>, catalog: &RwLock<Catalog>) -> Result<Self, Error> {
        Ok(Self { metrics: NameTable::open(storage, catalog).await?, hosts: NameTable::open(storage, catalog).await? })
    }

    /// Reads what other collectors have added, and commits what is new here.
    pub async fn sync(&mut self, catalog: &RwLock<Catalog>) -> Result<(), Error> {
        self.metrics.sync(catalog).await?;
        self.hosts.sync(catalog).await
    }
}

impl<R: Row> NameTable<R> {
    async fn open(storage: &Arc<dyn Storage>, catalog: &RwLock<Catalog>) -> Result<Self, Error> {
        let schema = R::encode(&[]).map_err(|error| Error::table(R::TABLE, &error))?.schema();
        let table = Table::open(storage, R::TABLE, &schema, None).await?;
        let mut opened = Self { table, loaded_files: HashSet::new(), row: PhantomData };
        opened.load_new_files(catalog).await?;
        Ok(opened)
    }

    async fn sync(&mut self, catalog: &RwLock<Catalog>) -> Result<(), Error> {
        self.table.refresh().await?;
        loop {
            self.load_new_files(catalog).await?;
            let rows = R::unsaved(&catalog.read().unwrap_or_else(PoisonError::into_inner));
            if rows.is_empty() {
                return Ok(());
            }
            let bytes = encode(&rows).map_err(|error| Error::table(self.table.place(), &error))?;
            let stats = Some(serde_json::json!({ "numRecords": rows.len() }).to_string());
            let file = DataFile { path: DataFile::fresh_path(""), len: bytes.len() as u64, stats };
            self.table.upload(&file, bytes).await?;
            let version = self.table.version();
            let Err(error) = self.table.commit(&[file], Commit::Exclusive).await else {
                return self.load_new_files(catalog).await;
            };
            // Another round is worth it only if someone has committed, which may be this attempt.
            self.table.refresh().await?;
            if self.table.version() == version {
                return Err(error);
            }
        }
    }

    async fn load_new_files(&mut self, catalog: &RwLock<Catalog>) -> Result<(), Error> {
        let mut files = self.table.files()?;
        files.retain(|file| !self.loaded_files.contains(&file.path));
        let downloads: Vec<_> = files.iter().map(|file| self.table.download(file)).collect();
        let contents: Vec<Bytes> = futures::stream::iter(downloads).buffered(PARALLEL_READS).try_collect().await?;
        for (file, bytes) in files.into_iter().zip(contents) {
            let rows = decode::<R>(bytes).map_err(|error| Error::table(self.table.place().join(&file.path), &error))?;
            let mut catalog = catalog.write().unwrap_or_else(PoisonError::into_inner);
            rows.into_iter().for_each(|row| row.load_into(&mut catalog));
            self.loaded_files.insert(file.path);
        }
        Ok(())
    }
}

fn encode<R: Row>(rows: &[R]) -> Result<Bytes, ParquetError> {
    let batch = R::encode(rows)?;
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(points_file::compressed().build()))?;
    writer.write(&batch)?;
    Ok(writer.into_inner()?.into())
}

fn decode<R: Row>(bytes: Bytes) -> Result<Vec<R>, ParquetError> {
    let mut rows = Vec::new();
    for batch in ParquetRecordBatchReaderBuilder::try_new(bytes)?.build()? {
        let batch = batch?;
        for row in 0..batch.num_rows() {
            rows.push(
                R::decode(&batch, row).ok_or_else(|| ParquetError::General("these are not howdah's columns".into()))?,
            );
        }
    }
    Ok(rows)
}

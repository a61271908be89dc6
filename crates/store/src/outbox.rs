//! Parquet files on local disk: those that wait for their upload, and copies of recent ones.
//!
//! The WAL or the archive has their points too, so the outbox needs no sync and starts empty.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use archive::{Access, Location, Storage, disk};
use parquet::errors::ParquetError;
use series::{Container, Step};
use tempfile::TempPath;

use crate::files::{Encoded, FileWriter, Packing, Row, SeriesFile, Weight};
use crate::head::{Head, by_hour};
use crate::layout::{self, FLUSHED};
use crate::stages::Batch;
use crate::table::DataFile;
use crate::wal::{Disk, Sealed};
use crate::{Error, records};

pub(crate) struct Outbox {
    dir: PathBuf,
    storage: Arc<dyn Storage>,
}

/// One hour's share of a flush.
pub(crate) struct Parcel {
    pub hour_ms: i64,
    pub file: Arc<SeriesFile>,
}

impl Outbox {
    pub fn empty(dir: PathBuf) -> Result<Self, Error> {
        let emptied = if dir.exists() { std::fs::remove_dir_all(&dir) } else { Ok(()) };
        emptied
            .and_then(|()| disk::create_dir(&dir))
            .map_err(|cause| archive::Error::io(format_args!("use {}", dir.display()), &cause))?;
        Ok(Self { storage: Access::default().storage(&Location::Local(dir.clone()))?, dir })
    }

    /// One file for each hour that the head has points in. Blocks.
    pub fn pack(&self, sealed: Arc<Sealed>, head: &Head) -> Result<Batch, Error> {
        let mut parcels = Vec::new();
        for (hour_ms, weight, encoded) in encode(head).map_err(|error| Error::table(self.dir.display(), &error))? {
            let listed = DataFile::new(weight.path(&layout::hour_dir(hour_ms), FLUSHED), &encoded);
            parcels.push(Parcel { hour_ms, file: self.keep(listed, &encoded.bytes)? });
        }
        Ok(Batch { sealed, parcels, containers: pack_containers(&head.containers)? })
    }

    /// For a file that is only a copy, and must not take the WAL's room. Blocks.
    pub fn has_room_for(&self, len: u64) -> bool {
        Disk::of(&self.dir).is_ok_and(|disk| disk.spare() / 4 > disk.files_len + len)
    }

    /// The file stays on disk until the last query that reads it has ended. Blocks.
    pub fn keep(&self, listed: DataFile, bytes: &[u8]) -> Result<Arc<SeriesFile>, Error> {
        let name = DataFile::fresh_path("", "");
        let write = || {
            let path = TempPath::try_from_path(self.dir.join(&name))?;
            disk::private_file().open(&path)?.write_all(bytes).map(|()| path)
        };
        let path =
            write().map_err(|cause| archive::Error::io(format_args!("write in {}", self.dir.display()), &cause))?;
        Ok(SeriesFile::new(&self.storage, name, listed, Some(path.into())))
    }
}

fn encode(head: &Head) -> Result<Vec<(i64, Weight, Encoded)>, ParquetError> {
    let mut hours = BTreeMap::new();
    head.each_sorted(|series| {
        for run in by_hour(&series.points) {
            let (weight, writer) = match hours.entry(Step::Hour.floor(run[0].time_ms)) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert((Weight::default(), FileWriter::new(Packing::Quick)?)),
            };
            *weight = *weight + Weight::of(run.iter().map(Row::time_ms));
            writer.push(series, run)?;
        }
        Ok::<_, ParquetError>(())
    })?;
    let mut files = Vec::new();
    for (hour_ms, (weight, writer)) in hours {
        files.extend(writer.finish()?.map(|encoded| (hour_ms, weight, encoded)));
    }
    Ok(files)
}

/// They go to the hour in which the last of them came.
fn pack_containers(reports: &[Container]) -> Result<Option<(DataFile, bytes::Bytes)>, Error> {
    let Some(last_ms) = reports.iter().map(|report| report.received_ms).max() else { return Ok(None) };
    let encoded = records::encode(reports)?;
    let path = DataFile::fresh_path(&format!("{}/{FLUSHED}-", layout::hour_dir(Step::Hour.floor(last_ms))), "");
    Ok(Some((DataFile::new(path, &encoded), encoded.bytes)))
}

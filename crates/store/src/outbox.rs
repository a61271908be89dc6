//! Parquet files on local disk that wait for their upload, and answer queries meanwhile.
//!
//! The WAL keeps their points until the commit, so the outbox needs no sync and starts empty.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use archive::{Access, Location, Storage, disk};

use crate::Error;
use crate::head::Head;
use crate::points_file;
use crate::points_table::{self, PointsFile};
use crate::table::DataFile;

pub(crate) struct Outbox {
    dir: PathBuf,
    storage: Arc<dyn Storage>,
}

/// Removed from disk when the last query that reads it has ended.
pub(crate) struct Parcel {
    /// As the table will list it.
    pub file: DataFile,
    pub local: PointsFile,
    path: PathBuf,
}

impl Outbox {
    pub fn empty(dir: PathBuf) -> Result<Self, Error> {
        let emptied = if dir.exists() { std::fs::remove_dir_all(&dir) } else { Ok(()) };
        emptied
            .and_then(|()| disk::create_dir(&dir))
            .map_err(|cause| archive::Error::io(format_args!("use {}", dir.display()), &cause))?;
        Ok(Self { storage: Access::default().storage(&Location::Local(dir.clone()))?, dir })
    }

    /// Blocks.
    pub fn pack(&self, head: &Head) -> Result<Vec<Parcel>, Error> {
        let mut parcels = Vec::new();
        for encoded in points_file::encode(head) {
            let encoded = encoded.map_err(|error| Error::table(self.dir.display(), &error))?;
            let file = points_table::describe(&encoded);
            let name = file.path.replace('/', "-");
            let parcel =
                Parcel { path: self.dir.join(&name), local: PointsFile::new(&self.storage, name, &file), file };
            let written = disk::private_file().open(&parcel.path).and_then(|mut file| file.write_all(&encoded.bytes));
            written.map_err(|cause| archive::Error::io(format_args!("write {}", parcel.path.display()), &cause))?;
            parcels.push(parcel);
        }
        Ok(parcels)
    }
}

impl Drop for Parcel {
    fn drop(&mut self) {
        // Whatever stays is removed at the next start.
        std::fs::remove_file(&self.path).ok();
    }
}

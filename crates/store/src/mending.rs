//! What is done about a file that a read has found damaged. Only what exists nowhere else is lost.

use std::sync::Arc;

use archive::disk::blocking;
use archive::{Expect, Storage};
use bytes::Bytes;
use series::{Bucket, Container, Point};
use tokio::sync::Mutex;

use crate::files::{Encoded, SeriesFile, salvage, sums};
use crate::head::Head;
use crate::layout::{Level, period_of};
use crate::stages::Shared;
use crate::table::{DataFile, Directory, Mode};
use crate::tables::Tables;
use crate::{Error, Store, wal};

/// Beside the tables, where no sweep goes.
pub(crate) const DAMAGED_DIR: &str = "damaged";
/// A read stops at the first damage, and the copy of a file may hide that of the file.
const MOST_ROUNDS: usize = 8;

impl Store {
    /// Runs `work` again after a file that it has found damaged is mended. A view cannot mend.
    pub(crate) async fn with_mending<T, F: Future<Output = Result<T, Error>>>(
        &self,
        work: impl Fn() -> F,
    ) -> Result<T, Error> {
        for _ in 1..MOST_ROUNDS {
            match work().await {
                Err(Error::Damaged { .. }) if !self.is_view() => Box::pin(self.mend()).await?,
                outcome => return outcome,
            }
        }
        work().await
    }

    /// Mends what a scan has met, since that could only fail.
    pub(crate) async fn mend_if_needed(&self) -> Result<(), Error> {
        let is_needed = {
            let stages = self.shared.read();
            let parcels = stages.packed.iter().flat_map(|batch| &batch.parcels).map(|parcel| &parcel.file);
            stages.archived.files().chain(parcels).any(|file| file.is_damaged())
        };
        if is_needed && !self.is_view() { Box::pin(self.mend()).await } else { Ok(()) }
    }

    /// Deals with each file that has been found damaged.
    async fn mend(&self) -> Result<(), Error> {
        let outbox = self.recorder()?.outbox.lock().await.clone();
        let mut tables = self.tables.lock().await;
        let batches = self.shared.read().packed.clone();
        for (place, batch) in batches.iter().enumerate() {
            let Some(parcel) = batch.parcels.iter().find(|parcel| parcel.file.is_damaged()) else { continue };
            tracing::warn!("{} is damaged, and is written again from the WAL", parcel.file.place());
            let mut head = Head::default();
            for path in &batch.sealed.paths {
                let (_, records, loss) = wal::read(path)?;
                loss.into_iter().for_each(|loss| self.shared.note_loss(loss));
                records.into_iter().for_each(|record| drop(head.take_in(record)));
            }
            let (outbox, sealed) = (outbox.clone(), batch.sealed.clone());
            let packed = blocking(move || Ok(outbox.pack(sealed, &head))).await;
            let batch = packed.map_err(|cause| archive::Error::io("encode points", &cause))??;
            // Only the holder of the tables takes batches away.
            self.shared.write().packed[place] = Arc::new(batch);
        }
        let archived = self.shared.read().archived.clone();
        for file in archived.files().filter(|file| file.is_damaged()) {
            if file.is_local() {
                tracing::warn!("{} is damaged, and is copied from the archive again", file.place());
            } else if let Some(loss) = tables.set_aside(file, archived.terms.sealed_before_ms).await? {
                self.shared.note_loss(loss);
            }
        }
        tables.forget_picture();
        Box::pin(tables.refresh(&self.shared)).await
    }
}

impl Tables {
    /// Keeps a copy of a file of the archive, and replaces it by what is sound. Returns what that has cost.
    async fn set_aside(&mut self, file: &Arc<SeriesFile>, sealed_before_ms: i64) -> Result<Option<String>, Error> {
        let (old, is_raw) = (&file.listed, file.listed.partition("level").is_none());
        let table = if is_raw { &mut self.points } else { &mut self.rollups };
        let Some((bytes, damage)) = keep_if_damaged(&*self.storage, &table.directory.key_of(old)).await? else {
            return Ok(None);
        };

        let period = |file: &DataFile| Level::of(file).map(Level::period).zip(period_of(file));
        if period(old).is_some_and(|(_, start_ms)| start_ms >= sealed_before_ms) {
            // The levels of a period are built together.
            let of_period =
                |live: &[DataFile]| live.iter().filter(|file| period(file) == period(old)).cloned().collect();
            table.replace(&[], |live| live.contains(old).then(|| of_period(live))).await?;
            tracing::warn!("{damage}; it is built again from the raw points");
            return Ok(None);
        }
        let (rest, lost) = sound_part(file.clone(), bytes, is_raw).await?;
        // With its weight, so that the roll-ups, which still know the lost points, stay in use.
        let kind = old.name().split('-').next().unwrap_or_default();
        let new = table.directory.upload(DataFile::new(file.weight.path(old.dir(), kind), &rest), rest.bytes).await?;
        table.replace(&[new], |live| live.contains(old).then(|| vec![old.clone()])).await?;
        Ok(Some(format!("{damage}; {lost} of its rows are lost, {}", file.time_span())))
    }
}

/// The reports in a file of containers. A collector takes a damaged one out of the table, and returns `None`.
pub(crate) async fn sound_reports(
    tables: &Mutex<Tables>,
    shared: &Shared,
    directory: &Directory,
    file: &DataFile,
) -> Result<Option<Vec<Container>>, Error> {
    let read = directory.records(file).await.map(Some);
    if !matches!(read, Err(Error::Damaged { .. })) {
        return read;
    }
    let mut tables = tables.lock().await;
    if tables.mode == Mode::View {
        return read;
    }
    let Some((_, damage)) = keep_if_damaged(&*tables.storage, &directory.key_of(file)).await? else {
        return directory.records(file).await.map(Some);
    };
    if tables.containers.replace(&[], |live| live.contains(file).then(|| vec![file.clone()])).await? {
        let hour = file.partition("hour").unwrap_or_default();
        shared.note_loss(format!("{damage}; its reports of containers are lost, from the hour {hour} UTC"));
    }
    Ok(None)
}

/// Reads a file again, since the damage may have been done on the way. If not, returns it and where its copy is.
async fn keep_if_damaged(storage: &dyn Storage, key: &str) -> Result<Option<(Bytes, String)>, Error> {
    let (_, bytes) = storage.read(key, 0..u64::MAX).await?;
    if !sums::is_damaged(&bytes) {
        return Ok(None);
    }
    let aside = format!("{DAMAGED_DIR}/{key}");
    storage.put(&aside, Expect::Anything, bytes.clone()).await?;
    Ok(Some((bytes, format!("{} is damaged, and kept as {aside}", storage.location().join(key)))))
}

async fn sound_part(file: Arc<SeriesFile>, bytes: Bytes, is_raw: bool) -> Result<(Encoded, usize), Error> {
    let work = move || Ok(if is_raw { salvage::<Point>(&file, &bytes) } else { salvage::<Bucket>(&file, &bytes) });
    blocking(work).await.map_err(|cause| archive::Error::io("rewrite metrics", &cause))?
}

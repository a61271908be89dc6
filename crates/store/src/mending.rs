//! What is done about a file that a read has found damaged. Only what exists nowhere else is lost.

use std::sync::Arc;

use archive::disk::blocking;
use archive::{Expect, Storage};
use bytes::Bytes;
use chrono::Utc;
use series::{Bucket, Container, Point};
use tokio::sync::Mutex;

use crate::files::{Encoded, SeriesFile, salvage, sums};
use crate::head::Head;
use crate::layout::{Level, period_of};
use crate::losses::{Loss, Losses};
use crate::table::{DataFile, Directory};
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
        let losses = &self.recorder()?.losses;
        let outbox = self.recorder()?.outbox.lock().await.clone();
        let mut tables = self.tables.lock().await;
        let batches = self.shared.read().packed.clone();
        for (place, batch) in batches.iter().enumerate() {
            let Some(parcel) = batch.parcels.iter().find(|parcel| parcel.file.is_damaged()) else { continue };
            tracing::warn!("{} is damaged, and is written again from the WAL", parcel.file.place());
            let mut head = Head::default();
            for path in &batch.sealed.paths {
                let (_, records, loss) = wal::read(path)?;
                if let Some(loss) = loss {
                    losses.note(loss, Utc::now())?;
                }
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
            } else {
                tables.set_aside(file, archived.terms.sealed_before_ms, losses).await?;
            }
        }
        tables.forget_picture();
        Box::pin(tables.refresh(&self.shared)).await
    }
}

impl Tables {
    /// Keeps a copy of a file of the archive, records what its damage has cost, and replaces it by what is sound.
    async fn set_aside(&mut self, file: &Arc<SeriesFile>, sealed_before_ms: i64, losses: &Losses) -> Result<(), Error> {
        let (old, is_raw) = (&file.listed, file.listed.partition("level").is_none());
        let table = if is_raw { &mut self.points } else { &mut self.rollups };
        let Some((bytes, damage)) = keep_if_damaged(&*self.storage, &table.directory.key_of(old)).await? else {
            return Ok(());
        };

        let period = |file: &DataFile| Level::of(file).map(Level::period).zip(period_of(file));
        if period(old).is_some_and(|(_, start_ms)| start_ms >= sealed_before_ms) {
            // The levels of a period are built together.
            let of_period =
                |live: &[DataFile]| live.iter().filter(|file| period(file) == period(old)).cloned().collect();
            table.replace(&[], |live| live.contains(old).then(|| of_period(live))).await?;
            tracing::warn!("{damage}; it is built again from the raw points");
            return Ok(());
        }
        let (rest, lost) = sound_part(file.clone(), bytes, is_raw).await?;
        if lost > 0 {
            record_loss(
                losses,
                &table.directory,
                old,
                format!("{damage}; {lost} of its rows are lost, {}", file.time_span()),
            )
            .await?;
        } else {
            tracing::warn!("{damage}; all its rows are saved");
        }
        // With its weight, so that the roll-ups, which still know the lost points, stay in use.
        let kind = old.name().split('-').next().unwrap_or_default();
        let new = table.directory.upload(DataFile::new(file.weight.path(old.dir(), kind), &rest), rest.bytes).await?;
        table.replace(&[new], |live| live.contains(old).then(|| vec![old.clone()])).await?;
        Ok(())
    }
}

/// The reports in a file of containers. A collector takes a damaged one out of the table, and returns `None`.
/// A view has no `losses`, and fails instead.
pub(crate) async fn sound_reports(
    tables: &Mutex<Tables>,
    losses: Option<&Losses>,
    directory: &Directory,
    file: &DataFile,
) -> Result<Option<Vec<Container>>, Error> {
    let read = directory.records(file).await.map(Some);
    let (Err(Error::Damaged { .. }), Some(losses)) = (&read, losses) else { return read };
    let mut tables = tables.lock().await;
    let Some((_, damage)) = keep_if_damaged(&*tables.storage, &directory.key_of(file)).await? else {
        return directory.records(file).await.map(Some);
    };
    let hour = file.partition("hour").unwrap_or_default();
    let summary = format!("{damage}; its reports of containers are lost, from the hour {hour} UTC");
    record_loss(losses, directory, file, summary).await?;
    tables.containers.replace(&[], |live| live.contains(file).then(|| vec![file.clone()])).await?;
    Ok(None)
}

/// Call this before the damaged file leaves its table. Some commands have only a temporary data directory, and
/// for them the file is the only lasting evidence.
async fn record_loss(losses: &Losses, directory: &Directory, file: &DataFile, summary: String) -> Result<(), Error> {
    // No two files of a table ever share a name, so the name is enough to tell one loss from another.
    let subject = directory.key_of(file);
    losses.note(Loss { subject, occurrence: String::new(), summary }, Utc::now())?;
    losses.record().await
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

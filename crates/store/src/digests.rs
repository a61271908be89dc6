//! Local merges of an hour's flushes, which spare a query the opening of dozens of files until upkeep merges the hour.
//!
//! They are made only of hours that are asked for, and hold nothing that their files lack.

use std::collections::{BTreeSet, HashSet};
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use archive::disk::blocking;
use series::{Point, Step};
use tokio::sync::Notify;

use crate::Error;
use crate::files::{FileWriter, Filter, Packing, SeriesFile};
use crate::holdings::{Archived, Files, Piece};
use crate::layout::{FLUSHED, hour_dir, period_of};
use crate::outbox::Outbox;
use crate::reading::Reader;
use crate::stages::Shared;
use crate::table::DataFile;

/// A point is in one digest at most, so an hour of 72 flushes ends as nine.
const FEWEST_FILES: usize = 8;
const MOST_FILES: usize = 200;

#[derive(Default)]
pub(crate) struct Digests {
    state: Mutex<State>,
    has_work: Notify,
}

#[derive(Default)]
struct State {
    /// Each with the ids of the files that it stands for.
    made: Vec<(Arc<SeriesFile>, HashSet<u64>)>,
    wanted_hours: BTreeSet<i64>,
}

impl Digests {
    /// Puts digests in the place of some `files` of raw points, and asks for another if many are left.
    pub fn substitute(&self, files: &mut Files) {
        if files.len() < FEWEST_FILES {
            return;
        }
        let mut state = self.state();
        for (digest, ids) in state.made.iter().filter(|(digest, _)| !digest.is_damaged()) {
            let before = files.len();
            files.retain(|file| !ids.contains(&file.id));
            files.extend((files.len() < before).then(|| digest.clone()));
        }
        let flushed = || files.iter().filter(|file| is_flushed(file));
        if flushed().count() >= FEWEST_FILES {
            state.wanted_hours.extend(flushed().filter_map(|file| file.last_ms()).map(|time| Step::Hour.floor(time)));
            self.has_work.notify_one();
        }
    }

    /// Drops those whose files have left the table.
    pub fn prune(&self, archived: &Archived) {
        self.state().made.retain(|(digest, ids)| {
            let files = period_of(&digest.listed).and_then(|hour_ms| archived.hours.get(&hour_ms));
            !digest.is_damaged() && files.into_iter().flatten().any(|file| ids.contains(&file.id))
        });
    }

    /// The hour's flushes that are in none yet, as far as a merge of them fits in memory.
    fn due(&self, shared: &Shared, hour_ms: i64) -> Files {
        let (archived, state, mut len) = (shared.read().archived.clone(), self.state(), 0);
        let flushed = archived.hours.get(&hour_ms).into_iter().flatten().filter(|file| is_flushed(file));
        let left = flushed.filter(|file| state.made.iter().all(|(_, ids)| !ids.contains(&file.id)));
        let fits = |file: &&Arc<SeriesFile>| {
            len += file.listed.len as usize;
            len < shared.budget.share() / 2
        };
        left.take(MOST_FILES).take_while(fits).cloned().collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Makes those that are asked for, for ever. One that fails is not missed.
pub(crate) async fn keep_digesting(shared: &Arc<Shared>, outbox: Arc<Outbox>) -> Infallible {
    loop {
        shared.digests.has_work.notified().await;
        let hours = std::mem::take(&mut shared.digests.state().wanted_hours);
        for hour_ms in hours {
            let (files, owner, outbox) = (shared.digests.due(shared, hour_ms), shared.clone(), outbox.clone());
            let ids: HashSet<u64> = files.iter().map(|file| file.id).collect();
            if ids.len() < FEWEST_FILES {
                continue;
            }
            match blocking(move || Ok(digest(&owner, &outbox, hour_ms, files))).await {
                Ok(Ok(Some(made))) => shared.digests.state().made.push((made, ids)),
                _ => tokio::time::sleep(std::time::Duration::from_mins(1)).await,
            }
        }
    }
}

/// `None` if the disk has no room for it. Blocks.
fn digest(shared: &Arc<Shared>, outbox: &Outbox, hour_ms: i64, files: Files) -> Result<Option<Arc<SeriesFile>>, Error> {
    if !outbox.has_room_for(files.iter().map(|file| file.listed.len).sum()) {
        return Ok(None);
    }
    let (hour, failed) = (hour_ms..hour_ms + Step::Hour.ms(), |error| Error::table(hour_dir(hour_ms), &error));
    let (mut writer, piece) = (
        FileWriter::<Point>::new(Packing::Quick).map_err(failed)?,
        Piece { step: Step::Raw, time_ms: hour.clone(), files },
    );
    Reader::of_archive(shared, 0).read(vec![piece], &Filter::all(hour), 0, |piece| {
        let mut merge = piece.points()?;
        while let Some(series) = merge.next()? {
            if !series.metric.is_presence() {
                writer.push(&series, &series.points).map_err(failed)?;
            }
        }
        Ok(())
    })?;
    let path = DataFile::fresh_path(&format!("{}/digest-", hour_dir(hour_ms)), "");
    let encoded = writer.finish().map_err(failed)?;
    encoded.map(|encoded| outbox.keep(DataFile::new(path, &encoded), &encoded.bytes)).transpose()
}

fn is_flushed(file: &SeriesFile) -> bool {
    file.listed.name().starts_with(FLUSHED)
}

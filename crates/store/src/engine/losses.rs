//! Makes sure that each loss of points becomes an incident in the archive.
//!
//! A loss is first written to a file beside the WAL, so neither a crash nor an unreachable archive can make the store
//! forget it.

use std::path::{Path, PathBuf};

use archive::state_file::{self, Loaded};
use chrono::{DateTime, Utc};
use clock::Clock;
use control::data_dir::LOSS_EXTENSION;
use incidents::{Incident, IncidentLog, Kind};
use parking_lot::Mutex;

use crate::engine::local_files::{paths_in, remove_if_present};
use crate::error::Error;

/// Points that are gone for good.
pub(crate) struct Loss {
    /// The file that held them.
    pub subject: String,
    /// Distinguishes this loss from others of the same subject. Noticing one loss twice must give the same value.
    pub occurrence: String,
    /// A sentence for the operator.
    pub summary: String,
}

/// The losses that this data directory has yet to record in the archive.
pub(crate) struct Losses {
    dir: PathBuf,
    incidents: IncidentLog,
    clock: Clock,
    unrecorded: Mutex<Vec<Incident>>,
}

impl Losses {
    /// Loads the losses that an earlier process has left in `dir`.
    pub fn open(dir: &Path, incidents: IncidentLog, clock: Clock) -> Result<Self, Error> {
        let mut paths = paths_in(dir)?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == LOSS_EXTENSION));
        let unrecorded = paths.iter().map(|path| read(path, clock.now())).collect::<Result<_, _>>()?;
        Ok(Self { dir: dir.to_owned(), incidents, clock, unrecorded: Mutex::new(unrecorded) })
    }

    /// Logs a loss and saves it on local disk, unless it is already waiting there.
    pub fn add(&self, loss: Loss) -> Result<(), Error> {
        let incident = Incident::new(Kind::LostPoints, loss.subject, loss.occurrence, loss.summary, self.clock.now());
        let mut unrecorded = self.unrecorded.lock();
        if unrecorded.iter().any(|known| known.id == incident.id) {
            return Ok(());
        }
        tracing::warn!("{incident}");
        let written = state_file::write(&self.path_of(&incident), &incident);
        // The loss is kept in memory even if the disk is full, so that the next flush can still record it.
        unrecorded.push(incident);
        Ok(written?)
    }

    /// Returns once every loss that was added before the call is an incident in the archive.
    pub async fn record(&self) -> Result<(), Error> {
        let unrecorded = self.unrecorded.lock().clone();
        for incident in unrecorded {
            let recorded = self.incidents.record(&incident).await;
            recorded.map_err(|cause| Error::UnrecordedLoss { summary: incident.summary.clone(), cause })?;
            remove_if_present(&self.path_of(&incident))?;
            self.unrecorded.lock().retain(|other| other.id != incident.id);
        }
        Ok(())
    }

    /// The summaries of the losses that are not in the archive yet.
    pub fn unrecorded(&self) -> Vec<String> {
        self.unrecorded.lock().iter().map(|incident| incident.summary.clone()).collect()
    }

    fn path_of(&self, incident: &Incident) -> PathBuf {
        self.dir.join(format!("{}.{LOSS_EXTENSION}", incident.id))
    }
}

/// Reads a saved loss. A damaged file still proves that there was a loss, and its name gives the incident's id.
fn read(path: &Path, now: DateTime<Utc>) -> Result<Incident, Error> {
    let id = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    Ok(match state_file::read(path)? {
        Loaded::Valid(incident) => Incident { id, ..incident },
        Loaded::Missing | Loaded::Damaged => Incident {
            id,
            kind: Kind::LostPoints,
            subject: path.display().to_string(),
            summary: format!("points were lost, and the record of that in {} is damaged", path.display()),
            noticed_at: now,
        },
    })
}

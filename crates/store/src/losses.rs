//! Losses of points, on their way from being noticed to being incidents in the archive.
//!
//! Each one is first written to a file beside the WAL. So neither a crash nor an archive that is away can make the
//! store forget it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use archive::note::{self, Note};
use chrono::{DateTime, Utc};
use incidents::{Incident, IncidentLog, Kind};

use crate::Error;

const EXTENSION: &str = "loss";

/// Points that are gone for good.
pub(crate) struct Loss {
    /// The file that held them.
    pub subject: String,
    /// Tells this loss from others of the same subject. Noticing one loss twice must give the same value.
    pub occurrence: String,
    /// A sentence for the operator.
    pub summary: String,
}

/// The losses that this data directory has yet to record.
pub(crate) struct Losses {
    dir: PathBuf,
    incidents: IncidentLog,
    unrecorded: Mutex<Vec<Incident>>,
}

impl Losses {
    /// Takes over the losses that an earlier process has left in `dir`.
    pub fn open(dir: &Path, incidents: IncidentLog, now: DateTime<Utc>) -> Result<Self, Error> {
        let unrecorded = files_in(dir)?.iter().map(|path| read(path, now)).collect::<Result<_, _>>()?;
        Ok(Self { dir: dir.to_owned(), incidents, unrecorded: Mutex::new(unrecorded) })
    }

    /// Whether `dir` holds a loss that the archive may not know of.
    pub fn are_waiting_in(dir: &Path) -> Result<bool, Error> {
        Ok(!files_in(dir)?.is_empty())
    }

    /// Returns once the loss is safe on the local disk.
    pub fn note(&self, loss: Loss, now: DateTime<Utc>) -> Result<(), Error> {
        let incident = Incident::new(Kind::LostPoints, loss.subject, loss.occurrence, loss.summary, now);
        let mut unrecorded = self.lock();
        if unrecorded.iter().any(|known| known.id == incident.id) {
            return Ok(());
        }
        tracing::warn!("{incident}");
        let written = note::write(&self.path_of(&incident), &incident);
        // If the disk is full, the next flush can still record it.
        unrecorded.push(incident);
        Ok(written?)
    }

    /// Returns once every loss that was noted before the call is an incident in the archive.
    pub async fn record(&self) -> Result<(), Error> {
        let unrecorded = self.lock().clone();
        for incident in unrecorded {
            let recorded = self.incidents.record(&incident).await;
            recorded.map_err(|cause| Error::UnrecordedLoss { summary: incident.summary.clone(), cause })?;
            let path = self.path_of(&incident);
            if let Err(cause) = std::fs::remove_file(&path)
                && cause.kind() != io::ErrorKind::NotFound
            {
                return Err(archive::Error::io(format_args!("remove {}", path.display()), &cause).into());
            }
            self.lock().retain(|other| other.id != incident.id);
        }
        Ok(())
    }

    /// The summaries of the losses that are not in the archive yet.
    pub fn unrecorded(&self) -> Vec<String> {
        self.lock().iter().map(|incident| incident.summary.clone()).collect()
    }

    fn path_of(&self, incident: &Incident) -> PathBuf {
        self.dir.join(format!("{}.{EXTENSION}", incident.id))
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Incident>> {
        self.unrecorded.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn files_in(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut paths = crate::wal::paths_in(dir)?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
    Ok(paths)
}

/// A damaged file still proves that there was a loss, and its name gives the incident's id.
fn read(path: &Path, now: DateTime<Utc>) -> Result<Incident, Error> {
    let id = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    Ok(match note::read(path)? {
        Note::Sound(incident) => Incident { id, ..incident },
        Note::Missing | Note::Damaged => Incident {
            id,
            kind: Kind::LostPoints,
            subject: path.display().to_string(),
            summary: format!("points were lost, and the record of that in {} is damaged", path.display()),
            noticed_at: now,
        },
    })
}

//! The heartbeats of a cluster's collectors, and the incidents of those that have died.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use archive::{Expect, Storage, note};
use chrono::{DateTime, Utc};
use incidents::{IncidentLog, Kind};
use serde::{Deserialize, Serialize};

use super::heartbeat::{self, Heartbeat, Member, heartbeats};
use crate::Error;
use crate::losses::{Loss, Losses};

/// Says which heartbeat stands for this WAL. A directory that an older howdah has used lacks it.
const WAL_NOTE: &str = "collector.json";

#[derive(Serialize, Deserialize)]
struct WalNote {
    /// `None` in a new directory, until its collector has started.
    heartbeat: Option<String>,
}

/// The roster as one data directory sees it.
#[derive(Clone)]
pub(crate) struct Roster {
    storage: Arc<dyn Storage>,
    incidents: IncidentLog,
    wal_note: PathBuf,
}

impl Roster {
    pub fn new(storage: Arc<dyn Storage>, incidents: IncidentLog, wal_dir: &Path) -> Self {
        Self { storage, incidents, wal_note: wal_dir.join(WAL_NOTE) }
    }

    /// Notes that the WAL is new or was last used for another archive, so that no heartbeat here stands for it.
    pub fn mark_wal_as_new(&self) -> Result<(), Error> {
        Ok(note::write(&self.wal_note, &WalNote { heartbeat: None })?)
    }

    /// Writes a collector's first heartbeat and returns its key. The key follows from the name and the data
    /// directory, so a restart takes the place of the run before.
    pub(super) async fn sign_on(
        &self,
        own: &Member,
        data_dir: &Path,
        losses: &Losses,
        now: DateTime<Utc>,
    ) -> Result<String, Error> {
        let id = crc_fast::crc64_nvme(format!("{}:{}", own.name, data_dir.display()).as_bytes());
        let key = format!("{}/{id:016x}.json", heartbeat::DIR);
        let wal_note = note::take_over::<WalNote>(&self.wal_note)?;
        let is_wal_new = wal_note.as_ref().is_some_and(|note| note.heartbeat.is_none());
        if is_wal_new && let Some(last_run) = self.heartbeats().await?.iter().find(|beat| beat.key == key) {
            let summary = format!(
                "{} did not stop cleanly, and came back without its WAL in {}; any points that it had not flushed are lost",
                last_run.description(),
                data_dir.display()
            );
            losses.note(Loss { subject: key.clone(), occurrence: last_run.occurrence(), summary }, now)?;
            losses.record().await?;
        }
        let last_key = wal_note.and_then(|note| note.heartbeat);
        if last_key.is_none() {
            self.bind_wal_to(&key)?;
        }
        self.beat(&key, own).await?;
        // The host has another name now, and its new heartbeat stands for the same WAL.
        if let Some(last_key) = last_key.filter(|last_key| *last_key != key) {
            self.storage.delete(&last_key).await?;
            self.bind_wal_to(&key)?;
        }
        Ok(key)
    }

    pub(super) async fn beat(&self, key: &str, own: &Member) -> Result<(), Error> {
        self.storage.put(key, Expect::Anything, heartbeat::encode(own).into()).await?;
        Ok(())
    }

    /// Deletes the heartbeat that stands for this WAL, whichever process wrote it. Call it once the WAL is empty.
    pub(super) async fn sign_off(&self) -> Result<(), Error> {
        if let Some(key) = note::take_over::<WalNote>(&self.wal_note)?.and_then(|note| note.heartbeat) {
            self.storage.delete(&key).await?;
            self.resolve_deaths(|_| false).await?;
        }
        Ok(())
    }

    pub(super) async fn heartbeats(&self) -> Result<Vec<Heartbeat>, Error> {
        heartbeats(&*self.storage).await
    }

    /// Whether the operator has accepted the death of the collector that wrote this heartbeat.
    pub(super) async fn is_given_up(&self, heartbeat: &Heartbeat) -> Result<bool, Error> {
        Ok(self.incidents.is_accepted(&heartbeat.death_id()).await?)
    }

    /// Takes a collector off the roster if the operator has accepted its death, and returns whether it did.
    pub(super) async fn drop_if_accepted(&self, heartbeat: &Heartbeat) -> Result<bool, Error> {
        let is_accepted = self.is_given_up(heartbeat).await?;
        if is_accepted {
            // The acceptance stays in the archive, so a role that may not delete only has to ask again.
            self.storage.delete(&heartbeat.key).await.ok();
        }
        Ok(is_accepted)
    }

    pub(super) async fn record_death(&self, heartbeat: &Heartbeat, now: DateTime<Utc>) -> Result<(), Error> {
        Ok(self.incidents.record(&heartbeat.death(now)).await?)
    }

    /// Resolves the incidents of the collectors that have signed off, have written a newer heartbeat, or answer.
    pub(super) async fn resolve_deaths(&self, answers: impl Fn(&Heartbeat) -> bool) -> Result<(), Error> {
        let mut deaths = self.incidents.open_incidents().await?;
        deaths.retain(|incident| incident.kind == Kind::DeadCollector);
        if deaths.is_empty() {
            return Ok(());
        }
        // They are read second, so that no incident is about a heartbeat that is newer than this list.
        let heartbeats = self.heartbeats().await?;
        for death in deaths {
            if heartbeats.iter().find(|heartbeat| heartbeat.death_id() == death.id).is_none_or(&answers) {
                self.incidents.resolve(&death.id).await?;
            }
        }
        Ok(())
    }

    fn bind_wal_to(&self, key: &str) -> Result<(), Error> {
        Ok(note::write(&self.wal_note, &WalNote { heartbeat: Some(key.to_owned()) })?)
    }
}

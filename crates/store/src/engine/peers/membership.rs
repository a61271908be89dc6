//! The archive's record of its collectors: a heartbeat file for each, and an incident for each that has died.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use archive::layout::metrics::COLLECTORS;
use archive::{Expect, Storage, state_file};
use clock::Clock;
use control::peer::{Heartbeat, Member, heartbeats};
use incidents::{IncidentLog, Kind};
use serde::{Deserialize, Serialize};

use crate::engine::losses::{Loss, Losses};
use crate::error::Error;

/// Lies beside the WAL and holds a [`WalOwner`]. If the file is missing, the WAL is not taken for new.
const WAL_OWNER_FILE: &str = "collector.json";

/// Says which heartbeat stands for the points in a WAL.
#[derive(Serialize, Deserialize)]
struct WalOwner {
    /// The heartbeat's key. It is `None` in a new directory, until its collector has signed on.
    heartbeat: Option<String>,
}

/// One data directory's access to the heartbeats and to the incidents of dead collectors.
#[derive(Clone)]
pub(crate) struct Membership {
    storage: Arc<dyn Storage>,
    incidents: IncidentLog,
    wal_owner_file: PathBuf,
    clock: Clock,
}

impl Membership {
    pub fn new(storage: Arc<dyn Storage>, incidents: IncidentLog, wal_dir: &Path, clock: Clock) -> Self {
        Self { storage, incidents, wal_owner_file: wal_dir.join(WAL_OWNER_FILE), clock }
    }

    /// Records that no heartbeat in this archive stands for the WAL, because it is new or was used for another archive.
    pub fn mark_wal_as_new(&self) -> Result<(), Error> {
        self.set_wal_owner(None)
    }

    /// Writes a collector's first heartbeat and returns its key.
    ///
    /// The key follows from the collector's name and data directory, so a restart replaces the previous run's
    /// heartbeat. If that heartbeat is still there but the WAL is new, the previous run's WAL has been lost.
    pub async fn sign_on(&self, own: &Member, data_dir: &Path, losses: &Losses) -> Result<String, Error> {
        let id = crc_fast::crc64_nvme(format!("{}:{}", own.name, data_dir.display()).as_bytes());
        let key = format!("{COLLECTORS}/{id:016x}.json");
        let owner = self.wal_owner()?;
        let is_wal_new = owner.as_ref().is_some_and(|owner| owner.heartbeat.is_none());
        if is_wal_new && let Some(last_run) = self.heartbeats().await?.iter().find(|heartbeat| heartbeat.key == key) {
            let summary = format!(
                "{} did not stop cleanly, and came back without its WAL in {}; \
                 any points that it had not flushed are lost",
                last_run.description(),
                data_dir.display()
            );
            losses.add(Loss { subject: key.clone(), occurrence: last_run.occurrence(), summary })?;
            losses.record().await?;
        }
        let previous_key = owner.and_then(|owner| owner.heartbeat);
        if previous_key.is_none() {
            self.set_wal_owner(Some(&key))?;
        }
        self.write_heartbeat(&key, own).await?;
        // The key changes when the host is renamed. The new heartbeat then stands for the same WAL.
        if let Some(previous_key) = previous_key.filter(|previous_key| *previous_key != key) {
            self.storage.delete(&previous_key).await?;
            self.set_wal_owner(Some(&key))?;
        }
        Ok(key)
    }

    /// Deletes the heartbeat that stands for this WAL, whichever process wrote it. Call this once the WAL is empty.
    pub async fn sign_off(&self) -> Result<(), Error> {
        if let Some(key) = self.wal_owner()?.and_then(|owner| owner.heartbeat) {
            self.storage.delete(&key).await?;
            self.resolve_deaths(|_| false).await?;
        }
        Ok(())
    }

    pub(super) async fn write_heartbeat(&self, key: &str, own: &Member) -> Result<(), Error> {
        self.storage.put(key, Expect::Anything, Heartbeat::encode(own).into()).await?;
        Ok(())
    }

    pub(super) async fn heartbeats(&self) -> Result<Vec<Heartbeat>, Error> {
        Ok(heartbeats(&*self.storage).await?)
    }

    /// Whether the operator has run `howdah accept` on the death of the collector that wrote this heartbeat.
    pub(super) async fn is_death_accepted(&self, heartbeat: &Heartbeat) -> Result<bool, Error> {
        Ok(self.incidents.is_accepted(&heartbeat.death_id()).await?)
    }

    /// Deletes the heartbeat if the operator has accepted the collector's death, and returns whether that is so.
    pub(super) async fn remove_if_accepted(&self, heartbeat: &Heartbeat) -> Result<bool, Error> {
        let is_accepted = self.is_death_accepted(heartbeat).await?;
        if is_accepted {
            // A role may lack the right to delete. The acceptance stays in the archive, so that only costs a lookup.
            self.storage.delete(&heartbeat.key).await.ok();
        }
        Ok(is_accepted)
    }

    pub(super) async fn record_death(&self, heartbeat: &Heartbeat) -> Result<(), Error> {
        Ok(self.incidents.record(&heartbeat.death(self.clock.now())).await?)
    }

    /// Resolves the incident of each collector that has signed off, has written a newer heartbeat, or `is_alive`.
    pub(super) async fn resolve_deaths(&self, is_alive: impl Fn(&Heartbeat) -> bool) -> Result<(), Error> {
        let mut deaths = self.incidents.open_incidents().await?;
        deaths.retain(|incident| incident.kind == Kind::DeadCollector);
        if deaths.is_empty() {
            return Ok(());
        }
        // The heartbeats are read after the incidents, so that no incident concerns one that is newer than this list.
        let heartbeats = self.heartbeats().await?;
        for death in deaths {
            if heartbeats.iter().find(|heartbeat| heartbeat.death_id() == death.id).is_none_or(&is_alive) {
                self.incidents.resolve(&death.id).await?;
            }
        }
        Ok(())
    }

    fn wal_owner(&self) -> Result<Option<WalOwner>, Error> {
        Ok(state_file::read_or_set_aside(&self.wal_owner_file)?)
    }

    fn set_wal_owner(&self, key: Option<&str>) -> Result<(), Error> {
        Ok(state_file::write(&self.wal_owner_file, &WalOwner { heartbeat: key.map(str::to_owned) })?)
    }
}

//! Stores a cluster's incidents in the archive. Each has a file in `incidents/open/` or `incidents/accepted/`.
//!
//! Every write creates or deletes a whole file, so any number of nodes may record and accept at once.

use std::collections::BTreeSet;
use std::sync::Arc;

use archive::layout::INCIDENTS;
use archive::layout::incidents::{ACCEPTED, OPEN};
use archive::state_file::{self, Loaded};
use archive::{Access, Error, ErrorKind, Expect, Location, Object, Storage};
use futures::{StreamExt, TryStreamExt, stream};

use crate::incident::{Incident, Kind};

const PARALLEL_READS: usize = 16;

/// The incidents of one cluster.
#[derive(Clone)]
pub struct IncidentLog {
    storage: Arc<dyn Storage>,
}

impl IncidentLog {
    /// Opens the log of the cluster whose folder in the archive is `cluster`. Nothing is read or written yet.
    pub fn of_cluster(cluster: &Location, access: &Access) -> Result<Self, Error> {
        Ok(Self::new(access.storage(&cluster.join(INCIDENTS))?))
    }

    /// Opens the log that lies at the root of `storage`.
    pub fn new(storage: Arc<dyn Storage>) -> Self {
        Self { storage }
    }

    /// Where the incidents are stored.
    pub fn location(&self) -> &Location {
        self.storage.location()
    }

    /// Opens an incident, unless it is open already or was accepted.
    pub async fn record(&self, incident: &Incident) -> Result<(), Error> {
        if self.is_accepted(&incident.id).await? {
            return Ok(());
        }
        self.create(OPEN, incident).await
    }

    /// Closes an incident whose cause has gone away.
    pub async fn resolve(&self, id: &str) -> Result<(), Error> {
        self.storage.delete(&key(OPEN, id)).await
    }

    /// Closes an incident that the operator has accepted. The archive keeps it, so that nobody opens it again.
    pub async fn accept(&self, incident: &Incident) -> Result<(), Error> {
        self.create(ACCEPTED, incident).await?;
        self.resolve(&incident.id).await
    }

    /// Whether this incident is recorded as open.
    pub async fn is_open(&self, id: &str) -> Result<bool, Error> {
        Ok(self.storage.head(&key(OPEN, id)).await?.is_some())
    }

    /// Whether the operator has accepted this incident.
    pub async fn is_accepted(&self, id: &str) -> Result<bool, Error> {
        Ok(self.storage.head(&key(ACCEPTED, id)).await?.is_some())
    }

    /// Lists the ids of all incidents that the operator has accepted.
    pub async fn accepted_ids(&self) -> Result<BTreeSet<String>, Error> {
        Ok(self.storage.list(ACCEPTED, "").await?.iter().map(|object| id_of(object).to_owned()).collect())
    }

    /// Reads the incidents that are neither resolved nor accepted, the oldest first.
    pub async fn open_incidents(&self) -> Result<Vec<Incident>, Error> {
        let mut objects = self.storage.list(OPEN, "").await?;
        if objects.is_empty() {
            return Ok(Vec::new());
        }
        // One node may record an incident again in the moment that another accepts it.
        let accepted = self.accepted_ids().await?;
        objects.retain(|object| !accepted.contains(id_of(object)));
        let reads = stream::iter(objects).map(|object| self.read(object)).buffer_unordered(PARALLEL_READS);
        let mut incidents: Vec<Incident> = reads.try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
        incidents.sort_by(|a, b| (a.noticed_at, &a.id).cmp(&(b.noticed_at, &b.id)));
        Ok(incidents)
    }

    /// Returns `None` if the incident was closed after the listing. A damaged file still counts as an incident.
    async fn read(&self, object: Object) -> Result<Option<Incident>, Error> {
        let Some((_, bytes)) = self.storage.get(&object.key).await? else { return Ok(None) };
        let location = self.location().join(&object.key);
        let id = id_of(&object).to_owned();
        Ok(Some(match state_file::decode(&bytes, &location)? {
            Loaded::Valid(incident) => Incident { id, ..incident },
            Loaded::Missing | Loaded::Damaged => Incident {
                id,
                kind: Kind::Unknown,
                subject: location.to_string(),
                summary: format!("something was lost, and its record {location} is damaged"),
                noticed_at: object.modified.into(),
            },
        }))
    }

    /// Writes the incident's file unless it exists. The first record stays, and with it the time of the first notice.
    async fn create(&self, folder: &str, incident: &Incident) -> Result<(), Error> {
        let bytes = state_file::encode(incident).map_err(|cause| Error::io("encode an incident", &cause))?;
        match self.storage.put(&key(folder, &incident.id), Expect::Absent, bytes.into()).await {
            Err(error) if error.kind != ErrorKind::Conflict => Err(error),
            _ => Ok(()),
        }
    }
}

fn key(folder: &str, id: &str) -> String {
    format!("{folder}/{id}.json")
}

fn id_of(object: &Object) -> &str {
    let name = object.key.split_once('/').map_or(&*object.key, |(_, name)| name);
    name.strip_suffix(".json").unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use chrono::DateTime;

    use super::*;

    fn log_in(dir: &tempfile::TempDir) -> IncidentLog {
        IncidentLog::of_cluster(&Location::Local(dir.path().to_owned()), &Access::default()).unwrap()
    }

    fn silence(host: &str, since_s: i64) -> Incident {
        let time = DateTime::from_timestamp(since_s, 0).unwrap();
        Incident::new(Kind::SilentAgent, host, since_s, format!("{host} is silent"), time)
    }

    #[tokio::test]
    async fn an_incident_stays_until_it_is_resolved_or_accepted() {
        let dir = tempfile::tempdir().unwrap();
        let [first, second, third] = [silence("b", 1), silence("a", 2), silence("c", 3)];
        for incident in [&third, &first, &second, &first] {
            log_in(&dir).record(incident).await.unwrap();
        }
        let log = log_in(&dir);
        assert_eq!(log.open_incidents().await.unwrap(), [first.clone(), second.clone(), third.clone()]);
        log.resolve(&first.id).await.unwrap();
        log.accept(&second).await.unwrap();
        assert_eq!(log.open_incidents().await.unwrap(), [third]);
    }

    #[tokio::test]
    async fn accepting_an_incident_hides_its_repeats_and_not_the_next_one() {
        let dir = tempfile::tempdir().unwrap();
        let log = log_in(&dir);
        log.accept(&silence("a", 1)).await.unwrap();
        log.record(&silence("a", 1)).await.unwrap();
        log.record(&silence("a", 2)).await.unwrap();
        assert_eq!(log.open_incidents().await.unwrap(), [silence("a", 2)]);
    }

    #[tokio::test]
    async fn a_damaged_record_is_still_an_incident_and_can_be_accepted() {
        let dir = tempfile::tempdir().unwrap();
        let log = log_in(&dir);
        let incident = silence("a", 1);
        log.record(&incident).await.unwrap();
        std::fs::write(dir.path().join(INCIDENTS).join(key(OPEN, &incident.id)), "{").unwrap();
        let open = log.open_incidents().await.unwrap();
        assert_eq!(open.iter().map(|open| (&open.id, open.kind)).collect::<Vec<_>>(), [(&incident.id, Kind::Unknown)]);
        log.accept(&open[0]).await.unwrap();
        assert_eq!(log.open_incidents().await.unwrap(), []);
    }
}

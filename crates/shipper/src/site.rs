//! A mirror's two ends, and changes to the destination that keep the records true.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use archive::{Body, Error, ErrorKind, Expect, Object, Storage, Version, Write};
use bytes::Bytes;
use incidents::{Incident, IncidentLog};

use crate::fingerprint::{Stored, Tally};
use crate::layout::{OWN_FOLDER, Phase, Task, Unit};
use crate::ledger::{Action, Ledger};
use crate::losses::Losses;
use crate::records::{Known, Record, Records};
use crate::source::Source;
use crate::unshipped::Unshipped;

/// What the tasks of one mirror share.
pub(crate) struct Site {
    pub source: Arc<dyn Source>,
    pub storage: Arc<dyn Storage>,
    pub ledger: Ledger,
    records: Mutex<Records>,
    /// Whoever needs both locks this before `records`.
    unshipped: Mutex<Unshipped>,
    losses: Mutex<Losses>,
}

/// An object whose content is known.
pub(crate) type Learned = (Object, Known);

impl Site {
    /// Takes up where `ledger` left off. `source_name` is for the incidents.
    pub fn new(source: Arc<dyn Source>, source_name: String, storage: Arc<dyn Storage>, ledger: Ledger) -> Self {
        Self {
            source,
            storage,
            records: Mutex::new(Records::from_ledger(ledger.known())),
            unshipped: Mutex::new(Unshipped::new(ledger.unshipped())),
            losses: Mutex::new(Losses::new(source_name, &ledger)),
            ledger,
        }
    }

    pub fn unshipped(&self) -> MutexGuard<'_, Unshipped> {
        self.unshipped.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn losses(&self) -> MutexGuard<'_, Losses> {
        self.losses.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Moves incidents from the ledger to the archive. Those that fail stay for the next time.
    pub async fn record_losses(&self, incidents: Vec<Incident>, log: &IncidentLog) {
        for incident in incidents {
            match log.record(&incident).await {
                Ok(()) => self.losses().remove(&incident.id, &self.ledger),
                Err(error) => return tracing::debug!("{error}"),
            }
        }
    }

    pub fn records(&self) -> MutexGuard<'_, Records> {
        self.records.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The bytes that a unit has to send as far as listings tell, or `None` if it is known to be done.
    pub fn backlog_of(&self, unit: &Unit) -> Option<u64> {
        let records = self.records();
        for task in &unit.tasks {
            if let Task::Rotate(entries) = task {
                let unsettled = records.unsettled(entries);
                entries
                    .iter()
                    .filter(|entry| !unsettled.contains(entry))
                    .for_each(|entry| self.source.is_archived(entry));
            }
        }
        let due = unit.tasks.iter().filter(|task| !records.is_done(task));
        let backlog = due.map(|task| records.listed_backlog(task)).reduce(|a, b| a + b);
        if backlog.is_none() {
            unit.jobs().for_each(|job| self.source.is_archived(&job.entry));
        }
        backlog
    }

    /// Whether a unit continues a log, and is not part of a first copy.
    pub fn is_live(&self, unit: &Unit) -> bool {
        let records = self.records();
        unit.tasks.iter().any(|task| match task {
            Task::Ship(job) => {
                job.phase == Phase::Live
                    || [Some(&job.key), job.twin.as_ref()].into_iter().flatten().any(|key| records.keys().contains(key))
            }
            Task::Retire { .. } | Task::Rotate(_) => false,
        })
    }

    pub fn remember(&self, object: Object, known: Known) {
        self.ledger.remember(&object.key, &known);
        self.records().by_key.insert(object.key.clone(), Record { object, known: Some(known) });
    }

    fn forget(&self, key: &str) {
        if self.records().by_key.remove(key).is_some() {
            self.ledger.forget(key);
            self.source.list_again(key);
        }
    }

    /// Lists the destination again, for what others have changed there. Objects that they have deleted are forgotten,
    /// so that they are sent again if the source still has them. True if there are any.
    pub async fn relist(&self) -> bool {
        let version = |(key, record): (&String, &Record)| (key.clone(), record.object.version.clone());
        let mut vanished: HashMap<String, Version> = self.records().by_key.iter().map(version).collect();
        let Ok(listed) = self.storage.list("", "").await else { return false };
        for object in listed {
            if vanished.remove(&object.key).is_none() {
                self.records().by_key.entry(object.key.clone()).or_insert(Record { object, known: None });
            }
        }
        for (key, version) in &vanished {
            // An object that was written again meanwhile may have come too late for the listing.
            let is_unchanged = self.records().by_key.get(key).is_some_and(|record| record.object.version == *version);
            if is_unchanged {
                self.forget(key);
            }
        }
        !vanished.is_empty()
    }

    pub fn doubt(&self, key: &str) {
        self.records().doubted.insert(key.to_owned());
    }

    /// The record of `key`, after a look at the destination if it is in doubt.
    pub async fn record(&self, key: &str) -> Result<Option<Record>, Error> {
        let believed = self.records().by_key.get(key).cloned();
        if !self.records().doubted.contains(key) {
            return Ok(believed);
        }
        let found = self.storage.head(key).await?;
        let is_as_believed =
            found.as_ref().map(|object| &object.version) == believed.as_ref().map(|record| &record.object.version);
        // After a surprise the doubt stays, so that shippers that share a key ask before they write.
        if is_as_believed {
            self.records().doubted.remove(key);
            return Ok(believed);
        }
        let Some(object) = found else {
            self.forget(key);
            return Ok(None);
        };
        let record = Record { object, known: believed.and_then(|record| record.known) };
        self.records().by_key.insert(key.to_owned(), record.clone());
        Ok(Some(record))
    }

    /// The object at `key` and its fingerprint, read back from the destination where the ledger lacks it.
    pub async fn learn(&self, key: &str) -> Result<Option<Learned>, Error> {
        let Some(record) = self.record(key).await? else { return Ok(None) };
        if let Some(known) = record.current() {
            return Ok(Some((record.object.clone(), known.clone())));
        }
        let Record { object, known: earlier } = record;
        let stored = Stored { storage: &*self.storage, object: &object };
        let read_back = async {
            // If it has only grown, the new bytes are all that needs reading.
            let earlier = earlier.filter(|earlier| earlier.fingerprint.len < object.len);
            let resumed = match &earlier {
                Some(earlier) => Tally::resume(&stored, earlier.fingerprint).await?,
                None => None,
            };
            let source = earlier.filter(|_| resumed.is_some()).and_then(|earlier| earlier.source);
            let fingerprint = resumed.unwrap_or_default().read_to(&stored, object.len).await?.fingerprint();
            Ok::<_, Error>(Known {
                version: object.version.clone(),
                fingerprint,
                source,
                is_settled: false,
                proven_at: None,
            })
        };
        let known = read_back.await.inspect_err(|_| self.doubt(key))?;
        self.ledger.log(key, Action::Adopt, object.len, 0, "");
        self.remember(object.clone(), known.clone());
        Ok(Some((object, known)))
    }

    /// A write whose outcome, if it fails or is cut off, will be looked up and not assumed.
    pub async fn write(&self, write: Write<'_>, body: &mut dyn Body) -> Result<Object, Error> {
        let keys = || [Some(write.key), write.base.map(|base| &*base.key)].into_iter().flatten();
        let newly_doubted: Vec<&str> = keys().filter(|key| self.records().doubted.insert((*key).to_owned())).collect();
        self.ledger.begin_write(write.key);
        let written = self.storage.write(write, body).await;
        self.ledger.end_write(write.key);
        let object = written?;
        for key in newly_doubted {
            self.records().doubted.remove(key);
        }
        Ok(object)
    }

    /// Copies an object under the dot folder. The name depends on its version alone, so doing it
    /// again after a crash makes no second copy.
    pub async fn set_aside(&self, object: &Object) -> Result<(), Error> {
        if object.len > 0 {
            let mark = crc_fast::crc64_nvme(object.version.0.as_bytes());
            let key = format!("{OWN_FOLDER}/replaced/{}/{}-{mark:016x}", object.key, object.len);
            self.write(Write { key: &key, expect: Expect::Anything, base: Some(object) }, &mut Bytes::new()).await?;
            self.ledger.log(&object.key, Action::SetAside, object.len, 0, &key);
            tracing::info!(
                "{} no longer matches its source; its bytes are kept as {key}",
                self.storage.location().join(&object.key)
            );
        }
        Ok(())
    }

    /// Deletes an object, or empties it where deleting is not allowed.
    pub async fn remove(&self, object: &Object) -> Result<(), Error> {
        let key = &object.key;
        self.doubt(key);
        let detail = match self.storage.delete(key).await {
            Ok(()) => {
                self.forget(key);
                "deleted"
            }
            Err(error) if error.kind == ErrorKind::Denied => {
                if object.len > 0 {
                    let emptied = self.storage.put(key, Expect::Version(&object.version), Bytes::new()).await?;
                    self.records().by_key.insert(key.clone(), Record { object: emptied, known: None });
                }
                self.records().undeletable.insert(key.clone());
                "left empty, since deleting is denied"
            }
            Err(error) => return Err(error),
        };
        self.records().doubted.remove(key);
        self.ledger.log(key, Action::Retire, 0, 0, detail);
        Ok(())
    }

    /// Removes an in-progress name. Bytes that `successor` does not begin with are set aside first.
    pub async fn retire(&self, key: &str, successor: &str) -> Result<(), Error> {
        let Some((twin, known)) = self.learn(key).await? else { return Ok(()) };
        let Some(Record { object: successor, .. }) = self.record(successor).await? else { return Ok(()) };
        let stored = Stored { storage: &*self.storage, object: &successor };
        let proof = async || Tally::prove(&stored, known.fingerprint).await.inspect_err(|_| self.doubt(&successor.key));
        if twin.len > successor.len || proof().await?.is_none() {
            self.set_aside(&twin).await?;
        }
        self.remove(&twin).await
    }
}

//! Applications in the archive, a hundred to an object: few enough to rewrite, and enough to list quickly.

use std::collections::BTreeMap;

use archive::note::Note;
use archive::{Error, ErrorKind, Storage, stored_note};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

const PER_OBJECT: u64 = 100;
const PARALLEL_READS: usize = 16;

/// One application.
pub struct Application {
    /// The fields that howdah reads.
    pub summary: Summary,
    /// The ResourceManager's JSON, as it came.
    pub report: Box<RawValue>,
}

/// Times are Unix milliseconds, and 0 until they have come.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    /// Such as `application_1700000000000_0001`.
    pub id: String,
    /// Who submitted it.
    pub user: String,
    /// As that user gave it.
    pub name: String,
    /// Its queue.
    pub queue: String,
    /// Such as `SPARK`.
    pub application_type: String,
    /// YARN's view, such as `RUNNING` or `FINISHED`.
    pub state: String,
    /// The application's own verdict, such as `SUCCEEDED`.
    pub final_status: String,
    /// Why it waits, or how it ended.
    pub diagnostics: String,
    /// When it was submitted.
    pub started_time: i64,
    /// When its master was launched.
    pub launch_time: i64,
    /// When it ended.
    pub finished_time: i64,
    /// MiB times seconds.
    pub memory_seconds: i64,
    /// Cores times seconds.
    pub vcore_seconds: i64,
}

type WriteBatch = Vec<Box<RawValue>>;

impl Application {
    pub(super) fn new(report: Box<RawValue>) -> serde_json::Result<Self> {
        let summary: Summary = serde_json::from_str(report.get())?;
        key_of(&summary.id).ok_or_else(|| serde::de::Error::custom("an application has no id of YARN's form"))?;
        Ok(Self { summary, report })
    }

    /// A field of the report that the summary lacks, or null.
    pub fn field(&self, name: &str) -> Value {
        let mut fields: BTreeMap<String, Value> = serde_json::from_str(self.report.get()).unwrap_or_default();
        fields.remove(name).unwrap_or_default()
    }
}

impl Summary {
    /// Its state, or its own verdict: to YARN, an application that reports its failure is "finished".
    pub fn status(&self) -> &str {
        if self.state == "FINISHED" && self.final_status != "UNDEFINED" { &self.final_status } else { &self.state }
    }

    /// Whether its state is final.
    pub fn has_ended(&self) -> bool {
        matches!(&*self.state, "FINISHED" | "FAILED" | "KILLED")
    }
}

/// Visits every application of one cluster's folder. An object that is refused fails it only after the others.
pub async fn read_all(storage: &dyn Storage, mut visit: impl FnMut(Application)) -> Result<(), Error> {
    let objects = storage.list("", "").await?;
    let keys = objects.iter().map(|object| &*object.key).filter(|key| key.starts_with("application_"));
    let mut shelves = futures::stream::iter(keys).map(|key| read(storage, key)).buffered(PARALLEL_READS);
    let mut outcome = Ok(());
    while let Some(shelf) = shelves.next().await {
        defer_refusal(shelf, &mut outcome)?.into_iter().flatten().for_each(&mut visit);
    }
    outcome
}

fn defer_refusal<T>(read: Result<T, Error>, outcome: &mut Result<(), Error>) -> Result<Option<T>, Error> {
    match read {
        Err(error) if error.kind == ErrorKind::Refused => {
            *outcome = Err(error);
            Ok(None)
        }
        read => read.map(Some),
    }
}

/// An end that is recorded is never replaced by a report from before it.
pub(super) async fn store(storage: &dyn Storage, applications: Vec<Application>) -> Result<(), Error> {
    let mut by_key = BTreeMap::<String, Vec<Application>>::new();
    for application in applications {
        by_key.entry(key_of(&application.summary.id).unwrap_or_default()).or_default().push(application);
    }
    let mut outcome = Ok(());
    for (key, news) in by_key {
        let add_news = |note| {
            let stored = applications_in(note, storage, &key)?;
            let mut by_id: BTreeMap<&str, &Application> = stored.iter().map(|old| (&*old.summary.id, old)).collect();
            for new in &news {
                let is_stale = |old: &&Application| {
                    old.summary == new.summary || old.summary.has_ended() && !new.summary.has_ended()
                };
                if !by_id.get(&*new.summary.id).is_some_and(is_stale) {
                    by_id.insert(&new.summary.id, new);
                }
            }
            Ok(by_id.into_values().map(|each| each.report.clone()).collect())
        };
        defer_refusal(stored_note::revise(storage, &key, add_news).await, &mut outcome)?;
    }
    outcome
}

/// The applications of one object.
pub async fn read(storage: &dyn Storage, key: &str) -> Result<Vec<Application>, Error> {
    applications_in(stored_note::read(storage, key).await?, storage, key)
}

fn applications_in(note: Note<WriteBatch>, storage: &dyn Storage, key: &str) -> Result<Vec<Application>, Error> {
    let applications = match note {
        Note::Sound(reports) => reports.into_iter().map(|report| Application::new(report).ok()).collect(),
        Note::Missing => Some(Vec::new()),
        Note::Damaged => None,
    };
    applications.ok_or_else(|| {
        let remedy = "restore it, or delete it and lose what YARN has forgotten of it";
        Error::new(ErrorKind::Refused, format!("cannot use {}: it is damaged; {remedy}", storage.location().join(key)))
    })
}

/// Named after the first number that it may hold.
fn key_of(id: &str) -> Option<String> {
    let (started, number) = id.strip_prefix("application_")?.split_once('_')?;
    let [started, number] = [started.parse::<u64>().ok()?, number.parse().ok()?];
    Some(format!("application_{started}_{:04}.json", number - number % PER_OBJECT))
}

#[cfg(test)]
mod tests {
    use archive::{Access, Location};

    use super::*;

    fn application(number: u32, state: &str) -> Application {
        let json = format!(r#"{{"id":"application_7_{number:04}","state":"{state}","unknown":1}}"#);
        Application::new(RawValue::from_string(json).unwrap()).unwrap()
    }

    #[tokio::test]
    async fn an_end_stays_even_through_damage_and_a_newer_format_is_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        let storage = &*Access::default().storage(&Location::Local(dir.path().into())).unwrap();
        store(storage, vec![application(1, "RUNNING"), application(99, "FAILED")]).await.unwrap();
        store(storage, vec![application(1, "KILLED"), application(99, "RUNNING"), application(100, "NEW")])
            .await
            .unwrap();
        let mut reports = Vec::new();
        read_all(storage, |stored| reports.push(stored.report.to_string())).await.unwrap();
        assert_eq!(
            reports,
            [(1, "KILLED"), (99, "FAILED"), (100, "NEW")]
                .map(|(number, state)| application(number, state).report.to_string())
        );

        let damaged = dir.path().join("application_7_0000.json");
        std::fs::write(&damaged, std::fs::read_to_string(&damaged).unwrap().replace("KILLED", "KILLEE")).unwrap();
        assert_eq!(read(storage, "application_7_0000.json").await.unwrap()[0].summary.state, "KILLED");

        let newer = dir.path().join("application_7_0100.json");
        std::fs::write(&newer, r#"{"format":2}"#).unwrap();
        assert!(store(storage, vec![application(101, "NEW")]).await.unwrap_err().to_string().contains("newer howdah"));
        assert_eq!(std::fs::read(newer).unwrap(), br#"{"format":2}"#);
    }

    #[tokio::test]
    async fn a_damaged_object_with_no_copy_is_named_and_holds_up_no_other() {
        let dir = tempfile::tempdir().unwrap();
        let storage = &*Access::default().storage(&Location::Local(dir.path().into())).unwrap();
        std::fs::write(dir.path().join("application_7_0000.json"), "{").unwrap();
        let refusal = store(storage, vec![application(1, "NEW"), application(100, "NEW")]).await.unwrap_err();
        assert!(refusal.to_string().contains("0000.json") && refusal.to_string().contains("restore it"));
        let mut ids = Vec::new();
        read_all(storage, |stored| ids.push(stored.summary.id)).await.unwrap_err();
        assert_eq!(ids, ["application_7_0100"]);
    }
}

//! The archive's record of YARN's applications: what the ResourceManager last reported about each.
//!
//! The agent writes the records, and the list of applications, `howdah apps` and `howdah verify` read them. One
//! object holds the reports of up to a hundred consecutive applications as a JSON array. That is small enough to
//! rewrite whenever one of them changes, and large enough that a long history is listed in few requests.

use std::collections::{BTreeMap, BTreeSet};

use archive::state_file::Loaded;
use archive::{Access, Error, ErrorKind, Location, Storage, layout, state_object};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::secrets::mask;

/// The start of every application's id, and therefore of the key of every object of records.
pub(crate) const ID_PREFIX: &str = "application_";
const RECORDS_PER_OBJECT: u64 = 100;
const PARALLEL_READS: usize = 16;

/// What the ResourceManager reported about one application.
pub struct YarnRecord {
    /// The fields of the report that howdah reads.
    pub summary: YarnSummary,
    /// The ResourceManager's JSON, unchanged and unmasked. This is what the archive stores.
    pub report: Box<RawValue>,
}

/// The fields of a report that howdah reads, under YARN's names. Times are Unix milliseconds, or 0 for an event that
/// has not happened yet.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct YarnSummary {
    /// For example `application_1700000000000_0001`.
    pub id: String,
    pub user: String,
    pub name: String,
    pub queue: String,
    /// For example `SPARK`.
    pub application_type: String,
    /// The state as YARN sees it, such as `RUNNING` or `FINISHED`.
    pub state: String,
    /// The outcome that the application itself reported, such as `SUCCEEDED`.
    pub final_status: String,
    /// YARN's explanation of why the application waits, or of how it ended.
    pub diagnostics: String,
    /// When the application was submitted.
    pub started_time: i64,
    /// When its application master was launched.
    pub launch_time: i64,
    /// When it ended.
    pub finished_time: i64,
    /// The memory that it was allocated, in MiB times seconds.
    pub memory_seconds: i64,
    /// The cores that it was allocated, in cores times seconds.
    pub vcore_seconds: i64,
}

/// The content of one stored object.
type Reports = Vec<Box<RawValue>>;

impl YarnRecord {
    /// Parses one element of the ResourceManager's list of applications.
    pub fn parse(report: Box<RawValue>) -> serde_json::Result<Self> {
        let summary: YarnSummary = serde_json::from_str(report.get())?;
        if object_key(&summary.id).is_none() {
            return Err(serde::de::Error::custom("an application has no id of YARN's form"));
        }
        Ok(Self { summary, report })
    }

    /// Returns any field of the report, or null if the report has no such field.
    pub fn field(&self, name: &str) -> Value {
        let mut fields: BTreeMap<String, Value> = serde_json::from_str(self.report.get()).unwrap_or_default();
        fields.remove(name).unwrap_or_default()
    }
}

impl YarnSummary {
    /// Returns the application's own outcome if it reported one, and YARN's state otherwise. The state alone would
    /// mislead, because an application that reports its own failure is `FINISHED` to YARN.
    pub fn status(&self) -> &str {
        if self.state == "FINISHED" && self.final_status != "UNDEFINED" { &self.final_status } else { &self.state }
    }

    /// Whether the state is final.
    pub fn has_ended(&self) -> bool {
        matches!(&*self.state, "FINISHED" | "FAILED" | "KILLED")
    }

    /// Masks the secrets in the fields that hold a user's own text.
    #[must_use]
    pub fn masked(self) -> Self {
        let name = mask(&self.name).into_owned();
        let diagnostics = mask(&self.diagnostics).into_owned();
        Self { name, diagnostics, ..self }
    }
}

/// Visits every record in `storage`, which is one cluster's folder of YARN records.
///
/// An object that is damaged or has a newer format is an error, but the other objects are visited first.
pub async fn read_all(storage: &dyn Storage, mut visit: impl FnMut(YarnRecord)) -> Result<(), Error> {
    let objects = storage.list("", "").await?;
    let keys = objects.iter().map(|object| &*object.key).filter(|key| key.starts_with(ID_PREFIX));
    let mut reads = futures::stream::iter(keys).map(|key| read(storage, key)).buffered(PARALLEL_READS);
    let mut outcome = Ok(());
    while let Some(records) = reads.next().await {
        match records {
            Ok(records) => records.into_iter().for_each(&mut visit),
            Err(error) if error.kind == ErrorKind::Refused => outcome = Err(error),
            Err(error) => return Err(error),
        }
    }
    outcome
}

/// Adds `records` to those in `storage`, replacing older reports of the same applications.
///
/// An object that is damaged or has a newer format is an error, but the other objects are written first.
pub async fn write(storage: &dyn Storage, records: Vec<YarnRecord>) -> Result<(), Error> {
    let mut by_key = BTreeMap::<String, Vec<YarnRecord>>::new();
    for record in records {
        by_key.entry(object_key(&record.summary.id).unwrap_or_default()).or_default().push(record);
    }
    let mut outcome: Result<(), Error> = Ok(());
    for (key, updates) in by_key {
        let add_updates = |object| parse_object(object, storage, &key).map(|stored| merge(&stored, &updates));
        match state_object::update(storage, &key, add_updates).await {
            Err(error) if error.kind == ErrorKind::Refused => outcome = Err(error),
            written => written?,
        }
    }
    outcome
}

/// The key and the bytes of an object that holds `summary` as its only report.
pub fn object_of(summary: &YarnSummary) -> std::io::Result<(String, Vec<u8>)> {
    Ok((object_key(&summary.id).unwrap_or_default(), archive::state_file::encode(&[summary])?))
}

/// Reads the records of one object.
pub(crate) async fn read(storage: &dyn Storage, key: &str) -> Result<Vec<YarnRecord>, Error> {
    parse_object(state_object::read(storage, key).await?, storage, key)
}

/// Returns the reports to store, ordered by id. Several recorders may write at once, so an update can be older than
/// what is stored, and must then not undo an application's end.
fn merge(stored: &[YarnRecord], updates: &[YarnRecord]) -> Reports {
    let mut by_id: BTreeMap<&str, &YarnRecord> = stored.iter().map(|old| (&*old.summary.id, old)).collect();
    for update in updates {
        let is_stale = by_id.get(&*update.summary.id).is_some_and(|old| {
            let undoes_end = old.summary.has_ended() && !update.summary.has_ended();
            undoes_end || old.summary == update.summary
        });
        if !is_stale {
            by_id.insert(&update.summary.id, update);
        }
    }
    by_id.into_values().map(|record| record.report.clone()).collect()
}

fn parse_object(object: Loaded<Reports>, storage: &dyn Storage, key: &str) -> Result<Vec<YarnRecord>, Error> {
    let records = match object {
        Loaded::Valid(reports) => reports.into_iter().map(|report| YarnRecord::parse(report).ok()).collect(),
        Loaded::Missing => Some(Vec::new()),
        Loaded::Damaged => None,
    };
    records.ok_or_else(|| {
        let remedy = "restore it, or delete it and lose what YARN has forgotten of it";
        Error::new(ErrorKind::Refused, format!("cannot use {}: it is damaged; {remedy}", storage.location().join(key)))
    })
}

/// Returns the whole report of each application in `wanted`, which gives its cluster and its id. Each object is read
/// only once. The reports are not masked.
pub async fn read_reports<'a>(
    access: &Access,
    archive: &Location,
    wanted: &BTreeSet<(&'a str, &'a str)>,
) -> Result<BTreeMap<(&'a str, &'a str), Box<RawValue>>, Error> {
    let objects: BTreeSet<_> = wanted.iter().filter_map(|(cluster, id)| Some((*cluster, object_key(id)?))).collect();
    let read_object = |(cluster, key): (&'a str, String)| async move {
        let storage = access.storage(&archive.join(cluster).join(layout::YARN_APPLICATIONS))?;
        Ok::<_, Error>((cluster, read(&*storage, &key).await?))
    };
    let mut reads = futures::stream::iter(objects).map(read_object).buffer_unordered(PARALLEL_READS);
    let mut reports = BTreeMap::new();
    while let Some((cluster, records)) = reads.next().await.transpose()? {
        let of_cluster = wanted.range((cluster, "")..).take_while(|(other, _)| *other == cluster);
        let mut by_id: BTreeMap<_, _> = records.into_iter().map(|record| (record.summary.id, record.report)).collect();
        reports.extend(of_cluster.filter_map(|key| Some((*key, by_id.remove(key.1)?))));
    }
    Ok(reports)
}

/// Finds an id of YARN's form in the name of a log, such as `eventlog_v2_application_7_0142_1`.
pub(crate) fn id_in(name: &str) -> Option<&str> {
    let from_id = &name[name.rfind(ID_PREFIX)?..];
    let is_digit = |letter: char| letter.is_ascii_digit();
    let number = from_id[ID_PREFIX.len()..].trim_start_matches(is_digit).strip_prefix('_')?;
    Some(&from_id[..from_id.len() - number.trim_start_matches(is_digit).len()])
}

/// Returns the key of the object that holds an application. An object is named after the lowest id that it can hold,
/// so `application_7_0142` is in `application_7_0100.json`.
fn object_key(id: &str) -> Option<String> {
    let (cluster_time, number) = id.strip_prefix(ID_PREFIX)?.split_once('_')?;
    let cluster_time: u64 = cluster_time.parse().ok()?;
    let number: u64 = number.parse().ok()?;
    Some(format!("{ID_PREFIX}{cluster_time}_{:04}.json", number - number % RECORDS_PER_OBJECT))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(number: u32, state: &str) -> YarnRecord {
        let json = format!(r#"{{"id":"application_7_{number:04}","state":"{state}","unknown":1}}"#);
        YarnRecord::parse(RawValue::from_string(json).unwrap()).unwrap()
    }

    #[test]
    fn an_id_is_found_in_any_name_that_spark_gives_a_log() {
        for name in ["application_7_0142", "application_7_0142_2.zstd", "old/eventlog_v2_application_7_0142_1"] {
            assert_eq!(id_in(name), Some("application_7_0142"), "{name}");
        }
        assert_eq!(["local-1700", "application_7"].map(id_in), [None, None]);
    }

    #[tokio::test]
    async fn a_recorded_end_survives_stale_reports_and_damage_and_a_newer_format_is_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        let storage = &*Access::default().storage(&Location::Local(dir.path().into())).unwrap();
        write(storage, vec![record(1, "RUNNING"), record(99, "FAILED")]).await.unwrap();
        write(storage, vec![record(1, "KILLED"), record(99, "RUNNING"), record(100, "NEW")]).await.unwrap();
        let mut reports = Vec::new();
        read_all(storage, |stored| reports.push(stored.report.to_string())).await.unwrap();
        assert_eq!(
            reports,
            [(1, "KILLED"), (99, "FAILED"), (100, "NEW")]
                .map(|(number, state)| record(number, state).report.to_string())
        );

        let damaged = dir.path().join("application_7_0000.json");
        std::fs::write(&damaged, std::fs::read_to_string(&damaged).unwrap().replace("KILLED", "KILLEE")).unwrap();
        assert_eq!(read(storage, "application_7_0000.json").await.unwrap()[0].summary.state, "KILLED");

        let newer = dir.path().join("application_7_0100.json");
        std::fs::write(&newer, r#"{"format":2}"#).unwrap();
        assert!(write(storage, vec![record(101, "NEW")]).await.unwrap_err().to_string().contains("newer howdah"));
        assert_eq!(std::fs::read(newer).unwrap(), br#"{"format":2}"#);
    }

    #[tokio::test]
    async fn a_damaged_object_with_no_copy_is_named_and_holds_up_no_other() {
        let dir = tempfile::tempdir().unwrap();
        let storage = &*Access::default().storage(&Location::Local(dir.path().into())).unwrap();
        std::fs::write(dir.path().join("application_7_0000.json"), "{").unwrap();
        let refusal = write(storage, vec![record(1, "NEW"), record(100, "NEW")]).await.unwrap_err();
        assert!(refusal.to_string().contains("0000.json") && refusal.to_string().contains("restore it"));
        let mut ids = Vec::new();
        read_all(storage, |stored| ids.push(stored.summary.id)).await.unwrap_err();
        assert_eq!(ids, ["application_7_0100"]);
    }
}

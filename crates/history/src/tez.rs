//! Tez's DAGs, from the summary files that it writes for YARN's timeline server.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};
use std::sync::Arc;

use archive::{Object, Storage};
use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::log::{Log, Source};
use crate::{Error, Redacted};

/// One DAG of a Tez application. Times are Unix milliseconds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names describe the fields")]
pub struct Dag {
    pub id: String,
    pub name: Redacted,
    /// Tez's word, such as `SUCCEEDED`.
    pub status: String,
    pub diagnostics: Redacted,
    pub submitted_ms: Option<i64>,
    pub start_ms: Option<i64>,
    pub end_ms: Option<i64>,
}

/// What an application's timeline files tell.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Timeline {
    pub is_of_tez: bool,
    pub user: String,
    pub queue: String,
    pub start_ms: Option<i64>,
    pub last_event_ms: i64,
    pub dags: Vec<Dag>,
    /// What could not be read.
    pub flaw: Option<String>,
}

/// Tez writes one for each event. Later ones add to earlier ones with the same id.
#[derive(Deserialize)]
struct Entity {
    #[serde(rename = "entitytype")]
    kind: String,
    #[serde(rename = "entity")]
    id: String,
    starttime: Option<i64>,
    events: Option<Vec<Moment>>,
    primaryfilters: Option<Filters>,
    otherinfo: Option<Facts>,
}

#[derive(Deserialize)]
struct Moment {
    timestamp: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Filters {
    #[serde(default)]
    dag_name: Vec<Redacted>,
}

/// Other frameworks use the same keys for other types.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Facts {
    user: Value,
    queue_name: Value,
    status: Value,
    diagnostics: Value,
    start_time: Value,
    end_time: Value,
}

struct Reader {
    source: Source,
    piece: Bytes,
    failure: Option<Error>,
}

/// A log for each application's directory. Its files are the summaries, and its time is that of any file.
pub(crate) fn group(objects: &[Object]) -> Vec<Log> {
    let application = |object: &Object| object.key.split('/').next().unwrap_or_default().to_owned();
    let log = |objects: &[Object]| {
        let summaries = objects.iter().filter(|object| object.key.contains("/summarylog-"));
        Log {
            modified_ms: objects.iter().map(Object::modified_ms).max().unwrap_or(0),
            ..Log::of(application(&objects[0]), summaries)
        }
    };
    let logs = objects.chunk_by(|a, b| application(a) == application(b)).map(log);
    logs.filter(|log| log.name.starts_with("application_") && !log.files.is_empty()).collect()
}

impl Timeline {
    /// Blocks.
    pub fn read(storage: &Arc<dyn Storage>, log: &Log) -> Result<Self, Error> {
        let (mut timeline, mut dags) = (Self::default(), BTreeMap::new());
        for file in &log.files {
            let mut reader = Reader { source: Source::new(storage, file, 0), piece: Bytes::new(), failure: None };
            for entity in serde_json::Deserializer::from_reader(BufReader::new(&mut reader)).into_iter() {
                match entity {
                    Ok(entity) => timeline.add(entity, &mut dags),
                    // An open file may end anywhere.
                    Err(cause) if cause.is_eof() => {}
                    Err(cause) => {
                        timeline.flaw = Some(format!("{} is damaged from line {} on", file.name(), cause.line()));
                    }
                }
            }
            reader.failure.map_or(Ok(()), Err)?;
        }
        timeline.dags = dags.into_values().collect();
        timeline.dags.sort_by_key(|dag| dag.submitted_ms);
        match timeline.start_ms {
            None => Err(Error::Unreadable(timeline.flaw.unwrap_or_else(|| "it holds no timeline events".into()))),
            Some(_) => Ok(timeline),
        }
    }

    fn add(&mut self, entity: Entity, dags: &mut BTreeMap<String, Dag>) {
        let times = || entity.events.iter().flatten().map(|moment| moment.timestamp).chain(entity.starttime);
        self.start_ms = times().chain(self.start_ms).filter(|time| *time > 0).min();
        self.last_event_ms = times().fold(self.last_event_ms, i64::max);
        self.is_of_tez |= entity.kind.starts_with("TEZ_");
        let facts = entity.otherinfo.unwrap_or_default();
        let take = |kept: &mut String, value: &Value| value.as_str().into_iter().for_each(|text| text.clone_into(kept));
        take(&mut self.user, &facts.user);
        take(&mut self.queue, &facts.queue_name);
        if entity.kind != "TEZ_DAG_ID" {
            return;
        }
        let new = |id: &String| Dag { id: id.clone(), status: "SUBMITTED".into(), ..Dag::default() };
        let (dag, time) =
            (dags.entry(entity.id).or_insert_with_key(new), |value: &Value| value.as_i64().filter(|time| *time > 0));
        take(&mut dag.status, &facts.status);
        if let Some(name) = entity.primaryfilters.and_then(|mut filters| filters.dag_name.pop()) {
            dag.name = name;
        }
        if let Value::String(diagnostics) = facts.diagnostics {
            dag.diagnostics = Redacted::new(diagnostics);
        }
        dag.submitted_ms = dag.submitted_ms.or(entity.starttime);
        (dag.start_ms, dag.end_ms) = (time(&facts.start_time).or(dag.start_ms), time(&facts.end_time).or(dag.end_ms));
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.is_empty() {
            self.piece =
                self.source.next().map_err(|error| self.failure = Some(error)).ok().flatten().unwrap_or_default();
        }
        (&mut self.piece).reader().read(buffer)
    }
}

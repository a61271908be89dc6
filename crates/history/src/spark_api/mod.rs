//! Spark's history API, as its History Server answers it in version 4.3.

mod applications;
mod executors;
mod raw;
mod sql;
mod stages;
mod tasks;

use std::io::Write;
use std::str::FromStr;

pub use applications::{application, applications, attempt};
use chrono::DateTime;
pub use raw::zip;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::{Application, Error, Job};

/// The version of Spark whose answers these are.
pub const VERSION: &str = "4.3.0";
/// What may follow an application's id, and so is no attempt's.
pub const RESOURCES: [&str; 8] =
    ["jobs", "stages", "executors", "allexecutors", "environment", "sql", "logs", "storage"];

/// Writes an answer's JSON. A large one is made as it is written.
pub type Reply<'a> = Box<dyn FnOnce(&mut dyn Write) -> serde_json::Result<()> + 'a>;

/// The pairs of a query string.
pub struct Query(pub Vec<(String, String)>);

/// The answer to `path`, which is what follows the application and its attempt.
pub fn answer<'a>(application: &'a Application, path: &[&str], query: &Query) -> Result<Reply<'a>, Error> {
    Ok(match *path {
        ["jobs"] => {
            let wanted = query.choices("status", &["RUNNING", "SUCCEEDED", "FAILED", "UNKNOWN"])?;
            list(application.jobs.values().rev().filter(move |job| wanted.allow(job.status.name())).map(job))
        }
        ["jobs", id] => {
            one(job(id.parse().ok().and_then(|id| application.jobs.get(&id)).ok_or_else(|| unknown("job", id))?))
        }
        ["stages", ref rest @ ..] => stages::answer(application, rest, query)?,
        ["executors"] => list(executors::all(application).rev().filter(|executor| executor["isActive"] == true)),
        ["allexecutors"] => list(executors::all(application)),
        ["environment"] => one(executors::environment(application)),
        ["sql", ref rest @ ..] => sql::answer(application, rest, query)?,
        _ => return Err(unknown("resource", &path.join("/"))),
    })
}

fn job(job: &Job) -> Value {
    object(json!({
        "jobId": job.id,
        "name": job.name,
        "description": job.description,
        "submissionTime": job.start_ms.map(date),
        "completionTime": job.end_ms.map(date),
        "stageIds": job.stages,
        "jobGroup": job.group,
        "jobTags": job.tags,
        "status": job.status.name(),
        "numTasks": job.planned_tasks,
        "numActiveTasks": job.counts.active,
        "numCompletedTasks": job.counts.succeeded,
        "numSkippedTasks": job.skipped_tasks,
        "numFailedTasks": job.counts.failed,
        "numKilledTasks": job.counts.killed,
        "numCompletedIndices": job.succeeded.values().fold(0, |sum, indices| sum + indices.len()),
        "numActiveStages": job.active_stages,
        "numCompletedStages": job.complete_stages.len(),
        "numSkippedStages": job.skipped_stages.len(),
        "numFailedStages": job.failed_stages,
        "killedTasksSummary": job.counts.kill_reasons,
    }))
}

/// The values of one key, in upper case. With none, all are allowed.
#[derive(Clone)]
struct Choices(Vec<String>);

impl Choices {
    fn allow(&self, name: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|choice| choice == name)
    }
}

impl Query {
    /// The first value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| name == key).map(|(_, value)| &**value)
    }

    fn parsed<T: FromStr>(&self, key: &str, default: T) -> Result<T, Error> {
        self.get(key).map_or(Ok(default), |text| text.to_lowercase().parse().map_err(|_| bad_value(key, text)))
    }

    fn choices(&self, key: &str, known: &[&str]) -> Result<Choices, Error> {
        let given: Vec<String> =
            self.0.iter().filter(|(name, _)| name == key).map(|(_, value)| value.to_uppercase()).collect();
        match given.iter().find(|choice| !known.contains(&choice.as_str())) {
            Some(other) => Err(Error::BadRequest(format!("{key} is {other}, and must be one of {}", known.join(", ")))),
            None => Ok(Choices(given)),
        }
    }
}

fn one<'a>(value: impl Serialize + 'a) -> Reply<'a> {
    Box::new(move |out| serde_json::to_writer(out, &value))
}

fn list<'a>(items: impl Iterator<Item = impl Serialize> + 'a) -> Reply<'a> {
    Box::new(move |out| serde_json::Serializer::new(out).collect_seq(items))
}

/// Spark leaves out what it does not have.
fn object(mut value: Value) -> Value {
    value.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, field| !field.is_null()));
    value
}

/// Sets the field at a path with dots.
fn nest(object: &mut Value, path: &str, value: Value) {
    *path.split('.').fold(object, |parent, key| &mut parent[key]) = value;
}

fn peaks(peaks: Option<&crate::figures::Peaks>) -> Option<Map<String, Value>> {
    Some(
        crate::figures::PEAK_NAMES
            .iter()
            .zip(peaks?.0)
            .map(|(name, value)| ((*name).to_owned(), value.into()))
            .collect(),
    )
}

fn date(time_ms: i64) -> String {
    DateTime::from_timestamp_millis(time_ms).unwrap_or_default().format("%Y-%m-%dT%H:%M:%S%.3fGMT").to_string()
}

fn unknown(what: &str, id: &str) -> Error {
    Error::Unknown(format!("unknown {what}: {id}"))
}

fn bad_value(key: &str, value: &str) -> Error {
    Error::BadRequest(format!("{key} cannot be {value}"))
}

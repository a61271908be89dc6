//! Answers the REST API of Spark's History Server, with the JSON that its version 4.3 returns.
//!
//! This module knows nothing of HTTP. The caller finds the application, and passes the rest of the path to [`answer`].

mod applications;
mod download;
mod environment;
mod executors;
mod jobs;
mod json;
mod quantiles;
mod query;
mod sql;
mod stages;
mod tasks;

pub use applications::{application, applications, attempt};
pub use download::zip;
pub use json::Reply;
pub use query::Query;

use crate::error::Error;
use crate::model::Application;

/// The version of Spark whose answers these are.
pub const VERSION: &str = "4.3.0";
/// The resources of an application. Any other word after an application's id in a path is the id of an attempt.
pub const RESOURCES: [&str; 8] =
    ["jobs", "stages", "executors", "allexecutors", "environment", "sql", "logs", "storage"];

/// Answers a request about one attempt. `path` is what follows `applications/<id>[/<attempt>]`.
pub fn answer<'a>(application: &'a Application, path: &[&str], query: &Query) -> Result<Reply<'a>, Error> {
    match *path {
        ["jobs"] => jobs::list(application, query),
        ["jobs", id] => jobs::one(application, id),
        ["stages", ref rest @ ..] => stages::answer(application, rest, query),
        ["executors"] => Ok(executors::active(application)),
        ["allexecutors"] => Ok(executors::all(application)),
        ["environment"] => Ok(environment::answer(application)),
        ["sql", ref rest @ ..] => sql::answer(application, rest, query),
        _ => Err(query::not_found("resource", &path.join("/"))),
    }
}

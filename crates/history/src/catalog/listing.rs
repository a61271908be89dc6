//! Joins the catalogs of all directories into one list of applications.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use archive::ErrorKind;

use super::application_info::{ApplicationInfo, Attempt};
use super::directory::{LogDirectory, Origin};
use super::entry::{CatalogEntry, LogContent};
use crate::error::Error;

type Applications = Vec<Arc<ApplicationInfo>>;

/// The applications of all clusters, as they were known at one moment.
#[derive(Default)]
pub struct Listing {
    /// The applications, the newest first.
    pub applications: Arc<Applications>,
    /// The files and directories that could not be read.
    pub problems: Vec<Problem>,
    /// The clusters that have a folder in the archive, and the server's own.
    pub clusters: BTreeSet<String>,
    /// How many logs have been found and not yet read. It is `None` until the directories have been listed once.
    pub pending: Option<usize>,
    /// An error of the storage because of which any number of applications may be missing. Being denied access to a
    /// directory does not count, and is only one of the `problems`.
    pub failure: Option<archive::Error>,
    /// When this list was made, in Unix milliseconds.
    pub time_ms: i64,
}

/// A file or directory that could not be read.
pub struct Problem {
    pub cluster: String,
    pub url: String,
    pub cause: String,
}

impl Listing {
    /// If no catalog has changed since the last list, `unchanged` has its applications, which saves joining them again.
    pub(super) fn new(
        directories: &[&LogDirectory],
        unchanged: Option<Arc<Applications>>,
        pending: usize,
        root_error: Option<archive::Error>,
        time_ms: i64,
    ) -> Self {
        let mut errors = directories.iter().flat_map(|directory| directory.errors());
        Self {
            applications: unchanged.unwrap_or_else(|| Arc::new(join(directories))),
            problems: problems(directories),
            clusters: directories.iter().map(|directory| directory.cluster.clone()).collect(),
            pending: Some(pending),
            failure: root_error.or_else(|| errors.find(|error| error.kind != ErrorKind::Denied).cloned()),
            time_ms,
        }
    }

    /// Finds an application by its id. Without `cluster`, several clusters may have that id. Then the one in
    /// `own_cluster` is meant, and otherwise the request is ambiguous.
    pub(crate) fn find(
        &self,
        cluster: Option<&str>,
        own_cluster: Option<&str>,
        id: &str,
    ) -> Result<Arc<ApplicationInfo>, Error> {
        let is_match =
            |info: &&Arc<ApplicationInfo>| info.id == id && cluster.is_none_or(|cluster| info.cluster == cluster);
        let matches: Vec<_> = self.applications.iter().filter(is_match).collect();
        if let Some(own) = matches.iter().find(|info| Some(&*info.cluster) == own_cluster) {
            return Ok(Arc::clone(own));
        }
        match matches[..] {
            [] => Err(self.not_found(id)),
            [only] => Ok(only.clone()),
            _ => {
                let clusters = matches.iter().map(|info| &*info.cluster).collect::<Vec<_>>().join(", ");
                Err(Error::BadRequest(format!("several clusters have {id}; add ?cluster= with one of {clusters}")))
            }
        }
    }

    /// An unreadable file with the id in its name is probably the application's log, so the error names it.
    fn not_found(&self, id: &str) -> Error {
        Error::NotFound(match self.problems.iter().find(|problem| !id.is_empty() && problem.url.contains(id)) {
            Some(Problem { url, cause, .. }) => format!("unknown app: {id}; {url} cannot be read: {cause}"),
            None => format!("unknown app: {id}"),
        })
    }
}

fn problems(directories: &[&LogDirectory]) -> Vec<Problem> {
    let mut problems = Vec::new();
    for directory in directories {
        let mut add = |url, cause| problems.push(Problem { cluster: directory.cluster.clone(), url, cause });
        for error in directory.errors() {
            add(directory.location.to_string(), error.to_string());
        }
        for entry in directory.entries.values() {
            if let Some(cause) = entry.problem() {
                add(entry.log.url(&directory.location), cause.to_owned());
            }
        }
    }
    problems
}

/// Gathers the entries that have the same cluster and application id, and sorts the applications, the newest first.
fn join(directories: &[&LogDirectory]) -> Applications {
    let has_external = directories.iter().any(|directory| directory.origin == Origin::External);
    let yarn_clusters = if has_external { clusters_by_yarn_record(directories) } else { HashMap::new() };
    let mut by_cluster_and_id = HashMap::<(&str, &str), ApplicationInfo>::new();
    for directory in directories {
        let Ok(storage) = &directory.storage else { continue };
        for CatalogEntry { log, content } in directory.entries.values().map(|entry| &**entry) {
            match content {
                LogContent::Spark(summary) => {
                    // An external directory may hold the logs of many clusters. If none of them has YARN's record of
                    // the application, it counts for the first cluster that named the directory.
                    let ran_on = yarn_clusters.get(&*summary.id).filter(|_| directory.origin == Origin::External);
                    let cluster = ran_on.copied().unwrap_or(&directory.cluster);
                    let attempt = Attempt { summary: summary.clone(), storage: storage.clone(), log: log.clone() };
                    by_cluster_and_id.entry((cluster, &summary.id)).or_default().attempts.push(attempt);
                }
                LogContent::Timeline(timeline) => {
                    let info = by_cluster_and_id.entry((&directory.cluster, &log.name)).or_default();
                    info.timeline = Some(timeline.clone());
                    info.last_recorded_ms = info.last_recorded_ms.max(log.modified_ms);
                }
                LogContent::Yarn(records) => {
                    for record in records {
                        let info = by_cluster_and_id.entry((&directory.cluster, &record.id)).or_default();
                        info.yarn = Some(record.clone());
                        info.last_recorded_ms = info.last_recorded_ms.max(log.modified_ms);
                    }
                }
                LogContent::Unreadable(_) | LogContent::Unreachable(_) => {}
            }
        }
    }
    let mut applications = Vec::with_capacity(by_cluster_and_id.len());
    for ((cluster, id), mut info) in by_cluster_and_id {
        // Two directories may hold copies of one attempt. The copy that goes further sorts first, and is kept.
        info.attempts
            .sort_by_key(|Attempt { summary, .. }| Reverse((summary.start_ms, summary.end_ms, summary.last_event_ms)));
        info.attempts.dedup_by(|a, b| a.summary.attempt == b.summary.attempt);
        applications.push(Arc::new(ApplicationInfo { cluster: cluster.to_owned(), id: id.to_owned(), ..info }));
    }
    applications.sort_by(|a, b| (b.start_ms(), &b.id, &b.cluster).cmp(&(a.start_ms(), &a.id, &a.cluster)));
    applications
}

/// Maps the id of each application that YARN ran to the cluster that has its record.
fn clusters_by_yarn_record<'a>(directories: &[&'a LogDirectory]) -> HashMap<&'a str, &'a str> {
    let mut clusters = HashMap::new();
    for directory in directories {
        for entry in directory.entries.values() {
            if let LogContent::Yarn(records) = &entry.content {
                clusters.extend(records.iter().map(|record| (record.id.as_str(), directory.cluster.as_str())));
            }
        }
    }
    clusters
}

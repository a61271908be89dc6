//! All applications, joined from the catalogs.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use archive::ErrorKind;

use super::shelf::{Digest, Entry, Origin, Shelf};
use crate::{ApplicationInfo, Attempt, Error};

/// All applications at one moment.
#[derive(Default)]
pub struct Listing {
    /// The newest first.
    pub applications: Arc<Vec<Arc<ApplicationInfo>>>,
    /// Files and directories that could not be read.
    pub problems: Vec<Problem>,
    /// The folders of the archive, and the server's own cluster.
    pub clusters: BTreeSet<String>,
    /// Logs that are still to be read. `None` before the first listing has come.
    pub pending: Option<usize>,
    /// Why applications may be missing that no problem names.
    pub failure: Option<archive::Error>,
    /// When it was made, in Unix milliseconds.
    pub time_ms: i64,
}

/// A file or directory that could not be read.
pub struct Problem {
    /// Whose it is.
    pub cluster: String,
    /// Its URL.
    pub url: String,
    #[doc(hidden)]
    pub place: String,
    /// Why.
    pub cause: String,
}

impl Listing {
    /// The applications of `unchanged` are taken over.
    pub(super) fn new<'a>(
        shelves: impl Iterator<Item = &'a Shelf> + Clone,
        unchanged: Option<&Self>,
        pending: usize,
        failure: Option<&archive::Error>,
        time_ms: i64,
    ) -> Self {
        let mut listing = Self {
            applications: unchanged
                .map_or_else(|| Arc::new(join(shelves.clone())), |before| before.applications.clone()),
            pending: Some(pending),
            failure: failure.cloned(),
            time_ms,
            ..Self::default()
        };
        for shelf in shelves {
            listing.clusters.insert(shelf.cluster.clone());
            for error in shelf.failure.iter().chain(&shelf.note_failure).chain(&shelf.closed) {
                listing.problems.push(Problem {
                    cluster: shelf.cluster.clone(),
                    place: shelf.location.to_string(),
                    url: shelf.location.to_string(),
                    cause: error.to_string(),
                });
                listing.failure = listing.failure.or_else(|| (error.kind != ErrorKind::Denied).then(|| error.clone()));
            }
            for Entry { log, digest } in shelf.entries.values().map(|entry| &**entry) {
                if let Some(cause) = digest.flaw() {
                    listing.problems.push(Problem {
                        cluster: shelf.cluster.clone(),
                        place: log.place(&shelf.location),
                        url: log.place(&shelf.location),
                        cause: cause.clone(),
                    });
                }
            }
        }
        listing
    }

    pub(super) fn find(
        &self,
        cluster: Option<&str>,
        own_cluster: Option<&str>,
        id: &str,
    ) -> Result<Arc<ApplicationInfo>, Error> {
        let is_meant =
            |listed: &&Arc<ApplicationInfo>| listed.id == id && cluster.is_none_or(|cluster| listed.cluster == cluster);
        let found: Vec<_> = self.applications.iter().filter(is_meant).collect();
        match (found.iter().find(|listed| Some(&*listed.cluster) == own_cluster), &found[..]) {
            (Some(listed), _) | (None, [listed]) => Ok(Arc::clone(listed)),
            (None, []) => {
                Err(match self.problems.iter().find(|problem| !id.is_empty() && problem.place.contains(id)) {
                    Some(Problem { place, cause, .. }) => {
                        Error::Unknown(format!("unknown app: {id}; {place} cannot be read: {cause}"))
                    }
                    None => Error::Unknown(format!("unknown app: {id}")),
                })
            }
            (None, _) => {
                let clusters: Vec<&str> = found.iter().map(|listed| &*listed.cluster).collect();
                Err(Error::BadRequest(format!(
                    "several clusters have {id}; add ?cluster= with one of {}",
                    clusters.join(", ")
                )))
            }
        }
    }
}

/// Returns, by the id of each application that YARN ran, the cluster that has its record.
fn clusters_by_yarn<'a>(shelves: impl Iterator<Item = &'a Shelf>) -> HashMap<&'a str, &'a str> {
    let mut clusters = HashMap::new();
    for shelf in shelves {
        for entry in shelf.entries.values() {
            if let Digest::Yarn(records) = &entry.digest {
                clusters.extend(records.iter().map(|record| (record.id.as_str(), shelf.cluster.as_str())));
            }
        }
    }
    clusters
}

fn join<'a>(shelves: impl Iterator<Item = &'a Shelf> + Clone) -> Vec<Arc<ApplicationInfo>> {
    let has_external = shelves.clone().any(|shelf| shelf.origin == Origin::External);
    let by_yarn = if has_external { clusters_by_yarn(shelves.clone()) } else { HashMap::new() };
    let mut all = HashMap::<(&str, &str), ApplicationInfo>::new();
    for (shelf, storage) in shelves.filter_map(|shelf| Some((shelf, shelf.storage.as_ref().ok()?))) {
        for Entry { log, digest } in shelf.entries.values().map(|entry| &**entry) {
            match digest {
                Digest::Spark(summary) => {
                    let attempt = Attempt { summary: summary.clone(), storage: storage.clone(), log: log.clone() };
                    // An external directory may hold the logs of many clusters. Without YARN's word, a log counts
                    // for the first cluster that noted the directory.
                    let ran_on = by_yarn.get(summary.id.as_str()).filter(|_| shelf.origin == Origin::External);
                    let cluster = ran_on.copied().unwrap_or(&shelf.cluster);
                    all.entry((cluster, &summary.id)).or_default().attempts.push(attempt);
                }
                Digest::Timeline(timeline) => {
                    let listed = all.entry((&shelf.cluster, &log.name)).or_default();
                    (listed.timeline, listed.last_sign_ms) =
                        (Some(timeline.clone()), listed.last_sign_ms.max(log.modified_ms));
                }
                Digest::Yarn(records) => {
                    for record in records {
                        let listed = all.entry((&shelf.cluster, &record.id)).or_default();
                        (listed.yarn, listed.last_sign_ms) =
                            (Some(record.clone()), listed.last_sign_ms.max(log.modified_ms));
                    }
                }
                Digest::Unreadable(_) | Digest::Unreachable(_) => {}
            }
        }
    }
    let named = all.into_iter().map(|((cluster, id), mut listed)| {
        // Of two copies of one attempt, the one that goes further.
        listed
            .attempts
            .sort_by_key(|Attempt { summary, .. }| Reverse((summary.start_ms, summary.end_ms, summary.last_event_ms)));
        listed.attempts.dedup_by(|a, b| a.summary.attempt == b.summary.attempt);
        Arc::new(ApplicationInfo { cluster: cluster.to_owned(), id: id.to_owned(), ..listed })
    });
    let mut applications: Vec<_> = named.collect();
    applications.sort_by(|a, b| (b.start_ms(), &b.id, &b.cluster).cmp(&(a.start_ms(), &a.id, &a.cluster)));
    applications
}

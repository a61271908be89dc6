//! One list of the applications of some clusters, or of all.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::application_info::ApplicationInfo;
use super::cluster_list::{ClusterList, Problem};
use super::rows::Row;
use crate::error::Error;
use crate::model::User;
use crate::summaries::ClosedCluster;

/// The applications of some clusters as they were known at one moment, the newest first.
///
/// Most rows of a large archive are packed, and each use unpacks them again. An unpacked row takes four times the
/// memory, so a caller that needs many should keep their indexes.
#[derive(Default)]
pub struct Listing {
    /// They are sorted by name.
    pub(super) clusters: Vec<Arc<ClusterList>>,
    /// For each application, the index of its cluster and that of its row there.
    order: Vec<(u32, u32)>,
    /// If this is set, `order` has only what the user may see, and so does every answer.
    user: Option<Arc<User>>,
    /// The files and directories that could not be read.
    pub problems: Vec<Problem>,
    /// How many logs have been found and not yet read. It is `None` until the directories have been listed once.
    pub pending: Option<usize>,
    /// An error because of which any number of applications may be missing. Being denied access to a directory does
    /// not count, and is only one of the `problems`.
    pub failure: Option<archive::Error>,
    /// When this list was made, in Unix milliseconds.
    pub time_ms: i64,
    /// About how many requests it takes to list the same directories on S3.
    pub requests: usize,
    /// How long those requests took, without the reading of logs and summaries.
    pub(crate) requests_time: Duration,
    /// Whether applications are missing because the list has no more memory.
    pub(crate) is_over_limit: bool,
    pub(crate) trusted: Option<Trusted>,
    /// Why the run summaries could not be read. That costs time, and no application.
    pub(super) summaries_error: Option<archive::Error>,
}

/// The closed clusters that were taken from the run summaries without being listed.
#[derive(Clone, Copy)]
pub(crate) struct Trusted {
    pub(super) count: usize,
    pub(super) oldest_check_ms: i64,
}

/// A cluster's line in the list of clusters.
pub struct ClusterSummary<'a> {
    pub name: &'a str,
    pub application_count: usize,
    /// When the newest application started.
    pub newest_start_ms: Option<i64>,
}

impl Listing {
    /// `clusters` must be sorted by name.
    pub(super) fn new(clusters: Vec<Arc<ClusterList>>, time_ms: i64) -> Self {
        let mut order = Vec::with_capacity(clusters.iter().map(|cluster| cluster.rows.as_slice().len()).sum());
        // The sort is stable, so of two applications with the same start and id, the later cluster's comes first.
        for (index, cluster) in clusters.iter().enumerate().rev() {
            order.extend((0..cluster.rows.as_slice().len()).map(|row| (index as u32, row as u32)));
        }
        if clusters.len() > 1 {
            order.sort_by(|a, b| row_at(&clusters, *a).newest_first(row_at(&clusters, *b)));
        }
        Self {
            order,
            problems: clusters.iter().flat_map(|cluster| cluster.problems.iter().cloned()).collect(),
            pending: Some(clusters.iter().map(|cluster| cluster.pending).sum()),
            failure: clusters.iter().find_map(|cluster| cluster.failure.clone()),
            is_over_limit: clusters.iter().any(|cluster| cluster.is_over_limit),
            time_ms,
            clusters,
            ..Self::default()
        }
    }

    /// A list without any applications, because of `error`.
    pub(crate) fn failed(error: archive::Error) -> Self {
        Self { pending: Some(0), failure: Some(error), ..Self::default() }
    }

    /// Returns the list as `user` may see it. Without a user, that is all of it.
    pub fn visible_to(self: Arc<Self>, user: Option<&Arc<User>>) -> Arc<Self> {
        let Some(user) = user else { return self };
        // The name of a file is an application's id, and nobody can tell whose an unreadable one is.
        let anonymous = |problem: &Problem| Problem {
            url: "a file".into(),
            cause: "only an administrator is told which, and why".into(),
            ..problem.clone()
        };
        let mut visible = Self {
            clusters: self.clusters.clone(),
            order: self.order.clone(),
            user: Some(user.clone()),
            problems: self.problems.iter().map(anonymous).collect(),
            failure: self.failure.clone(),
            summaries_error: self.summaries_error.clone(),
            ..*self
        };
        let is_visible =
            |place: &(u32, u32)| may_see(Some(user), &self.clusters[place.0 as usize], row_at(&self.clusters, *place));
        visible.order.retain(is_visible);
        Arc::new(visible)
    }

    fn rows_of<'a>(&'a self, cluster: &'a ClusterList) -> impl Iterator<Item = &'a Row> {
        cluster.rows.as_slice().iter().filter(|row| may_see(self.user.as_deref(), cluster, row))
    }

    /// How many applications there are.
    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// Returns the application at `index`, which must be less than [`len`](Self::len).
    pub fn get(&self, index: usize) -> Arc<ApplicationInfo> {
        let place = self.order[index];
        self.clusters[place.0 as usize].rows.application(row_at(&self.clusters, place))
    }

    /// Returns the cluster and the id of the application at `index`, which is cheaper than [`get`](Self::get).
    pub fn key(&self, index: usize) -> (&str, &str) {
        let place = self.order[index];
        (&self.clusters[place.0 as usize].name, row_at(&self.clusters, place).id())
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Arc<ApplicationInfo>> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The applications of one cluster, the newest first.
    pub fn of_cluster(&self, name: &str) -> impl Iterator<Item = Arc<ApplicationInfo>> + use<'_> {
        self.cluster(name)
            .into_iter()
            .flat_map(|cluster| self.rows_of(cluster).map(|row| cluster.rows.application(row)))
    }

    /// The names of the clusters, in order. Those without applications are among them.
    pub fn clusters(&self) -> impl ExactSizeIterator<Item = &str> {
        self.clusters.iter().map(|cluster| cluster.name.as_str())
    }

    pub fn cluster_summaries(&self) -> impl ExactSizeIterator<Item = ClusterSummary<'_>> {
        self.clusters.iter().map(|cluster| {
            let newest_start_ms = self.rows_of(cluster).next().map(|row| row.start_ms);
            ClusterSummary { name: &cluster.name, application_count: self.rows_of(cluster).count(), newest_start_ms }
        })
    }

    /// The types of application that occur, as [`ApplicationInfo::kind`] spells them.
    pub fn kinds(&self) -> BTreeSet<&str> {
        let mut kinds = BTreeSet::new();
        kinds.extend(self.order.iter().map(|place| row_at(&self.clusters, *place).head().kind));
        kinds
    }

    /// Says how many clusters were taken on trust and since when, and whether summaries could not be read.
    /// Every answer passes this on.
    pub fn notice(&self) -> Option<String> {
        let trusted = self.trusted.map(|Trusted { count, oldest_check_ms }| {
            format!(
                "took {} from the run summaries without listing; the oldest check was at {} UTC, and \
                 `howdah compact --all-clusters` checks again",
                units::count(count, "closed cluster"),
                units::time(oldest_check_ms)
            )
        });
        let failed =
            self.summaries_error.as_ref().map(|error| format!("listed logs in place of run summaries: {error}"));
        trusted.into_iter().chain(failed).reduce(|first, second| format!("{first}; {second}"))
    }

    /// Whether all of a cluster's directories were listed, and all its logs were reached.
    pub fn is_complete(&self, cluster: &str) -> bool {
        self.cluster(cluster).is_some_and(|cluster| cluster.checked_ms.is_some() && !cluster.has_gaps)
    }

    /// Describes a cluster for the run summaries, which hand it back through [`Summaries`](crate::Summaries).
    ///
    /// Returns `None` if its list is not complete, if one of its applications may still go on, or if one comes from
    /// `--history`. It is for the caller to check that the cluster shows no other sign of life.
    pub fn closed_cluster(&self, name: &str) -> Option<ClosedCluster> {
        ClosedCluster::of(self.cluster(name)?)
    }

    pub(crate) fn has_cluster(&self, name: &str) -> bool {
        self.cluster(name).is_some()
    }

    /// When the folders of a cluster were last listed.
    pub(crate) fn checked_ms(&self, cluster: &str) -> Option<i64> {
        self.cluster(cluster)?.checked_ms
    }

    /// The clusters that have an application with this id.
    pub(crate) fn clusters_with(&self, id: &str) -> Vec<String> {
        let has_id = |cluster: &&Arc<ClusterList>| cluster.rows.as_slice().iter().any(|row| row.id() == id);
        self.clusters.iter().filter(has_id).map(|cluster| cluster.name.clone()).collect()
    }

    /// Finds an application of one cluster by its id.
    pub fn find_in(&self, cluster: &str, id: &str) -> Option<Arc<ApplicationInfo>> {
        self.cluster(cluster)?
            .rows
            .find(id)
            .filter(|info| self.user.as_ref().is_none_or(|user| info.is_visible_to(user)))
    }

    /// Finds an application by its id. Several clusters may have that id. Then the one in `own_cluster` is meant, and
    /// otherwise the request is ambiguous.
    pub fn find(&self, own_cluster: Option<&str>, id: &str) -> Result<Arc<ApplicationInfo>, Error> {
        if let Some(own) = own_cluster.and_then(|cluster| self.find_in(cluster, id)) {
            return Ok(own);
        }
        let matches: Vec<_> = self.clusters.iter().filter_map(|cluster| self.find_in(&cluster.name, id)).collect();
        match &matches[..] {
            // If a directory could not be listed, the application may well exist.
            [] => Err(self.failure.clone().map_or_else(|| self.not_found(id), Error::Storage)),
            [only] => Ok(only.clone()),
            _ => {
                let clusters = matches.iter().map(|info| &*info.cluster).collect::<Vec<_>>().join(", ");
                Err(Error::BadRequest(format!(
                    "several clusters have {id}; choose one of {clusters} with --cluster or ?cluster="
                )))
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

    pub(super) fn cluster(&self, name: &str) -> Option<&Arc<ClusterList>> {
        let index = self.clusters.binary_search_by(|cluster| cluster.name.as_str().cmp(name)).ok()?;
        Some(&self.clusters[index])
    }
}

fn row_at(clusters: &[Arc<ClusterList>], (cluster, row): (u32, u32)) -> &Row {
    &clusters[cluster as usize].rows.as_slice()[row as usize]
}

/// Only a row that has ACLs needs to be unpacked.
fn may_see(user: Option<&User>, cluster: &ClusterList, row: &Row) -> bool {
    user.is_none_or(|user| !user.is_strict && !row.head().has_acls || cluster.rows.application(row).is_visible_to(user))
}

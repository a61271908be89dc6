//! Lists, filters and finds the applications of all clusters.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use history::{ApplicationInfo, Attempt, Listing, LoadedApplication, SearchWords};
use tokio::sync::OwnedSemaphorePermit;

use crate::error::Error;
use crate::service::Service;

/// Which applications to show. A field that is `None` matches all, and letter case never counts.
pub struct ApplicationFilter<'a> {
    /// Words that must all occur somewhere in the names, ids, user, queue, type, status or diagnostics.
    pub text: &'a str,
    pub cluster: Option<&'a str>,
    /// YARN's type of the application, such as `SPARK`.
    pub kind: Option<&'a str>,
    pub status: Option<&'a str>,
    pub started_ms: Range<i64>,
}

#[derive(Default)]
pub struct ClusterSummary {
    pub application_count: usize,
    /// When the newest application started.
    pub newest_start_ms: Option<i64>,
}

impl Service {
    /// Lists every application. The first listing of a large archive can take long.
    pub async fn applications(&self) -> Arc<Listing> {
        self.history.list().await
    }

    /// Like [`applications`](Self::applications), but after `timeout` it returns what has been read so far.
    pub async fn applications_within(&self, timeout: Duration) -> Arc<Listing> {
        tokio::time::timeout(timeout, self.history.list()).await.unwrap_or_else(|_| self.history.last_listing())
    }

    /// Finds an application by its id. Without a `cluster`, the server's own cluster is searched first.
    pub async fn find_application(
        &self,
        cluster: Option<&str>,
        id: &str,
        attempt: Option<&str>,
    ) -> Result<Arc<ApplicationInfo>, Error> {
        Ok(self.history.find(cluster, id, attempt).await?)
    }

    /// Replays the event log of one attempt, or whatever is new in it.
    pub async fn load_attempt(&self, info: &ApplicationInfo, attempt: &Attempt) -> Result<LoadedApplication, Error> {
        Ok(self.history.open(info, attempt).await?)
    }

    /// Waits until there is memory for work that grows with the number of tasks. Hold the permit during that work.
    pub async fn sort_permit(&self) -> OwnedSemaphorePermit {
        self.sort_permits.clone().acquire_owned().await.expect("the semaphore is never closed")
    }
}

impl ApplicationFilter<'_> {
    /// Returns the matching applications, newest first.
    pub fn apply<'l>(&self, listing: &'l Listing, now_ms: i64) -> Vec<&'l ApplicationInfo> {
        let words = SearchWords::new(self.text.split_whitespace());
        let is_equal =
            |wanted: Option<&str>, value: &str| wanted.is_none_or(|wanted| wanted.eq_ignore_ascii_case(value));
        let matches = |info: &&ApplicationInfo| {
            let status = info.status(now_ms).name();
            is_equal(self.cluster, &info.cluster)
                && is_equal(self.kind, info.kind())
                && is_equal(self.status, status)
                && self.started_ms.contains(&info.start_ms())
                && (words.is_empty() || words.all_occur_in(&searched_texts(info, status)))
        };
        listing.applications.iter().map(|info| &**info).filter(matches).collect()
    }
}

fn searched_texts<'a>(info: &'a ApplicationInfo, status: &'a str) -> Vec<&'a str> {
    let diagnostics = info.yarn.as_ref().map_or("", |yarn| &yarn.diagnostics);
    let mut texts =
        vec![&*info.cluster, &info.id, info.name(), info.user(), info.queue(), info.kind(), status, diagnostics];
    texts.extend(info.dags().iter().flat_map(|dag| [&*dag.id, &dag.name]));
    texts
}

/// The types of application that occur in a listing.
pub fn application_types(listing: &Listing) -> BTreeSet<&str> {
    listing.applications.iter().map(|info| info.kind()).collect()
}

/// Summarizes each cluster of a listing, including those without applications.
pub fn cluster_summaries(listing: &Listing) -> BTreeMap<&str, ClusterSummary> {
    let mut summaries: BTreeMap<&str, ClusterSummary> =
        listing.clusters.iter().map(|name| (name.as_str(), ClusterSummary::default())).collect();
    for info in listing.applications.iter() {
        let summary = summaries.entry(&info.cluster).or_default();
        summary.application_count += 1;
        summary.newest_start_ms = summary.newest_start_ms.max(Some(info.start_ms()));
    }
    summaries
}

//! Lists, filters and finds the applications of all clusters.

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

impl Service {
    /// Lists the applications of one cluster, or of all. The first listing of a large archive can take long.
    pub async fn applications(&self, cluster: Option<&str>) -> Arc<Listing> {
        let listing = match cluster {
            Some(cluster) => self.history.list_cluster(cluster).await,
            None => self.history.list().await,
        };
        listing.visible_to(self.user())
    }

    /// Like [`applications`](Self::applications), but after `timeout` it returns what has been read so far.
    pub async fn applications_within(&self, cluster: Option<&str>, timeout: Duration) -> Arc<Listing> {
        let listing = tokio::time::timeout(timeout, self.applications(cluster)).await;
        listing.unwrap_or_else(|_| self.history.list_so_far(cluster).visible_to(self.user()))
    }

    /// Lists the applications that a filter for `cluster` must look at. Only if the archive has no cluster of exactly
    /// that name are all listed, since the filter ignores letter case.
    pub async fn applications_to_filter(&self, cluster: Option<&str>, timeout: Duration) -> Arc<Listing> {
        let listing = self.applications_within(cluster, timeout).await;
        match cluster {
            Some(cluster) if listing.is_empty() && !self.has_cluster(cluster).await.unwrap_or(true) => {
                self.applications_within(None, timeout).await
            }
            _ => listing,
        }
    }

    /// Finds an application by its id. Without a `cluster`, the server's own cluster is searched first.
    pub async fn find_application(
        &self,
        cluster: Option<&str>,
        id: &str,
        attempt: Option<&str>,
    ) -> Result<Arc<ApplicationInfo>, Error> {
        let found = self.history.find(cluster, id, attempt).await;
        match (found, self.user()) {
            (Ok(info), Some(user)) if info.is_visible_to(user) => Ok(info),
            (found, None) | (found @ Err(history::Error::Storage(_)), _) => Ok(found?),
            // The user's own list decides, so that a hidden application cannot be told from one that does not exist.
            (_, Some(_)) => Ok(self.applications(cluster).await.find(self.own_cluster(), id)?),
        }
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
    /// Returns the indexes of the matching applications in `listing`, newest first.
    pub fn apply(&self, listing: &Listing, now_ms: i64) -> Vec<usize> {
        let words = SearchWords::new(self.text.split_whitespace());
        let is_equal =
            |wanted: Option<&str>, value: &str| wanted.is_none_or(|wanted| wanted.eq_ignore_ascii_case(value));
        let matches = |info: &ApplicationInfo| {
            is_equal(self.kind, info.kind())
                && is_equal(self.status, info.status(now_ms).name())
                && self.started_ms.contains(&info.start_ms())
                && words.all_occur_in_application(info, now_ms)
        };
        // Most rows of a large archive are packed, and a list without a search need not unpack them.
        let matches_all =
            words.is_empty() && self.kind.or(self.status).is_none() && self.started_ms == (i64::MIN..i64::MAX);
        let is_wanted = |index: &usize| {
            self.cluster.is_none_or(|cluster| cluster.eq_ignore_ascii_case(listing.key(*index).0))
                && (matches_all || matches(&listing.get(*index)))
        };
        (0..listing.len()).filter(is_wanted).collect()
    }
}

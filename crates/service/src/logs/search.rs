//! Finds an application's container logs in an archive, from nothing but the application's id.

use std::collections::BTreeSet;

use archive::{Access, Location};
use container_logs::{AggregatedLogs, ApplicationId, ContainerId, ContainerLog, Listing, ShippedLogs};
use futures::{StreamExt, stream};

use history::{ApplicationInfo, History};
use tokio::sync::SemaphorePermit;

use super::listing::LISTING_PERMITS;
use super::paging::SHOWN_LOGS_ARE_OFF;
use crate::error::Error;
use crate::service::Service;

/// An error about an unknown name lists this many of the names that exist.
const MAX_SUGGESTED_NAMES: usize = 20;
const PARALLEL_CLUSTERS: usize = 16;

/// How a log came into the archive.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Aggregated,
    Shipped,
}

/// One copy of a log. The archive may have a copy of each origin.
pub struct ArchivedLog {
    pub log: ContainerLog,
    pub origin: Origin,
}

/// The container logs that the archive has of one application.
#[derive(Default)]
pub struct ContainerLogs {
    /// Sorted by container, name and origin.
    pub logs: Vec<ArchivedLog>,
    /// Why logs may be missing.
    pub problems: Vec<String>,
}

impl Service {
    /// Finds the logs of an application's containers, for a caller who will read their masked text.
    pub(crate) async fn container_logs(&self, info: &ApplicationInfo) -> Result<ContainerLogs, Error> {
        if !self.shows_logs() {
            return Err(Error::Forbidden(SHOWN_LOGS_ARE_OFF.into()));
        }
        let found = ContainerLogs::of_run(&self.history, &info.cluster, &info.id).await;
        Ok(found.map(|(logs, _permit)| logs).unwrap_or_default())
    }
}

impl ContainerLogs {
    /// Searches the cluster of a run, if that can have container logs. Until the permit is dropped, the caller counts
    /// as one of the few listings that may run at once.
    pub(super) async fn of_run(history: &History, cluster: &str, id: &str) -> Option<(Self, SemaphorePermit<'static>)> {
        let settings = history.settings();
        // An application that did not run on YARN has an id of another form.
        let id = id.parse().ok().filter(|_| settings.reads_archive)?;
        let permit = LISTING_PERMITS.acquire().await.ok()?;
        Some((Self::search(&settings.access, &[settings.archive.join(cluster)], id, None).await, permit))
    }

    /// Searches the folders of `clusters` for the logs of an application, or of one of its containers.
    ///
    /// An application's id includes the millisecond at which its ResourceManager started, so only one cluster has it.
    /// The search ends there, so the likeliest clusters should come first.
    pub async fn search(
        access: &Access,
        clusters: &[Location],
        application: ApplicationId,
        container: Option<ContainerId>,
    ) -> Self {
        let mut result = Self::default();
        let search_cluster = |cluster: Location| async move {
            let shipped = async { ShippedLogs::new(access, &cluster)?.logs_of(application).await };
            futures::join!(async { AggregatedLogs::new(access, &cluster).files_of(application, None).await }, shipped)
        };
        let mut searches = stream::iter(clusters.iter().cloned()).map(search_cluster).buffered(PARALLEL_CLUSTERS);
        while let Some((mut aggregated, shipped)) = searches.next().await {
            let mut shipped = shipped.map_err(|error| aggregated.problems.push(error)).unwrap_or_default();
            if aggregated.files.is_empty() && shipped.is_empty() {
                result.add_problems(&aggregated.problems);
                continue;
            }
            drop(searches);
            // The application is in this cluster, so what could not be read in the others does not matter.
            result.problems.clear();
            result.add_problems(&aggregated.problems);
            let listing = Listing::of(&aggregated.files, container).await;
            result.add_problems(&listing.problems);
            result.add_logs(listing.logs, Origin::Aggregated);
            shipped.retain(|log| container.is_none_or(|container| container == log.container));
            result.add_logs(shipped, Origin::Shipped);
            break;
        }
        result
            .logs
            .sort_by(|a, b| (a.log.container, &a.log.name, a.origin).cmp(&(b.log.container, &b.log.name, b.origin)));
        result
    }

    /// Keeps only the logs that have one of `names`, or all if `names` is empty. It is an error if none would be left.
    pub fn keep_named(&mut self, names: &[String]) -> Result<(), Error> {
        let is_wanted = |copy: &ArchivedLog| {
            names.is_empty() || names.iter().any(|name| name.trim().eq_ignore_ascii_case(&copy.log.name))
        };
        if !self.logs.iter().any(is_wanted) {
            let existing: BTreeSet<&str> = self.logs.iter().map(|copy| copy.log.name.as_str()).collect();
            let existing: Vec<&str> = existing.into_iter().take(MAX_SUGGESTED_NAMES).collect();
            let message = format!("there is no log called {}; there are {}", names.join(" or "), existing.join(", "));
            return Err(Error::NotFound(message));
        }
        self.logs.retain(is_wanted);
        Ok(())
    }

    fn add_logs(&mut self, logs: Vec<ContainerLog>, origin: Origin) {
        self.logs.extend(logs.into_iter().map(|log| ArchivedLog { log, origin }));
    }

    fn add_problems(&mut self, problems: &[impl ToString]) {
        self.problems.extend(problems.iter().map(ToString::to_string));
    }
}

//! Lists an application's container logs, and the logs of the daemons on its hosts.

use std::collections::BTreeSet;

use archive::{Location, Object};
use container_logs::{
    AggregatedLogs, ContainerId, ContainerLog, Listing, NodeFile, ShippedLogs, container_and_name, mentions_application,
};
use history::{ApplicationInfo, HostMatch, match_host};
use series::Name;
use tokio::sync::Semaphore;

use crate::error::Error;
use crate::service::Service;

/// Listing the logs in a TFile means reading all of it. Above this size, a host or a container must be chosen first.
const MAX_UNFILTERED_BYTES: u64 = 256 * 1024 * 1024;

/// How long after an application's last known moment its hosts' logs are still listed. One that was killed may have
/// run for longer than its log shows.
const AFTERMATH_MS: i64 = 60 * 60 * 1000;

/// Listing aggregated files may take tens of megabytes, so only two listings run at a time.
pub(super) static LISTING_PERMITS: Semaphore = Semaphore::const_new(2);

pub struct LogFilter<'a> {
    /// A part of a log's name, or the id of a container.
    pub name: Option<&'a str>,
    pub host: Option<&'a str>,
}

pub struct LogListing {
    /// The folder in the archive that holds the logs.
    pub cluster_folder: Location,
    /// The aggregated logs, then the application's shipped logs, and then the daemons' logs.
    pub files: Vec<LogFile>,
    /// Why some aggregated files cannot be read in full.
    pub problems: Vec<String>,
    /// If the aggregated files are too large to list, their size in bytes on each host. The caller should choose one.
    pub unlisted_hosts: Vec<(String, u64)>,
}

pub enum LogFile {
    Aggregated(ContainerLog),
    /// The object's key starts with the name of its host.
    Shipped(Object),
}

impl Service {
    /// Lists an application's logs, and the other logs that were written on `hosts` while it ran. If `hosts` is
    /// empty, the other logs of all hosts are listed.
    pub async fn list_logs(
        &self,
        application: &ApplicationInfo,
        hosts: &BTreeSet<&str>,
        filter: &LogFilter<'_>,
    ) -> Result<LogListing, Error> {
        let cluster_folder = self.cluster_folder(&application.cluster).await?;
        let mut listing =
            LogListing { cluster_folder, files: Vec::new(), problems: Vec::new(), unlisted_hosts: Vec::new() };
        self.add_aggregated_logs(&mut listing, application, filter).await;
        let shipped = self.shipped_logs(&listing.cluster_folder, application, hosts, filter).await?;
        let is_allowed = |file: &Object| self.user().is_none() || is_of(shipped_container(&file.key), &application.id);
        listing.files.extend(shipped.into_iter().filter(is_allowed).map(LogFile::Shipped));
        listing.files.retain(|file| filter.name.is_none_or(|part| file.name().contains(part)));
        Ok(listing)
    }

    async fn add_aggregated_logs(
        &self,
        listing: &mut LogListing,
        application: &ApplicationInfo,
        filter: &LogFilter<'_>,
    ) {
        // An application that did not run on YARN has an id of another form.
        let Ok(id) = application.id.parse() else { return };
        let aggregated = AggregatedLogs::new(self.access(), &listing.cluster_folder);
        let mut found = aggregated.files_of(id, Some(application.user())).await;
        found.files.retain(|file| filter.matches_host(file.host()));
        listing.problems.extend(found.problems.iter().map(ToString::to_string));

        let container: Option<ContainerId> = filter.name.and_then(|text| text.parse().ok());
        if total_size(&found.files) > MAX_UNFILTERED_BYTES && container.is_none() && filter.host.is_none() {
            let by_host = found.files.chunk_by(|a, b| a.host() == b.host());
            listing.unlisted_hosts = by_host.map(|files| (files[0].host().to_owned(), total_size(files))).collect();
            return;
        }
        let _permit = LISTING_PERMITS.acquire().await;
        let contents = Listing::of(&found.files, container).await;
        listing.problems.extend(contents.problems.iter().map(ToString::to_string));
        listing.files.extend(contents.logs.into_iter().map(LogFile::Aggregated));
    }

    /// The application's own files are looked for on every host, because a container that failed early appears in no
    /// event log.
    async fn shipped_logs(
        &self,
        cluster_folder: &Location,
        application: &ApplicationInfo,
        hosts: &BTreeSet<&str>,
        filter: &LogFilter<'_>,
    ) -> Result<Vec<Object>, Error> {
        let shipped = ShippedLogs::new(self.access(), cluster_folder)?;
        let mut host_folders = shipped.hosts().await?;
        let folder_names: Vec<Name> = host_folders.iter().cloned().map(Name::from).collect();
        let mut used_folders = BTreeSet::new();
        for host in hosts {
            if let HostMatch::One(matches) = match_host(host, hosts.len() == 1, &folder_names) {
                used_folders.extend(matches);
            }
        }
        host_folders.retain(|folder| filter.matches_host(folder));

        let period =
            application.start_ms()..application.until_ms(self.access().clock.now_ms()).saturating_add(AFTERMATH_MS);
        let with_period = |folder: String| {
            let is_used = hosts.is_empty() || used_folders.contains(folder.as_str());
            (folder, is_used.then(|| period.clone()))
        };
        let mut files = shipped.files(&application.id, host_folders.into_iter().map(with_period).collect()).await?;
        files.sort_by_cached_key(|file| !mentions_application(&file.key, &application.id));
        Ok(files)
    }
}

impl LogFilter<'_> {
    fn matches_host(&self, host: &str) -> bool {
        self.host.is_none_or(|wanted| wanted.eq_ignore_ascii_case(host))
    }
}

impl LogFile {
    pub fn name(&self) -> String {
        match self {
            Self::Aggregated(log) => format!("{}/{}", log.container, log.name),
            Self::Shipped(file) => file.key.clone(),
        }
    }

    pub fn host(&self) -> &str {
        match self {
            Self::Aggregated(log) => &log.host,
            Self::Shipped(file) => host_of(file),
        }
    }

    /// The log's length in bytes.
    pub fn size(&self) -> u64 {
        match self {
            Self::Aggregated(log) => log.size(),
            Self::Shipped(file) => file.len,
        }
    }
}

/// The container whose log an agent has shipped under `key`. A daemon's log has none.
pub(super) fn shipped_container(key: &str) -> Option<ContainerId> {
    container_and_name(key).map(|(container, _)| container)
}

pub(super) fn is_of(container: Option<ContainerId>, application: &str) -> bool {
    container.is_some_and(|container| container.application().to_string() == application)
}

fn host_of(shipped: &Object) -> &str {
    shipped.key.split('/').next().unwrap_or_default()
}

fn total_size(files: &[NodeFile]) -> u64 {
    files.iter().map(NodeFile::size).sum()
}

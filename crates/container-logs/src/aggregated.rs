//! Finds an application's aggregated files.
//!
//! The archive's keys are the paths below `yarn.nodemanager.remote-app-log-dir`:
//!
//! ```text
//! <user>/<suffix>/<application>/<node>                    up to Hadoop 3.2; the suffix may be empty
//! <user>/bucket-<suffix>/<bucket>/<application>/<node>    since Hadoop 3.3
//! ```

use std::sync::Arc;

use archive::external::{self, Content};
use archive::{Access, Location, Object, Storage};
use futures::{StreamExt, TryStreamExt, stream};

use crate::node_file::MAX_LOGS;
use crate::source::{Stored, look_up};
use crate::{ApplicationId, ContainerId, ContainerLog, Error, Fault, NodeFile, PARALLEL_REQUESTS};

/// The aggregated logs of one cluster.
pub struct AggregatedLogs {
    access: Access,
    /// The cluster's folder in the archive.
    cluster: Location,
}

/// An application's files, and the directories that may hold more but cannot be searched.
#[derive(Default)]
pub struct FoundFiles {
    /// By host, and each host's in the order in which they were written.
    pub files: Vec<NodeFile>,
    /// At most one for each directory.
    pub problems: Vec<archive::Error>,
}

/// The logs in some files, and the files that may hold more.
#[derive(Default)]
pub struct Listing {
    /// By container and name. Those of several rolling cycles are in the order in which they were written.
    pub logs: Vec<ContainerLog>,
    /// At most one for each file.
    pub problems: Vec<Error>,
}

impl AggregatedLogs {
    /// The folder of aggregated logs, below a cluster's folder.
    pub const FOLDER: &str = "yarnlogs";

    /// `cluster` is the cluster's folder in the archive.
    pub fn new(access: &Access, cluster: &Location) -> Self {
        Self { access: access.clone(), cluster: cluster.clone() }
    }

    /// The application's files. This costs a few requests for each user, however many applications there are.
    /// `likely_user` is tried first, and need not be right.
    pub async fn files_of(&self, application: ApplicationId, likely_user: Option<&str>) -> FoundFiles {
        let mut found = FoundFiles::default();
        let mut roots = vec![self.cluster.join(Self::FOLDER)];
        match self.external_roots().await {
            Ok(external) => roots.extend(external),
            Err(error) => found.problems.push(error),
        }
        for root in roots {
            match self.search(&root, application, likely_user).await {
                Ok(files) => found.files.extend(files),
                Err(error) => found.problems.push(error),
            }
        }
        found.files.retain(holds_logs);
        // The archive keeps the files that YARN deleted when it packed them, and those can be read.
        if !found.files.iter().all(NodeFile::is_packed) {
            found.files.retain(|file| !file.is_packed());
        }
        // The names of rolling cycles hold their times, so the order of keys is right but for an unfinished last one.
        found.files.sort_by(|a, b| (a.host(), a.is_unfinished()).cmp(&(b.host(), b.is_unfinished())));
        found
    }

    /// The file with a [`ContainerLog::key`], if there is one. Any text may be given.
    pub async fn file(&self, key: &str) -> Result<Option<NodeFile>, archive::Error> {
        if let Some(stored) = look_up(&self.access.storage(&self.cluster.join(Self::FOLDER))?, key).await? {
            return Ok(Some(node_file(stored)));
        }
        let mut outcome = Ok(None);
        for root in self.external_roots().await? {
            match look_up(&self.access.storage(&root)?, key).await {
                Ok(Some(stored)) => return Ok(Some(node_file(stored))),
                Ok(None) => {}
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    /// The directories on S3 into which YARN itself aggregates. They are not copied to the archive.
    async fn external_roots(&self) -> Result<Vec<Location>, archive::Error> {
        external::list(&self.access, &self.cluster, Content::AggregatedLogs).await
    }

    async fn search(
        &self,
        root: &Location,
        application: ApplicationId,
        likely_user: Option<&str>,
    ) -> Result<Vec<NodeFile>, archive::Error> {
        let storage = self.access.storage(root)?;
        let mut users = storage.folders().await?;
        users.retain(|user| !user.starts_with('.'));
        let (likely, others): (Vec<_>, Vec<_>) = users.into_iter().partition(|user| Some(user.as_str()) == likely_user);
        let mut objects = Vec::new();
        for users in [likely, others] {
            let searches = stream::iter(users).map(|user| search_user(&*storage, user, application));
            objects = searches.buffered(PARALLEL_REQUESTS).try_concat().await?;
            if !objects.is_empty() {
                break;
            }
        }
        Ok(objects.into_iter().map(|object| node_file(Stored { storage: storage.clone(), object })).collect())
    }
}

impl Listing {
    /// The logs in `files`, of one container or of all.
    pub async fn of(files: &[NodeFile], container: Option<ContainerId>) -> Self {
        let mut all = Self::default();
        let mut listings = stream::iter(0..files.len())
            .map(|index| async move { (index, files[index].list(container).await) })
            .buffered(PARALLEL_REQUESTS);
        while let Some((index, listing)) = listings.next().await {
            all.logs.extend(listing.logs);
            if all.logs.len() > MAX_LOGS {
                all.logs.truncate(MAX_LOGS);
                all.problems.push(files[index].source.error(Fault::TooManyLogs(MAX_LOGS)));
                break;
            }
            all.problems.extend(listing.problems);
        }
        all.logs.sort_by(|a, b| (a.container, &a.name).cmp(&(b.container, &b.name)));
        all
    }
}

async fn search_user(
    storage: &dyn Storage,
    user: String,
    application: ApplicationId,
) -> Result<Vec<Object>, archive::Error> {
    let mut objects = Vec::new();
    for folder in storage.folders_in(&user).await? {
        let dir = match folder.parse::<ApplicationId>() {
            Ok(id) if id == application => format!("{user}/{folder}"),
            Ok(_) => continue,
            Err(_) if folder.starts_with("bucket-") => {
                format!("{user}/{folder}/{}/{application}", application.bucket())
            }
            Err(_) => format!("{user}/{folder}/{application}"),
        };
        objects.extend(storage.list(&dir, "").await?);
    }
    Ok(objects)
}

fn node_file(stored: Stored) -> NodeFile {
    NodeFile { key: stored.object.key.clone(), source: Arc::new(stored) }
}

/// The others are the bookkeeping of an IFile and of Hadoop's file systems.
fn holds_logs(file: &NodeFile) -> bool {
    let name = file.name();
    let is_marker_of_directory = name.is_empty();
    !(is_marker_of_directory || name.ends_with("-checksum") || name.starts_with(['.', '_']))
}

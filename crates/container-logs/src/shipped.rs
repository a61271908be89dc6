//! Finds the logs that agents have shipped from the disks of nodes.
//!
//! Their keys are `<host>/<path>.<time>`. The time is when the agent first saw the file, which keeps the files of a
//! rotated log apart.

use std::sync::Arc;

use archive::{Access, Location, Object, Storage, layout};
use bytes::Bytes;
use chrono::NaiveDateTime;
use futures::{Stream, StreamExt, TryStreamExt, stream};

use crate::error::Error;
use crate::ids::{ApplicationId, ContainerId};
use crate::log::{ContainerLog, Part, read_parts};
use crate::reader::Block;
use crate::source::{PARALLEL_REQUESTS, StoredFile, look_up};

const KEY_TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";

/// The daemon and container logs of one cluster.
pub struct ShippedLogs {
    storage: Arc<dyn Storage>,
}

impl ShippedLogs {
    /// `cluster` is the cluster's folder in the archive.
    pub fn new(access: &Access, cluster: &Location) -> Result<Self, archive::Error> {
        Ok(Self { storage: access.storage(&cluster.join(layout::HOST_LOGS))? })
    }

    /// Lists the hosts that have shipped any log.
    pub async fn hosts(&self) -> Result<Vec<String>, archive::Error> {
        let mut hosts = self.storage.folders().await?;
        hosts.retain(|host| !host.starts_with('.'));
        Ok(hosts)
    }

    /// Returns the files of `hosts` that `is_wanted` accepts. All files of each host are listed, because a log can have
    /// any path there.
    pub async fn files(
        &self,
        hosts: Vec<String>,
        is_wanted: &(dyn Fn(&Object) -> bool + Sync),
    ) -> Result<Vec<Object>, archive::Error> {
        let listings = stream::iter(hosts).map(|host| async move {
            let mut files = self.storage.list(&host, "").await?;
            files.retain(is_wanted);
            Ok(files)
        });
        listings.buffered(PARALLEL_REQUESTS).try_concat().await
    }

    /// Finds the logs of the application's containers. A rotated log comes once for each of its files, in order.
    pub async fn logs_of(&self, application: ApplicationId) -> Result<Vec<ContainerLog>, archive::Error> {
        let is_wanted =
            |file: &Object| container_and_name(&file.key).is_some_and(|(id, _)| id.application() == application);
        let files = self.files(self.hosts().await?, &is_wanted).await?;
        Ok(files.into_iter().filter_map(|file| self.log(file)).collect())
    }

    /// Reads the unmasked text of the file with this key, if there is one. The key may come straight from a request.
    pub async fn read(
        &self,
        key: &str,
    ) -> Result<Option<impl Stream<Item = Result<Bytes, Error>> + Send + use<>>, archive::Error> {
        Ok(look_up(&self.storage, key).await?.map(|stored| {
            let parts = vec![whole_file(&stored.object)];
            read_parts(Arc::new(stored), parts)
        }))
    }

    fn log(&self, object: Object) -> Option<ContainerLog> {
        let (container, name) = container_and_name(&object.key)?;
        Some(ContainerLog {
            container,
            name: name.to_owned(),
            host: object.key.split('/').next()?.to_owned(),
            key: object.key.clone(),
            parts: vec![whole_file(&object)],
            source: Arc::new(StoredFile { storage: self.storage.clone(), object }),
        })
    }
}

/// Whether `key` has the id of this application in it, and not merely a longer id that begins alike.
pub fn mentions_application(key: &str, application: &str) -> bool {
    key.match_indices(application).any(|(start, id)| !key[start + id.len()..].starts_with(|c: char| c.is_ascii_digit()))
}

fn whole_file(object: &Object) -> Part {
    Part::whole(Block::plain(0..object.len), object.len)
}

/// If `key` is in a container's directory, returns the container, and the file's name there without the time.
fn container_and_name(key: &str) -> Option<(ContainerId, &str)> {
    let (container, path) = key.match_indices("/container_").find_map(|(slash, _)| {
        let (dir, path) = key[slash + 1..].split_once('/')?;
        Some((dir.parse().ok()?, path))
    })?;
    // A count follows the time if two rotations were first seen in the same second.
    let is_time = |suffix: &str| NaiveDateTime::parse_and_remainder(suffix, KEY_TIME_FORMAT).is_ok();
    let name = path.rsplit_once('.').filter(|(_, suffix)| is_time(suffix)).map_or(path, |(name, _)| name);
    Some((container, name))
}

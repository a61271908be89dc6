//! The logs that agents have shipped from the disks of nodes. Their keys are `<host>/<path>.<time of first sight>`.

use std::sync::Arc;

use archive::{Access, Location, Object, Storage};
use bytes::Bytes;
use chrono::NaiveDateTime;
use futures::{Stream, StreamExt, TryStreamExt, stream};

use crate::log::{Part, read_parts};
use crate::reader::Block;
use crate::source::{Stored, look_up};
use crate::{ApplicationId, ContainerId, ContainerLog, Error, PARALLEL_REQUESTS};

const KEY_TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";

/// The daemon and container logs of one cluster.
pub struct ShippedLogs {
    storage: Arc<dyn Storage>,
}

impl ShippedLogs {
    /// The folder of shipped logs, below a cluster's folder.
    pub const FOLDER: &str = "logs";

    /// `cluster` is the cluster's folder in the archive.
    pub fn new(access: &Access, cluster: &Location) -> Result<Self, archive::Error> {
        Ok(Self { storage: access.storage(&cluster.join(Self::FOLDER))? })
    }

    /// The hosts that have shipped any.
    pub async fn hosts(&self) -> Result<Vec<String>, archive::Error> {
        let mut hosts = self.storage.folders().await?;
        hosts.retain(|host| !host.starts_with('.'));
        Ok(hosts)
    }

    /// The files of `hosts` that `is_wanted`. Each host's are all listed, since a log's path there can be any.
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

    /// The logs of the application's containers. A log that was rotated comes once for each rotation, in order.
    pub async fn logs_of(&self, application: ApplicationId) -> Result<Vec<ContainerLog>, archive::Error> {
        let is_wanted =
            |file: &Object| container_and_name(&file.key).is_some_and(|(id, _)| id.application() == application);
        let files = self.files(self.hosts().await?, &is_wanted).await?;
        Ok(files.into_iter().filter_map(|file| self.log(file)).collect())
    }

    /// The unmasked text of the file with this key, if there is one. Any text may be given as the key.
    pub async fn read(
        &self,
        key: &str,
    ) -> Result<Option<impl Stream<Item = Result<Bytes, Error>> + Send + use<>>, archive::Error> {
        Ok(look_up(&self.storage, key).await?.map(|stored| {
            let parts = vec![whole(&stored.object)];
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
            parts: vec![whole(&object)],
            source: Arc::new(Stored { storage: self.storage.clone(), object }),
        })
    }
}

/// Whether `key` has the id of this application in it, and not merely a longer id that begins alike.
pub fn mentions_application(key: &str, application: &str) -> bool {
    key.match_indices(application).any(|(start, id)| !key[start + id.len()..].starts_with(|c: char| c.is_ascii_digit()))
}

fn whole(object: &Object) -> Part {
    Part::whole(Block::plain(0..object.len), object.len)
}

/// For a file in a container's directory: the container, and the file's name there without the time of first sight.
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

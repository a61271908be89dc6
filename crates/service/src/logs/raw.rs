//! Hands out logs exactly as they are stored. They may hold secrets, so every public function here checks that the server's
//! operator has allowed this.

use std::fs::File;

use bytes::Bytes;
use container_logs::{AggregatedLogs, ContainerId, ShippedLogs};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use history::Attempt;

use super::listing::{LISTING_PERMITS, is_of, shipped_container};
use crate::error::Error;
use crate::service::Service;

pub const RAW_LOGS_ARE_OFF: &str = "Raw logs keep their secrets, so this server gives them out only with --raw-logs.";

/// The bytes of one log. Its first chunk has already been read, so an error can only come later.
pub type LogStream = BoxStream<'static, Result<Bytes, container_logs::Error>>;

/// Names one log in a cluster's folder.
pub enum LogPlace<'a> {
    /// An agent has shipped it. The key starts with the name of the host.
    Shipped { key: String },
    /// It is one log of one container in the aggregated file at `key`.
    Aggregated { key: String, container: &'a str, name: &'a str },
}

impl Service {
    pub async fn raw_log(&self, cluster: &str, place: &LogPlace<'_>) -> Result<LogStream, Error> {
        self.require_raw_logs()?;
        self.open_log(cluster, place).await
    }

    /// The caller must mask what this returns.
    pub(super) async fn open_log(&self, cluster: &str, place: &LogPlace<'_>) -> Result<LogStream, Error> {
        let folder = self.cluster_folder(cluster).await?;
        let (key, container, name) = match place {
            LogPlace::Shipped { key } => {
                let chunks = ShippedLogs::new(self.access(), &folder)?.read(key).await?.ok_or_else(no_such_log)?;
                return read_first_chunk(chunks.boxed()).await;
            }
            LogPlace::Aggregated { key, container, name } => (key, container, name),
        };
        let container: ContainerId = container.parse().map_err(|_| no_such_log())?;
        let file = AggregatedLogs::new(self.access(), &folder).file(key).await?.ok_or_else(no_such_log)?;
        let listing = {
            let _permit = LISTING_PERMITS.acquire().await;
            file.list(Some(container)).await
        };
        match listing.logs.iter().find(|log| log.name == *name) {
            Some(log) => read_first_chunk(log.read().boxed()).await,
            None => Err(listing.problems.into_iter().next().map_or_else(no_such_log, Error::from)),
        }
    }

    /// Packs the event logs of `attempts` into a temporary zip file, as Spark's History Server does.
    pub async fn raw_event_logs(&self, attempts: &[Attempt]) -> Result<File, Error> {
        self.require_raw_logs()?;
        Ok(history::spark_api::zip(&self.history, attempts).await?)
    }

    fn require_raw_logs(&self) -> Result<(), Error> {
        if !self.is_for_administrator() {
            return Err(Error::Forbidden("Raw logs keep their secrets, so only an administrator gets them.".into()));
        }
        if self.serves_raw_logs() { Ok(()) } else { Err(Error::Forbidden(RAW_LOGS_ARE_OFF.into())) }
    }
}

impl LogPlace<'_> {
    /// Whether this is the log of one of the application's containers. The place may come straight from a request.
    pub(super) fn is_of(&self, application: &str) -> bool {
        let container = match self {
            Self::Shipped { key } => shipped_container(key),
            Self::Aggregated { container, .. } => container.parse::<ContainerId>().ok(),
        };
        is_of(container, application)
    }
}

/// Turns a log that cannot be read at all into an error, while the caller can still choose how to reply.
async fn read_first_chunk(mut chunks: LogStream) -> Result<LogStream, Error> {
    let first = chunks.try_next().await?;
    Ok(stream::iter(first.map(Ok)).chain(chunks).boxed())
}

pub(super) fn no_such_log() -> Error {
    Error::NotFound("There is no such log.".into())
}

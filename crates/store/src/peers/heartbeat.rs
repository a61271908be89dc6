//! The file that each collector keeps in the archive from its start until it signs off.
//!
//! A heartbeat tells other collectors where to find this one. It is also the evidence that a WAL somewhere may hold
//! points that the archive lacks, so it never expires.

use archive::{Object, Storage};
use chrono::{DateTime, Utc};
use incidents::{Incident, Kind};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::time::Duration;

use super::message::{self, News, Refusal, Request};
use super::{FLUSH_TIME, Link, PING_TIME};
use crate::Error;

pub(super) const DIR: &str = "collectors";
const FORMAT_VERSION: u32 = 1;

/// How to reach a collector.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// What sinks call it.
    pub name: String,
    /// A scheme, a host and a port.
    pub url: String,
    /// New at each start. It admits to points on their way to the archive, which its readers may see anyway.
    pub token: String,
}

/// A collector that has started and has not signed off. It may be running, or it may be dead.
#[derive(Clone)]
pub struct Heartbeat {
    /// All its fields are empty if the file is damaged or from a newer howdah.
    pub member: Member,
    /// A running collector writes its heartbeat again every ten minutes.
    pub written_at: DateTime<Utc>,
    /// The file's key below the cluster's tables.
    pub(super) key: String,
}

#[derive(Deserialize)]
struct Content {
    format: u32,
    collector: Member,
}

/// The heartbeats in the storage of a cluster's tables. This opens no table.
pub async fn heartbeats(tables: &dyn Storage) -> Result<Vec<Heartbeat>, Error> {
    let mut found = Vec::new();
    for object in tables.list(DIR, "").await? {
        if let Some((_, bytes)) = tables.get(&object.key).await? {
            found.push(Heartbeat::decode(object, &bytes));
        }
    }
    Ok(found)
}

pub(super) fn encode(member: &Member) -> String {
    json!({ "format": FORMAT_VERSION, "collector": member }).to_string()
}

impl Heartbeat {
    /// The incident to record if the collector does not answer. Everyone who reads this heartbeat gets the same id.
    pub fn death(&self, now: DateTime<Utc>) -> Incident {
        let summary =
            format!("{} does not answer, and may hold acknowledged points; start it again", self.description());
        Incident::new(Kind::DeadCollector, &self.key, self.occurrence(), summary, now)
    }

    /// Succeeds if the very process that wrote this heartbeat answers.
    pub async fn ping(&self, link: &dyn Link) -> Result<(), Error> {
        self.ask::<News>(link, &Request::News { skip: usize::MAX }, PING_TIME).await.map(drop)
    }

    /// Has that process commit all that it has acknowledged.
    pub async fn flush(&self, link: &dyn Link) -> Result<(), Error> {
        self.ask(link, &Request::Flush, FLUSH_TIME).await
    }

    /// Such as "the collector node1 at `http://node1:6188`".
    pub fn description(&self) -> String {
        if self.member.url.is_empty() {
            format!("the collector of the damaged or newer heartbeat {}", self.key)
        } else {
            format!("the collector {} at {}", self.member.name, self.member.url)
        }
    }

    /// Tells this heartbeat from the collector's earlier and later ones.
    pub(super) fn occurrence(&self) -> String {
        format!("{} {}", self.member.token, self.written_at.timestamp())
    }

    pub(super) fn death_id(&self) -> String {
        self.death(self.written_at).id
    }

    /// The error of a query or a flush that needs this collector.
    pub(super) fn silence(&self, cause: String) -> Error {
        Error::SilentCollector { collector: self.description(), cause, incident: self.death_id() }
    }

    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        link: &dyn Link,
        request: &Request,
        patience: Duration,
    ) -> Result<T, Error> {
        if self.member.url.is_empty() {
            return Err(self.silence("its address is unknown".into()));
        }
        let reply = match tokio::time::timeout(patience, link.call(&self.member, message::encode(request))).await {
            Ok(reply) => reply.map_err(|cause| self.silence(cause))?,
            Err(_) => return Err(self.silence("time ran out".into())),
        };
        let failed = |cause| Error::Peer { url: self.member.url.clone(), cause };
        match message::decode::<Result<T, Refusal>>(&reply).map_err(failed)? {
            Ok(answer) => Ok(answer),
            Err(Refusal::TooManyPoints(limit)) => Err(Error::TooManyPoints(limit)),
            Err(Refusal::Failed(cause)) => Err(failed(format!("fails: {cause}"))),
        }
    }

    /// A file that cannot be understood may still stand for points, so it counts as a collector with no address.
    fn decode(object: Object, bytes: &[u8]) -> Self {
        let content = serde_json::from_slice::<Content>(bytes).ok().filter(|content| content.format <= FORMAT_VERSION);
        let unknown = || Member { name: String::new(), url: String::new(), token: String::new() };
        let member = content.map_or_else(unknown, |content| content.collector);
        Self { member, written_at: object.modified.into(), key: object.key }
    }
}

//! The file that each collector keeps in the archive from its start until it stops with everything flushed.
//!
//! A heartbeat tells others where to find the collector. It is also the evidence that a WAL somewhere may hold points
//! that the archive lacks, so it never expires.

use std::time::Duration;

use archive::{Object, Storage, layout};
use chrono::{DateTime, Utc};
use incidents::{Incident, Kind};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::link::{Link, Member};
use super::message::{self, Refusal, Request};

/// How long another collector may take to flush.
pub const FLUSH_TIMEOUT: Duration = Duration::from_secs(50);
/// A query may wait for one ping and one listing of the archive, and Ambari gives up on the query after 10 s.
pub const PING_TIMEOUT: Duration = Duration::from_secs(5);

const FORMAT_VERSION: u32 = 1;

/// A collector that has started and has not signed off. It may be running, or it may be dead.
#[derive(Clone)]
pub struct Heartbeat {
    /// How to reach the collector. All fields are empty if the file is damaged or from a newer howdah.
    pub member: Member,
    /// When the file was last written. A running collector writes it again every ten minutes.
    pub written_at: DateTime<Utc>,
    /// The file's key below the cluster's tables.
    pub key: String,
}

/// Why another collector gave no answer.
#[derive(Debug, Clone, thiserror::Error)]
pub enum PeerError {
    /// It could not be reached in time, so it may be dead. The caller should record [`Heartbeat::death`].
    #[error(
        "{collector} does not answer ({cause}), and may hold acknowledged points; start it again, \
         or give them up with `howdah accept {incident}`"
    )]
    Silent {
        /// Its [description](Heartbeat::description).
        collector: String,
        /// What happened to the request.
        cause: String,
        /// The id of the incident that stands for its death.
        incident: String,
    },
    /// It is alive, but failed or could not be understood.
    #[error("the collector {url} {cause}")]
    Failed {
        /// Its address.
        url: String,
        /// What went wrong, as the rest of the sentence.
        cause: String,
    },
    /// Its answer would have more points than this limit.
    #[error("the answer has more than {0} points; ask for a shorter time or fewer series")]
    TooManyPoints(usize),
    /// Its answer would take more bytes than this limit.
    #[error("the answer takes more than {0} bytes; ask for a shorter time or fewer series")]
    TooLarge(usize),
}

#[derive(Deserialize)]
struct Content {
    format: u32,
    collector: Member,
}

/// Reads all heartbeats from the storage of a cluster's tables, without opening a table.
pub async fn heartbeats(tables: &dyn Storage) -> Result<Vec<Heartbeat>, archive::Error> {
    let mut found = Vec::new();
    for object in tables.list(layout::metrics::COLLECTORS, "").await? {
        if let Some((_, bytes)) = tables.get(&object.key).await? {
            found.push(Heartbeat::decode(object, &bytes));
        }
    }
    Ok(found)
}

impl Heartbeat {
    /// The content of the heartbeat file of `member`.
    pub fn encode(member: &Member) -> String {
        json!({ "format": FORMAT_VERSION, "collector": member }).to_string()
    }

    /// Succeeds if the very process that wrote this heartbeat answers.
    pub async fn ping(&self, link: &dyn Link) -> Result<(), PeerError> {
        self.ask(link, &Request::<()>::News { skip: usize::MAX }, PING_TIMEOUT).await
    }

    /// Makes the collector commit all that it has acknowledged.
    pub async fn flush(&self, link: &dyn Link) -> Result<(), PeerError> {
        self.ask(link, &Request::<()>::Flush, FLUSH_TIMEOUT).await
    }

    /// Sends `request` to the collector, and decodes its answer.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        link: &dyn Link,
        request: &Request<impl Serialize, impl Serialize>,
        timeout: Duration,
    ) -> Result<T, PeerError> {
        if self.member.url.is_empty() {
            return Err(self.silence("its address is unknown".into()));
        }
        let reply = match tokio::time::timeout(timeout, link.call(&self.member, message::encode(request))).await {
            Ok(reply) => reply.map_err(|cause| self.silence(cause.0))?,
            Err(_) => return Err(self.silence("time ran out".into())),
        };
        let failed = |cause| PeerError::Failed { url: self.member.url.clone(), cause };
        match message::decode::<Result<T, Refusal>>(&reply) {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(Refusal::TooManyPoints(limit))) => Err(PeerError::TooManyPoints(limit)),
            Ok(Err(Refusal::TooLarge(limit))) => Err(PeerError::TooLarge(limit)),
            Ok(Err(Refusal::Failed(cause))) => Err(failed(format!("fails: {cause}"))),
            Err(mismatch) => Err(failed(mismatch.to_string())),
        }
    }

    /// The incident to record if the collector does not answer. Everyone who reads this heartbeat gets the same id.
    pub fn death(&self, now: DateTime<Utc>) -> Incident {
        let summary =
            format!("{} does not answer, and may hold acknowledged points; start it again", self.description());
        Incident::new(Kind::DeadCollector, &self.key, self.occurrence(), summary, now)
    }

    /// The id of the incident that [`death`](Self::death) returns.
    pub fn death_id(&self) -> String {
        self.death(self.written_at).id
    }

    /// The error for a query or a flush that needs this collector and cannot reach it.
    pub fn silence(&self, cause: String) -> PeerError {
        PeerError::Silent { collector: self.description(), cause, incident: self.death_id() }
    }

    /// Names the collector in a message, such as "the collector node1 at `http://node1:6188`".
    pub fn description(&self) -> String {
        if self.member.url.is_empty() {
            format!("the collector of the damaged or newer heartbeat {}", self.key)
        } else {
            format!("the collector {} at {}", self.member.name, self.member.url)
        }
    }

    /// A text that distinguishes this heartbeat from the same collector's earlier and later ones.
    pub fn occurrence(&self) -> String {
        format!("{} {}", self.member.token, self.written_at.timestamp())
    }

    /// A file that cannot be understood may still stand for points, so it counts as a collector with no address.
    fn decode(object: Object, bytes: &[u8]) -> Self {
        let content = serde_json::from_slice::<Content>(bytes).ok().filter(|content| content.format <= FORMAT_VERSION);
        let member = content.map(|content| content.collector).unwrap_or_default();
        Self { member, written_at: object.modified.into(), key: object.key }
    }
}

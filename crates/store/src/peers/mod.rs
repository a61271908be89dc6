//! Other collectors of the same archive. Each is asked for what it has acknowledged and we cannot see
//! in the tables yet, so any of them answers for all hosts. None is needed for another to record.

mod answering;
mod heartbeat;
mod message;
mod roster;
mod routine;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::try_join_all;
pub use heartbeat::{Heartbeat, Member, heartbeats};
use message::Request;
pub(crate) use message::Unseen;
pub(crate) use roster::Roster;
use serde::de::DeserializeOwned;
use series::{Container, Retention, Step};
use tokio_util::sync::CancellationToken;

use crate::Error;
use crate::files::Filter;

const READ_TIME: Duration = Duration::from_secs(30);
const FLUSH_TIME: Duration = Duration::from_secs(50);
/// With the time for a look at the archive, this is less than the 10 s that Ambari waits.
const PING_TIME: Duration = Duration::from_secs(5);

/// Carries a request to another collector's [`Store::answer_peer`](crate::Store::answer_peer).
#[async_trait]
pub trait Link: Send + Sync {
    /// Its reply, or why there is none.
    async fn call(&self, member: &Member, request: Vec<u8>) -> Result<Bytes, String>;
}

pub(crate) struct Peers {
    roster: Roster,
    own: Member,
    /// The key of this collector's heartbeat.
    own_key: String,
    link: Box<dyn Link>,
    /// By the keys of their heartbeats.
    known: Mutex<BTreeMap<String, Arc<Peer>>>,
    /// The ids of the deaths that were last recorded, so that the archive is asked only after a change.
    recorded_deaths: tokio::sync::Mutex<BTreeSet<String>>,
    /// Ends once the others have been looked for.
    introduced: CancellationToken,
}

/// One run of another collector.
struct Peer {
    heartbeat: Mutex<Heartbeat>,
    contact: Mutex<Contact>,
    /// How many of its new names we have.
    news_len: AtomicUsize,
}

/// What came of the last ping.
#[derive(Clone)]
enum Contact {
    NotTried,
    Live,
    Silent { cause: String },
}

impl Peers {
    pub async fn unseen_points(&self, filter: &Filter, version: u64, max_points: usize) -> Result<Vec<Unseen>, Error> {
        self.ask_live(&Request::Points { filter: filter.clone(), version, max_points }).await
    }

    pub async fn unflushed_containers(&self) -> Result<Vec<Container>, Error> {
        Ok(self.ask_live::<Vec<Container>>(&Request::Containers).await?.concat())
    }

    /// Fails if a collector that does not answer may hold points from before `end_ms`.
    ///
    /// A collector takes late points for as long as raw points are kept, so only older times are safe. No later time
    /// is safe, since one that is cut off from us may still be taking posts.
    pub fn require_points_before(&self, end_ms: i64, retention: Retention) -> Result<(), Error> {
        for peer in self.silent() {
            // It may have taken its oldest unflushed point on the day before its last heartbeat.
            let taken_ms = peer.heartbeat().written_at.timestamp_millis() - Step::Day.ms();
            if end_ms > retention.horizon_ms(Step::Raw, taken_ms) {
                return Err(peer.silence());
            }
        }
        Ok(())
    }

    /// One collector is enough for upkeep, though any number may do it.
    pub fn is_first(&self) -> bool {
        self.known().iter().all(|(key, peer)| !peer.is_live() || *key > self.own_key)
    }

    /// The URL of each collector that does not answer, or the key of its heartbeat if that cannot be read.
    pub fn silent_urls(&self) -> Vec<String> {
        let url = |beat: Heartbeat| if beat.member.url.is_empty() { beat.key } else { beat.member.url };
        self.silent().iter().map(|peer| url(peer.heartbeat())).collect()
    }

    fn all(&self) -> Vec<Arc<Peer>> {
        self.known().values().cloned().collect()
    }

    fn live(&self) -> Vec<Arc<Peer>> {
        self.known().values().filter(|peer| peer.is_live()).cloned().collect()
    }

    fn silent(&self) -> Vec<Arc<Peer>> {
        self.known().values().filter(|peer| !peer.is_live()).cloned().collect()
    }

    async fn ask_live<T: DeserializeOwned>(&self, request: &Request) -> Result<Vec<T>, Error> {
        try_join_all(self.live().iter().map(|peer| self.ask(peer, request, READ_TIME))).await
    }

    async fn ask<T: DeserializeOwned>(&self, peer: &Peer, request: &Request, patience: Duration) -> Result<T, Error> {
        peer.heartbeat().ask(&*self.link, request, patience).await
    }

    fn known(&self) -> MutexGuard<'_, BTreeMap<String, Arc<Peer>>> {
        lock(&self.known)
    }
}

impl Peer {
    fn new(heartbeat: Heartbeat) -> Self {
        Self { heartbeat: Mutex::new(heartbeat), contact: Mutex::new(Contact::NotTried), news_len: 0.into() }
    }

    fn heartbeat(&self) -> Heartbeat {
        lock(&self.heartbeat).clone()
    }

    fn contact(&self) -> Contact {
        lock(&self.contact).clone()
    }

    fn is_live(&self) -> bool {
        matches!(self.contact(), Contact::Live)
    }

    fn silence(&self) -> Error {
        self.heartbeat().silence(match self.contact() {
            Contact::Silent { cause } => cause,
            Contact::NotTried | Contact::Live => "no reply yet".into(),
        })
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

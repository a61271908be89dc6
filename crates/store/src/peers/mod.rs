//! Other collectors of the same archive. Each is asked for what it has acknowledged and we cannot see
//! in the tables yet, so any of them answers for all hosts. None is needed for another to record.

mod answering;
mod message;
mod roster;
mod routine;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::try_join_all;
use message::Request;
pub(crate) use message::Unseen;
pub use roster::Member;
use roster::Roster;
use serde::de::DeserializeOwned;
use series::Container;
use tokio_util::sync::CancellationToken;

use crate::Error;
use crate::files::Filter;

const READ_TIME: Duration = Duration::from_secs(30);
const FLUSH_TIME: Duration = Duration::from_secs(50);

/// Carries a request to another collector's [`Store::answer_peer`](crate::Store::answer_peer).
#[async_trait]
pub trait Link: Send + Sync {
    /// Its reply, or why there is none.
    async fn call(&self, member: &Member, request: Vec<u8>) -> Result<Bytes, String>;
}

pub(crate) struct Peers {
    roster: Roster,
    link: Box<dyn Link>,
    /// By their keys in the roster.
    known: Mutex<BTreeMap<String, Arc<Peer>>>,
    /// Ends once the others have been looked for.
    introduced: CancellationToken,
}

/// One run of another collector.
struct Peer {
    member: Member,
    is_live: AtomicBool,
    /// How many of its new names we have.
    news_len: AtomicUsize,
}

impl Peers {
    pub async fn unseen_points(&self, filter: &Filter, version: u64, max_points: usize) -> Result<Vec<Unseen>, Error> {
        self.ask_all(self.live(), &Request::Points { filter: filter.clone(), version, max_points }, READ_TIME).await
    }

    pub async fn unflushed_containers(&self) -> Result<Vec<Container>, Error> {
        Ok(self.ask_all::<Vec<Container>>(self.live(), &Request::Containers, READ_TIME).await?.concat())
    }

    /// One collector is enough for upkeep, though any number may do it.
    pub fn is_first(&self) -> bool {
        self.known().iter().all(|(key, peer)| !peer.is_live() || *key > self.roster.own_key)
    }

    pub fn silent_urls(&self) -> Vec<String> {
        self.known().values().filter(|peer| !peer.is_live()).map(|peer| peer.member.url.clone()).collect()
    }

    fn all(&self) -> Vec<Arc<Peer>> {
        self.known().values().cloned().collect()
    }

    fn live(&self) -> Vec<Arc<Peer>> {
        self.known().values().filter(|peer| peer.is_live()).cloned().collect()
    }

    async fn ask_all<T: DeserializeOwned>(
        &self,
        peers: Vec<Arc<Peer>>,
        request: &Request,
        patience: Duration,
    ) -> Result<Vec<T>, Error> {
        try_join_all(peers.iter().map(|peer| self.ask(peer, request, patience))).await
    }

    async fn ask<T: DeserializeOwned>(&self, peer: &Peer, request: &Request, patience: Duration) -> Result<T, Error> {
        let failed = |cause| Error::Peer { url: peer.member.url.clone(), cause };
        let reply = tokio::time::timeout(patience, self.link.call(&peer.member, message::encode(request))).await;
        let reply = reply
            .unwrap_or_else(|_| Err("time ran out".into()))
            .map_err(|cause| failed(format!("does not answer: {cause}")))?;
        match message::decode::<Result<T, message::Refusal>>(&reply).map_err(failed)? {
            Ok(answer) => Ok(answer),
            Err(message::Refusal::TooManyPoints(limit)) => Err(Error::TooManyPoints(limit)),
            Err(message::Refusal::Failed(cause)) => Err(failed(format!("fails: {cause}"))),
        }
    }

    fn known(&self) -> MutexGuard<'_, BTreeMap<String, Arc<Peer>>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Peer {
    fn is_live(&self) -> bool {
        self.is_live.load(Ordering::Relaxed)
    }
}

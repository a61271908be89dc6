//! A store as one of several collectors of an archive: joining, leaving, and answering the others.

use std::convert::Infallible;

use control::peer::{self, Link, Member, News, Refusal, Request};
use serde::Serialize;
use tokio::time::timeout;

use crate::engine::blocking::run_blocking;
use crate::engine::peers::{ARCHIVE_TIMEOUT, PeerSet};
use crate::error::Error;
use crate::points::containers;
use crate::points::db::Db;
use crate::points::filter::Filter;
use crate::points::query::Reader;
use crate::sample_reader::samples_for_peer;

/// Connects a [`Store`](crate::Store) to the other collectors of its archive.
#[derive(Clone, Copy)]
pub struct Collectors<'a> {
    pub(crate) db: &'a Db,
}

impl Collectors<'_> {
    /// Makes this store one of the archive's collectors, which the others can reach as `own`.
    ///
    /// Call this before the first point is acknowledged. It writes the heartbeat by which anyone learns of this WAL.
    pub async fn join(self, own: Member, link: Box<dyn Link>) -> Result<(), Error> {
        let writer = self.db.writer()?;
        writer.trusted_time.rewind_to(&*self.db.storage, self.db.shared.clock.now_ms()).await?;
        let own_key = writer.membership.sign_on(&own, writer.data_dir.path(), &writer.ingester.losses).await?;
        let peers = PeerSet::load(writer.membership.clone(), own, own_key, link, self.db).await?;
        self.db.shared.peers.get_or_init(|| peers);
        Ok(())
    }

    /// The names of the other collectors that answer, followed by this one's. The list is empty if it is alone.
    pub async fn names(self) -> Vec<String> {
        self.members().await.into_iter().map(|member| member.name).collect()
    }

    /// The URLs of the collectors that [`Self::names`] lists.
    pub async fn urls(self) -> Vec<String> {
        self.members().await.into_iter().map(|member| member.url).collect()
    }

    /// Returns the encoded reply to a request that another collector has sent over its [`Link`].
    pub async fn handle_request(self, request: &[u8]) -> Vec<u8> {
        let shared = &self.db.shared;
        match peer::decode(request) {
            Err(mismatch) => refuse(mismatch.to_string()),
            Ok(Request::RelistHeartbeats) => match shared.peers.get() {
                Some(peers) => reply(peers.rediscover(self.db).await),
                None => reply(Ok(())),
            },
            Ok(Request::News { skip }) => {
                let (names, name_count) = shared.catalog.read().news(skip);
                reply(Ok(News { names, settled_version: shared.buffer.read().settled_version, name_count }))
            }
            Ok(Request::Points { filter, version, max_points }) => {
                self.reply_with_points(filter, version, max_points).await
            }
            Ok(Request::Containers) => reply(containers::unflushed(shared)),
            Ok(Request::Samples { filter, max_bytes }) => {
                let shared = shared.clone();
                reply(run_blocking("read samples", move || samples_for_peer(&shared, &filter, max_bytes)).await)
            }
            Ok(Request::Flush) => reply(self.db.flush().await),
        }
    }

    /// Keeps in touch with the other collectors for ever. It does nothing if the store has not joined them.
    pub(crate) async fn run(self) -> Infallible {
        match self.db.shared.peers.get() {
            Some(peers) => peers.run(self.db).await,
            None => std::future::pending().await,
        }
    }

    /// Signs off, once the WAL is empty. A heartbeat that stays behind costs no points, so a failure is only logged.
    pub(crate) async fn leave(self) {
        let Ok(writer) = self.db.writer() else { return };
        let failure = match timeout(ARCHIVE_TIMEOUT, writer.membership.sign_off()).await {
            Ok(signed_off) => signed_off.err().map(|error| error.to_string()),
            Err(_) => Some("time ran out".to_owned()),
        };
        if let Some(cause) = failure {
            tracing::warn!("all points are flushed, but the collector may count as dead until its next start: {cause}");
        }
        if let Some(peers) = self.db.shared.peers.get() {
            timeout(ARCHIVE_TIMEOUT, peers.announce()).await.ok();
        }
    }

    /// This takes no query permit, because the queries that hold them may be waiting for the caller.
    async fn reply_with_points(self, filter: Filter, version: u64, max_points: usize) -> Vec<u8> {
        let shared = self.db.shared.clone();
        let answer = move || match Reader::points_after(&shared, &filter, version, max_points).transpose() {
            Some(points) => reply(points),
            None => refuse("it has committed points that this collector has not read from the archive yet".into()),
        };
        tokio::task::spawn_blocking(answer).await.unwrap_or_else(|cause| refuse(cause.to_string()))
    }

    async fn members(self) -> Vec<Member> {
        match self.db.shared.peers.get() {
            Some(peers) => peers.members().await,
            None => Vec::new(),
        }
    }
}

fn reply<T: Serialize>(outcome: Result<T, Error>) -> Vec<u8> {
    peer::encode(&outcome.map_err(|error| match error {
        Error::TooManyPoints(limit) => Refusal::TooManyPoints(limit),
        Error::AnswerTooLarge(limit) => Refusal::TooLarge(limit),
        other => Refusal::Failed(other.to_string()),
    }))
}

fn refuse(cause: String) -> Vec<u8> {
    peer::encode(&Err::<(), _>(Refusal::Failed(cause)))
}

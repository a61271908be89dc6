//! Joining and leaving, and knowing who is there.

use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::message::{News, Request};
use super::roster::{BEAT_INTERVAL, Beat, Roster};
use super::{FLUSH_TIME, Link, Member, Peer, Peers};
use crate::{Error, Store};

const PING_INTERVAL: Duration = Duration::from_secs(2);
const LISTING_INTERVAL: Duration = Duration::from_mins(1);
/// With [`ARCHIVE_TIME`], less than the 10 s that Ambari waits.
const PING_TIME: Duration = Duration::from_secs(5);
const ARCHIVE_TIME: Duration = Duration::from_secs(3);
const INTRODUCTION_TIME: Duration = Duration::from_secs(10);

impl Store {
    /// Makes this store one of the archive's collectors, once it [runs](Self::run).
    pub async fn join(&self, own: Member, link: Box<dyn Link>) -> Result<(), Error> {
        let roster = Roster::new(self.storage().await, own, &self.recorder()?.data_dir.path);
        let peers = Peers { roster, link, known: Mutex::default(), introduced: CancellationToken::new() };
        self.shared.peers.get_or_init(|| peers);
        Ok(())
    }

    /// Learns the names that other collectors have been sent, and which collectors are gone. It comes before a query.
    pub async fn catch_up(&self) {
        if let Some(peers) = self.shared.peers.get() {
            peers.introduced.cancelled().await;
            self.ping(peers, peers.live()).await;
        }
    }

    /// The names of the other collectors that answer, and then this one's. Empty if it is alone.
    pub async fn collectors(&self) -> Vec<String> {
        let Some(peers) = self.shared.peers.get() else { return Vec::new() };
        peers.introduced.cancelled().await;
        let others: Vec<String> = peers.live().iter().map(|peer| peer.member.name.clone()).collect();
        if others.is_empty() { others } else { [others, vec![peers.roster.own.name.clone()]].concat() }
    }

    /// [Flushes](Self::flush) every collector. It fails if one that has not signed off is silent.
    pub async fn flush_all(&self) -> Result<(), Error> {
        self.flush().await?;
        if let Some(peers) = self.shared.peers.get() {
            peers.read_roster().await?;
            peers.ask_all::<()>(peers.all(), &Request::Flush, FLUSH_TIME).await?;
        }
        Ok(())
    }

    pub(crate) async fn keep_in_touch(&self) -> Infallible {
        let Some(peers) = self.shared.peers.get() else { return std::future::pending().await };
        let introduce = async || {
            peers.roster.beat().await?;
            peers.read_roster().await?;
            tokio::join!(peers.have_all_look_again(), self.ping(peers, peers.all()));
            Ok::<_, Error>(())
        };
        // Apart from the pings, which must go on while the archive hangs.
        let beats = async {
            let mut next_beat = Instant::now();
            loop {
                if Instant::now() < next_beat {
                    peers.read_roster().await.ok();
                } else if timeout(INTRODUCTION_TIME, introduce()).await.is_ok_and(|outcome| outcome.is_ok()) {
                    next_beat = Instant::now() + BEAT_INTERVAL;
                }
                peers.introduced.cancel();
                sleep(if Instant::now() < next_beat { LISTING_INTERVAL } else { INTRODUCTION_TIME }).await;
            }
        };
        let pings = async {
            loop {
                sleep(PING_INTERVAL).await;
                self.ping(peers, peers.all()).await;
            }
        };
        tokio::select! {
            never = beats => never,
            never = pings => never,
        }
    }

    /// Once all is flushed. The others would find out by themselves, so it may fail.
    pub(crate) async fn leave(&self) {
        if let Some(peers) = self.shared.peers.get() {
            let leave = async {
                peers.roster.sign_off().await.ok();
                peers.have_all_look_again().await;
            };
            timeout(ARCHIVE_TIME, leave).await.ok();
        }
    }

    pub(super) async fn look_again(&self) -> Result<(), Error> {
        let Some(peers) = self.shared.peers.get() else { return Ok(()) };
        // A collector that has left is not missed before its last points can be seen.
        timeout(ARCHIVE_TIME, self.refresh()).await.ok();
        peers.read_roster().await?;
        self.ping(peers, peers.all()).await;
        Ok(())
    }

    async fn ping(&self, peers: &Peers, asked: Vec<Arc<Peer>>) {
        join_all(asked.iter().map(|peer| self.ping_one(peers, peer))).await;
    }

    async fn ping_one(&self, peers: &Peers, peer: &Peer) {
        let skip = peer.news_len.load(Ordering::Relaxed);
        let news = peers.ask::<News>(peer, &Request::News { skip }, PING_TIME).await;
        let is_behind = match &news {
            Ok(News { names, settled_version }) => {
                self.shared.observe(names);
                peer.news_len.fetch_max(skip + names.len(), Ordering::Relaxed);
                self.shared.read().archived.version < *settled_version
            }
            // It can no longer tell what it has committed since our last look.
            Err(_) => peer.is_live(),
        };
        if is_behind {
            timeout(ARCHIVE_TIME, self.refresh()).await.ok();
        }
        match (peer.is_live.swap(news.is_ok(), Ordering::Relaxed), news) {
            (true, Err(error)) => tracing::warn!("{error}; answers lack the points that it has not flushed"),
            (false, Ok(_)) => tracing::info!("the collector {} shares this archive", peer.member.url),
            _ => {}
        }
    }
}

impl Peers {
    async fn read_roster(&self) -> Result<(), Error> {
        let others = self.roster.others().await?;
        let mut known = self.known();
        let mut before = std::mem::take(&mut *known);
        for (key, Beat { member, is_stale }) in others {
            let peer = before.remove(&key).filter(|peer| peer.member == member);
            let peer = peer.unwrap_or_else(|| Arc::new(Peer { member, is_live: false.into(), news_len: 0.into() }));
            if peer.is_live() || !is_stale {
                known.insert(key, peer);
            }
        }
        // This listing may be older than one that found them, and a ping tells whether they have left.
        known.extend(before.into_iter().filter(|(_, peer)| peer.is_live()));
        Ok(())
    }

    async fn have_all_look_again(&self) {
        let peers = self.all();
        join_all(peers.iter().map(|peer| self.ask::<()>(peer, &Request::LookAgain, PING_TIME))).await;
    }
}

//! Tracks which other collectors exist and which of them answer, and sends requests to them.
//!
//! A peer is *live* if it answered its last ping, and *silent* otherwise. A silent peer's WAL may hold acknowledged
//! points, so it stays in the set until it answers again or signs off, or until the operator accepts its death.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use control::peer::{FLUSH_TIMEOUT, Heartbeat, Link, Member, News, PING_TIMEOUT, Request};
use futures::future::{join_all, try_join_all};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::membership::Membership;
use super::peer::{Liveness, Peer};
use crate::error::Error;

const HEARTBEAT_INTERVAL: Duration = Duration::from_mins(10);
const PING_INTERVAL: Duration = Duration::from_secs(2);
/// While all peers answer, the heartbeats are listed only this often. Otherwise they are listed after each ping.
const LISTING_INTERVAL: Duration = Duration::from_mins(1);
const RETRY_INTERVAL: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a ping or a shutdown waits for the archive.
pub(crate) const ARCHIVE_TIMEOUT: Duration = Duration::from_secs(3);
/// How long queries wait after a start for the first contact with the peers.
const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a query waits to learn that a silent peer is back, has signed off, or was given up.
const RECHECK_TIMEOUT: Duration = Duration::from_secs(1);

/// This collector's own store, which has to keep up with what the peers do.
pub(crate) trait LocalStore {
    /// The version of the manifest that queries read.
    fn version(&self) -> u64;

    /// Adds the series that a peer has seen for the first time, so that a query can ask for them.
    fn learn_series(&self, news: &News);

    /// Reads what others have committed.
    async fn refresh(&self) -> Result<(), Error>;
}

pub(crate) struct PeerSet {
    membership: Membership,
    own: Member,
    /// The key of this collector's heartbeat.
    own_key: String,
    link: Box<dyn Link>,
    /// By the keys of their heartbeats.
    peers: Mutex<BTreeMap<String, Arc<Peer>>>,
    /// The ids of the deaths that were last recorded, so that the archive is asked only after a change.
    recorded_deaths: tokio::sync::Mutex<BTreeSet<String>>,
    /// Is cancelled once each peer has been pinged for the first time.
    first_contact: CancellationToken,
}

impl PeerSet {
    /// Lists the peers of a collector that has signed on under `own_key`. None is pinged until [`Self::run`].
    pub async fn load(
        membership: Membership,
        own: Member,
        own_key: String,
        link: Box<dyn Link>,
        store: &impl LocalStore,
    ) -> Result<Self, Error> {
        let set = Self {
            membership,
            own,
            own_key,
            link,
            peers: Mutex::default(),
            recorded_deaths: tokio::sync::Mutex::default(),
            first_contact: CancellationToken::new(),
        };
        set.read_heartbeats(store).await?;
        Ok(set)
    }

    /// Pings the peers, renews this collector's heartbeat and keeps the incidents up to date, for ever.
    pub async fn run(&self, store: &impl LocalStore) -> Infallible {
        // Pings have their own loop, because they must go on while the archive hangs.
        let keep_pinging = async {
            loop {
                sleep(PING_INTERVAL).await;
                self.ping(self.all(), store).await;
            }
        };
        tokio::select! {
            never = self.maintain_membership(store) => never,
            never = keep_pinging => never,
        }
    }

    /// Prepares for a query: learns the peers' new series, and briefly checks whether the silent peers still count.
    pub async fn sync(&self, store: &impl LocalStore) {
        self.first_contact.cancelled().await;
        tokio::join!(self.ping(self.live(), store), self.recheck_silent(store));
    }

    /// Lists the heartbeats and pings every peer.
    pub async fn rediscover(&self, store: &impl LocalStore) -> Result<(), Error> {
        self.read_heartbeats(store).await?;
        self.ping(self.all(), store).await;
        Ok(())
    }

    /// Tells every peer that this collector's heartbeat has appeared, changed or gone.
    pub async fn announce(&self) {
        let peers = self.all();
        join_all(peers.iter().map(|peer| self.ask::<()>(peer, &<Request>::RelistHeartbeats, PING_TIMEOUT))).await;
    }

    /// Makes every peer flush. This fails if one is silent.
    pub async fn flush_all(&self, store: &impl LocalStore) -> Result<(), Error> {
        self.rediscover(store).await?;
        self.update_incidents(true).await?;
        let flush = async |peer: Arc<Peer>| {
            if peer.is_live() {
                self.ask::<()>(&peer, &<Request>::Flush, FLUSH_TIMEOUT).await
            } else {
                Err(peer.silence())
            }
        };
        join_all(self.all().into_iter().map(flush)).await.into_iter().collect()
    }

    /// Sends `request` to every live peer, and returns their answers.
    pub async fn ask_live<T: DeserializeOwned>(
        &self,
        request: &Request<impl Serialize, impl Serialize>,
    ) -> Result<Vec<T>, Error> {
        try_join_all(self.live().iter().map(|peer| self.ask(peer, request, READ_TIMEOUT))).await
    }

    /// Fails for the first silent peer that `matters`, given the time of its last heartbeat in Unix milliseconds.
    pub fn require_live(&self, matters: impl Fn(i64) -> bool) -> Result<(), Error> {
        let silent = self.silent();
        let needed = silent.iter().find(|peer| matters(peer.heartbeat().written_at.timestamp_millis()));
        needed.map_or(Ok(()), |peer| Err(peer.silence()))
    }

    /// Whether this collector has the smallest key among the live ones, and so runs the periodic compaction. That only
    /// saves work, since it is safe for several to compact at once.
    pub fn is_leader(&self) -> bool {
        self.peers.lock().iter().all(|(key, peer)| !peer.is_live() || *key > self.own_key)
    }

    /// The live peers followed by this collector, or nothing if it is alone.
    pub async fn members(&self) -> Vec<Member> {
        self.first_contact.cancelled().await;
        let mut members: Vec<Member> = self.live().iter().map(|peer| peer.heartbeat().member).collect();
        if !members.is_empty() {
            members.push(self.own.clone());
        }
        members
    }

    /// The URL of each silent peer, or the key of its heartbeat if that file cannot be understood.
    pub fn silent_urls(&self) -> Vec<String> {
        let url_or_key = |Heartbeat { member, key, .. }| if member.url.is_empty() { key } else { member.url };
        self.silent().iter().map(|peer| url_or_key(peer.heartbeat())).collect()
    }

    async fn maintain_membership(&self, store: &impl LocalStore) -> Infallible {
        let first_contact = async { tokio::join!(self.announce(), self.ping(self.all(), store)) };
        timeout(FIRST_CONTACT_TIMEOUT, first_contact).await.ok();
        self.first_contact.cancel();

        let mut next_heartbeat = Instant::now() + HEARTBEAT_INTERVAL;
        let mut next_listing = Instant::now();
        // After each new heartbeat, an incident about this collector's previous one may have to be resolved.
        let mut heartbeat_is_new = true;
        loop {
            let round = async {
                if Instant::now() >= next_heartbeat {
                    self.membership.write_heartbeat(&self.own_key, &self.own).await?;
                    next_heartbeat = Instant::now() + HEARTBEAT_INTERVAL;
                    heartbeat_is_new = true;
                    self.announce().await;
                }
                if Instant::now() >= next_listing || !self.silent().is_empty() {
                    next_listing = Instant::now() + LISTING_INTERVAL;
                    let own_heartbeat_counts = self.read_heartbeats(store).await?;
                    // The operator may have accepted this collector's death while it was only cut off.
                    if !own_heartbeat_counts {
                        next_heartbeat = Instant::now();
                    }
                }
                self.update_incidents(heartbeat_is_new).await?;
                heartbeat_is_new = false;
                Ok::<_, Error>(())
            };
            let pause = if round.await.is_ok() { PING_INTERVAL } else { RETRY_INTERVAL };
            sleep(pause).await;
        }
    }

    async fn recheck_silent(&self, store: &impl LocalStore) {
        if self.silent().is_empty() {
            return;
        }
        let recheck = async {
            self.read_heartbeats(store).await?;
            self.ping(self.silent(), store).await;
            self.update_incidents(false).await
        };
        timeout(RECHECK_TIMEOUT, recheck).await.ok();
    }

    /// Updates the set from the archive's heartbeats.
    ///
    /// Returns whether this collector's own heartbeat is there and its death has not been accepted. Otherwise nobody
    /// would notice if it really died.
    async fn read_heartbeats(&self, store: &impl LocalStore) -> Result<bool, Error> {
        let before = self.peers.lock().clone();
        let mut own_heartbeat_counts = false;
        let mut listed = Vec::new();
        for heartbeat in self.membership.heartbeats().await? {
            if heartbeat.key == self.own_key {
                own_heartbeat_counts = !self.membership.is_death_accepted(&heartbeat).await?;
                continue;
            }
            let is_live = before.get(&heartbeat.key).is_some_and(|peer| peer.is_live());
            if is_live || !self.membership.remove_if_accepted(&heartbeat).await? {
                listed.push(heartbeat);
            }
        }

        let mut gone = before;
        gone.retain(|key, _| listed.iter().all(|heartbeat| heartbeat.key != *key));
        // A peer without a heartbeat stays for as long as it answers, because it may still be taking points.
        self.ping(gone.values().filter(|peer| peer.is_live()).cloned().collect(), store).await;
        gone.retain(|_, peer| !peer.is_live());
        if !gone.is_empty() {
            // A peer's last commit must be in the manifest before queries stop waiting for the peer.
            store.refresh().await?;
        }

        let mut peers = self.peers.lock();
        // A concurrent call may have put the peer's next run under the same key, and that one must stay.
        peers.retain(|key, peer| gone.get(key).is_none_or(|gone| !Arc::ptr_eq(gone, peer)));
        for heartbeat in listed {
            let same_run = peers.get(&heartbeat.key).filter(|peer| peer.heartbeat().member == heartbeat.member);
            if let Some(peer) = same_run {
                *peer.heartbeat.lock() = heartbeat;
            } else {
                peers.insert(heartbeat.key.clone(), Arc::new(Peer::new(heartbeat)));
            }
        }
        Ok(own_heartbeat_counts)
    }

    async fn ping(&self, peers: Vec<Arc<Peer>>, store: &impl LocalStore) {
        join_all(peers.iter().map(|peer| self.ping_one(peer, store))).await;
    }

    async fn ping_one(&self, peer: &Peer, store: &impl LocalStore) {
        let skip = peer.received_news.load(Ordering::Relaxed);
        let reply = self.ask::<News>(peer, &Request::<(), ()>::News { skip }, PING_TIMEOUT).await;
        let lacks_names = reply.as_ref().is_ok_and(|news| skip + news.names.len() < news.name_count);
        let needs_refresh = match &reply {
            Ok(news) => {
                store.learn_series(news);
                lacks_names || store.version() < news.settled_version
            }
            // A peer that has just gone silent may have committed points since this store's last refresh.
            Err(_) => peer.is_live(),
        };
        let has_refreshed = needs_refresh && matches!(timeout(ARCHIVE_TIMEOUT, store.refresh()).await, Ok(Ok(())));
        if let Ok(news) = &reply
            && (has_refreshed || !lacks_names)
        {
            peer.received_news.fetch_max(news.name_count, Ordering::Relaxed);
        }

        let liveness = match &reply {
            Ok(_) => Liveness::Live,
            Err(Error::SilentCollector { cause, .. }) => Liveness::Silent { cause: cause.clone() },
            Err(other) => Liveness::Silent { cause: other.to_string() },
        };
        let before = std::mem::replace(&mut *peer.liveness.lock(), liveness);
        match (before, reply) {
            (Liveness::Live | Liveness::Unknown, Err(_)) => tracing::warn!("{}", peer.silence()),
            (Liveness::Silent { .. } | Liveness::Unknown, Ok(_)) => {
                tracing::info!("{} shares this archive", peer.heartbeat().description());
            }
            _ => {}
        }
    }

    /// Records an incident for each peer that has failed its ping, and resolves the incidents that are over.
    ///
    /// Unless `is_forced`, the archive is asked only if the set of such peers has changed.
    async fn update_incidents(&self, is_forced: bool) -> Result<(), Error> {
        let mut recorded = self.recorded_deaths.lock().await;
        let dead: Vec<Heartbeat> = self.select(Peer::has_failed_ping).iter().map(|peer| peer.heartbeat()).collect();
        let ids: BTreeSet<String> = dead.iter().map(Heartbeat::death_id).collect();
        if ids == *recorded && !is_forced {
            return Ok(());
        }
        for heartbeat in &dead {
            self.membership.record_death(heartbeat).await?;
        }
        let live: Vec<Member> = self.live().iter().map(|peer| peer.heartbeat().member).collect();
        let is_alive = |heartbeat: &Heartbeat| heartbeat.member == self.own || live.contains(&heartbeat.member);
        self.membership.resolve_deaths(is_alive).await?;
        *recorded = ids;
        Ok(())
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        peer: &Peer,
        request: &Request<impl Serialize, impl Serialize>,
        timeout: Duration,
    ) -> Result<T, Error> {
        Ok(peer.heartbeat().ask(&*self.link, request, timeout).await?)
    }

    fn all(&self) -> Vec<Arc<Peer>> {
        self.select(|_| true)
    }

    fn live(&self) -> Vec<Arc<Peer>> {
        self.select(Peer::is_live)
    }

    fn silent(&self) -> Vec<Arc<Peer>> {
        self.select(|peer| !peer.is_live())
    }

    fn select(&self, is_wanted: fn(&Peer) -> bool) -> Vec<Arc<Peer>> {
        self.peers.lock().values().filter(|peer| is_wanted(peer)).cloned().collect()
    }
}

//! Joining and leaving, and knowing who is there.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use chrono::Utc;
use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::message::{News, Request};
use super::{Contact, FLUSH_TIME, Heartbeat, Link, Member, PING_TIME, Peer, Peers, heartbeats, lock};
use crate::{Error, Store};

const BEAT_INTERVAL: Duration = Duration::from_mins(10);
const PING_INTERVAL: Duration = Duration::from_secs(2);
/// While all collectors answer, the roster is read only this often. Otherwise it is read after each ping.
const LISTING_INTERVAL: Duration = Duration::from_mins(1);
const ARCHIVE_TIME: Duration = Duration::from_secs(3);
const INTRODUCTION_TIME: Duration = Duration::from_secs(10);
/// How long a query waits to learn that a silent collector is back, has signed off, or was given up.
const SECOND_LOOK_TIME: Duration = Duration::from_secs(1);

impl Store {
    /// Makes this store one of the archive's collectors. Call it before the first point is acknowledged, since the
    /// heartbeat that it writes is how anyone learns of this WAL.
    pub async fn join(&self, own: Member, link: Box<dyn Link>) -> Result<(), Error> {
        let recorder = self.recorder()?;
        recorder.trusted_time.go_back_to(&*self.storage().await, Utc::now().timestamp_millis()).await?;
        let roster = recorder.roster.clone();
        let own_key = roster.sign_on(&own, &recorder.data_dir.path, &recorder.losses, Utc::now()).await?;
        let peers = Peers {
            roster,
            own,
            own_key,
            link,
            known: Mutex::default(),
            recorded_deaths: tokio::sync::Mutex::default(),
            introduced: CancellationToken::new(),
        };
        self.read_roster(&peers).await?;
        self.shared.peers.get_or_init(|| peers);
        Ok(())
    }

    /// Learns the names that other collectors have been sent, and which collectors are gone or back. Call it
    /// before a query.
    pub async fn catch_up(&self) {
        if let Some(peers) = self.shared.peers.get() {
            peers.introduced.cancelled().await;
            tokio::join!(self.ping(peers, peers.live()), self.take_second_look(peers));
        }
    }

    /// The names of the other collectors that answer, and then this one's. Empty if it is alone.
    pub async fn collectors(&self) -> Vec<String> {
        self.members().await.into_iter().map(|member| member.name).collect()
    }

    /// The URLs of the same collectors.
    pub async fn collector_urls(&self) -> Vec<String> {
        self.members().await.into_iter().map(|member| member.url).collect()
    }

    /// In a view, the collectors whose unflushed points are missing from its answers. A view asks none of them.
    pub async fn unasked_collectors(&self) -> Result<Vec<Heartbeat>, Error> {
        if self.is_view() { heartbeats(&*self.storage().await).await } else { Ok(Vec::new()) }
    }

    /// [Flushes](Self::flush) every collector. It fails while one is dead and the operator has not accepted that.
    pub async fn flush_all(&self) -> Result<(), Error> {
        self.flush().await?;
        let Some(peers) = self.shared.peers.get() else { return Ok(()) };
        self.read_roster(peers).await?;
        self.ping(peers, peers.all()).await;
        peers.update_incidents(true).await?;
        let flush = async |peer: Arc<Peer>| {
            if peer.is_live() { peers.ask(&peer, &Request::Flush, FLUSH_TIME).await } else { Err(peer.silence()) }
        };
        join_all(peers.all().into_iter().map(flush)).await.into_iter().collect()
    }

    pub(crate) async fn keep_in_touch(&self) -> Infallible {
        let Some(peers) = self.shared.peers.get() else { return std::future::pending().await };
        // The pings run apart from the rest, since they must go on while the archive hangs.
        let pings = async {
            loop {
                sleep(PING_INTERVAL).await;
                self.ping(peers, peers.all()).await;
            }
        };
        tokio::select! {
            never = self.keep_roster(peers) => never,
            never = pings => never,
        }
    }

    /// Signs off, once the WAL is empty. A heartbeat that stays behind costs no points, so a failure is only logged.
    pub(crate) async fn leave(&self) {
        let Ok(recorder) = self.recorder() else { return };
        let failure = match timeout(ARCHIVE_TIME, recorder.roster.sign_off()).await {
            Ok(signed_off) => signed_off.err().map(|error| error.to_string()),
            Err(_) => Some("time ran out".to_owned()),
        };
        if let Some(cause) = failure {
            tracing::warn!("all points are flushed, but the collector may count as dead until its next start: {cause}");
        }
        if let Some(peers) = self.shared.peers.get() {
            timeout(ARCHIVE_TIME, peers.have_all_look_again()).await.ok();
        }
    }

    /// Briefly checks on the silent collectors, before a query fails because of one.
    async fn take_second_look(&self, peers: &Peers) {
        if peers.silent().is_empty() {
            return;
        }
        let look = async {
            self.read_roster(peers).await?;
            self.ping(peers, peers.silent()).await;
            peers.update_incidents(false).await
        };
        timeout(SECOND_LOOK_TIME, look).await.ok();
    }

    pub(super) async fn look_again(&self) -> Result<(), Error> {
        let Some(peers) = self.shared.peers.get() else { return Ok(()) };
        self.read_roster(peers).await?;
        self.ping(peers, peers.all()).await;
        Ok(())
    }

    async fn members(&self) -> Vec<Member> {
        let Some(peers) = self.shared.peers.get() else { return Vec::new() };
        peers.introduced.cancelled().await;
        let mut members: Vec<Member> = peers.live().iter().map(|peer| peer.heartbeat().member).collect();
        if !members.is_empty() {
            members.push(peers.own.clone());
        }
        members
    }

    /// Writes this collector's heartbeat, follows those of the others, and keeps their incidents up to date.
    async fn keep_roster(&self, peers: &Peers) -> Infallible {
        let introduction = async { tokio::join!(peers.have_all_look_again(), self.ping(peers, peers.all())) };
        timeout(INTRODUCTION_TIME, introduction).await.ok();
        peers.introduced.cancel();

        let mut next_beat = Instant::now() + BEAT_INTERVAL;
        let mut next_listing = Instant::now();
        // After a start or a beat, an incident about this collector's earlier heartbeat may be open.
        let mut has_beaten = true;
        loop {
            let round = async {
                if Instant::now() >= next_beat {
                    peers.roster.beat(&peers.own_key, &peers.own).await?;
                    next_beat = Instant::now() + BEAT_INTERVAL;
                    has_beaten = true;
                    peers.have_all_look_again().await;
                }
                if Instant::now() >= next_listing || !peers.silent().is_empty() {
                    next_listing = Instant::now() + LISTING_INTERVAL;
                    // An operator may have given this collector up while it was cut off.
                    if !self.read_roster(peers).await? {
                        next_beat = Instant::now();
                    }
                }
                peers.update_incidents(has_beaten).await?;
                has_beaten = false;
                Ok::<_, Error>(())
            };
            let pause = if round.await.is_ok() { PING_INTERVAL } else { INTRODUCTION_TIME };
            sleep(pause).await;
        }
    }

    /// Brings the list of peers up to date. Returns whether this collector's own heartbeat is there, and counts.
    async fn read_roster(&self, peers: &Peers) -> Result<bool, Error> {
        let before = peers.known().clone();
        let mut has_own_heartbeat = false;
        let mut others = Vec::new();
        for heartbeat in peers.roster.heartbeats().await? {
            if heartbeat.key == peers.own_key {
                // Nobody would notice a real death while this heartbeat counts as accepted.
                has_own_heartbeat = !peers.roster.is_given_up(&heartbeat).await?;
            } else if before.get(&heartbeat.key).is_some_and(|peer| peer.is_live())
                || !peers.roster.drop_if_accepted(&heartbeat).await?
            {
                others.push(heartbeat);
            }
        }
        // A collector that still answers stays, since it may take points until it has noticed that it was given up.
        let mut gone = before;
        gone.retain(|key, _| others.iter().all(|heartbeat| heartbeat.key != *key));
        self.ping(peers, gone.values().filter(|peer| peer.is_live()).cloned().collect()).await;
        gone.retain(|_, peer| !peer.is_live());
        if !gone.is_empty() {
            // Its last points must be visible before it is no longer missed.
            self.refresh().await?;
        }

        let mut known = peers.known();
        known.retain(|key, peer| gone.get(key).is_none_or(|gone| !Arc::ptr_eq(gone, peer)));
        for heartbeat in others {
            match known.get(&heartbeat.key).filter(|peer| peer.heartbeat().member == heartbeat.member) {
                Some(peer) => *lock(&peer.heartbeat) = heartbeat,
                None => drop(known.insert(heartbeat.key.clone(), Arc::new(Peer::new(heartbeat)))),
            }
        }
        Ok(has_own_heartbeat)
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
        let contact = match &news {
            Ok(_) => Contact::Live,
            Err(Error::SilentCollector { cause, .. }) => Contact::Silent { cause: cause.clone() },
            Err(other) => Contact::Silent { cause: other.to_string() },
        };
        let before = std::mem::replace(&mut *lock(&peer.contact), contact);
        match (before, news) {
            (Contact::Live | Contact::NotTried, Err(_)) => tracing::warn!("{}", peer.silence()),
            (Contact::Silent { .. } | Contact::NotTried, Ok(_)) => {
                tracing::info!("{} shares this archive", peer.heartbeat().description());
            }
            _ => {}
        }
    }
}

impl Peers {
    /// Records the deaths of the collectors that have failed a ping, and resolves those that are over. Unless it is
    /// `forced`, this asks the archive only if something has changed here.
    async fn update_incidents(&self, forced: bool) -> Result<(), Error> {
        let mut recorded = self.recorded_deaths.lock().await;
        let has_failed = |peer: &Arc<Peer>| matches!(peer.contact(), Contact::Silent { .. });
        let dead: Vec<Heartbeat> = self.all().into_iter().filter(has_failed).map(|peer| peer.heartbeat()).collect();
        let ids: BTreeSet<String> = dead.iter().map(Heartbeat::death_id).collect();
        if ids == *recorded && !forced {
            return Ok(());
        }
        for heartbeat in &dead {
            self.roster.record_death(heartbeat, Utc::now()).await?;
        }
        let live: Vec<Member> = self.live().iter().map(|peer| peer.heartbeat().member).collect();
        self.roster.resolve_deaths(|beat| beat.member == self.own || live.contains(&beat.member)).await?;
        *recorded = ids;
        Ok(())
    }

    async fn have_all_look_again(&self) {
        let peers = self.all();
        join_all(peers.iter().map(|peer| self.ask::<()>(peer, &Request::LookAgain, PING_TIME))).await;
    }
}

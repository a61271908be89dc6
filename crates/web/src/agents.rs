//! Notices agents that have gone silent, and keeps the archive's incidents about them up to date.
//!
//! Each agent sends a heartbeat, whose value is the longest time until its next one. After a drain that has left
//! nothing it sends 0. Heartbeats are ordinary points, so every collector sees them all, also after a restart.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use chrono::{DateTime, Utc};
use incidents::{Incident, IncidentLog, Kind};
use series::{HOST_APP, Metric, Name, Point, Selection};
use store::Store;
use tokio::time::Instant;

/// The name of the heartbeat among a host's metrics.
pub const HEARTBEAT_METRIC: &str = "agent_heartbeat_seconds";
/// An agent is silent once it has missed this many heartbeats.
const MISSED_HEARTBEATS: f64 = 3.0;
/// No agent is silent sooner, so that a restart of an agent or a collector is no incident.
const LEAST_SILENCE_S: f64 = 120.0;
const CHECK_INTERVAL: Duration = Duration::from_secs(10);
/// Others record and accept incidents too, so the archive is asked this often even while no agent changes.
const LISTING_INTERVAL: Duration = Duration::from_mins(1);

/// Watches the agents of one cluster.
pub struct AgentWatch {
    store: Arc<Store>,
    incidents: IncidentLog,
    /// `None` until the archive has been read.
    open: Mutex<Option<Vec<Incident>>>,
}

impl AgentWatch {
    /// It does nothing until it is [run](Self::run).
    pub fn new(store: Arc<Store>, incidents: IncidentLog) -> Arc<Self> {
        Arc::new(Self { store, incidents, open: Mutex::default() })
    }

    /// The cluster's open incidents of every kind, as of a minute ago at most.
    pub(crate) fn open_incidents(&self) -> Option<Vec<Incident>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Checks the heartbeats for ever.
    pub async fn run(self: Arc<Self>) -> Infallible {
        let mut last_update: Option<(Instant, Vec<String>)> = None;
        loop {
            // Heartbeats that cannot be read prove nothing, but the other incidents must still be counted.
            let silences = self.silences(Utc::now()).await.unwrap_or_default();
            let ids: Vec<String> = silences.values().flatten().map(|silence| silence.id.clone()).collect();
            if last_update.as_ref().is_none_or(|(at, before)| *before != ids || at.elapsed() > LISTING_INTERVAL) {
                match self.update(&silences).await {
                    Ok(()) => last_update = Some((Instant::now(), ids)),
                    // The store warns of an archive that cannot be reached.
                    Err(error) => tracing::debug!("{error}"),
                }
            }
            tokio::time::sleep(CHECK_INTERVAL).await;
        }
    }

    /// For each host that has sent a heartbeat, the incident if its agent is silent.
    async fn silences(&self, now: DateTime<Utc>) -> Result<BTreeMap<Name, Option<Incident>>, store::Error> {
        let metric = Metric::new(HOST_APP, HEARTBEAT_METRIC);
        let hosts = self.store.directory(|names| names.hosts.keys().cloned().collect());
        let latest = Selection { time_ms: None, ..Selection::raw([metric].into(), hosts, 0..0) };
        let heartbeats = self.store.select_reachable(latest, now.timestamp_millis()).await?;
        let judge =
            |series: series::Series| Some((series.host.clone(), silence(&series.host, *series.points.last()?, now)));
        Ok(heartbeats.into_iter().filter_map(judge).collect())
    }

    async fn update(&self, silences: &BTreeMap<Name, Option<Incident>>) -> Result<(), archive::Error> {
        let mut open = Vec::new();
        for incident in self.incidents.open_incidents().await? {
            // An incident whose host has no heartbeat any more stays, since retention mends nothing.
            let today = silences.get(incident.subject.as_str()).filter(|_| incident.kind == Kind::SilentAgent);
            if today.is_some_and(|silence| silence.as_ref().is_none_or(|silence| silence.id != incident.id)) {
                self.incidents.resolve(&incident.id).await?;
            } else {
                open.push(incident);
            }
        }
        let mut news: Vec<&Incident> = silences.values().flatten().collect();
        news.retain(|silence| open.iter().all(|incident| incident.id != silence.id));
        if !news.is_empty() {
            let accepted = self.incidents.accepted_ids().await?;
            for silence in news.into_iter().filter(|silence| !accepted.contains(&silence.id)) {
                self.incidents.record(silence).await?;
                tracing::warn!("{silence}");
                open.push(silence.clone());
            }
        }
        *self.open.lock().unwrap_or_else(PoisonError::into_inner) = Some(open);
        Ok(())
    }
}

/// The incident, if the agent whose last heartbeat this is has been silent for too long at `now`.
fn silence(host: &str, heartbeat: Point, now: DateTime<Utc>) -> Option<Incident> {
    let silence_s = (now.timestamp_millis() - heartbeat.time_ms) as f64 / 1000.0;
    if heartbeat.value <= 0.0 || silence_s <= LEAST_SILENCE_S.max(MISSED_HEARTBEATS * heartbeat.value) {
        return None;
    }
    let since = DateTime::from_timestamp_millis(heartbeat.time_ms)?.format("%Y-%m-%d %H:%M:%S UTC");
    let summary = format!(
        "the agent on {host} has been silent since {since}, so the archive may lack that host's last logs and samples"
    );
    Some(Incident::new(Kind::SilentAgent, host, heartbeat.time_ms, summary, now))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_is_silent_after_three_heartbeats_unless_it_has_signed_off() {
        for (promised_s, age_s, is_silent) in
            [(70.0, 210, false), (70.0, 211, true), (1.0, 120, false), (1.0, 121, true), (0.0, 86_400, false)]
        {
            let now = DateTime::from_timestamp(1_000_000 + age_s, 0).unwrap();
            let heartbeat = Point { time_ms: 1_000_000_000, value: promised_s };
            assert_eq!(silence("h", heartbeat, now).is_some(), is_silent, "{promised_s} {age_s}");
        }
    }
}

//! [`Collector`], and what operators and other collectors ask of it: status, flush, compaction and discovery.

use std::sync::Arc;

use ams::Rules;
use archive::Location;
use clock::Clock;
use control::{CompactOptions, CompactionStats, ServerReport};
use series::Retention;
use store::Store;

use super::agents::AgentMonitor;
use super::ams_queries::AmsQueries;
use super::ingest::Ingester;
use super::self_metrics::{self, MetricFamily};
use crate::error::Error;

/// The metrics of a server's own cluster. On a viewer, every operation that would write is refused.
pub struct Collector {
    pub ingester: Ingester,
    pub queries: AmsQueries,
    pub(crate) store: Arc<Store>,
    /// Only a recorder watches agents.
    pub(crate) agents: Option<Arc<AgentMonitor>>,
    clock: Clock,
}

impl Collector {
    pub(crate) fn new(store: Arc<Store>, rules: Rules, agents: Option<AgentMonitor>, clock: Clock) -> Self {
        Self {
            ingester: Ingester::new(store.clone(), rules.clone(), clock.clone()),
            queries: AmsQueries::new(store.clone(), rules, clock.clone()),
            store,
            agents: agents.map(Arc::new),
            clock,
        }
    }

    pub(crate) fn report(&self) -> ServerReport {
        let intake = self.ingester.with_intake(Clone::clone);
        ServerReport { intake, backlog: self.store.backlog(self.clock.now_ms()), alerting_failures: Vec::new() }
    }

    /// The collector's measurements of itself and of its agents, for a monitoring system.
    pub async fn self_metrics(&self) -> Vec<MetricFamily> {
        let mut families = self.ingester.with_intake(self_metrics::of_intake);
        let incidents = self.agents.as_ref().and_then(|agents| agents.open_incidents());
        let now_ms = self.clock.now_ms();
        families.extend(self_metrics::of_store(&self.store, incidents.as_deref(), now_ms));
        families.extend(self_metrics::of_agents(&self.store, incidents.as_deref(), now_ms).await);
        families
    }

    /// Returns once this collector and all others of the cluster have committed every point that they acknowledged.
    pub async fn flush(&self) -> Result<(), Error> {
        self.store.appender().flush_all().await.map_err(|error| match error {
            store::Error::Peer { .. } => Error::Unavailable(format!("{error}; it may hold points, so start it again")),
            other => other.into(),
        })
    }

    /// Runs one round of compaction.
    pub async fn compact(&self, options: &CompactOptions) -> Result<CompactionStats, Error> {
        Ok(self.store.compactor().compact(options).await?)
    }

    /// Answers an encoded request from another collector.
    pub async fn answer_peer(&self, request: &[u8]) -> Vec<u8> {
        self.store.peers().handle_request(request).await
    }

    /// The sorted names or URLs of the cluster's live collectors. The list is empty if this collector is the only one.
    pub async fn live_collectors(&self, as_urls: bool) -> Vec<String> {
        let peers = self.store.peers();
        let mut collectors = if as_urls { peers.urls().await } else { peers.names().await };
        collectors.sort();
        collectors
    }

    /// The folder of the metric tables.
    pub fn location(&self) -> Location {
        self.store.location().clone()
    }

    pub fn retention(&self) -> Retention {
        self.store.querier().retention()
    }

    /// When points last reached the archive.
    pub fn last_upload_ms(&self) -> Option<i64> {
        self.store.querier().last_upload_ms()
    }
}

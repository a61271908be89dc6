//! Checks that every sample has reached a collector, and that every collector has flushed its points to the archive.

use std::time::Duration;

use archive::{Location, layout};
use control::ServerState;
use control::peer::{HttpLink, PeerError};
use hadoop::Http;
use incidents::IncidentLog;
use monitor::HttpCollector;
use tokio::time::{Instant, sleep};
use url::Url;

use super::rules::require_off_cluster;
use super::scope::Scope;
use crate::checks::checklist::Checklist;
use crate::checks::collectors::{self, OpenCollector};
use crate::error::Error;
use crate::list::push_unique;
use crate::state::{self, SamplerState, StateFile};

/// How often `sampler.json` is read while samples are on their way.
const STATE_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Returns the folder of each cluster that this node's logs or metrics go to.
pub async fn check(list: &mut Checklist, scope: &Scope) -> Result<Vec<Location>, Error> {
    let mut urls = scope.collectors.clone();
    if let Some(sampler) = wait_for_samples(list, scope).await? {
        if let Some(refusal) = sampler.recent_refusal(scope.clock.now_ms()) {
            list.fail(&refusal);
        }
        urls.extend(monitor::known_collectors(sampler.collectors, &scope.data_dir));
    }

    // A collector that flushes makes all other collectors of its cluster flush too, so one flush covers the tables.
    let mut flushed_tables = Vec::new();
    let mut clusters = Vec::new();
    if let Some(server) = ServerState::load(&scope.data_dir)? {
        urls.retain(|url| *url != server.url);
        flushed_tables.extend(check_own_server(list, scope, &server).await?);
        clusters.push(server.cluster_folder());
    }
    flush_collectors(list, urls, &mut flushed_tables).await?;

    // Tables that are not on S3 have failed the check already, and may be on another node's disk.
    for tables in flushed_tables.iter().filter(|tables| matches!(tables, Location::S3 { .. })) {
        // A bucket's root is never a cluster's folder.
        let cluster = tables.parent().filter(|cluster| cluster.parent().is_some());
        push_unique(&mut clusters, cluster.ok_or_else(|| Error::OutsideCluster(tables.clone()))?);
    }
    if let Some(cluster) = scope.own_cluster() {
        push_unique(&mut clusters, cluster.clone());
    }
    for cluster in clusters.iter().filter(|cluster| !flushed_tables.contains(&cluster.join(layout::METRICS))) {
        let checked = flush_by_heartbeats(list, scope, cluster).await;
        list.fail_on_error("metrics", checked);
    }
    Ok(clusters)
}

/// Waits until the samples taken so far are delivered. Returns `None` if nobody expects samples from this node.
async fn wait_for_samples(list: &mut Checklist, scope: &Scope) -> Result<Option<SamplerState>, Error> {
    let start_ms = scope.clock.now_ms();
    let deadline = Instant::now() + scope.wait;
    loop {
        let Some(sampler) = SamplerState::load(&scope.data_dir)?.filter(|sampler| sampler.is_expected) else {
            return Ok(None);
        };
        let Some(oldest_ms) = sampler.oldest_unsent_ms.filter(|oldest_ms| *oldest_ms <= start_ms) else {
            return Ok(Some(sampler));
        };
        if Instant::now() > deadline || !state::is_agent_running(&scope.data_dir) {
            let seconds = (start_ms - oldest_ms) / 1000 + 1;
            list.fail(&format!("this host's samples of the last {seconds} s have reached no collector"));
            return Ok(Some(sampler));
        }
        sleep(STATE_POLL_INTERVAL).await;
    }
}

/// Checks the server of this data directory. Returns its tables if it is running and has flushed to them.
async fn check_own_server(
    list: &mut Checklist,
    scope: &Scope,
    server: &ServerState,
) -> Result<Option<Location>, Error> {
    let tables = server.tables();
    if !control::data_dir::is_running(&scope.data_dir) {
        if control::data_dir::has_unflushed_points(&scope.data_dir)? {
            let data_dir = scope.data_dir.display();
            list.fail(&format!("{data_dir} holds points that are not in the archive; start the server again"));
        } else {
            list.pass(&format!("metrics: the stopped server has flushed all to {tables}"));
            require_off_cluster(list, &tables);
        }
        return Ok(None);
    }
    let flushed = server.flush().await;
    let report = server.report().await;
    // These losses are not among the archive's incidents yet.
    for loss in report.iter().flat_map(|report| &report.backlog.losses) {
        list.fail(&format!("metrics: {loss}"));
    }
    if let Err(error) = flushed.and(report) {
        list.fail(&format!("metrics: {error}"));
        return Ok(None);
    }
    pass_flush(list, server.url.as_str(), &tables);
    Ok(Some(tables))
}

/// Asks each collector to flush, and adds the tables that it answers with to `flushed_tables`.
async fn flush_collectors(
    list: &mut Checklist,
    mut urls: Vec<Url>,
    flushed_tables: &mut Vec<Location>,
) -> Result<(), Error> {
    urls.sort();
    urls.dedup();
    let mut failures = Vec::new();
    for url in urls {
        let collector = HttpCollector::new(Vec::new(), Http::new(hadoop::Identity::default())?);
        match collector.flush(&url).await.map(|tables| tables.parse::<Location>()) {
            Ok(Ok(tables)) => {
                pass_flush(list, url.as_str(), &tables);
                flushed_tables.push(tables);
            }
            Ok(Err(error)) => list.fail(&format!("metrics: {error}")),
            Err(error) => failures.push(error),
        }
    }
    for error in failures {
        // Another collector's flush succeeds only if this one has signed off, or has been accepted as dead.
        if flushed_tables.is_empty() {
            list.fail(&format!("metrics: {error}"));
        } else {
            list.note(&format!("metrics: {error}; another collector has answered for the cluster"));
        }
    }
    Ok(())
}

/// Asks each collector that has a heartbeat in the archive to flush. One that does not answer becomes an incident
/// here, because no other collector may be left to notice.
async fn flush_by_heartbeats(list: &mut Checklist, scope: &Scope, cluster: &Location) -> Result<(), archive::Error> {
    let incidents = IncidentLog::of_cluster(cluster, &scope.access)?;
    for OpenCollector { heartbeat, death } in collectors::find_open(&scope.access, cluster, &incidents).await? {
        match heartbeat.flush(&HttpLink::default()).await {
            Ok(()) => {
                incidents.resolve(&death.id).await?;
                pass_flush(list, &heartbeat.member.url, &cluster.join(layout::METRICS));
            }
            Err(PeerError::Silent { .. }) => incidents.record(&death).await?,
            Err(error) => list.fail(&format!("metrics: {error}")),
        }
    }
    Ok(())
}

fn pass_flush(list: &mut Checklist, collector_url: &str, tables: &Location) {
    list.pass(&format!("metrics: {collector_url} has flushed all to {tables}"));
    require_off_cluster(list, tables);
}

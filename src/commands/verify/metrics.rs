//! Sees that every sample has reached a collector, and that every collector has flushed.

use std::time::Duration;

use archive::Location;
use chrono::Utc;
use incidents::IncidentLog;
use monitor::{Http, HttpCollector};
use store::Store;
use tokio::time::Instant;
use url::Url;
use web::{HttpLink, TABLES};

use super::require_lasting;
use super::scope::Scope;
use crate::checklist::Checklist;
use crate::commands::AGENT_LOCK;
use crate::sources::push_new;
use crate::state::{SamplerState, ServerState, StateFile};
use crate::tables::cluster_of;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Returns the folder of each cluster that this node's metrics go to.
pub async fn check(list: &mut Checklist, scope: &Scope) -> anyhow::Result<Vec<Location>> {
    let mut collectors = scope.collectors.clone();
    if let Some(sampler) = await_samples(list, scope).await? {
        sampler.recent_refusal(Utc::now().timestamp_millis()).inspect(|refusal| list.fail(refusal));
        collectors.extend(monitor::known_collectors(sampler.collectors, &scope.data_dir));
    }
    // A collector that flushes has all the others of its cluster flush too.
    let mut flushed = Vec::new();
    let mut clusters = Vec::new();
    if let Some(server) = ServerState::load(&scope.data_dir)? {
        collectors.retain(|url| *url != server.url);
        flushed.extend(check_own_server(list, scope, &server).await?);
        clusters.push(server.archive.join(&server.cluster));
    }
    collectors.sort();
    collectors.dedup();
    let mut failures = Vec::new();
    for url in collectors {
        match HttpCollector::new(Vec::new(), Http::new(hadoop::Identity::default())?).flush(&url).await {
            Ok(tables) => flushed.extend(judge_flush(list, &url, tables.parse().map_err(Into::into))),
            Err(error) => failures.push(error),
        }
    }
    for error in failures {
        // That flush would have failed too if this collector had not signed off, or been accepted as dead.
        if flushed.is_empty() {
            list.fail(&format!("metrics: {error}"));
        } else {
            list.remark(&format!("metrics: {error}; another collector has answered for the cluster"));
        }
    }

    for tables in &flushed {
        // Another node's disk cannot be read from here, and has failed the check already.
        if matches!(tables, Location::S3 { .. }) {
            push_new(&mut clusters, cluster_of(tables)?);
        }
    }
    scope.clusters().for_each(|cluster| push_new(&mut clusters, cluster.clone()));
    for cluster in clusters.iter().filter(|cluster| !flushed.contains(&cluster.join(TABLES))) {
        let checked = check_heartbeats(list, scope, cluster).await;
        checked.unwrap_or_else(|error| list.fail(&format!("metrics: {error}")));
    }
    Ok(clusters)
}

/// Waits until the samples taken so far are delivered. Returns `None` if nobody expects any.
async fn await_samples(list: &mut Checklist, scope: &Scope) -> anyhow::Result<Option<SamplerState>> {
    let asked_ms = Utc::now().timestamp_millis();
    let deadline = Instant::now() + scope.patience;
    loop {
        let Some(sampler) = SamplerState::load(&scope.data_dir)?.filter(|sampler| sampler.is_expected) else {
            return Ok(None);
        };
        let Some(oldest_ms) = sampler.oldest_unsent_ms.filter(|oldest| *oldest <= asked_ms) else {
            return Ok(Some(sampler));
        };
        if Instant::now() > deadline || !archive::disk::Lock::is_held(&scope.data_dir, AGENT_LOCK) {
            let seconds = (asked_ms - oldest_ms) / 1000 + 1;
            list.fail(&format!("this host's samples of the last {seconds} s have reached no collector"));
            return Ok(Some(sampler));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Returns the tables if the server runs and has flushed to them.
async fn check_own_server(
    list: &mut Checklist,
    scope: &Scope,
    server: &ServerState,
) -> anyhow::Result<Option<Location>> {
    if Store::is_running(&scope.data_dir) {
        let flushed = server.flush().await;
        let report = server.report().await;
        // These are the losses that have not reached the archive's incidents yet.
        for loss in report.iter().flat_map(|report| &report.backlog.losses) {
            list.fail(&format!("metrics: {loss}"));
        }
        return Ok(judge_flush(list, &server.url, flushed.and(report).map(|_| server.tables())));
    }
    if Store::has_unflushed_points(&scope.data_dir)? {
        let data_dir = scope.data_dir.display();
        list.fail(&format!("{data_dir} holds points that are not in the archive; start the server again"));
    } else {
        list.pass(&format!("metrics: the stopped server has flushed all to {}", server.tables()));
        require_lasting(list, &server.tables());
    }
    Ok(None)
}

fn judge_flush(list: &mut Checklist, url: &Url, tables: anyhow::Result<Location>) -> Option<Location> {
    match &tables {
        Ok(tables) => {
            list.pass(&format!("metrics: {url} has flushed all to {tables}"));
            require_lasting(list, tables);
        }
        Err(error) => list.fail(&format!("metrics: {error}")),
    }
    tables.ok()
}

/// Asks each collector that has not signed off in the archive. One that does not answer becomes an incident, since
/// no other collector may be left to notice.
async fn check_heartbeats(list: &mut Checklist, scope: &Scope, cluster: &Location) -> anyhow::Result<()> {
    let tables = cluster.join(TABLES);
    let incidents = IncidentLog::of_cluster(cluster, &scope.access)?;
    for heartbeat in store::heartbeats(&*scope.access.storage(&tables)?).await? {
        let death = heartbeat.death(Utc::now());
        if incidents.is_accepted(&death.id).await? {
            continue;
        }
        match heartbeat.flush(&HttpLink::default()).await {
            Ok(()) => {
                incidents.resolve(&death.id).await?;
                list.pass(&format!("metrics: {} has flushed all to {tables}", heartbeat.member.url));
                require_lasting(list, &tables);
            }
            Err(store::Error::SilentCollector { .. }) => incidents.record(&death).await?,
            Err(error) => list.fail(&format!("metrics: {error}")),
        }
    }
    Ok(())
}

//! `accept`: lists the open incidents, or closes them on the operator's word.

use std::process::ExitCode;

use anyhow::bail;
use archive::Location;
use chrono::Utc;
use incidents::{Incident, IncidentLog};
use shipper::LedgerView;
use web::{HttpLink, TABLES};

use crate::settings::{Accept, Common};
use crate::sources::push_new;
use crate::state::{self, AgentState, StateFile};
use crate::terminal::say;

/// Where an open incident is recorded.
enum Record<'a> {
    Archive(IncidentLog),
    /// Nowhere yet: a collector does not answer this machine, which may only be unable to reach it.
    Unrecorded(IncidentLog),
    /// A `push` has no cluster, and an agent may not have reached its archive yet.
    Ledger(&'a LedgerView),
}

pub async fn run(common: &Common, settings: &Accept) -> anyhow::Result<ExitCode> {
    let data_dir = common.data_dir()?;
    let agent = AgentState::load(&data_dir)?;
    let common = &AgentState::lend_identity(agent.as_ref(), common);
    // Like `verify`, it needs none of the services' flags.
    let clusters = if common.archive.is_some() || common.cluster.is_some() {
        vec![common.cluster()?.1]
    } else {
        let mut clusters = state::clusters(&data_dir)?;
        agent.iter().filter_map(AgentState::cluster).for_each(|cluster| push_new(&mut clusters, cluster));
        clusters
    };
    let ledgers: Vec<LedgerView> = LedgerView::all(&data_dir).into_iter().collect::<Result<_, _>>()?;
    if clusters.is_empty() && ledgers.is_empty() {
        bail!("nothing has run in {}; give the --data of the agent, or --archive and --cluster", data_dir.display());
    }

    let mut open = Vec::new();
    for ledger in &ledgers {
        open.extend(ledger.losses()?.into_iter().map(|loss| (loss, Record::Ledger(ledger))));
    }
    for cluster in &clusters {
        let log = IncidentLog::of_cluster(cluster, &common.access()?)?;
        open.extend(log.open_incidents().await?.into_iter().map(|incident| (incident, Record::Archive(log.clone()))));
        for death in unanswered_heartbeats(common, cluster, &log).await? {
            if open.iter().all(|(incident, _)| incident.id != death.id) {
                open.push((death, Record::Unrecorded(log.clone())));
            }
        }
    }
    if settings.ids.is_empty() && !settings.all {
        list(open.iter().map(|(incident, _)| incident));
        return Ok(ExitCode::SUCCESS);
    }

    let ids: Vec<String> = settings.ids.iter().map(|id| id.trim().to_lowercase()).collect();
    if let Some(unknown) = ids.iter().find(|id| open.iter().all(|(incident, _)| incident.id != **id)) {
        bail!("no open incident has the id {unknown}, so nothing was accepted; `howdah accept` lists them");
    }
    let is_meant = |(incident, record): &&(Incident, Record)| {
        ids.contains(&incident.id) || settings.all && !matches!(record, Record::Unrecorded(_))
    };
    for (incident, record) in open.iter().filter(is_meant) {
        match record {
            Record::Archive(log) | Record::Unrecorded(log) => log.accept(incident).await?,
            Record::Ledger(ledger) => drop(ledger.accept_loss(&incident.id)?),
        }
        say(&format!("accepted {}: {}", incident.id, incident.summary));
    }
    Ok(ExitCode::SUCCESS)
}

/// The death of each collector that does not answer, since nobody may have been left to notice it.
async fn unanswered_heartbeats(
    common: &Common,
    cluster: &Location,
    log: &IncidentLog,
) -> anyhow::Result<Vec<Incident>> {
    let mut open = Vec::new();
    for heartbeat in store::heartbeats(&*common.access()?.storage(&cluster.join(TABLES))?).await? {
        let death = heartbeat.death(Utc::now());
        if !log.is_accepted(&death.id).await?
            && matches!(heartbeat.ping(&HttpLink::default()).await, Err(store::Error::SilentCollector { .. }))
        {
            open.push(death);
        }
    }
    Ok(open)
}

fn list<'a>(incidents: impl ExactSizeIterator<Item = &'a Incident>) {
    if incidents.len() == 0 {
        say("No incident is open.");
    }
    for Incident { id, noticed_at, summary, .. } in incidents {
        say(&format!("{id:<22}  {}  {summary}", noticed_at.format("%Y-%m-%dT%H:%M:%SZ")));
    }
}

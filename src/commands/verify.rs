//! `verify`: is everything in the archive? Whatever cannot be shown counts as no.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use archive::{Access, Location};
use bytesize::ByteSize;
use chrono::Utc;
use monitor::{Http, HttpCollector};
use shipper::{Depth, LedgerView, Origin, Route};
use store::Store;
use tokio::time::Instant;
use url::Url;

use super::exit_code;
use crate::applications::Applications;
use crate::checklist::Checklist;
use crate::settings::{Common, Verify};
use crate::sources;
use crate::state::{AgentState, Duty, SamplerState, ServerState, StateFile};
use crate::terminal::{count, say};

const LISTED_FINDINGS: usize = 100;

pub async fn run(common: &Common, settings: &Verify) -> anyhow::Result<ExitCode> {
    let data_dir = common.data_dir()?;
    let mut outcome = Checklist::default();
    if let Some((source, destination)) = settings.source.clone().zip(settings.destination.clone()) {
        let route = Route { origin: Origin::Directory(source), destination };
        outcome.compare(&route, false, &common.access()?, &data_dir, settings).await;
        return Ok(exit_code(outcome.failed == 0));
    }

    let (duties, access) = duties(common, settings, &data_dir)?;
    for Duty { route, is_default, .. } in &duties {
        // Patterns for containers' logs often match nothing, and then nothing can be lost.
        let may_be_missing = *is_default || matches!(route.origin, Origin::Rotating(_));
        outcome.compare(route, may_be_missing, &access, &data_dir, settings).await;
        outcome.require_lasting(&route.destination.to_string());
        for pattern in route.origin.rootless_patterns().into_iter().filter(|_| !is_default) {
            outcome.fail(&format!("the directory of {pattern} does not exist; check the path"));
        }
    }
    for route in pushes(&duties, &data_dir)? {
        outcome.compare(&route, false, &access, &data_dir, settings).await;
        outcome.require_lasting(&route.destination.to_string());
    }
    if let Some(applications) = AgentState::load(&data_dir)?.and_then(|agent| agent.applications) {
        let checked = outcome.check_applications(&applications, &access, &data_dir, settings.wait).await;
        checked.unwrap_or_else(|error| outcome.fail(&error.to_string()));
    }
    outcome.check_metrics(&data_dir, settings).await?;

    if outcome.passed + outcome.failed == 0 {
        outcome.fail(&format!(
            "{} knows of no logs and no metrics; run verify with the agent's --data or --config",
            data_dir.display()
        ));
    }
    say(if outcome.failed == 0 {
        "All that this node knows of is in the archive."
    } else {
        "Do not terminate the cluster."
    });
    Ok(exit_code(outcome.failed == 0))
}

/// The routes of the last agent, and those that the settings and the defaults name.
fn duties(common: &Common, settings: &Verify, data_dir: &Path) -> anyhow::Result<(Vec<Duty>, Access)> {
    let (mut common, mut duties) = (common.clone(), Vec::new());
    let mut agents_defaults = None;
    if let Some(agent) = AgentState::load(data_dir)? {
        (duties, agents_defaults) = (agent.duties, Some(agent.defaults));
        if common.hdfs_user.is_none() && common.principal.is_none() {
            (common.hdfs_user, common.principal, common.keytab) = (agent.hdfs_user, agent.principal, agent.keytab);
        }
    }
    for source in sources::find(&common, &settings.sources)? {
        let cluster = match agents_defaults.as_ref().filter(|_| source.is_default) {
            // A default counts as it is today, unless the agent has replaced it or switched it off.
            Some(defaults) => defaults.get(source.flag()).cloned(),
            None => Some(common.cluster()?.1),
        };
        let Some(route) = cluster.map(|cluster| source.route(&cluster)) else { continue };
        if !duties.iter().any(|duty| duty.route == route) {
            duties.push(Duty { route, is_default: source.is_default, is_shipped_here: false });
        }
    }
    Ok((duties, common.access()?))
}

/// The routes of any `push` that is running with a source of its own.
fn pushes(duties: &[Duty], data_dir: &Path) -> anyhow::Result<Vec<Route>> {
    let is_other =
        |ledger: &LedgerView| ledger.is_running && duties.iter().all(|duty| duty.route.name() != ledger.name);
    let mut routes = Vec::new();
    for ledger in LedgerView::all(data_dir).into_iter().flatten().filter(is_other) {
        let health = ledger.health()?.context("a push has only just begun; try again in a few seconds")?;
        if duties.iter().all(|duty| duty.route.origin.to_string() != health.source) {
            routes.push(Route {
                origin: Origin::Directory(health.source.parse()?),
                destination: health.destination.parse()?,
            });
        }
    }
    Ok(routes)
}

impl Checklist {
    async fn compare(
        &mut self,
        route: &Route,
        may_be_missing: bool,
        access: &Access,
        data_dir: &Path,
        settings: &Verify,
    ) {
        let depth = if settings.deep { Depth::EveryByte } else { Depth::Recorded };
        let Route { origin, destination } = route;
        match shipper::verify(route, access, data_dir, depth, settings.wait).await {
            Err(error) => self.fail(&error.to_string()),
            Ok(verdict) if verdict.is_missing && may_be_missing && verdict.findings.is_empty() => {
                self.pass(&format!("{origin}: there is nothing to ship"));
            }
            Ok(verdict) if verdict.is_missing && !may_be_missing => {
                self.fail(&format!("{origin} does not exist; check the path"));
            }
            Ok(verdict) if verdict.findings.is_empty() => {
                let live = if verdict.live_files > 0 {
                    format!("; {} may still grow", verdict.live_files)
                } else {
                    String::new()
                };
                self.pass(&format!(
                    "{origin}: {}, {}, in {destination}{live}",
                    count(verdict.files, "file"),
                    ByteSize(verdict.bytes)
                ));
            }
            Ok(verdict) => {
                self.fail(&format!("{origin}: {} against {destination}", count(verdict.findings.len(), "finding")));
                verdict.findings.iter().take(LISTED_FINDINGS).for_each(|finding| say(&format!("        {finding}")));
            }
        }
    }

    /// A mount or a second HDFS may outlive the cluster too, but howdah cannot know that.
    fn require_lasting(&mut self, place: &str) {
        if !matches!(place.parse(), Ok(Location::S3 { .. })) {
            self.fail(&format!(
                "{place} is on the cluster itself, for all that howdah can tell; use an --archive on S3"
            ));
        }
    }

    async fn check_applications(
        &mut self,
        applications: &Applications,
        access: &Access,
        data_dir: &Path,
        patience: Duration,
    ) -> anyhow::Result<()> {
        let (mut recorder, deadline) = (applications.recorder(access, data_dir)?, Instant::now() + patience);
        let Some(known) = recorder.look().await? else {
            say(&format!(
                "        YARN: no active ResourceManager is at {}; verify its node too",
                applications.resourcemanager
            ));
            return Ok(());
        };
        while let missing @ [first, ..] = &recorder.missing(&known).await?[..] {
            anyhow::ensure!(
                Instant::now() < deadline,
                "the archive lacks {} of YARN, such as {first}; check `status`, or restart the agent",
                count(missing.len(), "application")
            );
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        self.pass(&format!("YARN: {} in {}", count(known.len(), "application"), applications.destination));
        self.require_lasting(&applications.destination.to_string());
        Ok(())
    }

    async fn check_metrics(&mut self, data_dir: &Path, settings: &Verify) -> anyhow::Result<()> {
        let mut collectors = settings.collectors.named().unwrap_or_default();
        if let Some(sampler) = self.await_samples(data_dir, settings.wait).await? {
            sampler.recent_refusal(Utc::now().timestamp_millis()).inspect(|refusal| self.fail(refusal));
            collectors.extend(sampler.collectors);
        }
        if let Some(server) = ServerState::load(data_dir)? {
            collectors.retain(|url| *url != server.url);
            if Store::is_running(data_dir) {
                let (flushed, report) = (server.flush().await, server.report().await);
                for loss in report.iter().flat_map(|report| &report.backlog.losses) {
                    self.fail(&format!("metrics: {loss}; to accept that, restart the server"));
                }
                self.judge_flush(&server.url, flushed.and(report).map(|_| server.tables().to_string()));
            } else if Store::has_unflushed_points(data_dir)? {
                self.fail(&format!(
                    "{} holds points that are not in the archive; start the server again",
                    data_dir.display()
                ));
            } else {
                self.pass(&format!("metrics: the stopped server has flushed all to {}", server.tables()));
                self.require_lasting(&server.tables().to_string());
            }
        }
        collectors.sort();
        collectors.dedup();
        for url in collectors {
            let flushed = HttpCollector::new(Vec::new(), Http::new(hadoop::Identity::default())?).flush(&url).await;
            self.judge_flush(&url, flushed.map_err(Into::into));
        }
        Ok(())
    }

    /// Waits until the samples taken so far are delivered. `None` if nobody expects any.
    async fn await_samples(&mut self, data_dir: &Path, patience: Duration) -> anyhow::Result<Option<SamplerState>> {
        let (asked_ms, deadline) = (Utc::now().timestamp_millis(), Instant::now() + patience);
        loop {
            let Some(sampler) = SamplerState::load(data_dir)?.filter(|sampler| sampler.is_expected) else {
                return Ok(None);
            };
            let Some(oldest_ms) = sampler.oldest_unsent_ms.filter(|oldest| *oldest <= asked_ms) else {
                return Ok(Some(sampler));
            };
            if Instant::now() > deadline || !archive::disk::Lock::is_held(data_dir, super::AGENT_LOCK) {
                self.fail(&format!(
                    "this host's samples of the last {} s have reached no collector",
                    (asked_ms - oldest_ms) / 1000 + 1
                ));
                return Ok(Some(sampler));
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    fn judge_flush(&mut self, url: &Url, tables: anyhow::Result<String>) {
        match tables {
            Ok(tables) => {
                self.pass(&format!("metrics: {url} has flushed all to {tables}"));
                self.require_lasting(&tables);
            }
            Err(error) => self.fail(&format!("metrics: {error}")),
        }
    }
}

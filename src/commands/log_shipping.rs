//! Log shipping, as a part of `up` and `agent`.

use archive::{ErrorKind, Location};
use shipper::{Controller, Mirror, OpenFiles};
use tokio::time::Instant;

use crate::applications::Applications;
use crate::settings::{Agent, Blame, Cli, Common, Sources};
use crate::shipping::{Ending, Fleet};
use crate::sources::{self, Source};
use crate::state::{self, AgentState, Duty, RecorderState, StateFile};

pub struct LogShipping {
    plan: Plan,
    fleet: Option<Fleet>,
    open_files: OpenFiles,
}

/// All that the mirrors are built from.
#[derive(PartialEq)]
pub struct Plan {
    common: Common,
    agent: Agent,
    /// Each with the cluster's folder, and whether this node ships it.
    sources: Vec<(Source, Location, bool)>,
    applications: Option<Applications>,
}

impl LogShipping {
    pub async fn start(plan: Plan) -> anyhow::Result<Self> {
        let open_files = OpenFiles::default();
        RecorderState::take_over(&plan.common.data_dir()?)?;
        Ok(Self { fleet: Some(plan.launch(true, &open_files).await?), plan, open_files })
    }

    /// Takes up new shipping settings. If they are wrong, the old ones stay.
    pub async fn reload(&mut self, first: &Cli) {
        match self.try_reload(first).await {
            Ok(()) => tracing::info!("settings reloaded"),
            Err(error) => tracing::warn!("the old settings stay: {error}"),
        }
    }

    /// Takes up defaults that have appeared, as when the agent was started before Hadoop was set up.
    /// It drops none, since a name that fails to resolve for a moment would do that.
    pub async fn look_for_work(&mut self) {
        let plan = tokio::task::block_in_place(|| Plan::new(&self.plan.common, &self.plan.agent));
        let plan = plan.map(|plan| plan.with_directories_of(&self.plan));
        if let Some(plan) = plan.ok().filter(|plan| plan.extent() > self.plan.extent())
            && let Err(error) = self.switch_to(plan, false).await
        {
            tracing::warn!("{error}");
        }
    }

    /// True if nothing is left.
    pub async fn drain(self, deadline: Instant) -> bool {
        let Some(fleet) = self.fleet else { return false };
        fleet.end(Ending::Drain(deadline)).await
    }

    async fn try_reload(&mut self, first: &Cli) -> anyhow::Result<()> {
        let cli = Cli::load()?;
        let Some(agent) = cli.command.agent() else { return Ok(()) };
        if let Some(setting) = cli.needs_restart(first) {
            anyhow::bail!("a change of {setting} needs a restart");
        }
        let plan = Plan::new(&cli.common, agent)?;
        let is_strict = plan != self.plan;
        self.switch_to(plan, is_strict).await
    }

    async fn switch_to(&mut self, plan: Plan, is_strict: bool) -> anyhow::Result<()> {
        // The old mirrors hold the locks that the new ones need.
        if let Some(fleet) = self.fleet.take() {
            fleet.end(Ending::Halt).await;
        }
        match plan.launch(is_strict, &self.open_files).await {
            Ok(fleet) => {
                (self.plan, self.fleet) = (plan, Some(fleet));
                Ok(())
            }
            Err(error) => {
                self.fleet = Some(self.plan.launch(false, &self.open_files).await?);
                Err(error)
            }
        }
    }
}

impl Plan {
    /// Fails on a wrong setting or a missing right, before anything is written. Where an agent has
    /// run before, an end that does not answer may be an outage.
    pub async fn checked(common: &Common, agent: &Agent) -> anyhow::Result<Self> {
        let (plan, data_dir, access) = (Self::new(common, agent)?, common.data_dir()?, common.access()?);
        state::check(&data_dir)?;
        let has_run = data_dir.join(AgentState::NAME).exists();
        let judge = |outcome: Result<(), archive::Error>| match outcome {
            Err(error) if has_run && error.kind == ErrorKind::Transient => Ok(()),
            outcome => outcome,
        };
        let is_on = Fleet::new(&data_dir, &agent.pacing, OpenFiles::default()).is_switched_on();
        let shipped: Vec<_> = plan.sources.iter().filter(|(_, _, is_shipped_here)| is_on && *is_shipped_here).collect();
        for (source, cluster, _) in shipped.iter().filter(|(source, ..)| !source.is_default) {
            judge(shipper::try_listing(&source.route(cluster), &access).await).blame(source.flag())?;
        }
        if let Some((source, cluster, _)) = shipped.first().filter(|_| !has_run) {
            let storage = access.storage(&source.route(cluster).destination).blame("archive")?;
            storage.check_writable().await.blame("archive")?;
        }
        Ok(plan)
    }

    fn new(common: &Common, agent: &Agent) -> anyhow::Result<Self> {
        let place = |source: Source| {
            let is_shipped_here = source.is_shipped_here(common, &agent.ship_from)?;
            anyhow::Ok((source, common.cluster()?.1, is_shipped_here))
        };
        let sources = sources::find(common, &agent.sources)?.into_iter().map(place).collect::<Result<_, _>>()?;
        Ok(Self {
            common: common.clone(),
            agent: agent.clone(),
            sources,
            applications: Applications::find(common, agent)?,
        })
    }

    /// With `is_strict`, a source or archive that looks wrongly set is an error.
    async fn launch(&self, is_strict: bool, open_files: &OpenFiles) -> anyhow::Result<Fleet> {
        let (data_dir, access) = (self.common.data_dir()?, self.common.access()?);
        let controller = self.agent.emr_controller.as_ref().map(Controller::new).transpose()?;
        let mut fleet = Fleet::new(&data_dir, &self.agent.pacing, open_files.clone());
        let shipped = || self.sources.iter().filter(|(_, _, is_shipped_here)| *is_shipped_here);

        let mut mirrors: Vec<Mirror> = Vec::new();
        for (source, cluster, _) in shipped() {
            let mut mirror = fleet.open(source.route(cluster), &access)?;
            if is_strict && fleet.is_switched_on() {
                mirror.check_destination().await.blame("archive")?;
                // A default source may belong to a cluster that is still starting.
                if !source.is_default {
                    mirror.check_source().await.blame(source.flag())?;
                }
            }
            mirrors.push(mirror);
        }
        let recorder =
            self.applications.as_ref().map(|applications| applications.recorder(&access, &data_dir)).transpose()?;
        self.state(AgentState::take_over(&data_dir)?).save(&data_dir)?;

        if mirrors.is_empty() {
            tracing::info!("waiting: this node has no logs to ship");
        }
        mirrors.into_iter().for_each(|mirror| fleet.launch(mirror));
        recorder.into_iter().for_each(|recorder| fleet.launch_recorder(recorder));
        if let Some(controller) = controller {
            for (source, ..) in shipped().filter(|(source, ..)| source.is_shared()) {
                fleet.launch_to_emr(source.clone(), controller.clone(), access.clone());
            }
        }
        Ok(fleet)
    }

    /// When a default directory has changed, running applications still write to the old one.
    fn with_directories_of(mut self, earlier: &Self) -> Self {
        for entry @ (old, ..) in &earlier.sources {
            if old.is_shared() && self.sources.iter().all(|(new, ..)| new != old) {
                self.sources.push(entry.clone());
            }
        }
        self
    }

    fn extent(&self) -> usize {
        let shipped = self.sources.iter().filter(|(_, _, is_shipped_here)| *is_shipped_here).count();
        self.sources.len() + shipped + usize::from(self.applications.is_some())
    }

    fn state(&self, before: Option<AgentState>) -> AgentState {
        let duty = |(source, cluster, is_shipped_here): &(Source, Location, bool)| Duty {
            route: source.route(cluster),
            is_default: source.is_default,
            is_shipped_here: *is_shipped_here,
        };
        let Common { hdfs_user, principal, keytab, .. } = self.common.clone();
        let duties: Vec<Duty> = self.sources.iter().map(duty).collect();
        let mut ledgers = before.map(|before| before.ledgers).unwrap_or_default();
        ledgers.extend(duties.iter().map(|duty| duty.route.name()));
        let Sources { spark_logs, yts_logs, .. } = &self.agent.sources;
        let unset = [("spark-logs", spark_logs), ("yts-logs", yts_logs)].into_iter().filter(|(_, set)| set.is_none());
        let cluster = self.common.cluster().ok();
        let defaults = unset.filter_map(|(flag, _)| Some((flag.to_owned(), cluster.clone()?.1))).collect();
        AgentState { duties, defaults, ledgers, applications: self.applications.clone(), hdfs_user, principal, keytab }
    }
}

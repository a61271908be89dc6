//! Log shipping, as a part of `up` and `agent`.

use std::time::Duration;

use archive::{Access, ErrorKind, Location, external};
use chrono::Utc;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use incidents::IncidentLog;
use shipper::{Controller, Mirror, OpenFiles, Route};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::former::Former;
use crate::lease::Lease;
use crate::plan::{Plan, Planned};
use crate::settings::{Agent, Blame, Cli, Common};
use crate::shipping::{Ending, Fleet};
use crate::sources::Problem;
use crate::state::{self, AgentState, RecorderState, StateFile};

const REGISTER_RETRY_PAUSE: Duration = Duration::from_secs(10);

pub struct LogShipping {
    plan: Plan,
    running: Option<Running>,
    open_files: OpenFiles,
}

/// A change that the plan needs, which has come about by itself.
pub enum Change {
    /// A source that the settings no longer name need not be shipped any more.
    FormerEnded(Route),
    /// No other node ships this route, so this one must.
    LeaseAcquired(Route),
}

/// Some of them hold a ledger's connection, which cannot be shared between threads. So they are polled in place.
type Watches = FuturesUnordered<LocalBoxFuture<'static, Change>>;

/// The tasks that carry out a plan.
struct Running {
    fleet: Fleet,
    watches: Watches,
    /// They note external directories in the archive, and renew leases.
    _chores: JoinSet<()>,
    /// Why sources that nobody has named today could not be opened.
    unopened: Vec<Problem>,
}

impl LogShipping {
    /// Fails on a wrong setting or a missing right, before anything is written. Where an agent has
    /// run before, an end that does not answer may be an outage.
    pub async fn checked_plan(common: &Common, agent: &Agent) -> anyhow::Result<Plan> {
        let plan = Plan::new(common, agent)?;
        let data_dir = common.data_dir()?;
        let access = common.access()?;
        state::check(&data_dir)?;
        let has_run = data_dir.join(AgentState::NAME).exists();
        let judge = |outcome: Result<(), archive::Error>| match outcome {
            Err(error) if has_run && error.kind == ErrorKind::Transient => Ok(()),
            outcome => outcome,
        };
        let is_on = Fleet::new(&data_dir, &agent.pacing, OpenFiles::default()).is_switched_on();
        let shipped: Vec<&Planned> = plan.shipped().filter(|_| is_on).collect();
        for planned in shipped.iter().filter(|planned| planned.is_named()) {
            judge(shipper::try_listing(&planned.route(), &access).await).blame(planned.source.flag())?;
        }
        if let Some(planned) = shipped.first().filter(|_| !has_run) {
            let storage = access.storage(&planned.route().destination).blame("archive")?;
            storage.check_writable().await.blame("archive")?;
        }
        Ok(plan)
    }

    pub async fn start(mut plan: Plan) -> anyhow::Result<Self> {
        let data_dir = plan.common.data_dir()?;
        RecorderState::take_over(&data_dir)?;
        if let Some(earlier) = AgentState::take_over(&data_dir)? {
            plan.keep_former(&earlier.duties, Utc::now())?;
        }
        let open_files = OpenFiles::default();
        let running = launch(&plan, true, &open_files).await?;
        plan.problems.iter().for_each(|problem| tracing::warn!("{problem}"));
        Ok(Self { plan, running: Some(running), open_files })
    }

    /// Takes up new shipping settings. If they are wrong, the old ones stay.
    pub async fn reload(&mut self, first: &Cli) {
        match self.try_reload(first).await {
            Ok(()) => tracing::info!("settings reloaded"),
            Err(error) => tracing::warn!("the old settings stay: {error}"),
        }
    }

    /// Takes up defaults that have appeared, as when the agent was started before Hadoop was set up.
    pub async fn look_for_work(&mut self) {
        let mut plan = self.plan.clone();
        match tokio::task::block_in_place(|| Plan::new(&plan.common, &plan.agent)) {
            Ok(fresh) => plan.extend(fresh),
            Err(error) => plan.problems = vec![Problem { flag: None, cause: error.to_string() }],
        }
        let is_same_work = plan.sources == self.plan.sources
            && plan.external == self.plan.external
            && plan.applications == self.plan.applications;
        let outcome = if is_same_work && self.running.is_some() {
            self.tell_problems(plan)
        } else {
            self.switch_to(plan, false).await
        };
        outcome.unwrap_or_else(|error| tracing::warn!("{error}"));
    }

    /// Waits until the plan needs a change. It may be cancelled.
    pub async fn next_change(&mut self) -> Change {
        if let Some(running) = &mut self.running
            && let Some(change) = running.watches.next().await
        {
            return change;
        }
        std::future::pending().await
    }

    pub async fn apply(&mut self, change: Change) {
        self.try_apply(change).await.unwrap_or_else(|error| tracing::warn!("{error}"));
    }

    async fn try_apply(&mut self, change: Change) -> anyhow::Result<()> {
        let mut plan = self.plan.clone();
        let notice = match change {
            Change::FormerEnded(route) => {
                plan.sources.retain(|planned| planned.route() != route);
                // Patterns that are still named were a part of the former source.
                plan.extend(tokio::task::block_in_place(|| Plan::new(&plan.common, &plan.agent))?);
                format!("done with the former source {}", route.origin)
            }
            Change::LeaseAcquired(route) => {
                plan.sources.iter_mut().for_each(|planned| planned.is_shipped_here |= planned.route() == route);
                format!("no other node ships {}, so this one does", route.origin)
            }
        };
        self.switch_to(plan, false).await?;
        tracing::info!("{notice}");
        Ok(())
    }

    /// True if nothing is left.
    pub async fn drain(self, deadline: Instant) -> bool {
        let Some(Running { fleet, unopened, .. }) = self.running else { return false };
        fleet.end(Ending::Drain(deadline)).await && unopened.is_empty()
    }

    async fn try_reload(&mut self, first: &Cli) -> anyhow::Result<()> {
        let cli = Cli::load()?;
        let Some(agent) = cli.command.agent() else { return Ok(()) };
        if let Some(setting) = cli.needs_restart(first) {
            anyhow::bail!("a change of {setting} needs a restart");
        }
        let mut plan = Plan::new(&cli.common, agent)?;
        plan.keep_former(&self.plan.duties(), Utc::now())?;
        let is_strict = plan != self.plan;
        self.switch_to(plan, is_strict).await
    }

    async fn switch_to(&mut self, plan: Plan, is_strict: bool) -> anyhow::Result<()> {
        // The old mirrors hold the locks that the new ones need.
        if let Some(running) = self.running.take() {
            running.fleet.end(Ending::Halt).await;
        }
        match launch(&plan, is_strict, &self.open_files).await {
            Ok(running) => {
                self.running = Some(running);
                self.adopt(plan);
                Ok(())
            }
            Err(error) => {
                self.running = Some(launch(&self.plan, false, &self.open_files).await?);
                Err(error)
            }
        }
    }

    /// Takes up a plan that differs from the running one in its problems alone, if at all.
    fn tell_problems(&mut self, plan: Plan) -> anyhow::Result<()> {
        if let Some(running) = self.running.as_ref().filter(|_| plan.problems != self.plan.problems) {
            save_state(&plan, &running.unopened)?;
            self.adopt(plan);
        }
        Ok(())
    }

    fn adopt(&mut self, plan: Plan) {
        let new_problems = plan.problems.iter().filter(|problem| !self.plan.problems.contains(problem));
        new_problems.for_each(|problem| tracing::warn!("{problem}"));
        self.plan = plan;
    }
}

/// With `is_strict`, a source or archive that looks wrongly set is an error.
async fn launch(plan: &Plan, is_strict: bool, open_files: &OpenFiles) -> anyhow::Result<Running> {
    let data_dir = plan.common.data_dir()?;
    let access = plan.common.access()?;
    let controller = plan.agent.emr_controller.as_ref().map(Controller::new).transpose()?;
    let mut fleet = Fleet::new(&data_dir, &plan.agent.pacing, open_files.clone());

    let mut mirrors: Vec<Mirror> = Vec::new();
    let mut unopened = Vec::new();
    for planned in plan.shipped() {
        let mut mirror = match fleet.open(planned.route(), &access) {
            // A directory that the user has not named must not keep the others from being shipped.
            Err(error) if error.kind == ErrorKind::Refused && !planned.is_named() => {
                tracing::warn!("{error}");
                unopened.push(Problem { flag: Some(planned.source.flag().to_owned()), cause: error.to_string() });
                continue;
            }
            opened => opened?,
        };
        mirror.report_to(IncidentLog::of_cluster(&planned.cluster, &access)?, &plan.common.hostname());
        if is_strict && fleet.is_switched_on() {
            mirror.check_destination().await.blame("archive")?;
            // A default source may belong to a cluster that is still starting.
            if planned.is_named() {
                mirror.check_source().await.blame(planned.source.flag())?;
            }
        }
        mirrors.push(mirror);
    }
    let recorder = plan.applications.as_ref().map(|applications| applications.recorder(&access, &data_dir));
    let recorder = recorder.transpose()?;
    save_state(plan, &unopened)?;

    if mirrors.is_empty() {
        tracing::info!("waiting: this node has no logs to ship");
    }
    mirrors.into_iter().for_each(|mirror| fleet.launch(mirror));
    recorder.into_iter().for_each(|recorder| fleet.launch_recorder(recorder));
    if let Some(controller) = controller {
        for planned in plan.shipped().filter(|planned| planned.source.is_apppushers()) {
            fleet.launch_to_emr(planned.source.clone(), controller.clone(), access.clone());
        }
    }
    let mut chores = JoinSet::new();
    for directory in &plan.external {
        chores.spawn(register(access.clone(), plan.common.cluster()?.1, directory.clone()));
    }
    let watches = watch_former(plan, &fleet, &access)?;
    for planned in plan.sources.iter().filter(|planned| planned.needs_lease) {
        let route = planned.route();
        let lease = Lease::new(&route, &planned.cluster, &access, plan.common.hostname())?;
        if planned.is_shipped_here {
            chores.spawn(lease.hold().map(drop));
        } else {
            let acquired = lease.acquire(2 * plan.agent.looking_interval());
            watches.push(acquired.map(|()| Change::LeaseAcquired(route)).boxed_local());
        }
    }
    Ok(Running { fleet, watches, _chores: chores, unopened })
}

fn watch_former(plan: &Plan, fleet: &Fleet, access: &Access) -> anyhow::Result<Watches> {
    let watches = Watches::new();
    for planned in plan.shipped() {
        let Some(since) = planned.former_since else { continue };
        let route = planned.route();
        let former = Former {
            route: route.clone(),
            since,
            kept_for: planned.kept_for(&plan.agent.sources),
            access: access.clone(),
            data_dir: plan.common.data_dir()?,
            incidents: IncidentLog::of_cluster(&planned.cluster, access)?,
        };
        watches.push(former.await_end(fleet.switch()).map(|()| Change::FormerEnded(route)).boxed_local());
    }
    Ok(watches)
}

/// Notes an external directory in the archive, and tries again until that works.
async fn register(access: Access, cluster: Location, directory: external::Directory) {
    let mut has_warned = false;
    let attempt = || async {
        // A mistyped directory would stay in the archive for good.
        access.storage(&directory.location)?.folders().await?;
        external::register(&access, &cluster, &directory).await
    };
    while let Err(error) = attempt().await {
        if !std::mem::replace(&mut has_warned, true) {
            tracing::warn!("{error}");
        }
        tokio::time::sleep(REGISTER_RETRY_PAUSE).await;
    }
    tracing::info!("{} outlives the cluster, so howdah reads those logs there and copies none", directory.location);
}

fn save_state(plan: &Plan, unopened: &[Problem]) -> anyhow::Result<()> {
    let data_dir = plan.common.data_dir()?;
    let mut state = plan.state(AgentState::take_over(&data_dir)?);
    state.problems.extend_from_slice(unopened);
    state.save(&data_dir)
}

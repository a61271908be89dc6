//! Gathers what `diagnosis` needs in order to explain a run: its profile, its baseline, and the logs of its containers.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use arrow_array::RecordBatch;
use async_trait::async_trait;
use diagnosis::failure::{ContainerLog, add_container_logs, needs_container_logs};
use diagnosis::{Explanation, MAX_BASELINE, Night, Outcome, RunProfile};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, join};
use history::{ApplicationInfo, Listing};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use crate::baselines::Baselines;
use crate::error::Error;
use crate::profiles::{Found, Profiles};
use crate::rows::{Notify, Projection, RowSource, Table};
use crate::runs::Runs;
use crate::scan::{Scan, convert};

/// Explaining many runs takes about this many profiles at a time.
const PROFILES_PER_STEP: usize = 256;

/// Reads the logs of a run's containers.
#[async_trait]
pub trait ContainerLogEnds: Send + Sync {
    /// Returns the masked ends of the logs that may say why `run` has failed. `notify` hears of what cannot be read.
    async fn read(&self, run: &RunProfile, notify: &Notify) -> Vec<ContainerLog>;
}

/// Explains runs. Each method takes the list of all clusters, in which it looks for baselines.
pub struct Explainer {
    profiles: Profiles,
    container_logs: Box<dyn ContainerLogEnds>,
    /// The run of an export, whose baseline is in no list.
    exported: OnceLock<Evidence>,
}

/// All that the explanation of one run is computed from.
#[derive(Clone, Serialize, Deserialize)]
pub struct Evidence {
    pub run: Arc<RunProfile>,
    /// The newest first.
    pub baseline: Vec<Arc<RunProfile>>,
    /// Says in sentences what could not be read.
    pub notes: Vec<String>,
}

/// Collects the sentences that say what could not be read.
#[derive(Default)]
struct Notes(Arc<Mutex<BTreeSet<String>>>);

/// One of many runs that are to be explained.
struct Target {
    workload: String,
    start_ms: i64,
    info: Arc<ApplicationInfo>,
    /// Its position in its listing.
    row: usize,
}

impl Explainer {
    pub fn new(runs: Arc<Runs>, container_logs: Box<dyn ContainerLogEnds>, cache_bytes: usize) -> Arc<Self> {
        Arc::new(Self { profiles: Profiles::new(runs, cache_bytes), container_logs, exported: OnceLock::new() })
    }

    /// From now on, the run of `evidence` is explained by that alone.
    pub fn adopt(&self, evidence: Evidence) {
        self.exported.set(evidence).ok();
    }

    fn exported(&self, info: &ApplicationInfo) -> Option<&Evidence> {
        self.exported.get().filter(|evidence| evidence.run.application == info.id)
    }

    /// Compares a run with its baseline.
    pub async fn explain(
        &self,
        info: &Arc<ApplicationInfo>,
        all: &Arc<Listing>,
        now_ms: i64,
    ) -> Result<Explanation, Error> {
        Ok(self.gather(info, all, now_ms).await?.explain())
    }

    /// Reads the profiles of a run and of its baseline.
    pub async fn gather(
        &self,
        info: &Arc<ApplicationInfo>,
        all: &Arc<Listing>,
        now_ms: i64,
    ) -> Result<Evidence, Error> {
        if let Some(evidence) = self.exported(info) {
            return Ok(evidence.clone());
        }
        let (notes, workload, start_ms) = (Notes::default(), info.workload(), info.start_ms());
        let baselines = block_in_place(|| Baselines::find(all, [(&*workload, start_ms)].into_iter(), now_ms));
        let rows: Vec<usize> = baselines.of(&workload, start_ms).collect();
        let notify = notes.notifier();
        let (run, earlier) = join!(self.run(info, all, now_ms, &notify), self.baseline(all, &rows, now_ms, &notify));
        let baseline = rows.iter().filter_map(|row| earlier.profiles.get(row).cloned()).collect();
        Ok(Evidence { run: run?, baseline, notes: notes.take() })
    }

    /// Compares a run with one other.
    pub async fn explain_against(
        &self,
        [info, other]: [&Arc<ApplicationInfo>; 2],
        all: &Arc<Listing>,
        now_ms: i64,
    ) -> Result<Explanation, Error> {
        let notes = Notes::default();
        let notify = notes.notifier();
        let (run, other) = join!(self.run(info, all, now_ms, &notify), self.profiles.of(other, all, now_ms, &notify));
        let (run, other) = (run?, other?);
        Ok(with_notes(diagnosis::explain_against(&run, &other), &[&other], &notes.take()))
    }

    /// Explains the `count` newest of `rows`, which are the positions of one workload's runs, with the newest first.
    /// Also returns sentences that say what could not be read.
    pub async fn trend(
        &self,
        all: &Arc<Listing>,
        rows: &[usize],
        count: usize,
        now_ms: i64,
    ) -> (Vec<Night>, Vec<String>) {
        let (shown, older) = rows.split_at(count.min(rows.len()));
        let older = older.iter().filter(|row| all.get(**row).outcome(now_ms) == Outcome::Succeeded).take(MAX_BASELINE);
        let rows: Vec<usize> = shown.iter().chain(older).copied().collect();
        let notes = Notes::default();
        let notify = notes.notifier();
        let mut found = self.baseline(all, &rows, now_ms, &notify).await;
        let mut runs = Vec::new();
        for row in shown {
            if let Some(run) = found.profiles.remove(row) {
                runs.push(self.with_container_logs(run, &notify).await);
            }
        }
        let count = runs.len();
        runs.extend(self.exported.get().into_iter().flat_map(|evidence| evidence.baseline.clone()));
        let runs: Vec<&RunProfile> = runs.iter().map(Arc::as_ref).chain(in_order(&found, rows.into_iter())).collect();
        (block_in_place(|| diagnosis::trend(&runs, count)), notes.take())
    }

    /// Explains the runs at the positions `rows` of `all`. Also returns sentences that say what could not be read.
    pub async fn explain_all(
        &self,
        all: &Arc<Listing>,
        rows: &[usize],
        now_ms: i64,
    ) -> (Vec<(Arc<ApplicationInfo>, Explanation)>, Vec<String>) {
        let (notes, mut explained) = (Notes::default(), Vec::new());
        let notify = notes.notifier();
        for step in block_in_place(|| steps(all, rows, all, now_ms)) {
            let (found, error) = self.explain_step(step, all, all, now_ms, &notify).await;
            explained.extend(found);
            error.inspect(|error| notify(format!("Some runs cannot be read: {error}")));
        }
        (explained, notes.take())
    }

    /// Streams the rows of [`Table::Causes`] for the runs that `scan` names.
    pub fn causes(self: Arc<Self>, scan: Scan, all: Arc<Listing>) -> BoxStream<'static, Result<RecordBatch, Error>> {
        let steps = block_in_place(|| steps(&scan.listing, &scan.rows, &all, scan.now_ms));
        let scan = Arc::new(scan);
        let step = move |step| {
            let (explainer, scan, all) = (self.clone(), scan.clone(), all.clone());
            async move {
                let (explained, error) =
                    explainer.explain_step(step, &scan.listing, &all, scan.now_ms, &scan.notify).await;
                error.map_or(Ok(()), Err)?;
                let schema = Arc::new(Table::Causes.schema().project(&scan.projection)?);
                let batches =
                    RowSource::cause_rows(Projection::new(Table::Causes, &scan.projection), &explained, scan.now_ms)?;
                Ok::<_, Error>(stream::iter(batches).map(move |batch| convert(&batch, &schema)))
            }
        };
        stream::iter(steps).then(step).try_flatten().boxed()
    }

    /// Explains some runs of `listing`. The error says why the first of those that are missing could not be read.
    async fn explain_step(
        &self,
        step: Vec<(Target, Vec<usize>)>,
        listing: &Arc<Listing>,
        all: &Arc<Listing>,
        now_ms: i64,
        notify: &Notify,
    ) -> (Vec<(Arc<ApplicationInfo>, Explanation)>, Option<Error>) {
        let own: Vec<usize> = step.iter().map(|(target, _)| target.row).collect();
        let earlier = Vec::from_iter(step.iter().flat_map(|(_, baseline)| baseline).copied().collect::<BTreeSet<_>>());
        // One after the other, the second reading finds most runs in the cache.
        let mut own = self.profiles.of_listed(listing, &own, now_ms, notify).await;
        let earlier = self.baseline(all, &earlier, now_ms, notify).await;
        let mut explained = Vec::new();
        for (target, baseline) in step {
            if let Some(evidence) = self.exported(&target.info) {
                explained.push((target.info, evidence.explain()));
                continue;
            }
            let Some(run) = own.profiles.remove(&target.row) else { continue };
            let run = self.with_container_logs(run, notify).await;
            explained.push((
                target.info,
                block_in_place(|| diagnosis::explain(&run, &in_order(&earlier, baseline.into_iter()))),
            ));
        }
        (explained, own.error)
    }

    async fn run(
        &self,
        info: &Arc<ApplicationInfo>,
        all: &Arc<Listing>,
        now_ms: i64,
        notify: &Notify,
    ) -> Result<Arc<RunProfile>, Error> {
        Ok(self.with_container_logs(self.profiles.of(info, all, now_ms, notify).await?, notify).await)
    }

    async fn baseline(&self, all: &Arc<Listing>, rows: &[usize], now_ms: i64, notify: &Notify) -> Found {
        let found = self.profiles.of_listed(all, rows, now_ms, notify).await;
        if let Some(error) = &found.error {
            notify(format!("{} of the workload's runs cannot be read: {error}", rows.len() - found.profiles.len()));
        }
        found
    }

    /// A summary cannot hold what these logs tell, because they may reach the archive long after the event log.
    async fn with_container_logs(&self, mut run: Arc<RunProfile>, notify: &Notify) -> Arc<RunProfile> {
        if needs_container_logs(&run) {
            let logs = self.container_logs.read(&run, notify).await;
            add_container_logs(Arc::make_mut(&mut run), &logs);
        }
        run
    }
}

/// Cuts the runs at `rows` of `listing` into steps, each with the baseline of each run. The runs of a workload stay together.
fn steps(listing: &Listing, rows: &[usize], all: &Listing, now_ms: i64) -> Vec<Vec<(Target, Vec<usize>)>> {
    let target = |&row: &usize| {
        let info = listing.get(row);
        Target { workload: info.workload(), start_ms: info.start_ms(), info, row }
    };
    let mut targets: Vec<Target> = rows.iter().map(target).collect();
    targets.sort_by(|a, b| (&a.workload, a.start_ms).cmp(&(&b.workload, b.start_ms)));
    let baselines = Baselines::find(all, targets.iter().map(|target| (&*target.workload, target.start_ms)), now_ms);
    let (mut steps, mut step, mut earlier) = (Vec::new(), Vec::new(), BTreeSet::new());
    for target in targets {
        let baseline: Vec<usize> = baselines.of(&target.workload, target.start_ms).collect();
        earlier.extend(baseline.iter().copied());
        step.push((target, baseline));
        if step.len() + earlier.len() >= PROFILES_PER_STEP {
            steps.push(std::mem::take(&mut step));
            earlier.clear();
        }
    }
    steps.push(step);
    steps
}

fn in_order(found: &Found, rows: impl Iterator<Item = usize>) -> Vec<&RunProfile> {
    rows.filter_map(|row| found.profiles.get(&row)).map(Arc::as_ref).collect()
}

impl Notes {
    fn notifier(&self) -> Notify {
        let notes = self.0.clone();
        Arc::new(move |text| _ = notes.lock().insert(history::mask(&text).into_owned()))
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut *self.0.lock()).into_iter().collect()
    }
}

impl Evidence {
    pub fn explain(&self) -> Explanation {
        let baseline: Vec<&RunProfile> = self.baseline.iter().map(Arc::as_ref).collect();
        with_notes(diagnosis::explain(&self.run, &baseline), &baseline, &self.notes)
    }
}

/// Adds `notes`, and the warnings about the logs of the `others`. The explanation has those of its own run already.
/// Warnings are taken from the profiles, because a profile that comes from the cache causes no note.
fn with_notes(mut explanation: Explanation, others: &[&RunProfile], notes: &[String]) -> Explanation {
    let is_warning = |note: &str| {
        let id = note.split_once(": ").map_or("", |(id, _)| id);
        id == explanation.application || others.iter().any(|other| other.application == id)
    };
    let mut added: Vec<String> = notes.iter().filter(|note| !is_warning(note)).cloned().collect();
    for other in others.iter().filter(|other| !other.warnings.is_empty()) {
        added.push(format!("{}: {}", other.application, other.warnings.join(" ")));
    }
    explanation.notes.extend(added);
    explanation
}

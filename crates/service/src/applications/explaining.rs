//! Explains a run, and the runs of a workload.

use std::sync::Arc;
use std::time::Duration;

use archive::Location;
use diagnosis::{Explanation, Night};
use history::{ApplicationInfo, Listing};
use tokio::task::block_in_place;
use tokio::time::timeout;

use crate::error::Error;
use crate::service::Service;

/// A page waits this long for profiles.
const PATIENCE: Duration = Duration::from_secs(3);
/// It waits only this long for the list of a remote archive, so that it is as quick in an archive of any size.
const PATIENCE_WITH_LISTS: Duration = Duration::from_millis(300);

/// Names a run, and the one to compare it with instead of its baseline.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ExplainRequest {
    /// The run's cluster. It is needed only if several have its id.
    pub cluster: Option<String>,
    pub against: Option<String>,
    pub against_cluster: Option<String>,
}

/// One page of the runs of a workload.
pub struct Workload {
    /// The newest first.
    pub nights: Vec<Night>,
    /// How many runs it has in all.
    pub total: usize,
    /// Says in sentences what could not be read.
    pub notes: Vec<String>,
}

impl Service {
    /// Says why the run with this id was slow or failed.
    pub async fn explain(&self, id: &str, request: &ExplainRequest) -> Result<Explanation, Error> {
        let now_ms = self.clock().now_ms();
        // This list is needed anyway, and it spares the search for the run any listing of its own.
        let all = self.applications(None).await;
        let info = self.find_run(&all, request.cluster.as_deref(), id).await?;
        let Some(other) = &request.against else {
            return Ok(with_gaps(self.explainer.explain(&info, &all, now_ms).await?, &all));
        };
        let other = self.find_run(&all, request.against_cluster.as_deref(), other).await?;
        Ok(self.explainer.explain_against([&info, &other], &all, now_ms).await?)
    }

    /// Explains a run for a page, and says whether that is final. If its baseline takes too long to read, this takes the
    /// run alone, and the reading goes on.
    pub async fn explain_promptly(&self, info: Arc<ApplicationInfo>) -> Result<(Explanation, bool), Error> {
        let now_ms = self.clock().now_ms();
        let patience = if matches!(self.archive(), Location::Local(_)) { PATIENCE } else { PATIENCE_WITH_LISTS };
        if let Ok(all) = timeout(patience, self.applications(None)).await {
            let (explainer, run) = (self.explainer.clone(), info.clone());
            let whole = async move {
                explainer.explain(&run, &all, now_ms).await.map(|explanation| with_gaps(explanation, &all))
            };
            if let Some(explanation) = self.promptly(whole).await {
                return Ok((explanation?, true));
            }
        }
        Ok((self.explainer.explain(&info, &Arc::default(), now_ms).await?, false))
    }

    /// Returns what `work` gives, if that comes in time for a page. Otherwise the work goes on, and fills the caches.
    pub(super) async fn promptly<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Option<T> {
        let permits = self.explain_permits.clone();
        let task = tokio::spawn(async move {
            // Pages that are reloaded meanwhile must not pile up work.
            let _permit = timeout(PATIENCE, permits.acquire()).await.ok()?;
            Some(work.await)
        });
        timeout(PATIENCE, task).await.ok()?.ok()?
    }

    /// Explains `count` runs of a workload, after the `skipped` newest.
    pub async fn workload(&self, name: &str, skipped: usize, count: usize) -> Result<Workload, Error> {
        let all = self.applications(None).await;
        let rows: Vec<usize> =
            block_in_place(|| (0..all.len()).filter(|row| all.get(*row).workload() == name).collect());
        if rows.is_empty() {
            return Err(all
                .failure
                .clone()
                .map_or_else(|| Error::NotFound(format!("There is no workload {name}.")), Error::from));
        }
        let shown = rows.get(skipped..).unwrap_or_default();
        let (nights, mut notes) = self.explainer.trend(&all, shown, count, self.clock().now_ms()).await;
        notes.extend(gaps(&all));
        Ok(Workload { nights, total: rows.len(), notes })
    }

    /// A run that has ended is as `all` has it. Any other is looked up afresh.
    pub(crate) async fn find_run(
        &self,
        all: &Listing,
        cluster: Option<&str>,
        id: &str,
    ) -> Result<Arc<ApplicationInfo>, Error> {
        let listed = match cluster {
            Some(cluster) => all.find_in(cluster, id),
            None => all.find(self.own_cluster(), id).ok(),
        };
        match listed.filter(|info| info.has_ended(all.time_ms)) {
            Some(info) => Ok(info),
            None => self.find_application(cluster, id, None).await,
        }
    }
}

fn with_gaps(mut explanation: Explanation, all: &Listing) -> Explanation {
    explanation.notes.extend(gaps(all));
    explanation
}

/// Says why the list may lack runs.
pub(crate) fn gaps(all: &Listing) -> Option<String> {
    let of_file = || all.problems.first().map(|problem| format!("{} cannot be read: {}", problem.url, problem.cause));
    let cause = all.failure.as_ref().map(ToString::to_string).or_else(of_file)?;
    Some(format!("Other runs of its workload may be missing, since {cause}"))
}

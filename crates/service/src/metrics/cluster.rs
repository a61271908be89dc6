//! [`ClusterMetrics`], and the reads that its answers share.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use series::{HOST_APP, Metric, Name, POINT_BYTES, Scope, Selection, Series, SeriesIndex, Step};
use store::Store;

use super::answers::{NoAnswer, within_memory};
use super::resolution::{self, MaxPoints};
use crate::error::Error;
use crate::prometheus::evaluation::{DEFAULT_TIME_LIMIT, Evaluation};

/// What to tell a user who asks for the metrics of a cluster that has only logs.
pub const NO_METRICS: &str = "This cluster has recorded no metrics. Run howdah serve, and howdah agent on each node.";

/// A cluster whose newest point is older than this counts as no longer reporting.
const MAX_LIVE_AGE_MS: i64 = 60_000;

/// The metrics of one cluster, for the length of one request.
pub struct ClusterMetrics {
    pub(super) store: Arc<Store>,
    pub(super) now_ms: i64,
}

impl ClusterMetrics {
    pub(crate) fn new(store: Arc<Store>, now_ms: i64) -> Self {
        Self { store, now_ms }
    }

    pub fn newest_point_ms(&self) -> Option<i64> {
        self.store.querier().newest_point_ms()
    }

    /// When points last reached the archive.
    pub fn last_upload_ms(&self) -> Option<i64> {
        self.store.querier().last_upload_ms()
    }

    /// Where a period should end if the user names no end: now, or at the last point of a cluster that is gone.
    pub fn default_end_ms(&self) -> i64 {
        let ended_at = self.newest_point_ms().filter(|newest_ms| *newest_ms < self.now_ms - MAX_LIVE_AGE_MS);
        ended_at.unwrap_or(self.now_ms) + 1
    }

    /// The hosts that have reported host metrics, in the order of their names.
    pub fn hosts(&self) -> Vec<Name> {
        self.hosts_of_app(HOST_APP)
    }

    /// The hosts that have reported any metric.
    pub(crate) fn all_hosts(&self) -> Vec<Name> {
        self.with_index(|index| index.host_names().collect())
    }

    pub(super) fn hosts_of_app(&self, app: &str) -> Vec<Name> {
        self.with_index(|index| {
            let of_app = index.host_apps.entries().filter(|((_, other, _), _)| **other == *app);
            let mut hosts: Vec<Name> = of_app.map(|((host, _, _), _)| host).collect();
            hosts.dedup();
            hosts
        })
    }

    pub(super) fn evaluation(&self) -> Evaluation {
        Evaluation { store: self.store.clone(), now_ms: self.now_ms, time_limit: DEFAULT_TIME_LIMIT }
    }

    pub(super) fn with_index<T>(&self, read: impl FnOnce(&SeriesIndex) -> T) -> T {
        self.store.querier().with_index(read)
    }

    /// Chooses the resolution of a chart with `series_count` series of `app`. `finest` is raw for the series of single hosts, and
    /// a slice for those of the whole cluster.
    pub(super) fn choose_step(&self, time_ms: &Range<i64>, series_count: usize, finest: Step, app: &str) -> Step {
        self.choose_step_within(MaxPoints::OF_CHART, time_ms, series_count, finest, app)
    }

    pub(super) fn choose_step_within(
        &self,
        max_points: MaxPoints,
        time_ms: &Range<i64>,
        series_count: usize,
        finest: Step,
        app: &str,
    ) -> Step {
        let querier = self.store.querier();
        // The raw points of host metrics may have a longer retention than other raw points.
        let has_raw_host_points = app == HOST_APP && querier.retention().host_horizon_ms(self.now_ms) <= time_ms.start;
        let is_kept =
            |step| (step == Step::Raw && has_raw_host_points) || querier.horizon_ms(step, self.now_ms) <= time_ms.start;
        // Half of the memory is left for the series themselves, and for points that are closer than usual.
        let in_all = max_points.in_all.min(self.store.limits().answers().max_bytes() / POINT_BYTES / 2);
        resolution::choose_step(time_ms, series_count, MaxPoints { in_all, ..max_points }, finest, &is_kept)
    }

    /// Selects the means of the metrics of `app` that are called `names`. A collector that serves several clusters gives
    /// each metric an instance, so metrics of every instance are selected.
    pub(super) fn selection<'a>(
        &self,
        app: &str,
        names: impl IntoIterator<Item = &'a str>,
        scope: Scope,
        step: Step,
    ) -> Selection {
        let mut metrics = BTreeSet::<Metric>::new();
        self.with_index(|index| {
            for name in names {
                metrics.extend(index.instances_of(app, name).map(|(metric, _)| metric));
            }
        });
        Selection { scope, step, ..Selection::raw(metrics, BTreeSet::new(), 0..0) }
    }

    /// Reads the means of the host metrics called `names`.
    pub(super) async fn select_host_metrics(
        &self,
        names: &BTreeSet<&str>,
        scope: Scope,
        time_ms: &Range<i64>,
        step: Step,
    ) -> Result<Vec<Series>, Error> {
        let time_ms = Some(resolution::with_margin(time_ms, step));
        let selection = Selection { time_ms, ..self.selection(HOST_APP, names.iter().copied(), scope, step) };
        // These points are never written out one by one, so only their memory limits them.
        self.select_up_to(selection, usize::MAX).await
    }

    pub(super) async fn select(&self, selection: Selection) -> Result<Vec<Series>, Error> {
        self.select_up_to(selection, self.store.limits().max_points()).await
    }

    async fn select_up_to(&self, selection: Selection, max_points: usize) -> Result<Vec<Series>, Error> {
        let limits = self.store.limits();
        let selection = &selection;
        let attempt = |max_bytes| async move {
            let selection = Selection { max_points, max_bytes, ..selection.clone() };
            self.store.querier().select(selection, self.now_ms).await.map_err(|error| match NoAnswer::from(error) {
                // People read these answers. They need the message, and do not retry by status.
                NoAnswer::Failed(error) => NoAnswer::Failed(Error::Internal(error.to_string())),
                past_limit => past_limit,
            })
        };
        let refuse = |limit| Error::BadRequest(format!("{limit}; choose a shorter period or fewer hosts"));
        let (found, _room) =
            within_memory(limits, attempt).await.map_err(|failure| failure.into_error(limits, refuse))?;
        Ok(found)
    }

    /// Explains why the cluster may have no point in a period.
    pub(super) fn why_empty(&self, time_ms: &Range<i64>) -> String {
        let first_ms = self.with_index(|index| index.metrics.entries().map(|(_, metadata)| metadata.start_ms).min());
        match (first_ms, self.newest_point_ms()) {
            (None, _) => "No metric has been reported yet.".into(),
            (Some(first_ms), _) if first_ms > time_ms.end => {
                format!("The cluster's metrics begin later, at {} UTC.", units::time(first_ms))
            }
            (_, Some(last_ms)) if last_ms < time_ms.start => {
                format!("The cluster's metrics end earlier, at {} UTC.", units::time(last_ms))
            }
            _ => "No point was recorded of this in this period.".into(),
        }
    }
}

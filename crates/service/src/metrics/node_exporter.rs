//! Derives the agent's host metrics from node_exporter's series, for hosts that have no agent.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use promql::Steps;
use samples::LabelledSeries;
use series::{HOST_APP, Metric, Name, Point, Series};

use super::cluster::ClusterMetrics;
use crate::error::Error;

/// The usual interval between scrapes.
const MIN_STEP_MS: i64 = 15_000;
const MAX_STEPS: i64 = 2000;
/// A rate needs two samples, and Prometheus scrapes once a minute by default.
const MIN_WINDOW_MS: i64 = 150_000;

/// Each metric in the agent's unit. `HOSTS` stands for a matcher, and `RATE` and `WINDOW` for how counters are read.
/// Devices that are made of other devices are left out, or their bytes would count twice.
const QUERIES: [(&str, &str); 9] = [
    ("cpu_idle", r#"100 * avg by (instance) (RATE(node_cpu_seconds_total{mode="idle",HOSTS}[WINDOW]))"#),
    ("cpu_wio", r#"100 * avg by (instance) (RATE(node_cpu_seconds_total{mode="iowait",HOSTS}[WINDOW]))"#),
    ("cpu_steal", r#"100 * avg by (instance) (RATE(node_cpu_seconds_total{mode="steal",HOSTS}[WINDOW]))"#),
    ("mem_free", "max by (instance) (node_memory_MemAvailable_bytes{HOSTS}) / 1024"),
    ("mem_total", "max by (instance) (node_memory_MemTotal_bytes{HOSTS}) / 1024"),
    ("read_bps", r#"sum by (instance) (RATE(node_disk_read_bytes_total{device!~"dm-.*|md.*",HOSTS}[WINDOW]))"#),
    ("write_bps", r#"sum by (instance) (RATE(node_disk_written_bytes_total{device!~"dm-.*|md.*",HOSTS}[WINDOW]))"#),
    (
        "bytes_in",
        r#"sum by (instance) (RATE(node_network_receive_bytes_total{device!~"lo|veth.*|docker.*|bond.*",HOSTS}[WINDOW]))"#,
    ),
    (
        "bytes_out",
        r#"sum by (instance) (RATE(node_network_transmit_bytes_total{device!~"lo|veth.*|docker.*|bond.*",HOSTS}[WINDOW]))"#,
    ),
];

/// The label `instance` of each exporter, by the name of its host.
pub(super) type Exporters = BTreeMap<Name, String>;

impl ClusterMetrics {
    /// Finds the exporters that have been scraped during `time_ms`.
    pub(super) async fn exporters(&self, time_ms: &Range<i64>) -> Result<Exporters, Error> {
        if self.store.sample_reader(self.now_ms).stored_time_ms().is_none() {
            return Ok(Exporters::new());
        }
        let range_ms = time_ms.end - time_ms.start + MIN_WINDOW_MS;
        let query = format!("group by (instance) (present_over_time(node_memory_MemTotal_bytes[{range_ms}ms]))");
        let found = self.evaluation().series(&query, Steps::instant(time_ms.end)).await?;
        Ok(found
            .iter()
            .map(|series| series.labels.get("instance"))
            .map(|instance| (host_of(&instance), instance.into()))
            .collect())
    }

    /// Reads the `metrics` that can be derived, for each of `exporters`, or else as the mean of all.
    pub(super) async fn exporter_series(
        &self,
        exporters: Option<&Exporters>,
        metrics: &BTreeSet<&str>,
        time_ms: &Range<i64>,
    ) -> Result<Vec<Series>, Error> {
        let step_ms = MIN_STEP_MS.max((time_ms.end - time_ms.start) / MAX_STEPS);
        let steps = Steps::range(time_ms.start - time_ms.start % step_ms, time_ms.end + step_ms, step_ms);
        let instances =
            exporters.map(|exporters| exporters.values().map(|instance| regex::escape(instance)).collect::<Vec<_>>());
        let pattern = serde_json::Value::from(instances.map_or(".+".into(), |instances| instances.join("|")));
        let mut found = Vec::new();
        for (metric, query) in QUERIES.iter().filter(|(metric, _)| metrics.contains(metric)) {
            let query = query
                .replace("RATE", if step_ms < MIN_WINDOW_MS { "irate" } else { "rate" })
                .replace("WINDOW", &format!("{}ms", step_ms.max(MIN_WINDOW_MS)))
                .replace("HOSTS", &format!("instance=~{pattern}"));
            let query = if exporters.is_some() { query } else { format!("avg({query})") };
            for LabelledSeries { labels, samples } in self.evaluation().series(&query, steps).await? {
                let host = host_of(&labels.get("instance"));
                found.push(Series { metric: Metric::new(HOST_APP, metric), host, points: points_of(&samples) });
            }
        }
        Ok(found)
    }
}

/// The samples that a chart can show.
pub(super) fn points_of(samples: &[samples::Sample]) -> Vec<Point> {
    let finite = samples.iter().filter(|sample| sample.value.is_finite());
    finite.map(|sample| Point { time_ms: sample.time_ms, value: sample.value }).collect()
}

fn host_of(instance: &str) -> Name {
    instance.rsplit_once(':').map_or(instance, |(host, _)| host).into()
}

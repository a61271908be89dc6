//! Hosts that had more to do than they could, while they ran the application's tasks.

use std::collections::BTreeMap;
use std::ops::Range;

use series::Point;

use super::{Finding, Subject, len_ms};
use crate::Application;
use crate::units::duration;

/// The host metrics that the rules read.
pub const HOST_METRICS: [&str; 7] =
    ["cpu_idle", "cpu_num", "cpu_wio", "disk_busy_percent", "mem_available", "mem_total", "proc_run"];
const MIN_TIME_MS: i64 = 5000;

/// The metrics of one of the application's hosts.
pub struct HostSeries {
    /// As the log spells it.
    pub host: String,
    /// By name, each in time order.
    pub points: BTreeMap<String, Vec<Point>>,
}

/// Metrics that together show a shortage.
struct Rule {
    metrics: [&'static str; 3],
    is_short: fn([f64; 3]) -> bool,
    describe: fn([f64; 3]) -> String,
    advice: &'static str,
}

/// A busy CPU alone is what a healthy job looks like, so it takes a queue as well.
const RULES: [Rule; 3] = [
    Rule {
        metrics: ["cpu_idle", "proc_run", "cpu_num"],
        is_short: |[idle, runnable, cpus]| idle <= 10.0 && runnable >= 3.0 * cpus + 4.0,
        describe: |[idle, runnable, cpus]| {
            format!("its {cpus:.0} CPUs were {:.0} % busy, with {runnable:.0} threads competing for them", 100.0 - idle)
        },
        advice: "See what else ran on this host. Give YARN no more cores than the host has, and limit the threads that each task starts.",
    },
    Rule {
        metrics: ["disk_busy_percent", "cpu_wio", "cpu_num"],
        is_short: |[busy, waiting, _]| busy >= 90.0 && waiting >= 20.0,
        describe: |[busy, waiting, _]| {
            format!("a disk was {busy:.0} % busy, and its CPUs spent {waiting:.0} % of their time waiting for disks")
        },
        advice: "Shuffle and spill less, or give the host more or faster local disks.",
    },
    Rule {
        metrics: ["mem_available", "mem_total", "cpu_num"],
        is_short: |[available, total, _]| available <= 0.03 * total,
        describe: |[available, total, _]| {
            format!("only {:.1} % of its memory was available", available / total * 100.0)
        },
        advice: "Give YARN less of the host's memory, or raise spark.executor.memoryOverhead so that containers ask for what they use.",
    },
];

pub(super) fn saturated(application: &Application, hosts: &[HostSeries]) -> Vec<Finding> {
    let mut busy = BTreeMap::<&str, Vec<Range<i64>>>::new();
    for stage in application.stages.values() {
        let hosts = stage.shares.keys().filter_map(|id| application.executors.get(id));
        for (executor, time_ms) in
            hosts.filter_map(|executor| Some((executor, stage.time_ms(application.summary.last_event_ms)?)))
        {
            busy.entry(executor.host()).or_default().push(time_ms);
        }
    }
    let mut findings = Vec::new();
    for host in hosts {
        let periods = merged(busy.remove(&*host.host).unwrap_or_default());
        findings.extend(RULES.iter().filter_map(|rule| rule.apply(host, &periods)));
    }
    findings
}

impl Rule {
    fn apply(&self, host: &HostSeries, periods: &[Range<i64>]) -> Option<Finding> {
        let [first, second, third] = self.metrics.map(|name| host.points.get(name).map_or(&[][..], Vec::as_slice));
        let value_at = |points: &[Point], time_ms| {
            Some(points[..points.partition_point(|point| point.time_ms <= time_ms)].last()?.value)
        };
        let is_busy = |time_ms: i64| {
            periods
                .get(periods.partition_point(|period| period.end < time_ms))
                .is_some_and(|period| period.start <= time_ms)
        };
        let samples: Vec<(i64, [f64; 3])> = first
            .iter()
            .filter(|point| is_busy(point.time_ms))
            .filter_map(|point| {
                Some((point.time_ms, [point.value, value_at(second, point.time_ms)?, value_at(third, point.time_ms)?]))
            })
            .collect();
        let short: Vec<_> = samples.iter().filter(|(_, values)| (self.is_short)(*values)).collect();
        let (busy_ms, share) =
            (periods.iter().map(len_ms).fold(0, i64::saturating_add), short.len() as f64 / samples.len() as f64);
        let short_ms = (busy_ms as f64 * share) as i64;
        let means =
            [0, 1, 2].map(|column| short.iter().map(|(_, values)| values[column]).sum::<f64>() / short.len() as f64);
        (short.len() >= 3 && share >= 0.1 && short_ms >= MIN_TIME_MS).then(|| Finding {
            kind: "Saturated host",
            subject: Subject::Host(host.host.clone()),
            evidence: format!(
                "For about {} of the {} that it ran stages, {}.",
                duration(short_ms),
                duration(busy_ms),
                (self.describe)(means)
            ),
            advice: self.advice,
            time_ms: short[0].0..short[short.len() - 1].0,
            cost_ms: short_ms / 2,
        })
    }
}

fn merged(mut periods: Vec<Range<i64>>) -> Vec<Range<i64>> {
    periods.sort_by_key(|period| period.start);
    periods.dedup_by(|later, earlier| {
        let overlaps = later.start <= earlier.end;
        earlier.end = if overlaps { earlier.end.max(later.end) } else { earlier.end };
        overlaps
    });
    periods
}

//! Why an application was slow. docs/history.md gives each rule's thresholds.

mod executors;
mod hosts;
mod stages;

use std::cmp::Reverse;
use std::ops::Range;

pub use hosts::{HOST_METRICS, HostSeries};

#[doc(hidden)]
pub use crate::old_names::{METRICS, all};
use crate::{Application, ApplicationInfo};

/// More of one kind would hide the other kinds.
const MAX_OF_A_KIND: usize = 3;

/// One likely cause.
#[derive(Debug, Clone)]
pub struct Finding {
    /// Such as `Skew`.
    pub kind: &'static str,
    /// What it is about.
    pub subject: Subject,
    /// The figures that show it, in sentences.
    pub evidence: String,
    /// What to try.
    pub advice: &'static str,
    /// When, in Unix milliseconds.
    pub time_ms: Range<i64>,
    /// A guess at how much of the application's time it took. It only orders the findings.
    cost_ms: i64,
}

/// What a [`Finding`] is about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Subject {
    /// The whole of it.
    Application,
    /// Its executors.
    Executors,
    /// By id and attempt.
    Stage((i32, i32)),
    /// As the log spells it.
    Host(String),
}

/// The costliest first.
pub(crate) fn find(
    listed: &ApplicationInfo,
    application: Option<&Application>,
    hosts: &[HostSeries],
    now_ms: i64,
) -> Vec<Finding> {
    let mut findings = Vec::from_iter(executors::queue_wait(listed, application, now_ms));
    if let Some(application) = application {
        let of_log = application.findings.get_or_init(|| {
            let of_stages = application.stages.values().flat_map(|stage| stages::of(application, stage));
            of_stages.chain(executors::lost(application)).chain(executors::idle(application)).collect()
        });
        findings.extend(of_log.iter().cloned().chain(hosts::saturated(application, hosts)));
    }
    findings.sort_by_key(|finding| Reverse(finding.cost_ms));
    let mut kept = Vec::<Finding>::new();
    for finding in findings {
        if kept.iter().filter(|other| other.kind == finding.kind).count() < MAX_OF_A_KIND {
            kept.push(finding);
        }
    }
    kept
}

fn len_ms(time_ms: &Range<i64>) -> i64 {
    time_ms.end.saturating_sub(time_ms.start)
}

fn ratio(part: i64, whole: i64) -> f64 {
    part as f64 / whole.max(1) as f64
}

//! The rules for executors that were lost, or that had nothing to do.

use super::finding::{Finding, Subject, length_ms, ratio};
use crate::model::{Application, Executor};
use crate::units::{count, duration};

/// Words in the reason that Spark gives when it releases an executor on purpose.
const ROUTINE_REMOVALS: [&str; 5] = ["killed by driver", "idle", "decommission", "shutdown", "finished"];
/// Executors count as idle if tasks used less than this share of their slots' time.
const MAX_IDLE_UTILIZATION: f64 = 0.25;
/// The least unused time, summed over all slots, that is worth reporting.
const MIN_IDLE_MS: i64 = 120_000;

/// Finds executors that took tasks or their output with them, or that went away without the driver asking them to.
pub(super) fn lost_executors(application: &Application) -> Option<Finding> {
    let summary = &application.summary;
    let lost: Vec<_> = application.executors.values().filter(|executor| is_lost(executor, summary.end_ms)).collect();
    let first = lost.iter().min_by_key(|executor| executor.removed_ms.unwrap_or(i64::MAX))?;
    let lost_tasks: usize = lost.iter().map(|executor| executor.lost_tasks as usize).sum();
    let reason =
        first.removal_reason.as_deref().and_then(|reason| reason.lines().next()).unwrap_or("the log gives no reason");
    let removal_times = || lost.iter().map(|executor| executor.removed_ms.unwrap_or(summary.last_event_ms));
    // At worst, all the work of the busiest of them had to be done again.
    let busy_times = lost.iter().map(|executor| executor.task_time_ms / i64::from(executor.slots.max(1)));
    Some(Finding {
        kind: "Lost executors",
        subject: Subject::Executors,
        evidence: format!(
            "It lost {}, and with that {}. The first was executor {} on {}: {reason:.300}",
            count(lost.len(), "executor"),
            count(lost_tasks, "task"),
            first.id,
            first.host()
        ),
        advice: "Exit code 137 or \"beyond memory limits\" calls for more spark.executor.memoryOverhead, and 52 for more \
            spark.executor.memory. Otherwise see whether the host went away, as spot instances do.",
        time_ms: removal_times().min()?..removal_times().max()?,
        cost_ms: busy_times.fold(0, i64::max),
    })
}

fn is_lost(executor: &Executor, application_end_ms: Option<i64>) -> bool {
    let reason = executor.removal_reason.as_deref().unwrap_or_default().to_lowercase();
    let is_routine = ROUTINE_REMOVALS.iter().any(|words| reason.contains(words));
    let left_early = executor.removed_ms.is_some_and(|removed| application_end_ms.is_none_or(|end| removed < end));
    executor.lost_tasks > 0 || left_early && !is_routine
}

/// Compares the time for which executors held task slots with the time for which tasks ran in them.
pub(super) fn idle_executors(application: &Application) -> Option<Finding> {
    let until_ms = application.summary.until_ms();
    let workers = || application.executors.values().filter(|executor| executor.id != Executor::DRIVER);
    let slot_time_ms = |executor: &Executor| {
        let lifetime_ms = executor.removed_ms.unwrap_or(until_ms).saturating_sub(executor.added_ms);
        lifetime_ms.saturating_mul(executor.slots.into())
    };
    let held_ms = workers().map(slot_time_ms).fold(0, i64::saturating_add);
    let tasks = application.stages.values().flat_map(|stage| stage.tasks(until_ms));
    let used_ms = tasks.map(|task| task.duration_ms).fold(0, i64::saturating_add);
    let utilization = ratio(used_ms, held_ms);
    if utilization >= MAX_IDLE_UTILIZATION || held_ms.saturating_sub(used_ms) < MIN_IDLE_MS {
        return None;
    }
    let time_ms = workers().map(|executor| executor.added_ms).min()?..until_ms;
    Some(Finding {
        kind: "Idle executors",
        subject: Subject::Executors,
        evidence: format!(
            "Executors held {} of task slots, and tasks used {} of that, which is {:.0} %.",
            duration(held_ms),
            duration(used_ms),
            utilization * 100.0
        ),
        advice: "Ask for fewer executors, or turn on spark.dynamicAllocation.enabled. Gaps between jobs are work on the \
            driver, and a stage with fewer tasks than slots needs more partitions.",
        // Idle executors waste the cluster's capacity more than the application's time, so this ranks low.
        cost_ms: length_ms(&time_ms) / 10,
        time_ms,
    })
}

//! Executors that came late, went early or had nothing to do.

use super::{Finding, Subject, len_ms, ratio};
use crate::units::{count, duration};
use crate::{Application, ApplicationInfo, Executor};

const LONG_WAIT_MS: i64 = 20_000;
/// Of one task slot.
const MUCH_IDLE_MS: i64 = 120_000;
/// What Spark says when it lets an executor go.
const ROUTINE_REMOVALS: [&str; 5] = ["killed by driver", "idle", "decommission", "shutdown", "finished"];

/// In YARN's queue, or else for the first executor.
pub(super) fn queue_wait(listed: &ApplicationInfo, application: Option<&Application>, now_ms: i64) -> Option<Finding> {
    let in_queue = listed.yarn.as_ref().filter(|yarn| yarn.launch_time > 0).map(|yarn| {
        let time_ms = yarn.started_time..yarn.launch_time;
        (
            format!("It waited {} in the queue {} before YARN launched it.", duration(len_ms(&time_ms)), yarn.queue),
            time_ms,
        )
    });
    let for_executor = application.and_then(|application| {
        let first_job_ms = application.jobs.values().filter_map(|job| job.start_ms).min()?;
        let workers = application.executors.values().filter(|executor| executor.slots > 0);
        let time_ms =
            first_job_ms..workers.map(|executor| executor.added_ms).min().unwrap_or(application.summary.until_ms());
        Some((format!("Its first job waited {} for an executor.", duration(len_ms(&time_ms))), time_ms))
    });
    let (evidence, time_ms) = in_queue.into_iter().chain(for_executor).max_by_key(|(_, time_ms)| len_ms(time_ms))?;
    let whole_ms = listed.until_ms(now_ms).saturating_sub(listed.start_ms());
    (len_ms(&time_ms) >= LONG_WAIT_MS.max(whole_ms / 10)).then(|| Finding {
        kind: "Queue wait",
        subject: Subject::Application,
        evidence,
        advice: "See what else ran at that time. Raise the queue's capacity or its share for application masters, \
            ask for smaller containers, or start at another hour.",
        cost_ms: len_ms(&time_ms),
        time_ms,
    })
}

pub(super) fn lost(application: &Application) -> Option<Finding> {
    let is_lost = |executor: &&Executor| {
        let reason = executor.removal_reason.as_deref().unwrap_or_default().to_lowercase();
        let is_in_time =
            executor.removed_ms.is_some_and(|time| application.summary.end_ms.is_none_or(|end| time < end));
        executor.lost_tasks > 0 || is_in_time && !ROUTINE_REMOVALS.iter().any(|routine| reason.contains(routine))
    };
    let lost: Vec<&Executor> = application.executors.values().filter(is_lost).collect();
    let first = lost.iter().min_by_key(|executor| executor.removed_ms.unwrap_or(i64::MAX))?;
    let tasks: usize = lost.iter().map(|executor| executor.lost_tasks as usize).sum();
    let reason =
        first.removal_reason.as_deref().and_then(|reason| reason.lines().next()).unwrap_or("the log gives no reason");
    let times = || lost.iter().map(|executor| executor.removed_ms.unwrap_or(application.summary.last_event_ms));
    Some(Finding {
        kind: "Lost executors",
        subject: Subject::Executors,
        evidence: format!(
            "It lost {}, and with that {}. The first was executor {} on {}: {reason:.300}",
            count(lost.len(), "executor"),
            count(tasks, "task"),
            first.id,
            first.host()
        ),
        advice: "Exit code 137 or \"beyond memory limits\" calls for more spark.executor.memoryOverhead, and 52 for more \
            spark.executor.memory. Otherwise see whether the host went away, as spot instances do.",
        time_ms: times().min()?..times().max()?,
        cost_ms: lost
            .iter()
            .fold(0, |longest, executor| longest.max(executor.task_time_ms / i64::from(executor.slots.max(1)))),
    })
}

pub(super) fn idle(application: &Application) -> Option<Finding> {
    let until_ms = application.summary.until_ms();
    let workers = || application.executors.values().filter(|executor| executor.id != Executor::DRIVER);
    let held = |executor: &Executor| {
        len_ms(&(executor.added_ms..executor.removed_ms.unwrap_or(until_ms))).saturating_mul(executor.slots.into())
    };
    let held_ms = workers().map(held).fold(0, i64::saturating_add);
    let tasks = application.stages.values().flat_map(|stage| stage.tasks(until_ms));
    let used_ms = tasks.map(|task| task.duration_ms).fold(0, i64::saturating_add);
    let (share, time_ms) = (ratio(used_ms, held_ms), workers().map(|executor| executor.added_ms).min()?..until_ms);
    (share < 0.25 && held_ms.saturating_sub(used_ms) >= MUCH_IDLE_MS).then(|| Finding {
        kind: "Idle executors",
        subject: Subject::Executors,
        evidence: format!("Executors held {} of task slots, and tasks used {} of that, which is {:.0} %.", duration(held_ms), duration(used_ms), share * 100.0),
        advice: "Ask for fewer executors, or turn on spark.dynamicAllocation.enabled. Gaps between jobs are work on the \
            driver, and a stage with fewer tasks than slots needs more partitions.",
        // It wastes the cluster more than the application's time.
        cost_ms: len_ms(&time_ms) / 10,
        time_ms,
    })
}

//! Executors and the environment.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{date, object, peaks};
use crate::events::Profile;
use crate::{Application, Executor, Redacted, TaskMetric};

/// Spark lists the storage that decommissioned executors move their blocks to as an executor.
const FALLBACK: &str = "fallback";

pub(super) fn all(application: &Application) -> impl DoubleEndedIterator<Item = Value> {
    application.executors.values().filter(|executor| executor.id != FALLBACK).map(|each| executor(application, each))
}

/// For the driver, Spark gives the application's time and the whole JVM's collections.
fn executor(application: &Application, executor: &Executor) -> Value {
    let (summary, is_driver, figures) = (&application.summary, executor.id == Executor::DRIVER, &executor.figures);
    let gc_ms =
        executor.peaks.filter(|_| is_driver).map_or(figures[TaskMetric::GcTime], |peaks| peaks.get("TotalGCTime"));
    let [on_heap, off_heap, on_disk] =
        executor.blocks.values().fold([0_i64; 3], |[on_heap, off_heap, on_disk], block| {
            [
                on_heap.saturating_add(block.on_heap),
                off_heap.saturating_add(block.off_heap),
                on_disk.saturating_add(block.on_disk),
            ]
        });
    let memory = executor.storage_parts.map(|(all_on_heap, all_off_heap)| {
        json!({
            "usedOnHeapStorageMemory": on_heap,
            "usedOffHeapStorageMemory": off_heap,
            "totalOnHeapStorageMemory": all_on_heap,
            "totalOffHeapStorageMemory": all_off_heap,
        })
    });
    object(json!({
        "id": executor.id,
        "hostPort": executor.host_and_port.as_deref().unwrap_or(executor.host()),
        "isActive": executor.removed_ms.is_none(),
        "rddBlocks": executor.blocks.keys().filter(|id| id.starts_with("rdd_")).count(),
        "memoryUsed": on_heap.saturating_add(off_heap),
        "diskUsed": on_disk,
        "totalCores": executor.cores(),
        "maxTasks": executor.slots,
        "activeTasks": executor.counts.active,
        "failedTasks": executor.counts.failed,
        "completedTasks": executor.counts.succeeded,
        "totalTasks": executor.counts.started,
        "totalDuration": if is_driver { summary.until_ms().saturating_sub(summary.start_ms) } else { executor.task_time_ms },
        "totalGCTime": gc_ms,
        "totalInputBytes": figures[TaskMetric::InputBytes],
        "totalShuffleRead": figures.shuffle_bytes_read(),
        "totalShuffleWrite": figures[TaskMetric::ShuffleBytesWritten],
        "isBlacklisted": executor.is_excluded,
        "maxMemory": executor.storage_memory,
        "addTime": date(executor.added_ms),
        "removeTime": executor.removed_ms.map(date),
        "removeReason": executor.removal_reason,
        "executorLogs": executor.info.logs,
        "memoryMetrics": memory,
        "blacklistedInStages": executor.excluded_in,
        "peakMemoryMetrics": peaks(executor.peaks.as_ref()),
        "attributes": executor.info.attributes,
        "resources": executor.info.resources,
        "resourceProfileId": executor.info.profile,
        "isExcluded": executor.is_excluded,
        "excludedInStages": executor.excluded_in,
    }))
}

pub(super) fn environment(application: &Application) -> Value {
    let (all, pairs) = (&application.environment, |settings: &BTreeMap<Redacted, Redacted>| {
        json!(settings.iter().collect::<Vec<_>>())
    });
    let [version, home, scala] = ["Java Version", "Java Home", "Scala Version"].map(|key| all.jvm.get(key));
    json!({
        "runtime": object(json!({ "javaVersion": version, "javaHome": home, "scalaVersion": scala })),
        "sparkProperties": pairs(&all.spark.0),
        "hadoopProperties": pairs(&all.hadoop.0),
        "systemProperties": pairs(&all.system.0),
        "metricsProperties": pairs(&all.metrics.0),
        "classpathEntries": pairs(&all.class_path),
        "resourceProfiles": application.profiles.values().map(profile).collect::<Vec<_>>(),
    })
}

fn profile(profile: &Profile) -> Value {
    let of_executors = profile.of_executors.iter().map(|(name, request)| {
        let (amount, script) = (request.amount as i64, &request.discovery_script);
        (
            name.clone(),
            json!({ "resourceName": name, "amount": amount, "discoveryScript": script, "vendor": request.vendor }),
        )
    });
    let of_tasks = profile
        .of_tasks
        .iter()
        .map(|(name, request)| (name.clone(), json!({ "resourceName": name, "amount": request.amount })));
    json!({ "id": profile.id, "executorResources": of_executors.collect::<Map<_, _>>(), "taskResources": of_tasks.collect::<Map<_, _>>() })
}

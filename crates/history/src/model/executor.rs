//! Executors, and the events that change them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::events::{BlockManagerAdded, BlockUpdated, Exclusion, ExecutorAdded, ExecutorInfo, PeaksUpdate};
use crate::figures::Peaks;
use crate::{Application, Redacted, TaskCounts, TaskMetrics};

/// An executor, or the driver. Times are Unix milliseconds.
#[derive(Clone, Default, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names describe the fields")]
pub struct Executor {
    pub id: String,
    pub(crate) info: ExecutorInfo,
    pub(crate) host_and_port: Option<String>,
    /// How many tasks it can run at once.
    pub slots: u32,
    pub added_ms: i64,
    pub removed_ms: Option<i64>,
    pub removal_reason: Option<Redacted>,
    /// Like its other figures, up to its removal.
    pub counts: TaskCounts,
    pub task_time_ms: i64,
    pub figures: TaskMetrics,
    /// Tasks that failed because it was lost.
    pub lost_tasks: u32,
    pub(crate) peaks: Option<Peaks>,
    pub(crate) storage_memory: i64,
    /// On and off the heap.
    pub(crate) storage_parts: Option<(i64, i64)>,
    /// Spark logs these only if it is told to.
    pub(crate) blocks: BTreeMap<String, Stored>,
    pub(crate) is_excluded: bool,
    pub(crate) excluded_in: BTreeSet<i32>,
}

/// A cached block's bytes.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Stored {
    pub on_heap: i64,
    pub off_heap: i64,
    pub on_disk: i64,
}

impl Executor {
    /// The driver's id.
    pub const DRIVER: &str = "driver";

    /// As the log spells it.
    pub fn host(&self) -> &str {
        &self.info.host
    }

    /// The sum of the metrics of the tasks that have ended.
    pub fn metrics(&self) -> &TaskMetrics {
        &self.figures
    }

    /// Of its JVM.
    pub fn cores(&self) -> u32 {
        self.info.cores
    }

    /// The most heap that it was seen to use. Spark takes that every 10 s.
    pub fn peak_heap(&self) -> Option<i64> {
        self.peaks.map(|peaks| peaks.get("JVMHeapMemory")).filter(|bytes| *bytes > 0)
    }

    /// The YARN container that it ran in.
    pub fn container(&self) -> Option<&str> {
        let in_link =
            || self.info.logs.values().flat_map(|url| url.split('/')).find(|part| part.starts_with("container_"));
        self.info.attributes.get("CONTAINER_ID").map(|id| &**id).or_else(in_link)
    }
}

impl Application {
    pub(super) fn add_executor(&mut self, ExecutorAdded { time_ms, id, info }: ExecutorAdded) {
        let of_profile =
            self.profiles.get(&info.profile).and_then(|profile| Some(profile.of_tasks.get("cpus")?.amount));
        let cpus = of_profile.or_else(|| self.environment.spark.0.get("spark.task.cpus")?.parse().ok()).unwrap_or(1.0);
        let executor = self.executor(id, time_ms);
        executor.slots = u32::try_from((f64::from(info.cores) / cpus) as i64).unwrap_or(0);
        (executor.info, executor.removed_ms, executor.removal_reason) = (info, None, None);
    }

    pub(super) fn add_block_manager(&mut self, added: BlockManagerAdded) {
        let (manager, parts) = (added.manager, added.on_heap.zip(added.off_heap));
        let executor = self.executor(manager.executor, added.time_ms);
        executor.host_and_port = Some(format!("{}:{}", manager.host, manager.port));
        (executor.storage_memory, executor.storage_parts) = (added.memory, parts);
        if executor.info.host.is_empty() {
            executor.info.host = manager.host;
        }
    }

    pub(super) fn update_block(&mut self, BlockUpdated { block }: BlockUpdated) {
        let is_counted = block.id.starts_with("rdd_") || block.id.starts_with("broadcast_");
        let Some(executor) = self.live_executor(&block.manager.executor).filter(|_| is_counted) else { return };
        let (level, bytes_if) = (block.level, |is_there, bytes| if is_there { bytes } else { 0 });
        if level.copies > 0 && (level.is_in_memory || level.is_on_disk) {
            let stored = Stored {
                on_heap: bytes_if(level.is_in_memory && !level.is_off_heap, block.memory),
                off_heap: bytes_if(level.is_in_memory && level.is_off_heap, block.memory),
                on_disk: bytes_if(level.is_on_disk, block.disk),
            };
            executor.blocks.insert(block.id, stored);
        } else {
            executor.blocks.remove(&block.id);
        }
    }

    pub(super) fn unpersist(&mut self, rdd: u64) {
        let prefix = format!("rdd_{rdd}_");
        self.executors.values_mut().for_each(|executor| executor.blocks.retain(|id, _| !id.starts_with(&prefix)));
    }

    pub(super) fn exclude(&mut self, exclusion: &Exclusion, is_excluded: bool) {
        let is_meant = |executor: &&mut Executor| {
            let is_on_host = executor.id != Executor::DRIVER && exclusion.host.as_deref() == Some(executor.host());
            executor.removed_ms.is_none() && (is_on_host || exclusion.executor.as_ref() == Some(&executor.id))
        };
        for executor in self.executors.values_mut().filter(is_meant) {
            let Some(key) = exclusion.stage.zip(exclusion.attempt) else {
                executor.is_excluded = is_excluded;
                continue;
            };
            executor.excluded_in.insert(key.0);
            if let Some(stage) = self.stages.get_mut(&key).filter(|stage| stage.is_live()) {
                stage.shares.entry(executor.id.clone()).or_default().is_excluded = true;
            }
        }
    }

    pub(super) fn raise_peaks(&mut self, update: &PeaksUpdate) {
        for PeaksUpdate { stage, attempt, peaks, .. } in update.more.iter().chain([update]) {
            let Some(peaks) = peaks else { continue };
            if let Some(executor) = self.executors.get_mut(&update.executor) {
                Peaks::raise(&mut executor.peaks, peaks);
            }
            if let Some(stage) = self.stages.get_mut(&(*stage, *attempt)).filter(|stage| stage.is_live()) {
                Peaks::raise(&mut stage.peaks, peaks);
                Peaks::raise(&mut stage.shares.entry(update.executor.clone()).or_default().peaks, peaks);
            }
        }
    }

    pub(super) fn live_executor(&mut self, id: &str) -> Option<&mut Executor> {
        self.executors.get_mut(id).filter(|executor| executor.removed_ms.is_none())
    }

    fn executor(&mut self, id: String, added_ms: i64) -> &mut Executor {
        self.executors.entry(id).or_insert_with_key(|id| Executor { id: id.clone(), added_ms, ..Executor::default() })
    }
}

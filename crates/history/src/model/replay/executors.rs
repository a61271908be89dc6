//! Applies the events about executors and their cached blocks.

use crate::events::{
    ApplicationStart, BlockManagerAdded, BlockUpdated, Exclusion, ExecutorAdded, ExecutorMetrics,
    ExecutorMetricsUpdate, ExecutorRemoved,
};
use crate::model::application::Application;
use crate::model::executor::{BlockSize, Executor};

impl Application {
    /// The driver has no `ExecutorAdded` event, so the links to its logs come with the application's start.
    pub(super) fn set_driver_logs(&mut self, start: ApplicationStart) {
        if let Some(driver) = self.live_executor(Executor::DRIVER)
            && let Some(log_urls) = start.driver_logs
        {
            driver.info.log_urls = log_urls;
            driver.info.attributes = start.driver_attributes;
        }
    }

    pub(super) fn add_executor(&mut self, ExecutorAdded { time_ms, id, info }: ExecutorAdded) {
        let slots = f64::from(info.cores) / self.cpus_per_task(info.resource_profile_id);
        let executor = self.get_or_add_executor(id, time_ms);
        executor.slots = u32::try_from(slots as i64).unwrap_or(0);
        executor.info = info;
        executor.removed_ms = None;
        executor.removal_reason = None;
    }

    fn cpus_per_task(&self, resource_profile_id: u32) -> f64 {
        let profile = self.resource_profiles.get(&resource_profile_id);
        let from_profile = profile.and_then(|profile| profile.task_resources.get("cpus")).map(|request| request.amount);
        let from_setting = || self.environment.spark.0.get("spark.task.cpus")?.parse().ok();
        from_profile.or_else(from_setting).unwrap_or(1.0)
    }

    pub(super) fn remove_executor(&mut self, removed: ExecutorRemoved) {
        if let Some(executor) = self.live_executor(&removed.id) {
            executor.removed_ms = Some(removed.time_ms);
            executor.removal_reason = removed.reason;
        }
    }

    pub(super) fn add_block_manager(&mut self, added: BlockManagerAdded) {
        let manager = added.manager;
        let executor = self.get_or_add_executor(manager.executor, added.time_ms);
        executor.host_and_port = Some(format!("{}:{}", manager.host, manager.port));
        executor.max_storage_memory = added.memory;
        executor.max_on_and_off_heap = added.on_heap.zip(added.off_heap);
        if executor.info.host.is_empty() {
            executor.info.host = manager.host;
        }
    }

    pub(super) fn update_block(&mut self, BlockUpdated { block }: BlockUpdated) {
        if !block.id.starts_with("rdd_") && !block.id.starts_with("broadcast_") {
            return;
        }
        let Some(executor) = self.live_executor(&block.manager.executor) else { return };
        let level = block.level;
        if level.replication > 0 && (level.is_in_memory || level.is_on_disk) {
            let size = BlockSize {
                on_heap: if level.is_in_memory && !level.is_off_heap { block.memory } else { 0 },
                off_heap: if level.is_in_memory && level.is_off_heap { block.memory } else { 0 },
                on_disk: if level.is_on_disk { block.disk } else { 0 },
            };
            executor.blocks.insert(block.id, size);
        } else {
            executor.blocks.remove(&block.id);
        }
    }

    pub(super) fn unpersist_rdd(&mut self, rdd_id: u64) {
        let prefix = format!("rdd_{rdd_id}_");
        for executor in self.executors.values_mut() {
            executor.blocks.retain(|id, _| !id.starts_with(&prefix));
        }
    }

    /// An exclusion for one stage has no event that lifts it. It ends when the stage completes.
    pub(super) fn set_excluded(&mut self, exclusion: &Exclusion, is_excluded: bool) {
        let is_affected = |executor: &&mut Executor| {
            let is_named = exclusion.executor.as_ref() == Some(&executor.id);
            let is_on_host = executor.id != Executor::DRIVER && exclusion.host.as_deref() == Some(executor.host());
            executor.removed_ms.is_none() && (is_named || is_on_host)
        };
        for executor in self.executors.values_mut().filter(is_affected) {
            let Some((stage_id, stage_attempt)) = exclusion.stage_id.zip(exclusion.stage_attempt) else {
                executor.is_excluded = is_excluded;
                continue;
            };
            executor.excluded_in_stages.insert(stage_id);
            if let Some(stage) = self.stages.get_mut(&(stage_id, stage_attempt)).filter(|stage| stage.is_live()) {
                stage.executor_summaries.entry(executor.id.clone()).or_default().is_excluded = true;
            }
        }
    }

    pub(super) fn update_peak_metrics(&mut self, event: &ExecutorMetricsUpdate) {
        for update in event.per_stage.iter().chain([event]) {
            let Some(metrics) = &update.metrics else { continue };
            if let Some(executor) = self.executors.get_mut(&event.executor) {
                ExecutorMetrics::update_peaks(&mut executor.peak_metrics, metrics);
            }
            let stage = self.stages.get_mut(&(update.stage_id, update.stage_attempt));
            if let Some(stage) = stage.filter(|stage| stage.is_live()) {
                ExecutorMetrics::update_peaks(&mut stage.peak_executor_metrics, metrics);
                let summary = stage.executor_summaries.entry(event.executor.clone()).or_default();
                ExecutorMetrics::update_peaks(&mut summary.peak_metrics, metrics);
            }
        }
    }

    /// Returns the executor with this id, unless it has been removed.
    pub(super) fn live_executor(&mut self, id: &str) -> Option<&mut Executor> {
        self.executors.get_mut(id).filter(|executor| executor.removed_ms.is_none())
    }

    fn get_or_add_executor(&mut self, id: String, added_ms: i64) -> &mut Executor {
        self.executors.entry(id).or_insert_with_key(|id| Executor { id: id.clone(), added_ms, ..Executor::default() })
    }
}

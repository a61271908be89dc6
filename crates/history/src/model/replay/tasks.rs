//! Applies the start and the end of a task. Each is counted for the task's executor, its stage and its jobs.

use super::stages::{activate, for_each_job};
use crate::events::{ExecutorMetrics, TaskEnd, TaskInfo, TaskOutcome, TaskStart};
use crate::model::application::Application;
use crate::model::stage::{SqlUpdates, StageStatus};
use crate::model::task::Task;

impl Application {
    pub(super) fn start_task(&mut self, TaskStart { stage_id, stage_attempt, info }: TaskStart) {
        // Older versions of Spark log an attempt of -1 for a task that starts after its stage was cancelled.
        if stage_attempt < 0 {
            return;
        }
        if let Some(executor) = self.live_executor(&info.executor) {
            executor.counts.count_start();
        }
        let key = (stage_id, stage_attempt);
        let stage = self.stages.entry(key).or_default();
        if stage.status == StageStatus::Pending {
            // The event of the stage's submission is missing.
            activate(stage, key, &mut self.jobs, &self.running_jobs);
        }
        if stage.is_live() {
            stage.counts.count_start();
            if info.speculative {
                stage.speculative_counts.count_start();
            }
            stage.first_launch_ms = Some(stage.first_launch_ms.unwrap_or(i64::MAX).min(info.launch_ms));
            for_each_job(stage, &mut self.jobs, |job| job.counts.count_start());
        }
        stage.running_tasks.insert(info.id, info);
    }

    /// The event names no stage, so the task is searched for, in the latest stages first.
    pub(super) fn start_getting_result(&mut self, info: &TaskInfo) {
        if let Some(running) = self.stages.values_mut().rev().find_map(|stage| stage.running_tasks.get_mut(&info.id)) {
            running.getting_result_ms = info.getting_result_ms;
        }
    }

    pub(super) fn end_task(&mut self, event: TaskEnd) {
        let TaskEnd { stage_id, stage_attempt, reason, mut info, executor_metrics, metrics } = event;
        let key = (stage_id, stage_attempt);
        let outcome = reason.outcome();
        let is_resubmitted = outcome == TaskOutcome::Resubmitted;
        let has_started = self.stages.get(&key).is_some_and(|stage| stage.running_tasks.contains_key(&info.id));
        if !has_started && !is_resubmitted {
            // The start was dropped or logged under another attempt. The end holds all that the start did.
            self.undo_start_in_any_attempt(stage_id, info.id);
            self.start_task(TaskStart { stage_id, stage_attempt, info: info.clone() });
        }
        // The metrics of a resubmitted task were added at its first end.
        let metrics = metrics.filter(|_| !is_resubmitted).unwrap_or_default();
        let duration_ms = info.finish_ms.saturating_sub(info.launch_ms);

        if let Some(executor) = self.executors.get_mut(&info.executor) {
            executor.lost_tasks += u32::from(is_resubmitted || matches!(outcome, TaskOutcome::ExecutorLost(_)));
            if executor.removed_ms.is_none() {
                executor.counts.count_end(&outcome);
                executor.task_time_ms = executor.task_time_ms.saturating_add(duration_ms);
                executor.metrics += &metrics;
                ExecutorMetrics::update_peaks(&mut executor.peak_metrics, &executor_metrics);
            }
        }

        let Some(stage) = self.stages.get_mut(&key) else { return };
        if stage.running_tasks.remove(&info.id).is_some() {
            stage.ended_tasks.push(&Task::ended(&info, &outcome, &metrics));
        }
        let execution = stage.execution.and_then(|id| self.executions.get(&id));
        if !info.accumulators.sql.is_empty() && execution.is_some_and(|execution| execution.end_ms.is_none()) {
            stage.sql_updates.push(&SqlUpdates {
                task_id: info.id,
                task_index: info.index,
                has_succeeded: !info.failed && !info.killed,
                values: std::mem::take(&mut info.accumulators.sql),
            });
        }
        if !stage.is_live() {
            return;
        }

        stage.counts.count_end(&outcome);
        if info.speculative {
            stage.speculative_counts.count_end(&outcome);
        }
        stage.metrics += &metrics;
        ExecutorMetrics::update_peaks(&mut stage.peak_executor_metrics, &executor_metrics);

        let summary = stage.executor_summaries.entry(info.executor).or_default();
        summary.counts.count_end(&outcome);
        summary.task_time_ms = summary.task_time_ms.saturating_add(duration_ms);
        summary.metrics += &metrics;
        ExecutorMetrics::update_peaks(&mut summary.peak_metrics, &executor_metrics);

        for_each_job(stage, &mut self.jobs, |job| job.counts.count_end(&outcome));
        if outcome == TaskOutcome::Succeeded {
            stage.succeeded_indices.insert(info.index);
            for_each_job(stage, &mut self.jobs, |job| {
                job.succeeded_indices.entry(stage_id).or_default().insert(info.index);
            });
        }
    }

    /// Takes back a task's start, if some attempt of the stage has counted it. Older versions of Spark log the start
    /// under the stage's latest attempt, and only the end under the task's own.
    fn undo_start_in_any_attempt(&mut self, stage_id: i32, task_id: u64) {
        let mut attempts = self.stages.range_mut((stage_id, 0)..(stage_id, i32::MAX));
        let removed = attempts.find_map(|(_, stage)| Some((stage.running_tasks.remove(&task_id)?, stage)));
        let Some((info, stage)) = removed else { return };
        if stage.is_live() {
            stage.counts.undo_start();
            if info.speculative {
                stage.speculative_counts.undo_start();
            }
            for_each_job(stage, &mut self.jobs, |job| job.counts.undo_start());
        }
        if let Some(executor) = self.live_executor(&info.executor) {
            executor.counts.undo_start();
        }
    }
}

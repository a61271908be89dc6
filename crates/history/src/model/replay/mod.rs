//! What each event does to an application.

use std::collections::BTreeMap;

use super::SqlUpdates;
use crate::events::{Ending, Event, JobEnd, JobStart, SqlPlan, StageEvent, StageInfo, TaskEnd, TaskStart};
use crate::figures::Peaks;
use crate::{Application, Executor, Job, JobStatus, SqlExecution, Stage, StageStatus, Task};

impl Application {
    pub(crate) fn apply(&mut self, event: Event) {
        self.summary.apply(&event);
        match event {
            Event::LogStart(_) | Event::ApplicationEnd(_) => {}
            Event::ApplicationStart(start) => {
                if let Some((driver, logs)) = self.live_executor(Executor::DRIVER).zip(start.driver_logs) {
                    (driver.info.logs, driver.info.attributes) = (logs, start.driver_attributes);
                }
            }
            Event::Environment(environment) => self.environment = *environment,
            Event::Profile(profile) => _ = self.profiles.insert(profile.id, profile),
            Event::ExecutorAdded(added) => self.add_executor(*added),
            Event::ExecutorRemoved(removed) => {
                if let Some(executor) = self.live_executor(&removed.id) {
                    (executor.removed_ms, executor.removal_reason) = (Some(removed.time_ms), removed.reason);
                }
            }
            Event::BlockManagerAdded(added) => self.add_block_manager(*added),
            Event::BlockUpdated(updated) => self.update_block(*updated),
            Event::Unpersisted(rdd) => self.unpersist(rdd),
            Event::Excluded(exclusion, is_excluded) => self.exclude(&exclusion, is_excluded),
            Event::Peaks(update) => self.raise_peaks(&update),
            Event::JobStart(start) => self.start_job(*start),
            Event::JobEnd(end) => self.end_job(end),
            Event::StageSubmitted(submitted) => self.submit_stage(*submitted),
            Event::StageCompleted(completed) => self.complete_stage(completed.info),
            Event::TaskStart(start) => self.start_task(*start),
            Event::TaskFetch(fetch) => {
                let running = self.stages.values_mut().rev().find_map(|stage| stage.running.get_mut(&fetch.info.id));
                running.into_iter().for_each(|info| info.fetch_ms = fetch.info.fetch_ms);
            }
            Event::TaskEnd(end) => self.end_task(*end),
            Event::SqlPlan(plan) => self.plan_execution(*plan),
            Event::SqlEnd(end) => {
                if let Some(execution) = self.executions.get_mut(&end.execution_id) {
                    (execution.end_ms, execution.error) = (Some(end.time), end.error_message);
                }
            }
            Event::DriverUpdates(updates) => {
                let execution = self.executions.get_mut(&updates.execution_id).filter(|known| known.end_ms.is_none());
                execution.into_iter().for_each(|execution| execution.driver_updates.extend(&updates.accum_updates));
            }
        }
    }

    fn start_job(&mut self, JobStart { id, time_ms, stages, properties }: JobStart) {
        let (properties, unfinished) =
            (properties.unwrap_or_default(), stages.iter().filter(|info| info.end_ms.is_none()));
        let tags = properties.tags.iter().flat_map(|tags| tags.split(',')).filter(|tag| !tag.is_empty());
        let mut job = Job {
            id,
            name: stages.iter().max_by_key(|info| info.id).map(|info| info.name.clone()).unwrap_or_default(),
            tags: tags.map(str::to_owned).collect(),
            description: properties.description,
            group: properties.group,
            execution: properties.execution.and_then(|id| id.parse().ok()),
            start_ms: time_ms.filter(|time| *time > 0),
            stages: stages.iter().map(|info| info.id).collect(),
            planned_tasks: unfinished.fold(0, |sum: u32, info| sum.saturating_add(info.tasks)),
            ..Job::default()
        };
        for info in stages {
            let stage = self.stages.entry((info.id, info.attempt)).or_default();
            if stage.status == StageStatus::Skipped {
                *stage = Stage::default();
            }
            if stage.is_live() {
                job.active_stages += u32::from(stage.status == StageStatus::Active);
                job.counts.active += stage.counts.active;
                (stage.info, stage.execution) = (info, stage.execution.or(job.execution));
                stage.jobs.push(id);
            } else {
                // The History Server would put an empty, skipped stage in the place of the one that ran.
                job.reused_stages.push((info.id, info.tasks));
            }
        }
        job.execution.and_then(|id| self.executions.get_mut(&id)).into_iter().for_each(|known| known.jobs.push(id));
        self.running_jobs.insert(id);
        self.jobs.insert(id, job);
    }

    fn end_job(&mut self, JobEnd { id, time_ms, outcome }: JobEnd) {
        let Some(job) = self.jobs.get_mut(&id).filter(|_| self.running_jobs.remove(&id)) else { return };
        let mut skipped = std::mem::take(&mut job.reused_stages);
        for id in &job.stages {
            for (_, stage) in self.stages.range_mut((*id, i32::MIN)..=(*id, i32::MAX)) {
                if stage.status == StageStatus::Pending {
                    stage.status = StageStatus::Skipped;
                    skipped.push((*id, stage.info.tasks));
                }
            }
        }
        skipped.into_iter().for_each(|(stage, tasks)| job.skip(stage, tasks));
        job.status = if outcome.result == "JobSucceeded" { JobStatus::Succeeded } else { JobStatus::Failed };
        job.failure = outcome.exception.and_then(|exception| exception.message);
        job.end_ms = time_ms.filter(|time| *time > 0);
    }

    fn submit_stage(&mut self, StageEvent { info, properties }: StageEvent) {
        let (key, properties) = ((info.id, info.attempt), properties.unwrap_or_default());
        let stage = activate(&mut self.stages, key, &mut self.jobs, self.running_jobs.iter());
        (stage.info, stage.description, stage.pool) = (info, properties.description, properties.pool);
    }

    fn complete_stage(&mut self, info: StageInfo) {
        let (id, stage) = (info.id, self.stages.entry((info.id, info.attempt)).or_default());
        if !stage.is_live() {
            return;
        }
        let was_active = stage.status == StageStatus::Active;
        stage.status = match (&info.failure, info.start_ms) {
            (Some(_), _) => StageStatus::Failed,
            (None, Some(_)) => StageStatus::Complete,
            (None, None) => StageStatus::Skipped,
        };
        for_each_job(&mut self.jobs, stage, |job| {
            match stage.status {
                StageStatus::Complete => _ = job.complete_stages.insert(id),
                StageStatus::Skipped => job.skip(id, info.tasks),
                _ => job.failed_stages += 1,
            }
            job.active_stages = job.active_stages.saturating_sub(was_active.into());
        });
        stage.info = info;
        for (executor, _) in stage.shares.iter().filter(|(_, share)| share.is_excluded) {
            let executor = self.executors.get_mut(executor).filter(|executor| executor.removed_ms.is_none());
            executor.into_iter().for_each(|executor| _ = executor.excluded_in.remove(&id));
        }
    }

    fn start_task(&mut self, TaskStart { stage, attempt, info }: TaskStart) {
        // Older Sparks log this for a task that starts after its stage was cancelled.
        if attempt < 0 {
            return;
        }
        self.live_executor(&info.executor).into_iter().for_each(|executor| executor.counts.start());
        let stage = match self.stages.get_mut(&(stage, attempt)) {
            Some(known) if known.status != StageStatus::Pending => known,
            _ => activate(&mut self.stages, (stage, attempt), &mut self.jobs, self.running_jobs.iter()),
        };
        if stage.is_live() {
            stage.counts.start();
            if info.speculative {
                stage.speculative.start();
            }
            stage.first_launch_ms =
                Some(stage.first_launch_ms.map_or(info.launch_ms, |first| first.min(info.launch_ms)));
            for_each_job(&mut self.jobs, stage, |job| job.counts.start());
        }
        stage.running.insert(info.id, info);
    }

    /// Older Sparks log a task's start under the stage's latest attempt, and only its end under its own.
    fn undo_start(&mut self, stage_id: i32, task_id: u64) {
        let mut attempts = self.stages.range_mut((stage_id, 0)..(stage_id, i32::MAX));
        let Some((info, stage)) = attempts.find_map(|(_, stage)| Some((stage.running.remove(&task_id)?, stage))) else {
            return;
        };
        if stage.is_live() {
            stage.counts.undo_start();
            if info.speculative {
                stage.speculative.undo_start();
            }
            for_each_job(&mut self.jobs, stage, |job| job.counts.undo_start());
        }
        self.live_executor(&info.executor).into_iter().for_each(|executor| executor.counts.undo_start());
    }

    fn end_task(&mut self, TaskEnd { stage, attempt, reason, mut info, peaks, figures }: TaskEnd) {
        let (key, ending) = ((stage, attempt), reason.ending());
        let is_again = ending == Ending::Resubmitted;
        // Spark drops events when its queue is full, and the end tells all that the start did.
        if !is_again && self.stages.get(&key).is_none_or(|stage| !stage.running.contains_key(&info.id)) {
            self.undo_start(stage, info.id);
            self.start_task(TaskStart { stage, attempt, info: info.clone() });
        }
        let (figures, duration_ms) =
            (figures.filter(|_| !is_again).unwrap_or_default(), info.finish_ms.saturating_sub(info.launch_ms));
        if let Some(executor) = self.executors.get_mut(&info.executor) {
            executor.lost_tasks += u32::from(is_again || matches!(ending, Ending::Lost(_)));
            if executor.removed_ms.is_none() {
                executor.counts.end(&ending);
                executor.task_time_ms = executor.task_time_ms.saturating_add(duration_ms);
                executor.figures += &figures;
                Peaks::raise(&mut executor.peaks, &peaks);
            }
        }
        let Some(stage) = self.stages.get_mut(&key) else { return };
        if stage.running.remove(&info.id).is_some() {
            stage.ended.push(&Task::ended(&info, &ending, &figures));
        }
        let execution = stage.execution.and_then(|id| self.executions.get(&id));
        if !info.accumulators.sql.is_empty() && execution.is_some_and(|execution| execution.end_ms.is_none()) {
            let (has_succeeded, values) = (!info.failed && !info.killed, std::mem::take(&mut info.accumulators.sql));
            stage.sql_updates.push(&SqlUpdates { task: info.id, index: info.index, has_succeeded, values });
        }
        if !stage.is_live() {
            return;
        }
        stage.counts.end(&ending);
        if info.speculative {
            stage.speculative.end(&ending);
        }
        stage.figures += &figures;
        Peaks::raise(&mut stage.peaks, &peaks);
        let share = stage.shares.entry(info.executor).or_default();
        share.counts.end(&ending);
        share.task_time_ms = share.task_time_ms.saturating_add(duration_ms);
        share.figures += &figures;
        Peaks::raise(&mut share.peaks, &peaks);
        for_each_job(&mut self.jobs, stage, |job| job.counts.end(&ending));
        if ending == Ending::Succeeded {
            stage.succeeded.add(info.index);
            for_each_job(&mut self.jobs, stage, |job| job.succeeded.entry(key.0).or_default().add(info.index));
        }
    }

    fn plan_execution(&mut self, plan: SqlPlan) {
        let id = plan.execution_id;
        if let Some(start_ms) = plan.time {
            let execution = SqlExecution {
                id,
                root: plan.root_execution_id.unwrap_or(id),
                query_id: plan.query_id,
                description: plan.description.unwrap_or_default(),
                settings: plan.modified_configs,
                start_ms,
                ..SqlExecution::default()
            };
            self.executions.insert(id, execution);
        }
        if let Some(execution) = self.executions.get_mut(&id) {
            (execution.plan_text, execution.plan_json) = (plan.physical_plan_description, plan.spark_plan_info);
        }
    }
}

/// Marks a stage as running, for all running jobs that need it.
fn activate<'a, 'b>(
    stages: &'a mut BTreeMap<(i32, i32), Stage>,
    (id, attempt): (i32, i32),
    jobs: &mut BTreeMap<u32, Job>,
    running_jobs: impl Iterator<Item = &'b u32>,
) -> &'a mut Stage {
    let stage = stages.entry((id, attempt)).or_default();
    if stage.status != StageStatus::Active {
        (stage.info.id, stage.info.attempt, stage.status) = (id, attempt, StageStatus::Active);
        stage.jobs =
            running_jobs.copied().filter(|job| jobs.get(job).is_some_and(|job| job.stages.contains(&id))).collect();
        stage.execution = stage.jobs.iter().find_map(|job| jobs.get(job)?.execution);
        for_each_job(jobs, stage, |job| {
            job.complete_stages.remove(&id);
            job.active_stages += 1;
        });
    }
    stage
}

fn for_each_job(jobs: &mut BTreeMap<u32, Job>, stage: &Stage, mut change: impl FnMut(&mut Job)) {
    for id in &stage.jobs {
        jobs.get_mut(id).into_iter().for_each(&mut change);
    }
}

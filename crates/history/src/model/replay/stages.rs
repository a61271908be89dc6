//! Applies the submission and the completion of a stage.

use std::collections::{BTreeMap, BTreeSet};

use crate::events::{StageEvent, StageInfo};
use crate::model::application::Application;
use crate::model::job::Job;
use crate::model::stage::{Stage, StageStatus};

impl Application {
    pub(super) fn submit_stage(&mut self, StageEvent { info, properties }: StageEvent) {
        let key = (info.id, info.attempt);
        let properties = properties.unwrap_or_default();
        let stage = self.stages.entry(key).or_default();
        activate(stage, key, &mut self.jobs, &self.running_jobs);
        stage.info = info;
        stage.description = properties.description;
        stage.scheduling_pool = properties.pool;
    }

    pub(super) fn complete_stage(&mut self, info: StageInfo) {
        let id = info.id;
        let stage = self.stages.entry((id, info.attempt)).or_default();
        if !stage.is_live() {
            return;
        }
        let was_active = stage.status == StageStatus::Active;
        stage.status = match (&info.failure, info.start_ms) {
            (Some(_), _) => StageStatus::Failed,
            (None, Some(_)) => StageStatus::Complete,
            (None, None) => StageStatus::Skipped,
        };
        for_each_job(stage, &mut self.jobs, |job| {
            match stage.status {
                StageStatus::Complete => _ = job.complete_stages.insert(id),
                StageStatus::Skipped => job.skip_stage(id, info.task_count),
                _ => job.failed_stages += 1,
            }
            if was_active {
                job.active_stages = job.active_stages.saturating_sub(1);
            }
        });
        stage.info = info;
        for (executor_id, _) in stage.executor_summaries.iter().filter(|(_, summary)| summary.is_excluded) {
            if let Some(executor) = self.executors.get_mut(executor_id)
                && executor.removed_ms.is_none()
            {
                executor.excluded_in_stages.remove(&id);
            }
        }
    }
}

/// Marks the stage that is stored under `key` as active, and ties it to all running jobs that need it.
pub(super) fn activate(stage: &mut Stage, key: (i32, i32), jobs: &mut BTreeMap<u32, Job>, running: &BTreeSet<u32>) {
    if stage.status == StageStatus::Active {
        return;
    }
    let (id, attempt) = key;
    stage.info.id = id;
    stage.info.attempt = attempt;
    stage.status = StageStatus::Active;
    let needs_stage = |job_id: &u32| jobs.get(job_id).is_some_and(|job| job.stages.contains(&id));
    stage.jobs = running.iter().copied().filter(needs_stage).collect();
    stage.execution = stage.jobs.iter().find_map(|job_id| jobs.get(job_id)?.execution);
    for_each_job(stage, jobs, |job| {
        // This may be a retry of a stage that had completed.
        job.complete_stages.remove(&id);
        job.active_stages += 1;
    });
}

/// Applies `change` to each job that needs `stage`.
pub(super) fn for_each_job(stage: &Stage, jobs: &mut BTreeMap<u32, Job>, mut change: impl FnMut(&mut Job)) {
    for id in &stage.jobs {
        if let Some(job) = jobs.get_mut(id) {
            change(job);
        }
    }
}

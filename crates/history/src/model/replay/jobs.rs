//! Applies the start and the end of a job.

use crate::events::{JobEnd, JobStart};
use crate::model::application::Application;
use crate::model::job::{Job, JobStatus};
use crate::model::stage::{Stage, StageStatus};

impl Application {
    pub(super) fn start_job(&mut self, JobStart { id, time_ms, stages, properties }: JobStart) {
        let properties = properties.unwrap_or_default();
        let tags = properties.tags.iter().flat_map(|tags| tags.split(',')).filter(|tag| !tag.is_empty());
        let last_stage = stages.iter().max_by_key(|info| info.id);
        let unfinished_stages = stages.iter().filter(|info| info.end_ms.is_none());
        let mut job = Job {
            id,
            name: last_stage.map(|info| info.name.clone()).unwrap_or_default(),
            tags: tags.map(str::to_owned).collect(),
            description: properties.description,
            group: properties.group,
            execution: properties.execution_id.and_then(|id| id.parse().ok()),
            start_ms: time_ms.filter(|time| *time > 0),
            stages: stages.iter().map(|info| info.id).collect(),
            planned_tasks: unfinished_stages.map(|info| info.task_count).fold(0, u32::saturating_add),
            ..Job::default()
        };
        for info in stages {
            let stage = self.stages.entry((info.id, info.attempt)).or_default();
            // A stage that an earlier job skipped may yet run for this one.
            if stage.status == StageStatus::Skipped {
                *stage = Stage::default();
            }
            if stage.is_live() {
                job.active_stages += u32::from(stage.status == StageStatus::Active);
                job.counts.active += stage.counts.active;
                stage.info = info;
                stage.execution = stage.execution.or(job.execution);
                stage.jobs.push(id);
            } else {
                // The stage has already run. The History Server would replace it with an empty, skipped one, and so
                // lose its tasks. Here it stays as it is, and counts as skipped only for this job.
                job.reused_stages.push((info.id, info.task_count));
            }
        }
        if let Some(execution) = job.execution.and_then(|id| self.executions.get_mut(&id)) {
            execution.jobs.push(id);
        }
        self.running_jobs.insert(id);
        self.jobs.insert(id, job);
    }

    pub(super) fn end_job(&mut self, JobEnd { id, time_ms, result }: JobEnd) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        if !self.running_jobs.remove(&id) {
            return;
        }
        // The job did not need the stages that are still pending.
        let mut skipped = std::mem::take(&mut job.reused_stages);
        for &stage_id in &job.stages {
            for (_, stage) in self.stages.range_mut((stage_id, i32::MIN)..=(stage_id, i32::MAX)) {
                if stage.status == StageStatus::Pending {
                    stage.status = StageStatus::Skipped;
                    skipped.push((stage_id, stage.info.task_count));
                }
            }
        }
        for (stage_id, task_count) in skipped {
            job.skip_stage(stage_id, task_count);
        }
        job.status = if result.kind == "JobSucceeded" { JobStatus::Succeeded } else { JobStatus::Failed };
        job.failure = result.exception.and_then(|exception| exception.message);
        job.end_ms = time_ms.filter(|time| *time > 0);
    }
}

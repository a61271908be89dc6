//! Applies the events about SQL executions.

use crate::events::{DriverUpdates, SqlEnd, SqlPlan};
use crate::model::application::Application;
use crate::model::sql_execution::SqlExecution;

impl Application {
    /// Starts an execution, or replaces the plan of one that has started.
    pub(super) fn set_plan(&mut self, plan: SqlPlan) {
        let id = plan.execution_id;
        if let Some(start_ms) = plan.time {
            let execution = SqlExecution {
                id,
                root_id: plan.root_execution_id.unwrap_or(id),
                query_id: plan.query_id,
                description: plan.description.unwrap_or_default(),
                modified_configs: plan.modified_configs,
                start_ms,
                ..SqlExecution::default()
            };
            self.executions.insert(id, execution);
        }
        if let Some(execution) = self.executions.get_mut(&id) {
            execution.plan_text = plan.physical_plan_description;
            execution.plan_json = plan.spark_plan_info;
        }
    }

    pub(super) fn end_execution(&mut self, end: SqlEnd) {
        if let Some(execution) = self.executions.get_mut(&end.execution_id) {
            execution.end_ms = Some(end.time);
            execution.error = end.error_message;
        }
    }

    /// Like Spark, this ignores updates that arrive after the execution's end.
    pub(super) fn add_driver_updates(&mut self, updates: &DriverUpdates) {
        if let Some(execution) = self.executions.get_mut(&updates.execution_id)
            && execution.end_ms.is_none()
        {
            execution.driver_updates.extend(&updates.accum_updates);
        }
    }
}

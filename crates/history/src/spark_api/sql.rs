//! SQL executions.

use serde_json::{Value, json};

use super::{Query, Reply, date, list, object, one, unknown};
use crate::{Application, Error, JobStatus, PlanGraph, PlanNode, SqlExecution};

struct View<'a> {
    application: &'a Application,
    execution: &'a SqlExecution,
    has_graph: bool,
    has_plan: bool,
}

pub(super) fn answer<'a>(application: &'a Application, path: &[&str], query: &Query) -> Result<Reply<'a>, Error> {
    let (has_graph, has_plan) = (query.parsed("details", true)?, query.parsed("planDescription", true)?);
    let view = move |execution| View { application, execution, has_graph, has_plan };
    match *path {
        [] => {
            let len = usize::try_from(query.parsed("length", -1_i64)?).ok().filter(|len| *len > 0);
            let page = application.executions.values().skip(query.parsed("offset", 0)?).take(len.unwrap_or(usize::MAX));
            Ok(list(page.map(move |execution| view(execution).json())))
        }
        [id] if let Some(execution) = id.parse().ok().and_then(|id| application.executions.get(&id)) => {
            Ok(one(view(execution).json()))
        }
        _ => Err(unknown("query execution id", &path.join("/"))),
    }
}

impl View<'_> {
    fn json(&self) -> Value {
        let Self { application, execution, .. } = *self;
        let graph = if self.has_graph { PlanGraph::of(application, execution) } else { PlanGraph::default() };
        let jobs = |status| execution.jobs_with(application, status).collect::<Vec<_>>();
        object(json!({
            "id": execution.id,
            "status": execution.status(application),
            "description": execution.description,
            "planDescription": if self.has_plan { &*execution.plan_text } else { "" },
            "submissionTime": date(execution.start_ms),
            "duration": execution.end_ms.unwrap_or(application.summary.last_event_ms).saturating_sub(execution.start_ms),
            "runningJobIds": jobs(JobStatus::Running),
            "successJobIds": jobs(JobStatus::Succeeded),
            "failedJobIds": jobs(JobStatus::Failed),
            "nodes": graph.nodes.iter().enumerate().rev().map(node).collect::<Vec<_>>(),
            "edges": graph.edges.iter().map(|(from, to)| json!({ "fromId": from, "toId": to })).collect::<Vec<_>>(),
            "queryId": execution.query_id,
            "errorMessage": execution.error,
            "rootExecutionId": execution.root,
            "modifiedConfigs": execution.settings,
        }))
    }
}

fn node((id, node): (usize, &PlanNode)) -> Value {
    let metrics: Vec<_> = node.metrics.iter().map(|(name, value)| json!({ "name": name, "value": value })).collect();
    object(
        json!({ "nodeId": id, "nodeName": node.name, "wholeStageCodegenId": node.codegen, "metrics": metrics, "desc": node.description }),
    )
}

//! Runs a tool.

use std::io;

use chrono::{DateTime, SecondsFormat};
use history::ApplicationStatus;
use promql::Steps;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::fit::fit;
use super::requests::{Compare, Explain, ListRuns, Promql, SearchLogs, Sql};
use crate::applications::{ApplicationFilter, ExplainRequest, gaps};
use crate::error::Error;
use crate::logs::{ArchivedLog, LogSink, read_masked};
use crate::prometheus::QueryScope;
use crate::queries::SqlRequest;
use crate::service::Service;

const DEFAULT_RUNS: usize = 20;
/// No more than these would fit into an answer.
const MAX_RUNS: usize = 100;
const MAX_LINES: usize = 100;
const MAX_ROWS: usize = 1000;
const MAX_STEPS: i64 = 60;

/// Keeps the first lines that have a text, and counts all.
#[derive(Default)]
struct Matches {
    wanted: String,
    log: String,
    line: usize,
    count: usize,
    first: Vec<Value>,
    problems: Vec<String>,
}

impl Service {
    /// Runs the tool of this name, and returns its answer as masked JSON.
    pub async fn use_tool(&self, name: &str, arguments: Value) -> Result<String, Error> {
        let explain = async |id: String, cluster, against| {
            let request = ExplainRequest { cluster, against, against_cluster: None };
            self.explain(id.trim(), &request).await.map(|explanation| json!(explanation))
        };
        let answer = match name {
            "list_runs" => self.list_runs(parse(arguments)?).await?,
            "explain" => {
                let Explain { application, cluster } = parse(arguments)?;
                explain(application, cluster, None).await?
            }
            "compare" => {
                let Compare { application, against, cluster } = parse(arguments)?;
                explain(application, cluster, Some(against)).await?
            }
            "search_logs" => self.search_logs(parse(arguments)?).await?,
            "sql" => self.sql_tool(parse(arguments)?).await?,
            "promql" => self.promql_tool(parse(arguments)?).await?,
            _ => return Err(Error::NotFound("there is no such tool".into())),
        };
        Ok(fit(answer))
    }

    async fn list_runs(&self, ListRuns { search, status, cluster, limit }: ListRuns) -> Result<Value, Error> {
        let statuses = ApplicationStatus::ALL.map(ApplicationStatus::name);
        if status.as_ref().is_some_and(|status| !statuses.iter().any(|known| known.eq_ignore_ascii_case(status))) {
            return Err(Error::BadRequest(format!("the statuses are {}", statuses.join(", "))));
        }
        let (listing, now_ms) = (self.applications(None).await, self.clock().now_ms());
        if let Some(failure) = listing.failure.clone().filter(|_| listing.is_empty()) {
            return Err(failure.into());
        }
        let (text, cluster, status) = (search.as_deref().unwrap_or_default(), cluster.as_deref(), status.as_deref());
        let rows = ApplicationFilter { text, cluster, kind: None, status, started_ms: i64::MIN..i64::MAX }
            .apply(&listing, now_ms);
        let runs = rows.iter().take(limit.unwrap_or(DEFAULT_RUNS).min(MAX_RUNS)).map(|row| {
            let info = listing.get(*row);
            let start = DateTime::from_timestamp_millis(info.start_ms()).unwrap_or_default();
            json!({
                "application": info.id, "cluster": info.cluster, "name": info.name(), "workload": info.workload(),
                "user": info.user(), "status": info.status(now_ms).name(),
                "start": start.to_rfc3339_opts(SecondsFormat::Secs, true),
                "duration_s": (info.until_ms(now_ms) - info.start_ms()) / 1000,
            })
        });
        Ok(json!({ "total": rows.len(), "runs": runs.collect::<Vec<_>>(), "notes": Vec::from_iter(gaps(&listing)) }))
    }

    async fn search_logs(&self, SearchLogs { application, text, cluster }: SearchLogs) -> Result<Value, Error> {
        let info = self.find_application(cluster.as_deref(), application.trim(), None).await?;
        let found = self.container_logs(&info).await?;
        if found.logs.is_empty() {
            let cause = found.problems.first().map_or("the archive has none", String::as_str);
            return Err(Error::NotFound(format!("no container log of {} can be searched: {cause}", info.id)));
        }
        let mut matches = Matches { wanted: text.to_lowercase(), problems: found.problems, ..Matches::default() };
        let _permit = self.sort_permit().await;
        read_masked(&found.logs, &mut matches).await.ok();
        Ok(json!({ "total": matches.count, "lines": matches.first, "notes": matches.problems }))
    }

    async fn sql_tool(&self, Sql { query, cluster }: Sql) -> Result<Value, Error> {
        let answer =
            self.sql(&SqlRequest { query, all_clusters: cluster.is_none(), cluster, ..SqlRequest::default() }).await?;
        let rows = &answer.rows[..answer.rows.len().min(MAX_ROWS)];
        Ok(json!({ "columns": answer.columns, "total": answer.rows.len(), "rows": rows, "notes": answer.notices }))
    }

    async fn promql_tool(&self, Promql { query, start, end, cluster }: Promql) -> Result<Value, Error> {
        let time_ms = |text: String| {
            let time = DateTime::parse_from_rfc3339(text.trim()).map(|time| time.timestamp_millis());
            time.map_err(|_| Error::BadRequest("write a time like 2026-01-31T23:00:00Z".into()))
        };
        let end_ms = end.map_or(Ok(self.clock().now_ms()), time_ms)?;
        let steps = match start.map(time_ms).transpose()? {
            Some(start_ms) if start_ms > end_ms => return Err(Error::BadRequest("start is after end".into())),
            Some(start_ms) => Steps::range(start_ms, end_ms, ((end_ms - start_ms) / MAX_STEPS).max(1000)),
            None => Steps::instant(end_ms),
        };
        let scope = QueryScope { cluster, limit: Some(MAX_ROWS), ..QueryScope::default() };
        let body = self.promql(&scope, &query, steps).await.map_err(|error| Error::BadRequest(error.to_string()))?;
        serde_json::from_slice(&body).map_err(|cause| Error::Internal(cause.to_string()))
    }
}

fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T, Error> {
    serde_json::from_value(arguments).map_err(|cause| Error::BadRequest(format!("the arguments are wrong: {cause}")))
}

impl LogSink for Matches {
    fn begin(&mut self, ArchivedLog { log, .. }: &ArchivedLog) -> io::Result<()> {
        (self.log, self.line) = (format!("{}/{}", log.container, log.name), 1);
        Ok(())
    }

    fn text(&mut self, text: &str) -> io::Result<()> {
        for line in text.split_inclusive('\n') {
            if line.to_lowercase().contains(&self.wanted) {
                self.count += 1;
                if self.first.len() < MAX_LINES {
                    self.first.push(json!({ "log": self.log, "line": self.line, "text": line.trim_end() }));
                }
            }
            self.line += usize::from(line.ends_with('\n'));
        }
        Ok(())
    }

    fn end(&mut self, _: &ArchivedLog, failure: Option<&container_logs::Error>) -> io::Result<()> {
        self.problems.extend(failure.map(ToString::to_string));
        Ok(())
    }
}

//! Prometheus's query API, which Grafana and Ambari call. Each route takes its parameters in the address or as a form.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use chrono::DateTime;
use serde_json::{Value, json};
use series::LAST_TIME_MS;
use service::Error;
use service::prometheus::{LabelRequest, Listed, QueryError, QueryScope, Steps, parse_duration};

use crate::error::{json_reply, status_of};
use crate::state::{AppState, Routes};

const BASE_PATH: &str = "/prometheus/api/v1";
/// Grafana offers features by this number, so it is that of the Prometheus whose PromQL howdah follows.
const PROMETHEUS_VERSION: &str = "3.0.0";

type Reply = Result<Response, Failure>;
type App = State<Arc<AppState>>;

struct Failure(QueryError);

/// The parameters of the form, and then those of the address.
struct Parameters(Vec<(String, String)>);

pub(crate) fn routes() -> Routes {
    let build_info = async || {
        success(&json!({ "version": PROMETHEUS_VERSION, "branch": "howdah", "revision": env!("CARGO_PKG_VERSION") }))
    };
    let no_exemplars = async || success(&json!([]));
    let unknown = async || Failure(Error::NotFound("howdah's Prometheus API has no such path".into()).into());
    let routes = [
        ("query", get(query).post(query)),
        ("query_range", get(query_range).post(query_range)),
        ("series", get(series).post(series)),
        ("labels", get(labels).post(labels)),
        ("label/{name}/values", get(label_values).post(label_values)),
        ("metadata", get(metadata)),
        ("rules", get(rules)),
        ("alerts", get(async |State(state): App| success(&state.service.rules.describe_alerts()))),
        ("status/buildinfo", get(build_info)),
        ("query_exemplars", get(no_exemplars).post(no_exemplars)),
        ("{*unknown}", any(unknown)),
    ];
    routes.into_iter().map(|(path, handlers)| (format!("{BASE_PATH}/{path}"), handlers)).collect()
}

async fn query(State(state): App, parameters: Parameters) -> Reply {
    let steps = Steps::instant(parameters.time_ms("time")?.unwrap_or_else(|| state.service.clock().now_ms()));
    Ok(json_reply(state.service.promql(&parameters.scope()?, parameters.required("query")?, steps).await?))
}

async fn query_range(State(state): App, parameters: Parameters) -> Reply {
    let time_ms = |name| parameters.time_ms(name)?.ok_or_else(|| invalid(name, "it is missing"));
    let (start_ms, end_ms) = (time_ms("start")?, time_ms("end")?);
    if end_ms < start_ms {
        return Err(invalid("end", "end timestamp must not be before start time"));
    }
    let step_ms = parse_duration(parameters.required("step")?).filter(|step_ms| *step_ms > 0);
    let steps = Steps::range(
        start_ms,
        end_ms,
        step_ms.ok_or_else(|| invalid("step", "write a positive duration, such as 15s"))?,
    );
    Ok(json_reply(state.service.promql(&parameters.scope()?, parameters.required("query")?, steps).await?))
}

async fn series(State(state): App, parameters: Parameters) -> Reply {
    parameters.required("match[]")?;
    list(&state, &parameters, Listed::Series).await
}

async fn labels(State(state): App, parameters: Parameters) -> Reply {
    list(&state, &parameters, Listed::Names).await
}

async fn label_values(State(state): App, Path(name): Path<String>, parameters: Parameters) -> Reply {
    list(&state, &parameters, Listed::ValuesOf(unescape_name(&name).unwrap_or(name))).await
}

async fn list(state: &AppState, parameters: &Parameters, listed: Listed) -> Reply {
    let time_ms = parameters.time_ms("start")?.unwrap_or(0)..parameters.time_ms("end")?.unwrap_or(LAST_TIME_MS) + 1;
    let request = LabelRequest { listed, selectors: parameters.all("match[]").map(str::to_owned).collect(), time_ms };
    Ok(json_reply(state.service.list_labels(&parameters.scope()?, request).await?))
}

async fn metadata(State(state): App, parameters: Parameters) -> Reply {
    Ok(success(&state.service.metric_metadata(&parameters.scope()?, parameters.get("metric")).await?))
}

async fn rules(State(state): App, parameters: Parameters) -> Response {
    success(&state.service.rules.describe_groups(parameters.get("type")))
}

fn success(data: &Value) -> Response {
    json_reply(format!(r#"{{"status":"success","data":{data}}}"#))
}

fn invalid(name: &str, cause: &str) -> Failure {
    Failure(QueryError::BadData(format!("invalid parameter \"{name}\": {cause}")))
}

/// In a name that starts with `U__`, two underscores stand for one, and hex digits between two stand for any character.
fn unescape_name(name: &str) -> Option<String> {
    let parts = name.strip_prefix("U__")?.split('_').enumerate().map(|(index, part)| match part {
        _ if index % 2 == 0 => Some(part.to_owned()),
        "" => Some("_".to_owned()),
        code => char::from_u32(u32::from_str_radix(code, 16).ok()?).map(String::from),
    });
    parts.collect()
}

impl Parameters {
    fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.as_str())
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    fn required(&self, name: &str) -> Result<&str, Failure> {
        self.get(name).ok_or_else(|| invalid(name, "it is missing"))
    }

    fn parsed<T>(&self, name: &str, remedy: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Failure> {
        self.get(name).map(|text| parse(text.trim()).ok_or_else(|| invalid(name, remedy))).transpose()
    }

    fn time_ms(&self, name: &str) -> Result<Option<i64>, Failure> {
        self.parsed(name, "write Unix seconds, or a time such as 2026-01-31T23:00:00Z", |text| {
            let of_seconds = text
                .parse::<f64>()
                .ok()
                .filter(|seconds| seconds.is_finite())
                .map(|seconds| (seconds * 1000.0).round() as i64);
            let time_ms = of_seconds.or_else(|| Some(DateTime::parse_from_rfc3339(text).ok()?.timestamp_millis()))?;
            Some(time_ms.clamp(-LAST_TIME_MS, LAST_TIME_MS))
        })
    }

    fn scope(&self) -> Result<QueryScope, Failure> {
        let extra_labels =
            self.all("extra_label").chain(self.all("extra_label[]")).map(|pair| match pair.split_once('=') {
                Some((label, value)) if !label.is_empty() => Ok((label.to_owned(), value.to_owned())),
                _ => Err(invalid("extra_label", "write NAME=VALUE")),
            });
        // Ignoring a filter would show series that the caller means to hide.
        if self.get("extra_filters[]").or(self.get("extra_filters")).is_some() {
            return Err(invalid("extra_filters", "howdah takes only extra_label"));
        }
        let timeout_ms = self.parsed("timeout", "write a duration, such as 30s", parse_duration)?.filter(|ms| *ms > 0);
        let limit: Option<i64> = self.parsed("limit", "write a number", |text| text.parse().ok())?;
        Ok(QueryScope {
            cluster: self.get("cluster").map(str::to_owned),
            extra_labels: extra_labels.collect::<Result<_, _>>()?,
            timeout: timeout_ms.map(|ms| Duration::from_millis(ms.unsigned_abs())),
            limit: limit.and_then(|limit| limit.try_into().ok()).filter(|limit| *limit > 0),
        })
    }
}

impl<S: Send + Sync> FromRequest<S> for Parameters {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Result<Self, Failure> {
        let address = request.uri().query().unwrap_or_default().to_owned();
        let form = Bytes::from_request(request, state).await.map_err(|cause| QueryError::BadData(cause.body_text()))?;
        Ok(Self(
            form_urlencoded::parse(&form)
                .chain(form_urlencoded::parse(address.as_bytes()))
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        ))
    }
}

impl From<QueryError> for Failure {
    fn from(error: QueryError) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let (status, kind) = match &self.0 {
            QueryError::BadData(_) | QueryError::Other(Error::BadRequest(_)) => (StatusCode::BAD_REQUEST, "bad_data"),
            QueryError::Execution(_) => (StatusCode::UNPROCESSABLE_ENTITY, "execution"),
            QueryError::Timeout(_) => (StatusCode::SERVICE_UNAVAILABLE, "timeout"),
            QueryError::Other(cause @ Error::NotFound(_)) => (status_of(cause), "not_found"),
            QueryError::Other(cause @ Error::Unavailable(_)) => (status_of(cause), "unavailable"),
            QueryError::Other(cause) => (status_of(cause), "internal"),
        };
        (status, json_reply(json!({ "status": "error", "errorType": kind, "error": self.0.to_string() }).to_string()))
            .into_response()
    }
}

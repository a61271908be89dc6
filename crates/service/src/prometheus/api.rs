//! The replies of Prometheus's query API. Each method returns a whole body.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use promql::json::{write_answer, write_labels, write_list};
use promql::{Answer, Limits, Query, Steps};
use samples::{Labels, Matcher, Selector};
use serde_json::{Map, Value, json};

use super::error::QueryError;
use super::evaluation::{Evaluation, StoreSource, visiting};
use crate::error::Error;
use crate::metrics::NO_METRICS;
use crate::metrics::answers::reserved_reply;
use crate::service::Service;

/// Prometheus refuses more too, since no chart can show them.
const MAX_STEPS: usize = 11_001;
const SUCCESS: &[u8] = br#"{"status":"success","data":"#;
const TRUNCATED: &str = "results truncated due to limit";
/// Roughly the bytes that an entry of a list takes beside its text.
const ENTRY_SIZE: usize = 120;

/// What any request may say about the series that it is about.
#[derive(Default)]
pub struct QueryScope {
    /// The default is the server's own.
    pub cluster: Option<String>,
    /// Each of these labels must have its value in every selector.
    pub extra_labels: Vec<(String, String)>,
    /// Lowers the server's time limit.
    pub timeout: Option<Duration>,
    /// The most series or values to return.
    pub limit: Option<usize>,
}

/// A request for series, or for the names or the values of their labels.
pub struct LabelRequest {
    pub listed: Listed,
    /// A series counts if it passes any of these. Without any, all do.
    pub selectors: Vec<String>,
    pub time_ms: Range<i64>,
}

#[derive(PartialEq)]
pub enum Listed {
    Series,
    Names,
    ValuesOf(String),
}

impl Service {
    /// Runs an instant query or a range query. Dropping the future stops it.
    pub async fn promql(&self, scope: &QueryScope, query: &str, steps: Steps) -> Result<Bytes, QueryError> {
        if steps.count > MAX_STEPS {
            return Err(QueryError::BadData(
                "exceeded maximum resolution of 11,000 points per timeseries; raise the step".into(),
            ));
        }
        let (query, matchers, limit) = (query.to_owned(), scope.matchers(), scope.limit.unwrap_or(usize::MAX));
        let work = move |source: &StoreSource, limits: &Limits| {
            let mut answer = Query::parse(&query, steps)?.run(source, &matchers, limits)?;
            let is_truncated = match &mut answer {
                Answer::Vector(all) => truncate(all, limit),
                Answer::Matrix(all) => truncate(all, limit),
                Answer::Scalar(_) | Answer::Text(_) => false,
            };
            let mut body = SUCCESS.to_vec();
            write_answer(&mut body, answer, steps, limits.unused_bytes() / 2)?;
            let expired = source.horizon_ms.lock().map(|horizon_ms| {
                format!(
                    "the query reaches before {} UTC, and older samples are past their retention",
                    units::time(horizon_ms)
                )
            });
            Ok(finish(body, expired.into_iter().chain(is_truncated.then(|| TRUNCATED.into())).collect()))
        };
        Ok(reserved_reply(self.evaluation(scope).await?.run(work).await?))
    }

    pub async fn list_labels(&self, scope: &QueryScope, request: LabelRequest) -> Result<Bytes, QueryError> {
        let (matchers, limit) = (scope.matchers(), scope.limit.unwrap_or(usize::MAX));
        let work = move |source: &StoreSource, limits: &Limits| {
            let (series, texts) = request.find(source, &matchers, limits, limit)?;
            let mut body = SUCCESS.to_vec();
            let is_truncated = series.len().max(texts.len()) > limit;
            if request.listed == Listed::Series {
                write_list(&mut body, series.iter().take(limit), |body, labels| {
                    write_labels(body, labels);
                    Ok(())
                })?;
            } else {
                serde_json::to_writer(&mut body, &texts.iter().take(limit).collect::<Vec<_>>()).ok();
            }
            Ok(finish(body, Vec::from_iter(is_truncated.then(|| TRUNCATED.into()))))
        };
        Ok(reserved_reply(self.evaluation(scope).await?.run(work).await?))
    }

    /// What senders have said about one metric, or about all.
    pub async fn metric_metadata(&self, scope: &QueryScope, metric: Option<&str>) -> Result<Value, QueryError> {
        let Evaluation { store, now_ms, .. } = self.evaluation(scope).await?;
        let known = store.sample_reader(now_ms).metadata().into_iter();
        let wanted = known
            .filter(|(name, _)| metric.is_none_or(|metric| metric == name))
            .take(scope.limit.unwrap_or(usize::MAX));
        let entries =
            wanted.map(|(name, [kind, help, unit])| (name, json!([{ "type": kind, "help": help, "unit": unit }])));
        Ok(entries.collect::<Map<_, _>>().into())
    }

    pub(crate) async fn evaluation(&self, scope: &QueryScope) -> Result<Evaluation, Error> {
        let several = || Error::BadRequest("this server reads several clusters; add the parameter cluster=NAME".into());
        let cluster = scope.cluster.as_deref().or(self.own_cluster()).ok_or_else(several)?;
        let store = self.store(cluster).await?.ok_or_else(|| Error::NotFound(NO_METRICS.into()))?;
        let time_limit = self.promql_time_limit.min(scope.timeout.unwrap_or(Duration::MAX));
        Ok(Evaluation { store, now_ms: self.clock().now_ms(), time_limit })
    }
}

impl QueryScope {
    fn matchers(&self) -> Vec<Matcher> {
        self.extra_labels.iter().map(|(label, value)| Matcher::equal(label, value)).collect()
    }
}

impl LabelRequest {
    /// Returns the first series or the first texts, up to one more than `limit`.
    fn find(
        &self,
        source: &StoreSource,
        matchers: &[Matcher],
        limits: &Limits,
        limit: usize,
    ) -> Result<(BTreeSet<Labels>, BTreeSet<String>), promql::Error> {
        let parsed = self.selectors.iter().map(|text| promql::parse_selector(text, matchers));
        let mut selectors = parsed.collect::<Result<Vec<_>, _>>()?;
        if selectors.is_empty() {
            selectors.push(Selector::new(matchers.to_vec()));
        }
        let (mut series, mut texts) = (BTreeSet::new(), BTreeSet::<String>::new());
        let max_bytes = limits.unused_bytes() / 3;
        let mut bytes = 0;
        let mut visit = |labels: Labels| {
            let mut add_text = |text: &str| {
                if !text.is_empty()
                    && !texts.contains(text)
                    && (texts.len() <= limit || texts.last().is_some_and(|last| text < last.as_str()))
                {
                    bytes += ENTRY_SIZE + text.len();
                    texts.insert(text.to_owned());
                }
            };
            match &self.listed {
                Listed::Names => labels.pairs().for_each(|(name, _)| add_text(&name)),
                Listed::ValuesOf(label) => add_text(&labels.get(label)),
                Listed::Series => {
                    let size = ENTRY_SIZE + labels.metric.len() + labels.json.len();
                    bytes += if series.len() <= limit && series.insert(labels) { size } else { 0 };
                }
            }
            if bytes > max_bytes { Err(promql::Error::Memory) } else { limits.check_time() }
        };
        let is_exact = self.listed == Listed::Series;
        for selector in &selectors {
            visiting(&mut visit, |visit| {
                source.reader.for_each_labels(selector, &self.time_ms, is_exact, max_bytes, visit)
            })?;
        }
        Ok((series, texts))
    }
}

/// Returns whether anything was cut.
fn truncate<T>(all: &mut Vec<T>, limit: usize) -> bool {
    all.drain(limit.min(all.len())..).count() > 0
}

fn finish(mut body: Vec<u8>, warnings: Vec<String>) -> Vec<u8> {
    if !warnings.is_empty() {
        body.extend_from_slice(format!(r#","warnings":{}"#, Value::from(warnings)).as_bytes());
    }
    body.push(b'}');
    body
}

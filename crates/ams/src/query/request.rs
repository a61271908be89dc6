//! Checks the parameters of `GET /metrics`.

use std::ops::Range;

use series::{LAST_TIME_MS, Statistic};

use super::functions::{STATISTICS, TopN};
use super::precision::Precision;
use crate::failure::Failure;
use crate::limits::FIRST_TIME_IN_MS;
use crate::parameters::Parameters;
use crate::rules::Rules;

/// The checked parameters of a query. `grouped` is ignored, because howdah always gives a series as one entry.
#[derive(Debug)]
pub struct Query {
    /// `metricNames` as it was written. Only the index can tell whether a comma divides two names or belongs to one.
    pub(super) names: String,
    /// Names or patterns. A query without any is about the cluster's series.
    pub(super) hosts: Vec<String>,
    pub(super) app: Option<String>,
    pub(super) instance: Option<String>,
    /// `None` asks for the latest value.
    pub(super) time_ms: Option<Range<i64>>,
    pub(super) precision: Option<Precision>,
    pub(super) limit: i64,
    pub(super) top_n: Option<TopN>,
    /// `seriesAggregateFunction`, which combines all series of the answer into one.
    pub(super) aggregate: Option<Statistic>,
    /// The time from which raw points of `HOST` are kept. They have a retention of their own.
    pub(super) host_horizon_ms: i64,
}

impl Query {
    /// Refuses the same parameters as AMS does.
    pub fn parse(parameters: &Parameters, rules: &Rules) -> Result<Self, Failure> {
        let refuse = |message: &str| Failure::BadRequest(message.to_owned());
        let names = parameters.get("metricNames").filter(|names| names.split(',').any(|name| !name.trim().is_empty()));
        let names = names.ok_or_else(|| refuse("metricNames is missing"))?.to_owned();
        let time_ms = match (parameters.number("startTime")?, parameters.number("endTime")?) {
            (Some(start), Some(end)) => Some(to_ms(start)..to_ms(end)),
            (None, None) => None,
            _ => return Err(refuse("startTime and endTime must be given together")),
        };
        let limit = parameters.number("limit")?.unwrap_or(rules.result_limit);
        if time_ms.is_some() && !(1..=rules.result_limit).contains(&limit) {
            return Err(refuse(&format!("limit must be from 1 to {}", rules.result_limit)));
        }
        let by = parameters.choice("topNFunction", &STATISTICS)?.unwrap_or(Statistic::Max);
        let count = if parameters.get("topN").is_some() { parameters.number("topN")? } else { None };
        let count = count.and_then(|count| usize::try_from(count).ok()).filter(|count| *count > 0);
        let hosts = parameters.get("hostname").unwrap_or_default().split(',').map(str::trim);
        let hosts: Vec<String> = hosts.filter(|host| !host.is_empty()).map(str::to_owned).collect();
        // In a query about hosts, the default instance is preferred but not required. See `Plan::preferred_instance`.
        let default_instance = rules.default_instance.as_deref().filter(|_| hosts.is_empty());
        Ok(Self {
            names,
            hosts,
            app: parameters.get("appId").map(str::to_owned),
            instance: parameters.defined("instanceId").or(default_instance).map(str::to_owned),
            time_ms,
            precision: parameters.choice("precision", &Precision::NAMES)?,
            limit,
            top_n: count.map(|count| TopN { count, by, is_bottom: parameters.flag("isBottomN").unwrap_or(false) }),
            aggregate: parameters.choice("seriesAggregateFunction", &STATISTICS)?,
            host_horizon_ms: 0,
        })
    }

    /// The time range that the query asks about, or `None` if it asks for the latest value.
    pub fn time_ms(&self) -> Option<Range<i64>> {
        self.time_ms.clone()
    }

    /// Tells the planner that raw points of `HOST` are kept only from `horizon_ms` on. By default it assumes all are kept.
    #[must_use]
    pub fn with_host_horizon(self, horizon_ms: i64) -> Self {
        Self { host_horizon_ms: horizon_ms, ..self }
    }
}

/// Clients give times in seconds or in milliseconds.
fn to_ms(time: i64) -> i64 {
    let factor = if time < FIRST_TIME_IN_MS { 1000 } else { 1 };
    time.saturating_mul(factor).clamp(0, LAST_TIME_MS)
}

//! `GET /metrics`: from parameters to selections, and from their series to the reply.

mod finish;
mod item;
mod plan;
mod precision;

use std::ops::Range;

pub use plan::{Kept, Plan, stamp_offset_ms};
use precision::Precision;
use series::{LAST_TIME_MS, Statistic};

use crate::post::FIRST_TIME_IN_MS;
use crate::{Failure, Parameters, Rules};

const STATISTICS: [(&str, Statistic); 4] =
    [("avg", Statistic::Mean), ("min", Statistic::Min), ("max", Statistic::Max), ("sum", Statistic::Sum)];

/// The parameters, checked. `grouped` is not among them, since a series is always one entry.
#[derive(Debug)]
pub struct Query {
    /// As written, since a comma may belong to a name.
    names: String,
    /// Empty for the cluster.
    hosts: Vec<String>,
    app: Option<String>,
    instance: Option<String>,
    /// `None` asks for the latest value.
    time_ms: Option<Range<i64>>,
    precision: Option<Precision>,
    limit: i64,
    top: Option<Top>,
    /// `seriesAggregateFunction`.
    fold: Option<Statistic>,
    /// From when on raw points of `HOST` are kept, in Unix milliseconds.
    host_horizon_ms: i64,
}

#[derive(Debug, Clone, Copy)]
struct Top {
    count: usize,
    by: Statistic,
    is_bottom: bool,
}

impl Query {
    /// Fails on what AMS refuses too.
    pub fn parse(parameters: &Parameters, rules: &Rules) -> Result<Self, Failure> {
        let refuse = |message: &str| Failure::BadRequest(message.to_owned());
        let names = parameters.get("metricNames").filter(|names| names.split(',').any(|name| !name.trim().is_empty()));
        let names = names.ok_or_else(|| refuse("metricNames is missing"))?.to_owned();
        let in_ms =
            |time: i64| time.saturating_mul(if time < FIRST_TIME_IN_MS { 1000 } else { 1 }).clamp(0, LAST_TIME_MS);
        let time_ms = match (parameters.number("startTime")?, parameters.number("endTime")?) {
            (Some(start), Some(end)) => Some(in_ms(start)..in_ms(end)),
            (None, None) => None,
            _ => return Err(refuse("startTime and endTime must be given together")),
        };
        let limit = parameters.number("limit")?.unwrap_or(rules.result_limit);
        if time_ms.is_some() && !(1..=rules.result_limit).contains(&limit) {
            return Err(refuse(&format!("limit must be from 1 to {}", rules.result_limit)));
        }
        let by = parameters.choice("topNFunction", &STATISTICS)?.unwrap_or(Statistic::Max);
        let count = if parameters.get("topN").is_some() { parameters.number("topN")? } else { None };
        let top = count.and_then(|count| usize::try_from(count).ok()).filter(|count| *count > 0);
        let hosts = parameters.get("hostname").unwrap_or_default().split(',').map(str::trim);
        let hosts: Vec<String> = hosts.filter(|host| !host.is_empty()).map(str::to_owned).collect();
        // For hosts, the default instance is only preferred: see `Plan::preferred_instance`.
        let default_instance = rules.default_instance.as_deref().filter(|_| hosts.is_empty());
        Ok(Self {
            names,
            hosts,
            app: parameters.get("appId").map(str::to_owned),
            instance: parameters.defined("instanceId").or(default_instance).map(str::to_owned),
            time_ms,
            precision: parameters.choice("precision", &Precision::NAMES)?,
            limit,
            top: top.map(|count| Top { count, by, is_bottom: parameters.flag("isBottomN").unwrap_or(false) }),
            fold: parameters.choice("seriesAggregateFunction", &STATISTICS)?,
            host_horizon_ms: 0,
        })
    }

    /// The time that it asks about. `None` if it asks for the latest value.
    pub fn time_ms(&self) -> Option<Range<i64>> {
        self.time_ms.clone()
    }

    /// Raw points of `HOST` are kept only from `horizon_ms` on. Without this they count as kept for ever.
    #[must_use]
    pub fn with_host_horizon(self, horizon_ms: i64) -> Self {
        Self { host_horizon_ms: horizon_ms, ..self }
    }
}

fn name_of(statistic: Statistic) -> &'static str {
    STATISTICS.iter().find(|(_, known)| *known == statistic).map_or("", |(name, _)| name)
}

//! The bodies of replies.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Serialize, Serializer};
use serde_json::json;
use series::{Metadata, Point, Series};

use crate::{MetadataFilter, Rejection};

/// Keeps the reply to a large bad batch small.
const LISTED_REJECTIONS: usize = 100;

/// A request that gets no 200.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The request is wrong.
    #[error("{0}")]
    BadRequest(String),
    /// The answer is too large. The Ambari server looks for this class's name, and asks again.
    #[error("{0}")]
    TooManyPoints(String),
    /// Any other status.
    #[error("{1}")]
    Other(u16, String),
}

impl Failure {
    /// The HTTP status.
    pub fn status(&self) -> u16 {
        match self {
            Self::BadRequest(_) | Self::TooManyPoints(_) => 400,
            Self::Other(status, _) => *status,
        }
    }

    /// One line of JSON, in the shape of Hadoop's errors.
    pub fn body(&self) -> Vec<u8> {
        let (package, class) = match self {
            Self::BadRequest(_) => ("org.apache.hadoop.yarn.webapp", "BadRequestException"),
            Self::TooManyPoints(_) => ("org.apache.hadoop.metrics2.sink.timeline", "PrecisionLimitExceededException"),
            Self::Other(..) => ("javax.ws.rs", "WebApplicationException"),
        };
        to_json(
            &json!({ "exception": class, "message": self.to_string(), "javaClassName": format!("{package}.{class}") }),
        )
    }
}

/// The Ambari server shows no data if a reply has a field that it does not know. Add none.
#[derive(Serialize)]
struct SeriesEntry<'a> {
    metricname: &'a str,
    appid: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    instanceid: &'a str,
    hostname: &'a str,
    timestamp: u8,
    starttime: i64,
    #[serde(serialize_with = "by_time")]
    metrics: &'a [Point],
    metadata: BTreeMap<&'a str, &'a str>,
}

#[derive(Serialize)]
struct SeriesBody<'a> {
    metrics: Vec<SeriesEntry<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MetadataEntry<'a> {
    metricname: &'a str,
    instance_id: &'a str,
    uuid: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    units: Option<&'a str>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<&'a str>,
    series_start_time: i64,
    supports_aggregation: bool,
    is_whitelisted: bool,
}

/// For `GET /metrics`.
pub fn series_reply(series: &[Series]) -> Vec<u8> {
    let entries = series.iter().map(|Series { metric, host, points }| SeriesEntry {
        metricname: &metric.name,
        appid: &metric.app,
        instanceid: &metric.instance,
        hostname: host,
        timestamp: 0,
        starttime: points.first().map_or(0, |point| point.time_ms),
        metrics: points,
        metadata: BTreeMap::new(),
    });
    to_json(&SeriesBody { metrics: entries.collect() })
}

/// For `GET /metrics/metadata`.
pub fn metadata_reply(all: &[Metadata], filter: &MetadataFilter) -> Vec<u8> {
    let mut by_app = BTreeMap::<&str, Vec<MetadataEntry>>::new();
    for Metadata { metric, uuid, start_ms, details } in all.iter().filter(|entry| filter.matches(entry)) {
        by_app.entry(&metric.app).or_default().push(MetadataEntry {
            metricname: &metric.name,
            instance_id: &metric.instance,
            uuid: BASE64_STANDARD.encode(uuid.0),
            units: details.units.as_deref(),
            kind: details.kind.as_deref(),
            series_start_time: *start_ms,
            supports_aggregation: !details.skips_aggregation,
            is_whitelisted: true,
        });
    }
    to_json(&by_app)
}

/// For `POST /metrics`.
pub fn post_reply(rejections: &[Rejection]) -> Vec<u8> {
    let error = |Rejection { index, name, cause }: &Rejection| {
        let name = name.as_ref().map(|name| format!("{name:.200}"));
        json!({ "entity": name, "message": format!("entry {index} was skipped: {cause}") })
    };
    to_json(&json!({ "errors": rejections.iter().take(LISTED_REJECTIONS).map(error).collect::<Vec<_>>() }))
}

/// In the order given, since Grafana plots points in the order of their keys.
fn by_time<S: Serializer>(points: &[Point], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(points.iter().map(|point| (point.time_ms, point.value)))
}

fn to_json(reply: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(reply).expect("replies hold only strings, numbers and maps with such keys")
}

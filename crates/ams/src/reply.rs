//! The bodies of replies.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::json;
use series::{Point, Series};

use crate::{Rejection, Rejections};

/// A request that gets no 200.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The request is wrong.
    #[error("{0}")]
    BadRequest(String),
    /// The answer is too large. The Ambari server looks for this class's name, and asks again.
    #[error("{0}; ask for a coarser precision, a shorter time or fewer series")]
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

    pub(crate) fn malformed(error: &serde_json::Error) -> Self {
        Self::BadRequest(format!("malformed JSON: {error}"))
    }
}

/// The Ambari server shows no data if a reply has a field that it does not know. Add none.
#[derive(Serialize)]
struct SeriesEntry<'a> {
    metricname: &'a str,
    appid: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    instanceid: Option<&'a str>,
    /// Ambari takes an empty name for a host's, so a cluster's series has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    hostname: Option<&'a str>,
    timestamp: u8,
    starttime: i64,
    #[serde(serialize_with = "by_time")]
    metrics: &'a [Point],
    metadata: BTreeMap<&'a str, &'a str>,
}

/// For `GET /metrics`. A series that was folded from others has all its names, even empty ones.
pub(crate) fn series_reply(series: &[Series], is_folded: bool) -> Vec<u8> {
    let entries = series.iter().map(|Series { metric, host, points }| SeriesEntry {
        metricname: &metric.name,
        appid: &metric.app,
        instanceid: Some(&*metric.instance).filter(|name| is_folded || !name.is_empty()),
        hostname: Some(&**host).filter(|name| is_folded || !name.is_empty()),
        timestamp: 0,
        starttime: points.first().map_or(0, |point| point.time_ms),
        metrics: points,
        metadata: BTreeMap::new(),
    });
    to_json(&BTreeMap::from([("metrics", entries.collect::<Vec<_>>())]))
}

/// For every POST.
pub fn post_reply(rejections: &Rejections) -> Vec<u8> {
    let error = |rejection: &Rejection| json!({ "entity": rejection.name.as_ref().map(|name| format!("{name:.200}")), "message": rejection.to_string() });
    let mut errors: Vec<_> = rejections.listed.iter().map(error).collect();
    if rejections.count > errors.len() {
        errors.push(json!({ "entity": null, "message": format!("and {} more", rejections.count - errors.len()) }));
    }
    to_json(&json!({ "errors": errors }))
}

/// In the order given, since Grafana plots points in the order of their keys. A sum that has
/// overflowed is left out, since Ambari's alerts do arithmetic on every value.
fn by_time<S: Serializer>(points: &[Point], serializer: S) -> Result<S::Ok, S::Error> {
    serializer
        .collect_map(points.iter().filter(|point| point.value.is_finite()).map(|point| (point.time_ms, point.value)))
}

pub(crate) fn to_json(reply: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(reply).expect("replies hold only strings, numbers and maps with such keys")
}

//! The replies of the endpoints that list metrics, hosts and instances. They need only the index, and read no points.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use serde::Serialize;
use serde_json::json;
use series::{Details, HasUuid, Metadata, Metric, Name, SeriesIndex, Treatment};

use crate::failure::Failure;
use crate::lookup::{self, LIVE_HOSTS, Matcher};
use crate::parameters::Parameters;
use crate::reply::to_json;
use crate::rules::{Rules, regex_message};

/// A metric that the API serves. A sender has reported it, or it is derived from one that was reported.
pub struct Served {
    /// The names by which clients ask for it.
    pub metric: Metric,
    pub metadata: Metadata,
    /// For a derived metric: the metric whose cluster series holds its rows, and the app whose hosts that series
    /// covers. The app is empty for all hosts.
    pub origin: Option<(Metric, Name)>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MetadataEntry {
    metricname: Name,
    instance_id: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    uuid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    units: Option<Name>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<Name>,
    series_start_time: i64,
    supports_aggregation: bool,
    is_whitelisted: bool,
}

/// Answers `GET /metrics/metadata`. `metricName` is a regular expression that may match anywhere in a name.
pub fn metadata_reply(index: &SeriesIndex, rules: &Rules, parameters: &Parameters) -> Result<Vec<u8>, Failure> {
    let wanted = parameters.defined("metricName").map(Regex::new).transpose();
    let wanted = wanted.map_err(|error| {
        Failure::BadRequest(format!("metricName is not a regular expression: {}", regex_message(&error)))
    })?;
    let includes_all = parameters.flag("includeAll").unwrap_or(true);
    let mut by_app = BTreeMap::<Name, Vec<MetadataEntry>>::new();
    for app in lookup::apps(index, parameters.defined("appId"))? {
        for Served { metric, metadata: Metadata { uuid, start_ms, details }, .. } in metrics_of(index, rules, &app) {
            let is_whitelisted = details.treatment != Treatment::Filtered;
            if (includes_all || is_whitelisted) && wanted.as_ref().is_none_or(|wanted| wanted.is_match(&metric.name)) {
                by_app.entry(metric.app).or_default().push(MetadataEntry {
                    metricname: metric.name,
                    instance_id: metric.instance,
                    uuid: (details.treatment != Treatment::Transient).then(|| BASE64_STANDARD.encode(uuid.0)),
                    units: details.units,
                    kind: details.kind,
                    series_start_time: start_ms,
                    supports_aggregation: !details.skips_aggregation,
                    is_whitelisted,
                });
            }
        }
    }
    Ok(to_json(&by_app))
}

/// Answers `GET /metrics/hosts`.
pub fn hosts_reply(index: &SeriesIndex) -> Vec<u8> {
    let apps =
        index.hosts.iter().map(|(name, host)| (name, host.apps.iter().map(|(app, _)| app).collect::<BTreeSet<_>>()));
    to_json(&apps.collect::<BTreeMap<_, _>>())
}

/// Answers `GET /metrics/instances`. A collector of a single cluster lists only the empty instance, and ignores filters.
pub fn instances_reply(index: &SeriesIndex, rules: &Rules, parameters: &Parameters) -> Result<Vec<u8>, Failure> {
    let has_clusters = rules.default_instance.is_some() && !index.hosts.is_empty();
    let apps = lookup::apps(index, parameters.defined("appId").filter(|_| has_clusters))?;
    let wanted = parameters.defined("instanceId").filter(|_| has_clusters);
    // The hosts by instance and by app.
    let mut hosts = BTreeMap::<&str, BTreeMap<&str, BTreeSet<&str>>>::new();
    if !has_clusters {
        hosts.insert("", BTreeMap::new());
    }
    for (name, host) in &index.hosts {
        for (app, instance) in host.apps.iter().filter(|(app, _)| apps.binary_search(app).is_ok()) {
            if wanted.is_none_or(|wanted| **instance == *wanted) {
                hosts.entry(if has_clusters { instance } else { "" }).or_default().entry(app).or_default().insert(name);
            }
        }
    }
    Ok(to_json(&hosts))
}

/// Answers `GET /metrics/uuid` with the metric's 16 bytes, and the host's 4 if one is named.
/// Returns `None` if there is no such series.
pub fn uuid_reply(index: &SeriesIndex, rules: &Rules, parameters: &Parameters) -> Result<Option<Vec<u8>>, Failure> {
    let required = |name| parameters.get(name).ok_or_else(|| Failure::BadRequest(format!("{name} is missing")));
    let name = required("metricName")?;
    let apps = lookup::apps(index, Some(required("appId")?))?;
    let instance = parameters.defined("instanceId").or(rules.default_instance.as_deref()).unwrap_or_default();
    let metrics = apps.first().map(|app| metrics_of(index, rules, app)).unwrap_or_default();
    let metric = metrics.iter().find(|Served { metric, .. }| *metric.name == *name && *metric.instance == *instance);
    let host_uuid: Option<&[u8]> = match parameters.defined("hostname") {
        Some(name) => index.hosts.get(name).map(|host| &host.uuid.0[..]),
        None => Some(&[]),
    };
    Ok(metric.zip(host_uuid).map(|(served, host_uuid)| [&served.metadata.uuid.0, host_uuid].concat()))
}

/// Answers `GET /metrics/summary`. It lists no aggregator checkpoints, like an AMS without its HA controller.
pub fn summary_reply(index: &SeriesIndex, now_ms: i64) -> Vec<u8> {
    let counts = index.apps().map(|app| (&**app, index.metrics_from(app, "").count()));
    let counts = counts.chain([("Number of Hosts", index.hosts.len())]).map(|(name, count)| (name, count.to_string()));
    to_json(&json!({ "timestamp": now_ms, "metadata": counts.collect::<BTreeMap<_, _>>(), "aggregation": {} }))
}

/// Returns every metric that the API serves, app by app.
pub fn served_metrics(index: &SeriesIndex, rules: &Rules) -> Vec<Served> {
    index.apps().flat_map(|app| metrics_of(index, rules, app)).collect()
}

/// Returns an app's reported metrics, and then its derived ones. An app with only filtered metrics has no derived ones.
fn metrics_of(index: &SeriesIndex, rules: &Rules, app: &Name) -> Vec<Served> {
    let reported = |(metric, metadata): (&Metric, &Metadata)| Served {
        metric: metric.clone(),
        metadata: metadata.clone(),
        origin: None,
    };
    let mut all: Vec<_> = index.metrics_from(app, "").map(reported).collect();
    let stored = all.iter().filter(|served| served.metadata.details.treatment != Treatment::Filtered);
    let Some(start_ms) = stored.map(|served| served.metadata.start_ms).min() else { return all };
    let mut add_derived = |metric: Metric, details: Details, origin: (Metric, Name)| {
        let uuid = metric.uuid_choices().next();
        if let Some(uuid) = uuid {
            all.push(Served { metric, metadata: Metadata { uuid, start_ms, details }, origin: Some(origin) });
        }
    };
    for (metric, metadata) in lookup::host_metrics_of(index, rules, app, &Matcher::any()) {
        let under_app = Metric { app: app.clone(), ..metric.clone() };
        add_derived(under_app, metadata.details.clone(), (metric.clone(), app.clone()));
    }
    if !lookup::is_reported(index, app, LIVE_HOSTS) {
        let origin = (Metric::presence(app, &Name::default()), Name::default());
        add_derived(Metric::new(app, LIVE_HOSTS), Details::default(), origin);
    }
    all
}

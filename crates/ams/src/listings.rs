//! The replies that list names.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use serde::Serialize;
use serde_json::json;
use series::{Details, HasUuid, Metadata, Metric, Name, SeriesIndex, Treatment};

use crate::lookup::{self, LIVE_HOSTS, Matcher};
use crate::reply::to_json;
use crate::rules::last_line;
use crate::{Failure, Parameters, Rules};

/// A metric as AMS would list it.
pub struct Served {
    /// The names that clients use.
    pub metric: Metric,
    /// Its id and details.
    pub metadata: Metadata,
    /// For one that no sender reports: the cluster series that stands for it, and whose hosts count there.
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

/// For `GET /metrics/metadata`. `metricName` is a regular expression that may match anywhere in a name.
pub fn metadata_reply(directory: &SeriesIndex, rules: &Rules, parameters: &Parameters) -> Result<Vec<u8>, Failure> {
    let wanted = parameters.defined("metricName").map(Regex::new).transpose();
    let wanted = wanted.map_err(|error| {
        Failure::BadRequest(format!("metricName is not a regular expression: {}", last_line(&error)))
    })?;
    let includes_all = parameters.flag("includeAll").unwrap_or(true);
    let mut by_app = BTreeMap::<Name, Vec<MetadataEntry>>::new();
    for app in lookup::apps(directory, parameters.defined("appId"))? {
        for Served { metric, metadata: Metadata { uuid, start_ms, details }, .. } in metrics_of(directory, rules, &app)
        {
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

/// For `GET /metrics/hosts`.
pub fn hosts_reply(directory: &SeriesIndex) -> Vec<u8> {
    let apps = directory
        .hosts
        .iter()
        .map(|(name, host)| (name, host.apps.iter().map(|(app, _)| app).collect::<BTreeSet<_>>()));
    to_json(&apps.collect::<BTreeMap<_, _>>())
}

/// For `GET /metrics/instances`. With one cluster there is one instance, the empty one, and no filter applies.
pub fn instances_reply(directory: &SeriesIndex, rules: &Rules, parameters: &Parameters) -> Result<Vec<u8>, Failure> {
    let has_many = rules.default_instance.is_some() && !directory.hosts.is_empty();
    let apps = lookup::apps(directory, parameters.defined("appId").filter(|_| has_many))?;
    let wanted = parameters.defined("instanceId").filter(|_| has_many);
    let mut hosts = BTreeMap::<&str, BTreeMap<&str, BTreeSet<&str>>>::from_iter((!has_many).then(Default::default));
    for (name, host) in &directory.hosts {
        for (app, instance) in host.apps.iter().filter(|(app, _)| apps.binary_search(app).is_ok()) {
            if wanted.is_none_or(|wanted| **instance == *wanted) {
                hosts.entry(if has_many { instance } else { "" }).or_default().entry(app).or_default().insert(name);
            }
        }
    }
    Ok(to_json(&hosts))
}

/// For `GET /metrics/uuid`: 16 bytes, or 20 with a host. `None` if there is no such series.
pub fn uuid_reply(directory: &SeriesIndex, rules: &Rules, parameters: &Parameters) -> Result<Option<Vec<u8>>, Failure> {
    let required = |name| parameters.get(name).ok_or_else(|| Failure::BadRequest(format!("{name} is missing")));
    let (name, apps) = (required("metricName")?, lookup::apps(directory, Some(required("appId")?))?);
    let instance = parameters.defined("instanceId").or(rules.default_instance.as_deref()).unwrap_or_default();
    let metrics = apps.first().map(|app| metrics_of(directory, rules, app)).unwrap_or_default();
    let metric = metrics.iter().find(|Served { metric, .. }| *metric.name == *name && *metric.instance == *instance);
    let host = parameters.defined("hostname").map_or(Some(&[][..]), |name| Some(&directory.hosts.get(name)?.uuid.0));
    Ok(metric.zip(host).map(|(served, host)| [&served.metadata.uuid.0, host].concat()))
}

/// For `GET /metrics/summary`. howdah has no aggregator checkpoints, like AMS without its HA controller.
pub fn summary_reply(directory: &SeriesIndex, now_ms: i64) -> Vec<u8> {
    let counts = directory.apps().map(|app| (&**app, directory.metrics_from(app, "").count()));
    let counts =
        counts.chain([("Number of Hosts", directory.hosts.len())]).map(|(name, count)| (name, count.to_string()));
    to_json(&json!({ "timestamp": now_ms, "metadata": counts.collect::<BTreeMap<_, _>>(), "aggregation": {} }))
}

/// Every metric that the API serves, app by app.
pub fn served_metrics(directory: &SeriesIndex, rules: &Rules) -> Vec<Served> {
    directory.apps().flat_map(|app| metrics_of(directory, rules, app)).collect()
}

/// Those that were reported, and then those that are derived.
fn metrics_of(directory: &SeriesIndex, rules: &Rules, app: &Name) -> Vec<Served> {
    let reported = |(metric, metadata): (&Metric, &Metadata)| Served {
        metric: metric.clone(),
        metadata: metadata.clone(),
        origin: None,
    };
    let mut all: Vec<_> = directory.metrics_from(app, "").map(reported).collect();
    let stored = all.iter().filter(|served| served.metadata.details.treatment != Treatment::Filtered);
    let Some(start_ms) = stored.map(|served| served.metadata.start_ms).min() else { return all };
    let of_hosts =
        lookup::host_metrics_of(directory, rules, app, &Matcher::any()).into_iter().map(|(metric, metadata)| {
            (Metric { app: app.clone(), ..metric.clone() }, metadata.details.clone(), (metric.clone(), app.clone()))
        });
    let live_hosts = (!lookup::is_reported(directory, app, LIVE_HOSTS)).then(|| {
        (Metric::new(app, LIVE_HOSTS), Details::default(), (Metric::presence(app, &Name::default()), Name::default()))
    });
    all.extend(of_hosts.chain(live_hosts).filter_map(|(metric, details, origin)| {
        let uuid = metric.uuid_choices().next()?;
        Some(Served { metric, metadata: Metadata { uuid, start_ms, details }, origin: Some(origin) })
    }));
    all
}

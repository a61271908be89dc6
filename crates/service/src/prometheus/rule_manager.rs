//! Evaluates the groups of rules at their intervals, records their samples, and sends their alerts.
//!
//! Groups run at multiples of their interval. So several collectors with the same rules record the same samples, which
//! count once, and an Alertmanager merges their alerts.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use promql::Steps;
use reqwest::Client;
use rules::{ACTIVE_SINCE_METRIC, Group, Rule, RuleState};
use samples::remote_write::Writer;
use samples::{LabelledSeries, Labels};
use serde_json::{Value, json};
use url::Url;

use super::api::QueryScope;
use crate::error::ConfigError;
use crate::outgoing;
use crate::service::Service;

/// A request to an Alertmanager, or to the store, has at most this many alerts or series.
const BATCH_LEN: usize = 500;

#[derive(Default)]
pub struct RuleManager {
    /// Each group with the state of each of its rules.
    groups: Vec<(Group, Vec<Mutex<RuleState>>)>,
    alertmanagers: Vec<Alertmanager>,
}

struct Alertmanager {
    url: Url,
    client: Client,
    failure: Mutex<Option<String>>,
}

impl RuleManager {
    /// Reads and checks the rule files.
    pub fn load(files: &[PathBuf], alertmanagers: &[Url]) -> Result<Self, ConfigError> {
        let mut manager = Self::default();
        for file in files {
            let name = file.display().to_string();
            let text = std::fs::read_to_string(file)
                .map_err(|cause| archive::Error::io(format_args!("read {name}"), &cause))?;
            for group in rules::parse_file(&name, &text)? {
                let states = group.rules.iter().map(|_| Mutex::default()).collect();
                manager.groups.push((group, states));
            }
        }
        for url in alertmanagers {
            let mut url = url.clone();
            url.set_path(&format!(
                "{}/api/v2/alerts",
                url.path().trim_end_matches('/').trim_end_matches("/api/v2/alerts")
            ));
            manager.alertmanagers.push(Alertmanager { url, client: outgoing::client()?, failure: Mutex::default() });
        }
        Ok(manager)
    }

    /// Whether any rule needs a store that can be written.
    pub fn has_recording_rules(&self) -> bool {
        self.rules().any(|(rule, _)| !rule.is_alert)
    }

    /// The groups as Prometheus's API lists them. `kind` is `alert` or `record` to list only such rules.
    pub fn describe_groups(&self, kind: Option<&str>) -> Value {
        let describe = |(group, states): &(Group, Vec<Mutex<RuleState>>)| {
            let wanted = group
                .rules
                .iter()
                .zip(states)
                .filter(|(rule, _)| kind.is_none_or(|kind| rule.is_alert == (kind == "alert")));
            let rules: Vec<Value> = wanted.map(|(rule, state)| state.lock().description(rule)).collect();
            let interval_s = group.interval_ms as f64 / 1000.0;
            json!({ "name": group.name, "file": group.file, "interval": interval_s, "limit": group.limit, "rules": rules })
        };
        json!({ "groups": self.groups.iter().map(describe).collect::<Value>() })
    }

    pub fn describe_alerts(&self) -> Value {
        let alerts = self.rules().flat_map(|(_, state)| state.lock().alert_descriptions().collect::<Vec<_>>());
        json!({ "alerts": alerts.collect::<Value>() })
    }

    /// A sentence for each rule that fails, and for each Alertmanager that takes no alerts.
    pub(crate) fn failures(&self) -> Vec<String> {
        let of_rules = self
            .rules()
            .filter_map(|(rule, state)| Some(format!("the rule {} fails: {}", rule.name, state.lock().failure()?)));
        of_rules
            .chain(self.alertmanagers.iter().filter_map(|alertmanager| alertmanager.failure.lock().clone()))
            .collect()
    }

    pub(crate) async fn run(service: Arc<Service>) -> Infallible {
        let manager = &service.rules;
        join_all(manager.groups.iter().map(|(group, states)| manager.run_group(&service, group, states))).await;
        std::future::pending().await
    }

    fn rules(&self) -> impl Iterator<Item = (&Rule, &Mutex<RuleState>)> {
        self.groups.iter().flat_map(|(group, states)| group.rules.iter().zip(states))
    }

    async fn run_group(&self, service: &Service, group: &Group, states: &[Mutex<RuleState>]) -> Infallible {
        if group.rules.iter().any(|rule| rule.is_alert) {
            let active = instant(service, ACTIVE_SINCE_METRIC, service.clock().now_ms()).await.unwrap_or_default();
            states.iter().for_each(|state| state.lock().restore(&active));
        }
        loop {
            let started_ms = service.clock().now_ms();
            let wait_ms = group.interval_ms - started_ms.rem_euclid(group.interval_ms);
            tokio::time::sleep(Duration::from_millis(wait_ms.unsigned_abs())).await;
            let now_ms = started_ms + wait_ms;
            for (rule, state) in group.rules.iter().zip(states) {
                let failure = evaluate(service, group, rule, state, now_ms - group.query_offset_ms).await.err();
                let mut state = state.lock();
                if let Some(cause) = failure.as_ref().filter(|_| state.failure().is_none()) {
                    tracing::warn!("the rule {} fails: {cause}", rule.name);
                }
                state.finish(failure, now_ms);
            }
            let due =
                |state: &Mutex<RuleState>| state.lock().notifications(group.interval_ms, now_ms).collect::<Vec<_>>();
            let alerts: Vec<Value> = states.iter().flat_map(due).collect();
            if join_all(self.alertmanagers.iter().map(|alertmanager| alertmanager.send(&alerts)))
                .await
                .iter()
                .all(|is_sent| *is_sent)
            {
                states.iter().for_each(|state| state.lock().mark_as_sent(now_ms));
            }
        }
    }
}

impl Alertmanager {
    /// Returns whether all alerts were taken.
    async fn send(&self, alerts: &[Value]) -> bool {
        for batch in alerts.chunks(BATCH_LEN) {
            let sent = outgoing::post_json(&self.client, self.url.clone(), &batch.into()).await;
            let origin = self.url.origin().ascii_serialization();
            let failure = sent.err().map(|cause| format!("the Alertmanager {origin} takes no alerts: {cause}"));
            let earlier = std::mem::replace(&mut *self.failure.lock(), failure.clone());
            if let Some(failure) = failure {
                if earlier.is_none() {
                    tracing::warn!("{failure}");
                }
                return false;
            }
        }
        true
    }
}

async fn evaluate(
    service: &Service,
    group: &Group,
    rule: &Rule,
    state: &Mutex<RuleState>,
    time_ms: i64,
) -> Result<(), String> {
    let result = instant(service, &rule.query, time_ms).await?;
    if group.limit > 0 && result.len() > group.limit {
        return Err(format!("it gives {} series, and the limit of its group is {}", result.len(), group.limit));
    }
    let recorded = state.lock().update(rule, result, time_ms)?;
    for batch in recorded.chunks(BATCH_LEN).filter(|_| service.is_recording()) {
        let collector = service.collector().map_err(|error| error.to_string())?;
        let written =
            collector.ingester.write_samples(Writer::request_of(batch)).await.map_err(|error| error.to_string())?;
        written.refusal.map_or(Ok(()), |cause| Err(cause.to_string()))?;
    }
    Ok(())
}

async fn instant(service: &Service, query: &str, time_ms: i64) -> Result<Vec<(Labels, f64)>, String> {
    let evaluation = service.evaluation(&QueryScope::default()).await.map_err(|error| error.to_string())?;
    let found = evaluation.series(query, Steps::instant(time_ms)).await.map_err(|error| error.to_string())?;
    Ok(found
        .into_iter()
        .filter_map(|LabelledSeries { labels, samples }| Some((labels, samples.first()?.value)))
        .collect())
}

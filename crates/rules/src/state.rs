//! What a rule remembers from one evaluation to the next.

use std::collections::{BTreeMap, BTreeSet};

use samples::{LabelledSeries, Labels, METRIC_NAME, Sample};
use serde_json::{Value, json};

use crate::alert::{Alert, time};
use crate::file::Rule;
use crate::template::expand;

/// The metric that records since when each alert is active, in Unix seconds. A restart reads it back.
pub const ACTIVE_SINCE_METRIC: &str = "ALERTS_FOR_STATE";
const ALERTS_METRIC: &str = "ALERTS";

#[derive(Default)]
pub struct RuleState {
    alerts: BTreeMap<Labels, Alert>,
    /// The series that the last evaluation recorded. One that the next lacks gets a stale marker.
    recorded: BTreeSet<Labels>,
    /// Since when each alert was active before a restart.
    restored: BTreeMap<Labels, i64>,
    evaluated_ms: Option<i64>,
    failure: Option<String>,
}

impl RuleState {
    /// Takes the last values of [`ACTIVE_SINCE_METRIC`], so that a restart does not make a firing alert pending again.
    pub fn restore(&mut self, series: &[(Labels, f64)]) {
        self.restored =
            series.iter().map(|(labels, time_s)| (labels.without_metric(), (time_s * 1000.0) as i64)).collect();
    }

    /// Applies the result of the rule's query at `now_ms`, and returns the samples to record.
    pub fn update(
        &mut self,
        rule: &Rule,
        result: Vec<(Labels, f64)>,
        now_ms: i64,
    ) -> Result<Vec<LabelledSeries>, String> {
        let count = result.len();
        let relabel = |(labels, value): (Labels, f64)| (labels_of(rule, &labels, value), (labels, value));
        let found: BTreeMap<Labels, (Labels, f64)> = result.into_iter().map(relabel).collect();
        if found.len() < count {
            return Err("vector contains metrics with the same labelset after applying rule labels".into());
        }
        let mut values: BTreeMap<Labels, f64> = if rule.is_alert {
            self.update_alerts(rule, found, now_ms);
            self.active().flat_map(|(labels, alert)| series_of(labels, alert)).collect()
        } else {
            found.into_iter().map(|(labels, (_, value))| (labels, value)).collect()
        };
        for labels in std::mem::replace(&mut self.recorded, values.keys().cloned().collect()) {
            values.entry(labels).or_insert(Sample::STALE);
        }
        let series = |(labels, value)| LabelledSeries { labels, samples: vec![Sample { time_ms: now_ms, value }] };
        Ok(values.into_iter().map(series).collect())
    }

    /// Notes how an evaluation has ended. After a failure the alerts stay as they were.
    pub fn finish(&mut self, failure: Option<String>, now_ms: i64) {
        (self.failure, self.evaluated_ms) = (failure, Some(now_ms));
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// The alerts that an Alertmanager should get now. They are due again until [`Self::mark_as_sent`] is called.
    pub fn notifications(&self, interval_ms: i64, now_ms: i64) -> impl Iterator<Item = Value> {
        let due = self.alerts.iter().filter(move |(_, alert)| alert.needs_sending(now_ms));
        due.map(move |(labels, alert)| alert.notification(labels, interval_ms, now_ms))
    }

    pub fn mark_as_sent(&mut self, now_ms: i64) {
        self.alerts
            .values_mut()
            .filter(|alert| alert.needs_sending(now_ms))
            .for_each(|alert| alert.sent_ms = Some(now_ms));
    }

    /// The pending and the firing alerts, as Prometheus's API lists them.
    pub fn alert_descriptions(&self) -> impl Iterator<Item = Value> {
        self.active().map(|(labels, alert)| alert.description(labels))
    }

    /// The rule as Prometheus's API lists it.
    pub fn description(&self, rule: &Rule) -> Value {
        let health = self.evaluated_ms.map_or("unknown", |_| if self.failure.is_some() { "err" } else { "ok" });
        let mut description = json!({
            "type": if rule.is_alert { "alerting" } else { "recording" },
            "name": rule.name,
            "query": rule.query,
            "labels": rule.labels,
            "health": health,
            "lastError": self.failure.as_deref().unwrap_or_default(),
            "lastEvaluation": time(self.evaluated_ms.unwrap_or_default()),
        });
        if rule.is_alert {
            let worst = self.active().map(|(_, alert)| alert).max_by_key(|alert| alert.fired_ms);
            description["state"] = worst.map_or("inactive", Alert::state).into();
            description["duration"] = (rule.pending_ms / 1000).into();
            description["keepFiringFor"] = (rule.keep_firing_ms / 1000).into();
            description["annotations"] = json!(rule.annotations);
            description["alerts"] = self.alert_descriptions().collect();
        }
        description
    }

    fn active(&self) -> impl Iterator<Item = (&Labels, &Alert)> {
        self.alerts.iter().filter(|(_, alert)| alert.is_active())
    }

    /// `found` has the labels of each alert, with the labels and the value that the query gave.
    fn update_alerts(&mut self, rule: &Rule, found: BTreeMap<Labels, (Labels, f64)>, now_ms: i64) {
        self.alerts
            .retain(|labels, alert| found.contains_key(labels) || alert.go_on_unseen(rule.keep_firing_ms, now_ms));
        let restored = std::mem::take(&mut self.restored);
        for (labels, (queried, value)) in found {
            let earlier = self.alerts.remove(&labels).filter(Alert::is_active);
            let active_since_ms = restored.get(&labels).copied().unwrap_or(now_ms);
            let mut alert = earlier.unwrap_or_else(|| Alert { active_since_ms, ..Alert::default() });
            let expanded = rule.annotations.iter().map(|(name, text)| (name.clone(), expand(text, &queried, value)));
            (alert.annotations, alert.value, alert.seen_ms) = (expanded.collect(), value, now_ms);
            if now_ms - alert.active_since_ms >= rule.pending_ms {
                alert.fired_ms.get_or_insert(now_ms);
            }
            self.alerts.insert(labels, alert);
        }
    }
}

fn labels_of(rule: &Rule, queried: &Labels, value: f64) -> Labels {
    let set = |labels: Labels, (name, text): (&String, &String)| {
        labels.with(name, &if rule.is_alert { expand(text, queried, value) } else { text.clone() })
    };
    let labels = rule.labels.iter().fold(queried.without_metric(), set);
    labels.with(if rule.is_alert { "alertname" } else { METRIC_NAME }, &rule.name)
}

fn series_of(labels: &Labels, alert: &Alert) -> [(Labels, f64); 2] {
    [
        (labels.with(METRIC_NAME, ALERTS_METRIC).with("alertstate", alert.state()), 1.0),
        (labels.with(METRIC_NAME, ACTIVE_SINCE_METRIC), alert.active_since_ms as f64 / 1000.0),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse_file;

    const MINUTE_MS: i64 = 60_000;

    fn rule(text: &str) -> Rule {
        parse_file("f", &format!("groups: [{{name: g, rules: [{text}]}}]")).unwrap().remove(0).rules.remove(0)
    }

    fn up() -> (Labels, f64) {
        (Labels::from_sorted([(METRIC_NAME, "up"), ("host", "a")]), 0.0)
    }

    #[test]
    fn an_alert_is_pending_then_fires_then_outlasts_its_series_and_ends() {
        let rule = rule("{alert: Down, expr: up == 0, for: 2m, keep_firing_for: 1m}");
        let mut state = RuleState::default();
        let mut seen = Vec::new();
        for (minute, is_down) in (0..).zip([true, false, true, true, true, false, false]) {
            let now_ms = minute * MINUTE_MS;
            state.update(&rule, Vec::from_iter(is_down.then(up)), now_ms).unwrap();
            let ends =
                state.notifications(MINUTE_MS, now_ms).map(|sent| sent["endsAt"].as_str().unwrap()[14..16].to_owned());
            seen.push(format!("{}{}", state.description(&rule)["state"].as_str().unwrap(), ends.collect::<String>()));
            state.mark_as_sent(now_ms);
        }
        assert_eq!(seen, ["pending", "inactive", "pending", "pending", "firing08", "firing09", "inactive06"]);
    }

    #[test]
    fn a_restart_does_not_make_an_alert_wait_again() {
        let rule = rule("{alert: Down, expr: up == 0, for: 1h}");
        let recorded = RuleState::default().update(&rule, vec![up()], 0).unwrap();
        let mut state = RuleState::default();
        state.restore(&[(recorded[1].labels.clone(), recorded[1].samples[0].value)]);
        state.update(&rule, vec![up()], 60 * MINUTE_MS).unwrap();
        assert_eq!(state.description(&rule)["state"], "firing");
    }

    #[test]
    fn a_recorded_series_ends_with_a_marker() {
        let rule = rule("{record: 'host:up', expr: up, labels: {team: x}}");
        let mut state = RuleState::default();
        let first = state.update(&rule, vec![up()], 0).unwrap();
        assert_eq!(first[0].labels.to_string(), r#"host:up{host="a", team="x"}"#);
        assert!(state.update(&rule, Vec::new(), 1).unwrap()[0].samples[0].is_stale());
        assert_eq!(state.update(&rule, Vec::new(), 2).unwrap(), []);
    }
}

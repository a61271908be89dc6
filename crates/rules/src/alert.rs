//! One alert, from when it is pending until its end has been sent.

use std::collections::BTreeMap;

use chrono::{DateTime, SecondsFormat};
use samples::Labels;
use serde_json::{Value, json};

/// An Alertmanager ends an alert that is not repeated, and may have restarted.
const RESEND_MS: i64 = 60_000;
/// The end of an alert is repeated for this long.
const RESOLVED_FOR_MS: i64 = 15 * 60_000;

#[derive(Debug, Default)]
pub(crate) struct Alert {
    pub annotations: BTreeMap<String, String>,
    pub value: f64,
    pub active_since_ms: i64,
    /// When the rule's query last returned its series.
    pub seen_ms: i64,
    pub fired_ms: Option<i64>,
    pub resolved_ms: Option<i64>,
    pub sent_ms: Option<i64>,
}

impl Alert {
    pub fn is_active(&self) -> bool {
        self.resolved_ms.is_none()
    }

    pub fn state(&self) -> &'static str {
        if self.fired_ms.is_some() { "firing" } else { "pending" }
    }

    /// Deals with an alert that the query has not returned, and says whether it is kept.
    pub fn go_on_unseen(&mut self, keep_firing_ms: i64, now_ms: i64) -> bool {
        if now_ms - self.seen_ms > keep_firing_ms {
            self.resolved_ms.get_or_insert(now_ms);
        }
        self.fired_ms.is_some() && self.resolved_ms.is_none_or(|resolved_ms| now_ms - resolved_ms <= RESOLVED_FOR_MS)
    }

    pub fn needs_sending(&self, now_ms: i64) -> bool {
        let is_due = |sent_ms| self.resolved_ms > Some(sent_ms) || now_ms - sent_ms >= RESEND_MS;
        self.fired_ms.is_some() && self.sent_ms.is_none_or(is_due)
    }

    /// The alert as an Alertmanager takes it. One that still fires is valid for four rounds, so that a few may fail.
    pub fn notification(&self, labels: &Labels, interval_ms: i64, now_ms: i64) -> Value {
        json!({
            "labels": object_of(labels),
            "annotations": self.annotations,
            "startsAt": time(self.fired_ms.unwrap_or(now_ms)),
            "endsAt": time(self.resolved_ms.unwrap_or(now_ms + 4 * interval_ms.max(RESEND_MS))),
        })
    }

    /// The alert as Prometheus's API lists it.
    pub fn description(&self, labels: &Labels) -> Value {
        json!({
            "labels": object_of(labels),
            "annotations": self.annotations,
            "state": self.state(),
            "activeAt": time(self.active_since_ms),
            "value": promql::plain_number(self.value),
        })
    }
}

pub(crate) fn time(time_ms: i64) -> String {
    DateTime::from_timestamp_millis(time_ms).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Millis, true)
}

fn object_of(labels: &Labels) -> Value {
    labels.pairs().collect()
}

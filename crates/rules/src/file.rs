//! Reads and checks a rule file.

use std::collections::{BTreeMap, BTreeSet};

use promql::{Query, Steps};
use serde::Deserialize;

use crate::template;

const DEFAULT_INTERVAL_MS: i64 = 60_000;

/// Rules that are evaluated one after the other, for the same time.
#[derive(Debug, Clone)]
pub struct Group {
    pub name: String,
    /// The file that it is from.
    pub file: String,
    pub interval_ms: i64,
    /// Queries look this far into the past, so that late samples count.
    pub query_offset_ms: i64,
    /// A rule fails if it gives more series than this. Zero means no limit.
    pub limit: usize,
    pub rules: Vec<Rule>,
}

#[derive(Debug, Clone)]
pub struct Rule {
    /// The name of the alert, or of the metric that is recorded.
    pub name: String,
    pub query: String,
    pub is_alert: bool,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
    /// An alert is pending for this long before it fires.
    pub(crate) pending_ms: i64,
    pub(crate) keep_firing_ms: i64,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use the rules in {file}: {cause}")]
pub struct InvalidRules {
    file: String,
    cause: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FileText {
    groups: Vec<GroupText>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GroupText {
    name: String,
    interval: Option<String>,
    query_offset: Option<String>,
    #[serde(default)]
    limit: usize,
    labels: Option<BTreeMap<String, String>>,
    rules: Option<Vec<RuleText>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleText {
    record: Option<String>,
    alert: Option<String>,
    expr: String,
    #[serde(rename = "for")]
    pending_for: Option<String>,
    keep_firing_for: Option<String>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
}

/// Parses the `text` of a rule file, and checks each query and each template in it.
pub fn parse_file(file: &str, text: &str) -> Result<Vec<Group>, InvalidRules> {
    let invalid = |cause| InvalidRules { file: file.to_owned(), cause };
    let parsed = serde_saphyr::from_str::<Option<FileText>>(text);
    // A file whose rules are all commented out is valid, as it is for Prometheus.
    let parsed = parsed.map_err(|error| invalid(error.without_snippet().to_string()))?;
    let groups = parsed.map(|FileText { groups }| groups).unwrap_or_default();
    let mut names = BTreeSet::new();
    if let Some(repeated) = groups.iter().find(|group| !names.insert(&group.name)) {
        return Err(invalid(format!("there are two groups called {}", repeated.name)));
    }
    let check = |group: GroupText| {
        let name = group.name.clone();
        group.check(file).map_err(|cause| invalid(format!("group {name}: {cause}")))
    };
    groups.into_iter().map(check).collect()
}

impl GroupText {
    fn check(self, file: &str) -> Result<Group, String> {
        let labels = self.labels.unwrap_or_default();
        let check = |(number, rule): (usize, RuleText)| {
            let name = rule.alert.clone().or_else(|| rule.record.clone()).unwrap_or_else(|| number.to_string());
            rule.check(&labels).map_err(|cause| format!("rule {name}: {cause}"))
        };
        Ok(Group {
            name: self.name,
            file: file.to_owned(),
            interval_ms: Some(duration_ms("interval", self.interval)?)
                .filter(|ms| *ms > 0)
                .unwrap_or(DEFAULT_INTERVAL_MS),
            query_offset_ms: duration_ms("query_offset", self.query_offset)?,
            limit: self.limit,
            rules: (1..).zip(self.rules.unwrap_or_default()).map(check).collect::<Result<_, _>>()?,
        })
    }
}

impl RuleText {
    fn check(self, group_labels: &BTreeMap<String, String>) -> Result<Rule, String> {
        let is_alert = self.alert.is_some();
        let name = self.alert.xor(self.record).filter(|name| !name.is_empty());
        let rule = Rule {
            name: name.ok_or("it needs either `alert` or `record`, with a name")?,
            query: self.expr,
            is_alert,
            labels: group_labels.clone().into_iter().chain(self.labels.unwrap_or_default()).collect(),
            annotations: self.annotations.unwrap_or_default(),
            pending_ms: duration_ms("for", self.pending_for)?,
            keep_firing_ms: duration_ms("keep_firing_for", self.keep_firing_for)?,
        };
        // A query that may run over a range is one that gives a vector or a scalar.
        Query::parse(&rule.query, Steps::range(0, 0, 1)).map_err(|error| error.to_string())?;
        if !is_alert && (rule.pending_ms + rule.keep_firing_ms > 0 || !rule.annotations.is_empty()) {
            return Err("only an alert takes `for`, `keep_firing_for` and `annotations`".into());
        }
        for (name, text) in rule.labels.iter().chain(&rule.annotations).filter(|_| is_alert) {
            template::parse(text).map_err(|cause| format!("{name}: {cause}"))?;
        }
        Ok(rule)
    }
}

fn duration_ms(key: &str, text: Option<String>) -> Result<i64, String> {
    text.map_or(Ok(0), |text| promql::parse_duration(&text).ok_or(format!("`{key}` needs a duration, such as 5m")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_from_windows_reads_like_any_other() {
        let text = "\u{feff}groups:\r\n- name: g\r\n  labels: {team: 7}\r\n\r\n  rules:\r\n  - alert: A\r\n    expr: 1\r\n    for: 2m\r\n    labels: {page: yes}\r\n";
        let [group] = &parse_file("f", text).unwrap()[..] else { panic!() };
        assert_eq!((group.interval_ms, group.rules[0].pending_ms, &*group.rules[0].query), (60_000, 120_000, "1"));
        assert_eq!(group.rules[0].labels.values().collect::<Vec<_>>(), ["yes", "7"]);
        assert!(parse_file("f", "# groups:\n").unwrap().is_empty());
    }

    #[test]
    fn a_fault_is_named_with_its_place() {
        let cases = [
            ("{alert: A, expr: 'sum('}", "group g: rule A: parse error"),
            ("{alert: A, expr: 'up[5m]'}", "instant vector"),
            ("{alert: A, record: b, expr: up}", "either `alert` or `record`"),
            ("{record: b, expr: up, for: 1m}", "only an alert"),
            ("{alert: A, expr: up, for: soon}", "`for` needs a duration"),
            ("{alert: A, expr: up, anotations: {}}", "anotations"),
            ("{alert: A, expr: up, annotations: {summary: '{{ $value | nice }}'}}", "summary: "),
        ];
        for (rule, expected) in cases {
            let message = parse_file("f", &format!("groups: [{{name: g, rules: [{rule}]}}]")).unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains('\n'), "{message}");
        }
    }
}

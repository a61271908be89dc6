//! Query strings.

use std::collections::BTreeSet;
use std::ops::Range;

use regex::Regex;
use series::{Metadata, Metric, Name};

use crate::Failure;

/// A time below this is in seconds.
const FIRST_TIME_IN_MS: i64 = 9_999_999_999;
const FUNCTIONS: [&str; 8] = ["avg", "min", "max", "sum", "rate", "diff", "value", "none"];

/// `GET /metrics`: raw points by name, app, host and range.
#[derive(Debug, PartialEq)]
pub struct PointsQuery {
    names: BTreeSet<Name>,
    app: Name,
    instance: Name,
    /// Exact names.
    pub hosts: BTreeSet<Name>,
    /// The start counts and the end does not.
    pub time_ms: Range<i64>,
}

/// `GET /metrics/metadata`.
#[derive(Debug)]
pub struct MetadataFilter {
    app: Option<String>,
    name: Option<Regex>,
}

/// Decoded leniently: a `%` that starts no escape is a `%`, as dashboards rely on.
struct Parameters(Vec<(String, String)>);

impl PointsQuery {
    /// What AMS offers beyond raw points is refused by name, and never answered wrongly.
    pub fn parse(query: &str) -> Result<Self, Failure> {
        let parameters = Parameters::parse(query);
        let names = parameters.list("metricNames");
        if names.is_empty() {
            return Err(Failure::BadRequest("metricNames is missing".into()));
        }
        let time_ms = match (parameters.time_ms("startTime")?, parameters.time_ms("endTime")?) {
            (Some(start), Some(end)) => start..end,
            (None, None) => return Err(unsupported("latest values", "give startTime and endTime")),
            _ => return Err(Failure::BadRequest("startTime and endTime must be given together".into())),
        };
        let query = Self {
            names,
            app: parameters.get("appId").ok_or_else(|| Failure::BadRequest("appId is missing".into()))?.into(),
            instance: parameters.defined("instanceId").unwrap_or_default().trim().into(),
            hosts: parameters.list("hostname").iter().map(|host| host.trim().into()).collect(),
            time_ms,
        };
        query.refuse_all_but_raw_points(&parameters)?;
        Ok(query)
    }

    /// The metrics asked for. An app that is not among `known_apps` as written matches in any letter case.
    pub fn metrics<'a>(&self, known_apps: impl Iterator<Item = &'a Name>) -> BTreeSet<Metric> {
        let alike: BTreeSet<&Name> = known_apps.filter(|app| app.eq_ignore_ascii_case(&self.app)).collect();
        let apps = if alike.contains(&self.app) { BTreeSet::from([&self.app]) } else { alike };
        let metric =
            |app: &Name, name: &Name| Metric { app: app.clone(), name: name.clone(), instance: self.instance.clone() };
        apps.into_iter().flat_map(|app| self.names.iter().map(move |name| metric(app, name))).collect()
    }

    fn refuse_all_but_raw_points(&self, parameters: &Parameters) -> Result<(), Failure> {
        let is_function = |part: &str| FUNCTIONS.iter().any(|function| part.eq_ignore_ascii_case(function));
        if self.hosts.is_empty() {
            return Err(unsupported("cluster series", "give hostname"));
        }
        if self.names.iter().chain(&self.hosts).chain([&self.app, &self.instance]).any(|name| name.contains('%')) {
            return Err(unsupported("patterns", "give exact names"));
        }
        if self.names.iter().any(|name| name.split("._").skip(1).any(is_function)) {
            return Err(unsupported("function suffixes", "give plain names"));
        }
        if parameters.get("topN").is_some_and(|count| count != "0")
            || parameters.get("seriesAggregateFunction").is_some()
        {
            return Err(unsupported("topN and seriesAggregateFunction", "leave them out"));
        }
        match parameters.get("precision").map(str::to_ascii_lowercase).as_deref() {
            None | Some("seconds") => Ok(()),
            Some("minutes" | "hours" | "days") => Err(unsupported("roll-ups", "use precision=seconds")),
            Some(_) => Err(Failure::BadRequest("precision must be seconds, minutes, hours or days".into())),
        }
    }
}

impl MetadataFilter {
    /// `metricName` is a regular expression that may match anywhere in a name.
    pub fn parse(query: &str) -> Result<Self, Failure> {
        let parameters = Parameters::parse(query);
        let name = parameters.defined("metricName").map(Regex::new).transpose();
        let name =
            name.map_err(|error| Failure::BadRequest(format!("metricName is not a regular expression: {error}")))?;
        Ok(Self { app: parameters.defined("appId").map(str::to_owned), name })
    }

    pub(crate) fn matches(&self, entry: &Metadata) -> bool {
        self.app.as_deref().is_none_or(|app| *entry.metric.app == *app)
            && self.name.as_ref().is_none_or(|name| name.is_match(&entry.metric.name))
    }
}

impl Parameters {
    fn parse(query: &str) -> Self {
        Self(form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    /// An empty value is no value.
    fn get(&self, name: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.as_str())
            .filter(|value| !value.trim().is_empty())
    }

    /// Grafana sends the word "undefined" for a variable with no value.
    fn defined(&self, name: &str) -> Option<&str> {
        self.get(name).filter(|value| !value.trim().eq_ignore_ascii_case("undefined"))
    }

    fn list(&self, name: &str) -> BTreeSet<Name> {
        self.get(name).unwrap_or_default().split(',').filter(|item| !item.trim().is_empty()).map(Name::from).collect()
    }

    fn time_ms(&self, name: &str) -> Result<Option<i64>, Failure> {
        let time = self.get(name).map(|text| text.trim().parse::<i64>()).transpose();
        let time = time.map_err(|_| {
            Failure::BadRequest(format!("{name} must be a whole number of Unix seconds or milliseconds"))
        })?;
        Ok(time.map(|time| if time < FIRST_TIME_IN_MS { time.saturating_mul(1000) } else { time }))
    }
}

fn unsupported(feature: &str, remedy: &str) -> Failure {
    Failure::BadRequest(format!("howdah serves raw points only, and no {feature}; {remedy}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PLAIN: &str = "metricNames=m&appId=a&hostname=h&startTime=1&endTime=2";

    #[test]
    fn names_and_times_are_read_as_ams_reads_them() {
        let query = "metricNames=op=*.x+y,,a._b&appId=a&hostname=h1,%20h2&instanceId=undefined\
                     &startTime=1800000000&endTime=1800000001000&precision=SECONDS&topN=";
        let expected = PointsQuery {
            names: ["op=*.x y".into(), "a._b".into()].into(),
            app: "a".into(),
            instance: "".into(),
            hosts: ["h1".into(), "h2".into()].into(),
            time_ms: 1_800_000_000_000..1_800_000_001_000,
        };
        assert_eq!(PointsQuery::parse(query).unwrap(), expected);
    }

    #[test]
    fn an_app_matches_as_written_before_it_matches_in_any_case() {
        let query = PointsQuery::parse(PLAIN).unwrap();
        let apps = |known: &[Name]| {
            query.metrics(known.iter()).into_iter().map(|metric| metric.app.to_string()).collect::<Vec<_>>()
        };
        assert_eq!(apps(&["A".into(), "a".into()]), ["a"]);
        assert_eq!(apps(&["A".into(), "b".into()]), ["A"]);
    }

    #[test]
    fn what_cannot_be_answered_rightly_is_refused() {
        // The first of two values counts.
        for (change, message) in [
            ("metricNames=", "metricNames is missing"),
            ("appId=", "appId is missing"),
            ("endTime=", "together"),
            ("startTime=noon", "startTime must be"),
            ("precision=weeks", "precision must be"),
            ("startTime=&endTime=", "no latest values"),
            ("hostname=", "no cluster series"),
            ("hostname=%", "no patterns"),
            ("metricNames=m._RATE", "no function suffixes"),
            ("topN=5", "no topN"),
            ("precision=hours", "no roll-ups"),
        ] {
            let failure = PointsQuery::parse(&format!("{change}&{PLAIN}")).unwrap_err().to_string();
            assert!(failure.contains(message), "{change}: {failure}");
        }
    }

    proptest! {
        #[test]
        fn an_encoded_name_arrives_as_it_was(name in "[^,%_\\s][^,%_]*") {
            let encoded: String = form_urlencoded::byte_serialize(name.as_bytes()).collect();
            prop_assert_eq!(PointsQuery::parse(&format!("metricNames={encoded}&{PLAIN}"))?.names, [name.into()].into());
        }
    }
}

//! The body of `POST /metrics`.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use series::{Details, Metric, Name, Point, Report, Series, Step};

use crate::{Failure, Rules};

pub(crate) const MAX_NAME_LEN: usize = 2048;
/// A time below this is a time in seconds.
pub const FIRST_TIME_IN_MS: i64 = 9_999_999_999;

/// A body, sorted into what can be stored and what cannot.
#[derive(Debug, Default, PartialEq)]
pub struct Post {
    /// The good entries, with their good points.
    pub reports: Vec<Report>,
    /// The bad ones. Java sinks never send a batch again, so these must not fail the others.
    pub rejections: Vec<Rejection>,
    /// Points that are too far ahead or too old.
    pub refused_points: usize,
    /// Values that say "no measurement": null, an empty string, NaN or an infinity.
    pub empty_values: usize,
    /// The time of each host's newest point, refused or not.
    pub newest_ms: HashMap<Name, i64>,
}

/// An entry that was skipped, or lost points.
#[derive(Debug, PartialEq)]
pub struct Rejection {
    /// Its place in the body, from 0.
    pub index: usize,
    /// Its metric's name, if it has one.
    pub name: Option<Name>,
    /// Its host, if it has one.
    pub host: Option<Name>,
    /// What is wrong with it.
    pub cause: String,
}

#[derive(Deserialize)]
#[serde(expecting = r#"an object like {"metrics":[...]}"#)]
struct Body<'a> {
    #[serde(borrow)]
    metrics: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Entry<'a> {
    metricname: Option<Name>,
    appid: Option<Name>,
    hostname: Option<Name>,
    instanceid: Option<Name>,
    #[serde(rename = "type")]
    kind: Option<Name>,
    units: Option<Name>,
    #[serde(borrow)]
    metrics: Option<Values<'a>>,
    metadata: Option<Hints>,
}

#[derive(Deserialize)]
struct Hints {
    #[serde(rename = "skipAggregation")]
    skip_aggregation: Option<serde_json::Value>,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Times and values as written. A map would drop a repeated time, whose larger value must win.
struct Values<'a>(Vec<(Text<'a>, &'a RawValue)>);

/// Reads a body that came at `now_ms`. Only JSON that is malformed as a whole is an error, which names the place.
pub fn read_post(body: &[u8], rules: &Rules, oldest_ms: i64, now_ms: i64) -> Result<Post, Failure> {
    let (text, mut mended) = (String::from_utf8_lossy(body), String::new());
    let body: Body = crate::parse_json(&text, &mut mended)?;
    // Stored with a replacement character, two names could become one.
    let is_garbled = |entry: &str| matches!(text, Cow::Owned(_)) && entry.contains(char::REPLACEMENT_CHARACTER);
    let mut post = Post::default();
    for (index, raw) in body.metrics.into_iter().enumerate() {
        let entry = serde_json::from_str::<Entry>(raw.get()).map_err(|error| format!("{error} of the entry"));
        let entry = if is_garbled(raw.get()) { Err("it is not in UTF-8".to_owned()) } else { entry };
        let report = entry.and_then(|entry| entry.to_report(rules, &mut post.empty_values));
        if let Err(cause) = report.and_then(|report| post.admit(report, oldest_ms, now_ms)) {
            let fields: HashMap<Cow<str>, &RawValue> = serde_json::from_str(raw.get()).unwrap_or_default();
            let [name, host] =
                ["metricname", "hostname"].map(|field| serde_json::from_str(fields.get(field)?.get()).ok());
            post.rejections.push(Rejection { index, name, host, cause });
        }
    }
    Ok(post)
}

/// A body that howdah and AMS both accept.
pub fn write_post(series: &[Series]) -> Vec<u8> {
    crate::reply::series_reply(series, false)
}

impl Post {
    /// Keeps the points that are in time, and says what is wrong with the others.
    fn admit(&mut self, mut report: Report, oldest_ms: i64, now_ms: i64) -> Result<(), String> {
        let Series { host, points, .. } = &mut report.series;
        if let Some(newest_ms) = points.iter().map(|point| point.time_ms).max() {
            self.newest_ms.entry(host.clone()).and_modify(|kept| *kept = newest_ms.max(*kept)).or_insert(newest_ms);
        }
        let in_time = oldest_ms..=now_ms + Step::Hour.ms();
        let refused: Vec<Point> = points.extract_if(.., |point| !in_time.contains(&point.time_ms)).collect();
        self.refused_points += refused.len();
        self.reports.push(report);
        let Some(Point { time_ms, .. }) = refused.first() else { return Ok(()) };
        let cause = match time_ms {
            _ if *time_ms > now_ms => "is more than an hour ahead; check the host's clock",
            0..FIRST_TIME_IN_MS => "is older than the retention; times must be in milliseconds",
            _ => "is older than the retention",
        };
        Err(format!("{} of its points were refused: the time {time_ms} {cause}", refused.len()))
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "entry {}", self.index)?;
        self.name.iter().try_for_each(|name| write!(f, ", {name:.200}"))?;
        self.host.iter().try_for_each(|host| write!(f, " of {host:.200}"))?;
        write!(f, ": {}", self.cause)
    }
}

impl Entry<'_> {
    fn to_report(&self, rules: &Rules, empty_values: &mut usize) -> Result<Report, String> {
        let optional = |field: &str, name: &Option<Name>| match name {
            Some(name) if name.len() > MAX_NAME_LEN => Err(format!("its {field} is longer than {MAX_NAME_LEN} bytes")),
            _ => Ok(name.clone().filter(|name| !name.is_empty())),
        };
        let required = |field, name| {
            optional(field, name)?.ok_or_else(|| format!("it has no {field} (field names are in lower case)"))
        };
        let metric = Metric {
            name: required("metricname", &self.metricname)?,
            app: required("appid", &self.appid)?,
            instance: optional("instanceid", &self.instanceid)?.or(rules.default_instance.clone()).unwrap_or_default(),
        };
        let host = required("hostname", &self.hostname)?;
        let values = self.metrics.as_ref().map_or(&[][..], |values| &values.0);
        let mut points = Vec::with_capacity(values.len());
        for (time, value) in values {
            points.extend(point(&time.0, value.get())?);
        }
        *empty_values += values.len() - points.len();
        let hint = self.metadata.as_ref().and_then(|hints| hints.skip_aggregation.as_ref());
        let details = Details {
            kind: optional("type", &self.kind)?,
            units: optional("units", &self.units)?,
            skips_aggregation: hint.is_some_and(|hint| hint == "true" || hint == true),
            treatment: rules.treatment(&metric),
        };
        Ok(Report { series: Series { metric, host, points }, details })
    }
}

/// `None` for a value that says "no measurement".
fn point(time: &str, value: &str) -> Result<Option<Point>, String> {
    let time_ms: i64 = time.parse().map_err(|_| format!("{time:.40} is not a time in Unix milliseconds"))?;
    // AMS's own monitor sends some numbers as strings.
    let text = value.trim_matches('"').trim();
    if value == "null" || text.is_empty() {
        return Ok(None);
    }
    let value: f64 = text.parse().map_err(|_| format!("{value:.40} at {time_ms} is not a number"))?;
    Ok(value.is_finite().then_some(Point { time_ms, value }))
}

impl<'de: 'a, 'a> Deserialize<'de> for Values<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Pairs;

        impl<'de> Visitor<'de> for Pairs {
            type Value = Values<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object of times and values")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Values<'de>, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Values)
            }
        }

        deserializer.deserialize_map(Pairs)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NOW_MS: i64 = 1_800_000_000_000;

    fn read_body(body: &[u8]) -> Result<Post, Failure> {
        read_post(body, &Rules::default(), 0, NOW_MS)
    }

    #[test]
    fn an_entry_in_another_encoding_is_skipped_alone() {
        let good = entry(r#""metrics":{"1":2}"#);
        let post =
            read_body(&[br#"{"metrics":[{"metricname":"caf"#, &[0xe9][..], br#""},"#, good.as_bytes(), b"]}"].concat())
                .unwrap();
        assert_eq!((post.reports.len(), &*post.rejections[0].cause), (1, "it is not in UTF-8"));
    }

    fn entry(rest: &str) -> String {
        format!(r#"{{"metricname":"m","appid":"a","hostname":"h",{rest}}}"#)
    }

    fn read(entries: &[String]) -> Post {
        read_body(format!(r#"{{"metrics":[{}]}}"#, entries.join(",")).as_bytes()).unwrap()
    }

    #[test]
    fn values_are_read_as_ams_reads_them() {
        let values = r#""metrics":{"1":1,"2":2.5E10,"3":"12.50","4":null,"5":"","6":"NaN","7":"-Infinity","8":1e999,"9":NaN,"10":-Infinity,"1":-3}"#;
        let post = read(&[entry(values)]);
        let points: Vec<_> = post.reports[0].series.points.iter().map(|point| (point.time_ms, point.value)).collect();
        assert_eq!((points, post.empty_values), (vec![(1, 1.0), (2, 2.5e10), (3, 12.5), (1, -3.0)], 7));
    }

    #[test]
    fn a_bare_nan_changes_no_name() {
        let post = read(&[entry(r#""units":"\"NaN\\","type":"NaN","metrics":{"1":NaN}"#)]);
        let Details { kind, units, .. } = &post.reports[0].details;
        assert_eq!((kind.as_deref(), units.as_deref()), (Some("NaN"), Some("\"NaN\\")));
    }

    #[test]
    fn points_out_of_time_are_refused_and_the_others_kept() {
        let (oldest_ms, last_ms) = (NOW_MS - 1000, NOW_MS + 3_600_000);
        for (time_ms, cause) in
            [(last_ms + 1, "hour ahead"), (oldest_ms - 1, "retention"), (NOW_MS / 1000, "in milliseconds")]
        {
            let entry = entry(&format!(r#""metrics":{{"{oldest_ms}":1,"{time_ms}":2,"{last_ms}":3}}"#));
            let post =
                read_post(format!(r#"{{"metrics":[{entry}]}}"#).as_bytes(), &Rules::default(), oldest_ms, NOW_MS)
                    .unwrap();
            assert_eq!((post.reports[0].series.points.len(), post.refused_points), (2, 1));
            let message = post.rejections[0].to_string();
            assert!(message.starts_with("entry 0, m of h: 1 of its points") && message.contains(cause), "{message}");
        }
    }

    #[test]
    fn an_absent_null_or_empty_instance_is_none() {
        let post = read(&[r#""metrics":{}"#, r#""instanceid":null"#, r#""instanceid":"","metadata":null"#].map(entry));
        assert!(
            post.reports.len() == 3 && post.reports.iter().all(|report| report.series.metric == Metric::new("a", "m"))
        );
    }

    #[test]
    fn details_are_kept() {
        let post = read(&[entry(r#""type":"COUNTER","units":"","metadata":{"skipAggregation":"true","x":"y"}"#)]);
        assert_eq!(
            post.reports[0].details,
            Details { kind: Some("COUNTER".into()), units: None, skips_aggregation: true, ..Details::default() }
        );
    }

    #[test]
    fn a_bad_entry_is_named_and_harms_no_other() {
        for (bad, cause) in [
            (r#"{"metricName":"m","appid":"a","hostname":"h"}"#.to_owned(), "no metricname"),
            (entry(r#""metrics":{"1.5":1}"#), "1.5 is not a time"),
            (entry(r#""metrics":{"1":"1,5"}"#), "at 1 is not a number"),
            (entry(r#""metrics":[1]"#), "an object of times and values"),
            (entry(&format!(r#""units":"{}""#, "x".repeat(2049))), "longer than 2048"),
            ("7".to_owned(), "expected an object"),
        ] {
            let post = read(&[entry(r#""metrics":{"1":1}"#), bad]);
            assert_eq!((post.reports.len(), post.rejections[0].index), (1, 1));
            assert!(post.rejections[0].cause.contains(cause), "{:?}", post.rejections);
        }
    }

    #[test]
    fn malformed_json_is_refused_with_its_place() {
        let failure = read_body(b"{\"metrics\":[\n  {\"metricname\" \"m\"}]}").unwrap_err();
        assert_eq!(failure.to_string(), "malformed JSON: expected `:` at line 2 column 17");
    }

    proptest! {
        #[test]
        fn what_is_written_is_read_back_exactly(
            names in prop::array::uniform3(".+"),
            instance: String,
            points in prop::collection::vec((0..=NOW_MS, prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL), 0..9),
        ) {
            let [app, name, host] = names.map(Name::from);
            let points = points.into_iter().map(|(time_ms, value)| Point { time_ms, value }).collect();
            let series = Series { metric: Metric { app, name, instance: instance.into() }, host, points };
            let post = read_body(&write_post(std::slice::from_ref(&series)))?;
            prop_assert_eq!(post.reports, [Report { series, details: Details::default() }]);
        }

        #[test]
        fn a_cut_body_is_refused(at: prop::sample::Index) {
            let body = format!(r#"{{"metrics":[{}]}}"#, entry(r#""metrics":{"1":1}"#));
            prop_assert!(read_body(&body.as_bytes()[..at.index(body.len())]).is_err());
        }
    }
}

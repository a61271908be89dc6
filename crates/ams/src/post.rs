//! The body of `POST /metrics`.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use series::{Details, LAST_TIME_MS, Metric, Name, Point, Report, Series};

use crate::Failure;

const MAX_NAME_LEN: usize = 2048;

/// A body, sorted into what can be stored and what cannot.
#[derive(Debug, Default, PartialEq)]
pub struct Post {
    /// The good entries.
    pub reports: Vec<Report>,
    /// The bad ones. Java sinks never send a batch again, so these must not fail the others.
    pub rejections: Vec<Rejection>,
}

/// An entry that was skipped.
#[derive(Debug, PartialEq)]
pub struct Rejection {
    /// Its place in the body's `metrics`, from 0.
    pub index: usize,
    /// Its metric's name, if it has one.
    pub name: Option<Name>,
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

/// Reads a body. Only JSON that is malformed as a whole is an error, which names the place.
pub fn read_post(body: &[u8]) -> Result<Post, Failure> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let body: Body =
        serde_json::from_slice(body).map_err(|error| Failure::BadRequest(format!("malformed JSON: {error}")))?;
    let mut post = Post::default();
    for (index, raw) in body.metrics.into_iter().enumerate() {
        match serde_json::from_str::<Entry>(raw.get()) {
            Ok(entry) => match entry.to_report() {
                Ok(report) => post.reports.push(report),
                Err(cause) => post.rejections.push(Rejection { index, name: entry.metricname, cause }),
            },
            Err(error) => post.rejections.push(Rejection { index, name: None, cause: format!("{error} of the entry") }),
        }
    }
    Ok(post)
}

/// A body that howdah and AMS both accept.
pub fn write_post(series: &[Series]) -> Vec<u8> {
    crate::series_reply(series)
}

impl Entry<'_> {
    fn to_report(&self) -> Result<Report, String> {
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
            instance: optional("instanceid", &self.instanceid)?.unwrap_or_default(),
        };
        let host = required("hostname", &self.hostname)?;
        let values = self.metrics.iter().flat_map(|values| &values.0);
        let points =
            values.filter_map(|(time, value)| point(&time.0, value.get()).transpose()).collect::<Result<_, _>>()?;
        let hint = self.metadata.as_ref().and_then(|hints| hints.skip_aggregation.as_ref());
        let details = Details {
            kind: optional("type", &self.kind)?,
            units: optional("units", &self.units)?,
            skips_aggregation: hint.is_some_and(|hint| hint == "true" || hint == true),
        };
        Ok(Report { series: Series { metric, host, points }, details })
    }
}

/// `None` for a value that says "no measurement": null, an empty string, NaN or an infinity.
fn point(time: &str, value: &str) -> Result<Option<Point>, String> {
    let time_ms = time.parse().ok().filter(|ms| (0..=LAST_TIME_MS).contains(ms));
    let time_ms = time_ms.ok_or_else(|| format!("{time:.40} is not a time in Unix milliseconds"))?;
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

    fn entry(rest: &str) -> String {
        format!(r#"{{"metricname":"m","appid":"a","hostname":"h",{rest}}}"#)
    }

    fn read(entries: &[String]) -> Post {
        read_post(format!(r#"{{"metrics":[{}]}}"#, entries.join(",")).as_bytes()).unwrap()
    }

    #[test]
    fn values_are_read_as_ams_reads_them() {
        let values =
            r#""metrics":{"1":1,"2":2.5E10,"3":"12.50","4":null,"5":"","6":"NaN","7":"-Infinity","8":1e999,"1":-3}"#;
        let post = read(&[entry(values)]);
        let points: Vec<_> = post.reports[0].series.points.iter().map(|point| (point.time_ms, point.value)).collect();
        assert_eq!(points, [(1, 1.0), (2, 2.5e10), (3, 12.5), (1, -3.0)]);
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
            Details { kind: Some("COUNTER".into()), units: None, skips_aggregation: true }
        );
    }

    #[test]
    fn a_bad_entry_is_named_and_harms_no_other() {
        for (bad, cause) in [
            (r#"{"metricName":"m","appid":"a","hostname":"h"}"#.to_owned(), "no metricname"),
            (entry(r#""metrics":{"1.5":1}"#), "1.5 is not a time"),
            (entry(r#""metrics":{"-1":1}"#), "-1 is not a time"),
            (entry(r#""metrics":{"1800000000000000":1}"#), "is not a time"),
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
        let failure = read_post(b"{\"metrics\":[\n  {\"metricname\" \"m\"}]}").unwrap_err();
        assert_eq!(failure.to_string(), "malformed JSON: expected `:` at line 2 column 17");
    }

    proptest! {
        #[test]
        fn what_is_written_is_read_back_exactly(
            names in prop::array::uniform3(".+"),
            instance: String,
            points in prop::collection::vec((0..=LAST_TIME_MS, prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL), 0..9),
        ) {
            let [app, name, host] = names.map(Name::from);
            let points = points.into_iter().map(|(time_ms, value)| Point { time_ms, value }).collect();
            let series = Series { metric: Metric { app, name, instance: instance.into() }, host, points };
            let post = read_post(&write_post(std::slice::from_ref(&series)))?;
            prop_assert_eq!(post.reports, [Report { series, details: Details::default() }]);
        }

        #[test]
        fn a_cut_body_is_refused(at: prop::sample::Index) {
            let body = format!(r#"{{"metrics":[{}]}}"#, entry(r#""metrics":{"1":1}"#));
            prop_assert!(read_post(&body.as_bytes()[..at.index(body.len())]).is_err());
        }
    }
}

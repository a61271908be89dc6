//! The body of `POST /metrics`.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::RangeInclusive;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use series::{Heading, Name, Point, Reports, Series, Step};

use crate::{Failure, Rules};

pub(crate) const MAX_NAME_LEN: usize = 2048;
/// A sink sends a minute of points at a time.
const USUAL_POINTS: usize = 7;
/// A time below this is a time in seconds.
pub const FIRST_TIME_IN_MS: i64 = 9_999_999_999;

/// A body, sorted into what can be stored and what cannot.
#[derive(Debug, Default, PartialEq)]
pub struct Post {
    /// The good entries, with their good points.
    pub reports: Reports,
    /// The bad ones. Java sinks never send a batch again, so these must not fail the others.
    pub rejections: Vec<Rejection>,
    /// Points that are too far ahead or too old.
    pub refused_points: usize,
    /// Values that say "no measurement": null, an empty string, NaN or an infinity.
    pub empty_values: usize,
    /// The time of each host's newest point, refused or not.
    pub newest_ms: BTreeMap<Name, i64>,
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
struct Body<E> {
    metrics: Vec<E>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object", bound(deserialize = "'de: 'a"))]
struct Entry<'a> {
    metricname: Option<Text<'a>>,
    appid: Option<Text<'a>>,
    hostname: Option<Text<'a>>,
    instanceid: Option<Text<'a>>,
    #[serde(rename = "type")]
    kind: Option<Text<'a>>,
    units: Option<Text<'a>>,
    metrics: Option<Values<'a>>,
    metadata: Option<Hints<'a>>,
}

#[derive(Deserialize)]
struct Hints<'a> {
    #[serde(rename = "skipAggregation", borrow)]
    skip_aggregation: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Times and values as written. A map would drop a repeated time, whose larger value must win.
struct Values<'a>(Vec<(Text<'a>, &'a RawValue)>);

/// Sorts the entries of one body.
struct Sorter<'a> {
    post: Post,
    rules: &'a Rules,
    in_time: RangeInclusive<i64>,
    now_ms: i64,
    /// Those of the entry at hand.
    points: Vec<Point>,
}

/// Reads a body that came at `now_ms`. Only JSON that is malformed as a whole is an error, which names the place.
pub fn read_post(body: &[u8], rules: &Rules, oldest_ms: i64, now_ms: i64) -> Result<Post, Failure> {
    let in_time = oldest_ms..=now_ms + Step::Hour.ms();
    let mut sorter = Sorter { post: Post::default(), rules, in_time, now_ms, points: Vec::new() };
    // One pass serves nearly every body. Only a second can tell a bad entry from the good ones around it.
    match str::from_utf8(body).ok().and_then(|text| serde_json::from_str::<Body<Entry>>(text).ok()) {
        Some(body) => body.metrics.iter().enumerate().for_each(|(index, entry)| sorter.take(index, entry)),
        None => sorter.take_each_alone(body)?,
    }
    Ok(sorter.post)
}

/// A body that howdah and AMS both accept.
pub fn write_post(series: &[Series]) -> Vec<u8> {
    crate::reply::series_reply(series, false)
}

impl Sorter<'_> {
    fn take_each_alone(&mut self, body: &[u8]) -> Result<(), Failure> {
        let (text, mut mended) = (String::from_utf8_lossy(body), String::new());
        let body: Body<&RawValue> = crate::parse_json(&text, &mut mended)?;
        // Stored with a replacement character, two names could become one.
        let is_garbled = |entry: &str| matches!(text, Cow::Owned(_)) && entry.contains(char::REPLACEMENT_CHARACTER);
        for (index, raw) in body.metrics.into_iter().enumerate() {
            let cause = match serde_json::from_str::<Entry>(raw.get()) {
                _ if is_garbled(raw.get()) => "it is not in UTF-8".to_owned(),
                Err(error) => format!("{error} of the entry"),
                Ok(entry) => {
                    self.take(index, &entry);
                    continue;
                }
            };
            let fields: HashMap<Cow<str>, &RawValue> = serde_json::from_str(raw.get()).unwrap_or_default();
            let [name, host] =
                ["metricname", "hostname"].map(|field| serde_json::from_str(fields.get(field)?.get()).ok());
            self.post.rejections.push(Rejection { index, name, host, cause });
        }
        Ok(())
    }

    fn take(&mut self, index: usize, entry: &Entry) {
        if let Err(cause) = self.admit(entry) {
            let [name, host] = [&entry.metricname, &entry.hostname].map(|text| Some(Name::from(&*text.as_ref()?.0)));
            self.post.rejections.push(Rejection { index, name, host, cause });
        }
    }

    /// Keeps the points that are in time, and says what is wrong with the others.
    fn admit(&mut self, entry: &Entry) -> Result<(), String> {
        let (heading, post, points) = (entry.heading(self.rules)?, &mut self.post, &mut self.points);
        let values = entry.metrics.as_ref().map_or(&[][..], |values| &values.0);
        points.clear();
        for (time, value) in values {
            points.extend(point(&time.0, value.get())?);
        }
        post.empty_values += values.len() - points.len();
        if let Some(newest_ms) = points.iter().map(|point| point.time_ms).max() {
            match post.newest_ms.get_mut(heading.host) {
                Some(kept) => *kept = newest_ms.max(*kept),
                None => _ = post.newest_ms.insert(heading.host.into(), newest_ms),
            }
        }
        let refused: Vec<Point> = points.extract_if(.., |point| !self.in_time.contains(&point.time_ms)).collect();
        post.refused_points += refused.len();
        post.reports.push(&heading, points);
        let Some(Point { time_ms, .. }) = refused.first() else { return Ok(()) };
        let cause = match time_ms {
            _ if *time_ms > self.now_ms => "is more than an hour ahead; check the host's clock",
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
    fn heading<'a>(&'a self, rules: &'a Rules) -> Result<Heading<'a>, String> {
        let optional = |field: &str, text: &'a Option<Text>| match text.as_ref().map_or("", |text| &text.0) {
            text if text.len() > MAX_NAME_LEN => Err(format!("its {field} is longer than {MAX_NAME_LEN} bytes")),
            text => Ok(text),
        };
        let required = |field, text| match optional(field, text)? {
            "" => Err(format!("it has no {field} (field names are in lower case)")),
            text => Ok(text),
        };
        let (name, app) = (required("metricname", &self.metricname)?, required("appid", &self.appid)?);
        let instance = Some(optional("instanceid", &self.instanceid)?).filter(|instance| !instance.is_empty());
        let hint = self.metadata.as_ref().and_then(|hints| hints.skip_aggregation);
        Ok(Heading {
            app,
            name,
            instance: instance.or(rules.default_instance.as_deref()).unwrap_or_default(),
            host: required("hostname", &self.hostname)?,
            kind: optional("type", &self.kind)?,
            units: optional("units", &self.units)?,
            skips_aggregation: hint.is_some_and(|hint| hint.get().trim_matches('"') == "true"),
            treatment: rules.treatment(app, name),
        })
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
                let mut pairs = Vec::with_capacity(USUAL_POINTS);
                while let Some(pair) = map.next_entry()? {
                    pairs.push(pair);
                }
                Ok(Values(pairs))
            }
        }

        deserializer.deserialize_map(Pairs)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use series::{Details, Metric, Report};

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
        assert_eq!((post.reports.iter().count(), &*post.rejections[0].cause), (1, "it is not in UTF-8"));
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
        let points: Vec<_> =
            post.reports.to_vec()[0].series.points.iter().map(|point| (point.time_ms, point.value)).collect();
        assert_eq!((points, post.empty_values), (vec![(1, 1.0), (2, 2.5e10), (3, 12.5), (1, -3.0)], 7));
    }

    #[test]
    fn a_bare_nan_changes_no_name() {
        let post = read(&[entry(r#""units":"\"NaN\\","type":"NaN","metrics":{"1":NaN}"#)]);
        let Details { kind, units, .. } = &post.reports.to_vec()[0].details;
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
            assert_eq!((post.reports.to_vec()[0].series.points.len(), post.refused_points), (2, 1));
            let message = post.rejections[0].to_string();
            assert!(message.starts_with("entry 0, m of h: 1 of its points") && message.contains(cause), "{message}");
        }
    }

    #[test]
    fn an_absent_null_or_empty_instance_is_none() {
        let post = read(&[r#""metrics":{}"#, r#""instanceid":null"#, r#""instanceid":"","metadata":null"#].map(entry));
        assert!(
            post.reports.iter().count() == 3
                && post.reports.to_vec().iter().all(|report| report.series.metric == Metric::new("a", "m"))
        );
    }

    #[test]
    fn details_are_kept() {
        let post = read(&[entry(r#""type":"COUNTER","units":"","metadata":{"skipAggregation":"true","x":"y"}"#)]);
        assert_eq!(
            post.reports.to_vec()[0].details,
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
            assert_eq!((post.reports.iter().count(), post.rejections[0].index), (1, 1));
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
            prop_assert_eq!(post.reports.to_vec(), [Report { series, details: Details::default() }]);
        }

        #[test]
        fn a_cut_body_is_refused(at: prop::sample::Index) {
            let body = format!(r#"{{"metrics":[{}]}}"#, entry(r#""metrics":{"1":1}"#));
            prop_assert!(read_body(&body.as_bytes()[..at.index(body.len())]).is_err());
        }
    }
}

//! The entries of any body, each read alone by the JSON library, so that a bad one harms no other.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::num::ParseFloatError;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use series::{Name, Point, SeriesHeader};

use crate::Failure;

/// As it was sent. Its names may be missing or too long.
#[derive(Debug, Default)]
pub(super) struct Entry<'a> {
    pub heading: SeriesHeader<'a>,
    pub points: Vec<Point>,
    pub empty_values: usize,
}

/// An entry that cannot be read, with what can be told of it.
pub(super) struct Unreadable {
    pub name: Option<Name>,
    pub host: Option<Name>,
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
struct Fields<'a> {
    metricname: Option<String>,
    appid: Option<String>,
    hostname: Option<String>,
    instanceid: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    units: Option<String>,
    #[serde(borrow)]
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

/// Only JSON that is malformed as a whole is an error, which names the place.
pub(super) fn parse_each(body: &[u8], mut take: impl FnMut(Result<&mut Entry, Unreadable>)) -> Result<(), Failure> {
    let (text, mut mended) = (String::from_utf8_lossy(body), String::new());
    let body: Body = crate::parse_json(&text, &mut mended)?;
    // Stored with a replacement character, two names could become one.
    let is_garbled = |entry: &str| matches!(text, Cow::Owned(_)) && entry.contains(char::REPLACEMENT_CHARACTER);
    for raw in body.metrics {
        let fields = serde_json::from_str::<Fields>(raw.get()).map_err(|error| format!("{error} of the entry"));
        let fields = if is_garbled(raw.get()) { Err("it is not in UTF-8".to_owned()) } else { fields };
        if let Err(cause) = fields.and_then(|fields| fields.to_entry().map(|mut entry| take(Ok(&mut entry)))) {
            let fields: HashMap<Cow<str>, &RawValue> = serde_json::from_str(raw.get()).unwrap_or_default();
            let [name, host] =
                ["metricname", "hostname"].map(|field| serde_json::from_str(fields.get(field)?.get()).ok());
            take(Err(Unreadable { name, host, cause }));
        }
    }
    Ok(())
}

/// Of a value as JSON has it. `None` if it says "no measurement".
pub(super) fn value(json: &str) -> Result<Option<f64>, ParseFloatError> {
    // AMS's own monitor sends some numbers as strings.
    let text = json.trim_matches('"').trim();
    if json == "null" || text.is_empty() {
        Ok(None)
    } else {
        Ok(Some(text.parse::<f64>()?).filter(|value| value.is_finite()))
    }
}

pub(super) fn is_true(json: &str) -> bool {
    json.trim_matches('"') == "true"
}

impl Fields<'_> {
    fn to_entry(&self) -> Result<Entry<'_>, String> {
        let (values, mut points) = (self.metrics.as_ref().map_or(&[][..], |values| &values.0), Vec::new());
        for (Text(time), json) in values {
            let time_ms = time.parse().map_err(|_| format!("{time:.40} is not a time in Unix milliseconds"))?;
            let value = value(json.get()).map_err(|_| format!("{:.40} at {time_ms} is not a number", json.get()))?;
            points.extend(value.map(|value| Point { time_ms, value }));
        }
        let texts = [&self.appid, &self.metricname, &self.instanceid, &self.hostname, &self.kind, &self.units];
        let [app, name, instance, host, kind, units] = texts.map(|text| text.as_deref().unwrap_or_default());
        let hint = self.metadata.as_ref().and_then(|hints| hints.skip_aggregation);
        let skips_aggregation = hint.is_some_and(|hint| is_true(hint.get()));
        let heading =
            SeriesHeader { app, name, instance, host, kind, units, skips_aggregation, ..SeriesHeader::default() };
        Ok(Entry { heading, empty_values: values.len() - points.len(), points })
    }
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

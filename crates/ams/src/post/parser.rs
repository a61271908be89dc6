//! Reads any body with the JSON library. It parses each entry by itself, so that a bad one does not fail the others.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use series::{Point, SeriesHeader};

use super::entry::{BadEntry, Entry, is_true, parse_value};
use crate::failure::Failure;
use crate::json::parse_json;
use crate::rejection::EntryError;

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
    metadata: Option<EntryMetadata<'a>>,
}

#[derive(Deserialize)]
struct EntryMetadata<'a> {
    #[serde(rename = "skipAggregation", borrow)]
    skip_aggregation: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct TimeKey<'a>(#[serde(borrow)] Cow<'a, str>);

/// The times and values as they were written. A map would drop a repeated time, of which the larger value must win.
struct Values<'a>(Vec<(TimeKey<'a>, &'a RawValue)>);

/// Hands each entry to `on_entry`. It fails only if the JSON is malformed as a whole.
pub(super) fn parse_entries(
    body: &[u8],
    mut on_entry: impl FnMut(Result<&mut Entry, BadEntry>),
) -> Result<(), Failure> {
    let text = String::from_utf8_lossy(body);
    let had_invalid_utf8 = matches!(text, Cow::Owned(_));
    let mut repaired = String::new();
    let body: Body = parse_json(&text, &mut repaired)?;
    for json in body.metrics.iter().map(|raw| raw.get()) {
        // If names were stored with a replacement character, two different ones could become one.
        let fields = if had_invalid_utf8 && json.contains(char::REPLACEMENT_CHARACTER) {
            Err(EntryError::NotUtf8)
        } else {
            serde_json::from_str::<Fields>(json).map_err(|error| EntryError::WrongShape(error.to_string()))
        };
        match fields {
            Ok(fields) => match fields.to_entry() {
                Ok(mut entry) => on_entry(Ok(&mut entry)),
                Err(cause) => on_entry(Err(bad_entry(json, cause))),
            },
            Err(cause) => on_entry(Err(bad_entry(json, cause))),
        }
    }
    Ok(())
}

/// Reads the metric's name and the host from a bad entry, as far as it can, so that the user can find the sender.
fn bad_entry(json: &str, cause: EntryError) -> BadEntry {
    let fields: HashMap<Cow<str>, &RawValue> = serde_json::from_str(json).unwrap_or_default();
    let text_of = |field: &str| serde_json::from_str(fields.get(field)?.get()).ok();
    BadEntry { name: text_of("metricname"), host: text_of("hostname"), cause }
}

impl Fields<'_> {
    fn to_entry(&self) -> Result<Entry<'_>, EntryError> {
        let values = self.metrics.as_ref().map_or(&[][..], |values| &values.0);
        let mut points = Vec::new();
        for (TimeKey(time), json) in values {
            let time_ms = time.parse().map_err(|_| EntryError::BadTime(format!("{time:.40}")))?;
            let value = parse_value(json.get())
                .map_err(|_| EntryError::BadValue { value: format!("{:.40}", json.get()), time_ms })?;
            points.extend(value.map(|value| Point { time_ms, value }));
        }
        let texts = [&self.appid, &self.metricname, &self.instanceid, &self.hostname, &self.kind, &self.units];
        let [app, name, instance, host, kind, units] = texts.map(|text| text.as_deref().unwrap_or_default());
        let hint = self.metadata.as_ref().and_then(|metadata| metadata.skip_aggregation);
        let skips_aggregation = hint.is_some_and(|hint| is_true(hint.get()));
        let header =
            SeriesHeader { app, name, instance, host, kind, units, skips_aggregation, ..SeriesHeader::default() };
        Ok(Entry { header, empty_values: values.len() - points.len(), points })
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

//! The statistics of a file in the Delta log. With them, howdah and other readers skip a file without opening it.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use series::Name;

use super::schema::Bounds;

const TIME_COLUMN: &str = "time";

#[derive(Clone)]
pub(crate) struct FileStats {
    pub(super) rows: usize,
    /// The smallest and the largest value of each of the key's `STATS_COLUMNS`.
    pub(super) key_bounds: Vec<(Name, Name)>,
    pub(super) first_time: DateTime<Utc>,
    pub(super) last_time: DateTime<Utc>,
}

/// The JSON that Delta defines.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeltaStats<'a> {
    num_records: usize,
    #[serde(borrow)]
    min_values: BTreeMap<&'a str, &'a RawValue>,
    #[serde(borrow)]
    max_values: BTreeMap<&'a str, &'a RawValue>,
}

impl FileStats {
    pub fn bounds(&self, column: usize) -> Bounds<'_> {
        self.key_bounds.get(column).map(|(min, max)| (min.as_bytes(), max.as_bytes()))
    }

    /// Returns `None` unless `json` has bounds for the time and for all `key_columns`.
    pub(super) fn parse(json: &str, key_columns: &[&str]) -> Option<Self> {
        let stats: DeltaStats = serde_json::from_str(json).ok()?;
        let key_bounds = key_columns.iter().map(|column| stats.min_and_max(column)).collect::<Option<_>>()?;
        let (first_time, last_time) = stats.min_and_max(TIME_COLUMN)?;
        Some(Self { rows: stats.num_records, key_bounds, first_time, last_time })
    }

    pub(super) fn to_json(&self, key_columns: &[&str]) -> String {
        let keys = self.key_bounds.iter().map(|(min, max)| (json!(min), json!(max)));
        let times = (json!(self.first_time), json!(self.last_time));
        let [mut min_values, mut max_values, mut null_counts]: [Map<String, Value>; 3] = Default::default();
        for (&column, (min, max)) in key_columns.iter().zip(keys).chain([(&TIME_COLUMN, times)]) {
            min_values.insert(column.to_owned(), min);
            max_values.insert(column.to_owned(), max);
            // Spark uses a column's bounds only if the column also has a count of nulls.
            null_counts.insert(column.to_owned(), json!(0));
        }
        json!({ "numRecords": self.rows, "minValues": min_values, "maxValues": max_values, "nullCount": null_counts })
            .to_string()
    }

    pub(super) fn union(self, other: Self) -> Self {
        let pairs = self.key_bounds.into_iter().zip(other.key_bounds);
        Self {
            rows: self.rows + other.rows,
            key_bounds: pairs.map(|(ours, theirs)| (ours.0.min(theirs.0), ours.1.max(theirs.1))).collect(),
            first_time: self.first_time.min(other.first_time),
            last_time: self.last_time.max(other.last_time),
        }
    }
}

impl DeltaStats<'_> {
    fn min_and_max<T: DeserializeOwned>(&self, column: &str) -> Option<(T, T)> {
        let value_in = |values: &BTreeMap<&str, &RawValue>| serde_json::from_str(values.get(column)?.get()).ok();
        value_in(&self.min_values).zip(value_in(&self.max_values))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statistics_keep_their_json() {
        let stored = json!({
            "numRecords": 3,
            "minValues": { "shop": "a\"", "time": "1970-01-01T00:00:00.001Z" },
            "maxValues": { "shop": "z", "time": "1970-01-01T01:00:00Z" },
            "nullCount": { "shop": 0, "time": 0 },
        })
        .to_string();
        let stats = FileStats::parse(&stored, &["shop"]).unwrap();
        assert_eq!(stats.bounds(0), Some((&b"a\""[..], &b"z"[..])));
        assert_eq!(stats.to_json(&["shop"]), stored);
        assert!(FileStats::parse(&stored, &["town"]).is_none());
    }
}

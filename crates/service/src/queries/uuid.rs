//! Translates between AMS's ids and the names of metrics and hosts.
//!
//! A host's id has 4 bytes, a metric's has 16, and a series' id is the metric's followed by the host's. The
//! translations are SQL queries, so that a command can run them through a server as well as by itself.

use serde_json::Value;
use series::{HasUuid, Metric, Name};
use sql::Answer;

use crate::error::Error;

const METRIC_COLUMNS: &str = "METRIC_NAME, APP_ID, INSTANCE_ID";

/// A search for a word that is either an id in hex, or the name of a metric or a host.
pub struct UuidLookup {
    /// The queries to try, in order. The first that returns a row gives the answer.
    pub queries: Vec<String>,
    /// The error to report if none returns a row.
    pub not_found: Error,
}

/// The names of a metric, of a host, or of both, whose id is wanted.
pub struct SeriesNames<'a> {
    /// The metric's name and its app.
    pub metric: Option<(&'a str, &'a str)>,
    pub instance: Option<&'a str>,
    pub host: Option<&'a str>,
}

impl UuidLookup {
    pub fn new(word: &str) -> Self {
        let digits = word.trim().to_uppercase().replace('-', "");
        let id = digits.trim_start_matches("0X");
        let by_id = match hex::decode(id).map_or(0, |bytes| bytes.len()) {
            4 => Some(format!("SELECT UUID, HOSTNAME FROM HOSTED_APPS_METADATA_UUID WHERE UUID = '{id}'")),
            16 => Some(format!("SELECT UUID, {METRIC_COLUMNS} FROM METRICS_METADATA_UUID WHERE UUID = '{id}'")),
            20 => Some(format!(
                "SELECT '{id}' AS UUID, {METRIC_COLUMNS}, HOSTNAME \
                 FROM METRICS_METADATA_UUID m, HOSTED_APPS_METADATA_UUID h \
                 WHERE m.UUID = metric_uuid('{id}') AND h.UUID = host_uuid(unhex('{id}'))"
            )),
            _ => None,
        };
        let name = literal(word);
        let by_name = format!(
            "SELECT UUID, {METRIC_COLUMNS}, NULL AS HOSTNAME FROM METRICS_METADATA_UUID WHERE METRIC_NAME = {name} \
             UNION ALL \
             SELECT UUID, NULL AS a, NULL AS b, NULL AS c, HOSTNAME FROM HOSTED_APPS_METADATA_UUID \
             WHERE HOSTNAME = {name} ORDER BY 3, 4"
        );
        let message = match by_id {
            Some(_) => format!("this cluster has nothing with the id {id}"),
            None => format!(
                "{word} is no id of 4, 16 or 20 bytes in hex, and no metric or host of this cluster; \
                 for any name, use --metric and --app, or --host"
            ),
        };
        Self { queries: by_id.into_iter().chain([by_name]).collect(), not_found: Error::NotFound(message) }
    }
}

impl SeriesNames<'_> {
    /// A query whose only value is the id that a cluster uses. Prefer it to [`hashed_id`](Self::hashed_id), because a
    /// name whose hash was already taken has another id.
    pub fn id_query(&self) -> String {
        let mut parts = Vec::new();
        if let Some((name, app)) = self.metric {
            let arguments = [name, app, self.instance.unwrap_or_default()].map(literal);
            parts.push(format!("hex(metric_uuid({}))", arguments.join(", ")));
        }
        parts.extend(self.host.map(|host| format!("hex(host_uuid({}))", literal(host))));
        format!("SELECT {}", parts.join(" || "))
    }

    /// The id that the names get if their hashes collide with no other, in hex.
    pub fn hashed_id(&self) -> String {
        let mut bytes = Vec::new();
        if let Some((name, app)) = self.metric {
            let metric = Metric { instance: self.instance.unwrap_or_default().into(), ..Metric::new(app, name) };
            bytes.extend(metric.uuid_choices().take(1).flat_map(|uuid| uuid.0));
        }
        if let Some(host) = self.host {
            bytes.extend(Name::from(host).uuid_choices().take(1).flat_map(|uuid| uuid.0));
        }
        hex::encode_upper(bytes)
    }

    /// One row that holds `id` and the names that were given.
    pub fn answer(&self, id: Value) -> Answer {
        let mut answer = Answer { columns: vec!["UUID".to_owned()], ..Answer::default() };
        let mut row = vec![id];
        let (name, app) = self.metric.unzip();
        let names = [("METRIC_NAME", name), ("APP_ID", app), ("INSTANCE_ID", self.instance), ("HOSTNAME", self.host)];
        for (column, value) in names {
            if let Some(value) = value {
                answer.columns.push(column.to_owned());
                row.push(value.into());
            }
        }
        answer.rows.push(row);
        answer
    }
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_tried_as_an_id_only_if_it_has_the_length_of_one() {
        let as_id = UuidLookup::new("0x0a1b-2c3d");
        assert_eq!(as_id.queries.len(), 2);
        assert!(as_id.queries[0].ends_with("WHERE UUID = '0A1B2C3D'"), "{}", as_id.queries[0]);
        let as_name = UuidLookup::new("o'clock");
        assert_eq!(as_name.queries.len(), 1);
        assert!(as_name.queries[0].contains("METRIC_NAME = 'o''clock'"), "{}", as_name.queries[0]);
    }
}

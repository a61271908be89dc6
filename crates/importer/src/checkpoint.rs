//! The record of how far each metric of an AMS has been copied.
//!
//! It is kept in the archive beside the tables, so that it cannot outlive the rows that it describes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use archive::state_file::{self, Loaded};
use archive::{Expect, Storage, layout, state_object};
use series::Metric;
use url::Url;

use crate::error::Error;
use crate::table::AmsTable;

pub(crate) struct Checkpoints {
    storage: Arc<dyn Storage>,
    key: String,
    /// By table and by metric: the time range whose rows are all in the archive, and will not change in AMS.
    copied: BTreeMap<String, BTreeMap<String, Range<i64>>>,
}

impl Checkpoints {
    /// Loads the checkpoints of the AMS at `url`.
    pub async fn load(storage: Arc<dyn Storage>, url: &Url) -> Result<Self, Error> {
        let key = object_key(url);
        let copied = match state_object::read(&*storage, &key).await? {
            Loaded::Valid(copied) => copied,
            Loaded::Missing => BTreeMap::new(),
            Loaded::Damaged => {
                let location = storage.location().join(&key);
                tracing::warn!("{location} is damaged; everything is copied again, and counts once");
                BTreeMap::new()
            }
        };
        Ok(Self { storage, key, copied })
    }

    /// Returns the time range whose rows are all in the archive, and will not change in AMS.
    pub fn copied(&self, table: AmsTable, metric: &Metric) -> Option<&Range<i64>> {
        self.copied.get(table.name)?.get(&metric_key(metric))
    }

    /// Returns the time from which to go on, if everything from `start_ms` up to that time has been copied.
    pub fn resume_from_ms(&self, table: AmsTable, metric: &Metric, start_ms: i64) -> Option<i64> {
        let copied = self.copied(table, metric)?;
        (copied.start <= start_ms).then_some(copied.end.max(start_ms))
    }

    /// Notes a range in memory. The caller must commit its rows before it calls [`Self::save`].
    pub fn set(&mut self, table: AmsTable, metric: &Metric, time_ms: Range<i64>) {
        self.copied.entry(table.name.to_owned()).or_default().insert(metric_key(metric), time_ms);
    }

    pub async fn save(&self) -> Result<(), Error> {
        let json = state_file::encode(&self.copied).unwrap_or_default();
        self.storage.put(&self.key, Expect::Anything, json.into()).await?;
        Ok(())
    }
}

fn object_key(url: &Url) -> String {
    let is_unsafe = |c: char| !c.is_alphanumeric() && !".-".contains(c);
    let host = url.host_str().unwrap_or_default().replace(is_unsafe, "_");
    let port = url.port_or_known_default().unwrap_or_default();
    format!("{}/{host}-{port}.json", layout::metrics::IMPORTS)
}

fn metric_key(Metric { app, name, instance }: &Metric) -> String {
    format!("{app}\t{name}\t{instance}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_collector_has_a_file_with_a_plain_name() {
        for (url, key) in [
            ("http://ams.example.com:6188/", "imports/ams.example.com-6188.json"),
            ("https://[::1]/", "imports/___1_-443.json"),
        ] {
            assert_eq!(object_key(&url.parse().unwrap()), key);
        }
    }
}

//! What has come already. It is kept beside the tables, so that it never outlives them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use archive::{ErrorKind, Expect, Storage};
use serde::{Deserialize, Serialize};
use series::Metric;
use url::Url;

use crate::{Error, Precision};

const FORMAT_VERSION: u32 = 1;

pub(crate) struct Progress {
    storage: Arc<dyn Storage>,
    key: String,
    record: Record,
}

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    /// By precision and by metric: the time whose rows are all in the archive, and final in AMS.
    done: BTreeMap<String, BTreeMap<String, Range<i64>>>,
}

impl Progress {
    pub async fn load(storage: Arc<dyn Storage>, url: &Url) -> Result<Self, Error> {
        let host = url.host_str().unwrap_or_default().replace(|c: char| !c.is_alphanumeric() && !".-".contains(c), "_");
        let key = format!("imports/{host}-{}.json", url.port_or_known_default().unwrap_or_default());
        let record = match storage.read(&key, 0..u64::MAX).await {
            Err(error) if error.kind == ErrorKind::NotFound => {
                Some(Record { format: FORMAT_VERSION, done: BTreeMap::new() })
            }
            read => serde_json::from_slice::<Record>(&read?.1).ok().filter(|record| record.format == FORMAT_VERSION),
        };
        let record = record.ok_or_else(|| Error::Progress(storage.location().join(&key).to_string()))?;
        Ok(Self { storage, key, record })
    }

    /// Where to go on, if all from `start_ms` up to there has come.
    pub fn resumption_ms(&self, precision: Precision, metric: &Metric, start_ms: i64) -> Option<i64> {
        let done = self.record.done.get(precision.name)?.get(&key_of(metric))?;
        (done.start <= start_ms).then_some(done.end.max(start_ms))
    }

    /// It holds once the rows are committed and [`Self::save`] has followed.
    pub fn note(&mut self, precision: Precision, metric: &Metric, time_ms: Range<i64>) {
        self.record.done.entry(precision.name.to_owned()).or_default().insert(key_of(metric), time_ms);
    }

    pub async fn save(&self) -> Result<(), Error> {
        let json = serde_json::to_vec(&self.record).unwrap_or_default();
        Ok(self.storage.put(&self.key, Expect::Anything, json.into()).await.map(drop)?)
    }
}

fn key_of(Metric { app, name, instance }: &Metric) -> String {
    format!("{app}\t{name}\t{instance}")
}

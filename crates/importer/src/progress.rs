//! What has come already. It is kept beside the tables, so that it never outlives them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use archive::note::{self, Note};
use archive::{Expect, Storage, stored_note};
use series::Metric;
use url::Url;

use crate::{Error, Precision};

pub(crate) struct Progress {
    storage: Arc<dyn Storage>,
    key: String,
    /// By precision and by metric: the time whose rows are all in the archive, and final in AMS.
    done: BTreeMap<String, BTreeMap<String, Range<i64>>>,
}

impl Progress {
    pub async fn load(storage: Arc<dyn Storage>, url: &Url) -> Result<Self, Error> {
        let host = url.host_str().unwrap_or_default().replace(|c: char| !c.is_alphanumeric() && !".-".contains(c), "_");
        let key = format!("imports/{host}-{}.json", url.port_or_known_default().unwrap_or_default());
        let done = match stored_note::read(&*storage, &key).await? {
            Note::Sound(done) => done,
            Note::Missing => BTreeMap::new(),
            Note::Damaged => {
                tracing::warn!(
                    "{} is damaged; everything is copied again, and counts once",
                    storage.location().join(&key)
                );
                BTreeMap::new()
            }
        };
        Ok(Self { storage, key, done })
    }

    /// The time whose rows are all in the archive, and final in AMS.
    pub fn done(&self, precision: Precision, metric: &Metric) -> Option<&Range<i64>> {
        self.done.get(precision.name)?.get(&key_of(metric))
    }

    /// Where to go on, if all from `start_ms` up to there has come.
    pub fn resumption_ms(&self, precision: Precision, metric: &Metric, start_ms: i64) -> Option<i64> {
        let done = self.done(precision, metric)?;
        (done.start <= start_ms).then_some(done.end.max(start_ms))
    }

    /// It holds once the rows are committed and [`Self::save`] has followed.
    pub fn note(&mut self, precision: Precision, metric: &Metric, time_ms: Range<i64>) {
        self.done.entry(precision.name.to_owned()).or_default().insert(key_of(metric), time_ms);
    }

    pub async fn save(&self) -> Result<(), Error> {
        let json = note::encode(&self.done).unwrap_or_default();
        Ok(self.storage.put(&self.key, Expect::Anything, json.into()).await.map(drop)?)
    }
}

fn key_of(Metric { app, name, instance }: &Metric) -> String {
    format!("{app}\t{name}\t{instance}")
}

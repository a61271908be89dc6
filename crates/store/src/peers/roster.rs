//! Heartbeats in the archive, through which collectors find each other.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use archive::{Expect, Storage};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Error;

const DIR: &str = "collectors";
const FORMAT_VERSION: u32 = 1;
/// Whether a collector lives is found by asking it. A heartbeat only says that it is worth asking.
pub(super) const BEAT_INTERVAL: Duration = Duration::from_mins(10);
/// Half an hour after the beat that was due.
const FORGOTTEN_AFTER: Duration = Duration::from_mins(40);
const DELETED_AFTER: Duration = Duration::from_hours(24);

/// How to reach a collector.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// What sinks call it.
    pub name: String,
    /// A scheme, a host and a port.
    pub url: String,
    /// New at each start. It admits to points on their way to the archive, which its readers may see anyway.
    pub token: String,
}

pub(super) struct Roster {
    storage: Arc<dyn Storage>,
    pub own: Member,
    pub own_key: String,
}

/// A heartbeat that was read.
pub(super) struct Beat {
    pub member: Member,
    pub is_stale: bool,
}

impl Roster {
    /// The key goes with the WAL, so a restart takes the place of the run before.
    pub fn new(storage: Arc<dyn Storage>, own: Member, data_dir: &Path) -> Self {
        let id = crc_fast::crc64_nvme(format!("{}:{}", own.name, data_dir.display()).as_bytes());
        Self { storage, own, own_key: format!("{DIR}/{id:016x}.json") }
    }

    pub async fn beat(&self) -> Result<(), Error> {
        let json = json!({ "format": FORMAT_VERSION, "collector": self.own }).to_string();
        Ok(self.storage.put(&self.own_key, Expect::Anything, json.into()).await.map(drop)?)
    }

    pub async fn sign_off(&self) -> Result<(), Error> {
        Ok(self.storage.delete(&self.own_key).await?)
    }

    /// By key. One that cannot be understood may hide points, so it counts as a collector with no address.
    pub async fn others(&self) -> Result<BTreeMap<String, Beat>, Error> {
        let mut others = BTreeMap::new();
        for object in self.storage.list(DIR, "").await?.into_iter().filter(|object| object.key != self.own_key) {
            let age = object.modified.elapsed().unwrap_or_default();
            if age > DELETED_AFTER {
                self.storage.delete(&object.key).await.ok();
                continue;
            }
            let Some((_, bytes)) = self.storage.get(&object.key).await? else { continue };
            let json = serde_json::from_slice::<Value>(&bytes).ok().filter(|json| json["format"] == FORMAT_VERSION);
            let member = json.and_then(|mut json| serde_json::from_value(json["collector"].take()).ok());
            let url = format!("of the damaged or newer heartbeat {}", object.key);
            let member = member.unwrap_or(Member { name: String::new(), url, token: String::new() });
            others.insert(object.key, Beat { member, is_stale: age > FORGOTTEN_AFTER });
        }
        Ok(others)
    }
}

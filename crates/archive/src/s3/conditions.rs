//! Proving that a store honours conditional writes.
//!
//! Two writers keep from overwriting each other's Delta commits, notes and logs only through `If-None-Match` and
//! `If-Match`. Some stores accept these headers and ignore them. Others refuse an ETag in quotes, which is how they
//! hand it out. So no conditional write is sent before a probe object has shown what this store does.

use std::time::Duration;

use bytes::Bytes;

use super::S3Storage;
use super::explain::Failure;
use super::upload::Condition;
use crate::backoff::Backoff;
use crate::storage::PROBE_KEY;
use crate::{Error, ErrorKind, Storage, Version};

const CONTENT: Bytes = Bytes::from_static(b"howdah tests conditional writes with this object. It may be deleted.\n");
const IMPOSSIBLE_ETAG: &str = "\"00000000000000000000000000000000\"";
const ROUNDS: u32 = 8;
const BACKOFF: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(5) };

/// How a store wants an ETag to be written in a condition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum EtagForm {
    /// As HTTP prescribes.
    Quoted,
    /// As some releases of Ceph demand.
    Bare,
}

/// The form that works, or the reason why the store cannot be used. Either holds for the life of the storage.
pub(super) type Verdict = Result<EtagForm, Error>;

/// Why one round of the probe found no form that works.
enum Setback {
    /// The store's conditions are faulty, in the way that the text says.
    Unfit(&'static str),
    /// The probe object changed meanwhile, through another node or through a request whose reply was lost.
    Race,
    /// A request failed for a reason that has nothing to do with conditions.
    Failed(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl EtagForm {
    pub fn spell(self, version: &Version) -> String {
        let bare = version.0.trim_matches('"');
        match self {
            Self::Quoted => format!("\"{bare}\""),
            Self::Bare => bare.to_owned(),
        }
    }
}

impl S3Storage {
    /// Probes the store unless that has been done, and fails if its conditions do not work.
    pub(super) async fn etag_form(&self) -> Result<EtagForm, Error> {
        self.conditions.get_or_try_init(|| Box::pin(self.probe())).await?.clone()
    }

    /// Deletes the probe objects that killed processes left more than `age` ago.
    pub(super) async fn delete_old_probes(&self, age: Duration) -> Result<(), Error> {
        let probes = self.list_prefix(&private_probe_prefix(), "").await.map_err(self.failed("list", ""))?;
        for probe in probes {
            if probe.modified.elapsed().is_ok_and(|elapsed| elapsed > age) {
                self.delete(&probe.key).await?;
            }
        }
        Ok(())
    }

    async fn probe(&self) -> Result<Verdict, Error> {
        // A key of its own keeps the probe apart from those of all other nodes. But a role that may not delete would
        // leave an object behind at each start, so such roles share one key, which is never deleted.
        let private_key = format!("{}{:016x}", private_probe_prefix(), rand::random::<u64>());
        match self.delete_object(&private_key).await.map_err(self.failed("write in", "")) {
            Ok(()) => {
                let verdict = self.probe_at(&private_key).await;
                // If this fails, `delete_old_probes` removes the object later.
                self.delete_object(&private_key).await.ok();
                verdict
            }
            Err(error) if error.kind == ErrorKind::Transient => Err(error),
            Err(_) => self.probe_at(PROBE_KEY).await,
        }
    }

    async fn probe_at(&self, key: &str) -> Result<Verdict, Error> {
        for round in 1..=ROUNDS {
            match self.try_conditions(key).await {
                Ok(form) => return Ok(Ok(form)),
                Err(Setback::Unfit(fault)) => {
                    let message = format!(
                        "cannot write in {}: the store {fault}, and howdah needs conditional writes to keep two \
                         writers from overwriting each other; upgrade the store, or use another",
                        self.location
                    );
                    return Ok(Err(Error::new(ErrorKind::Refused, message)));
                }
                Err(Setback::Failed(error)) => return Err(error),
                Err(Setback::Race) => tokio::time::sleep(BACKOFF.after(round)).await,
            }
        }
        let message = format!("cannot test conditional writes, because {} keeps changing", self.location.join(key));
        Err(Error::new(ErrorKind::Transient, message))
    }

    /// Shows that each of the two conditions lets a write through when it holds, and stops one when it does not.
    async fn try_conditions(&self, key: &str) -> Result<EtagForm, Setback> {
        let version = self.create_probe(key).await?;
        if self.put_probe(key, Condition::IfNoneMatch).await?.is_some() {
            return Err(Setback::Unfit("ignores If-None-Match"));
        }
        for form in [EtagForm::Quoted, EtagForm::Bare] {
            if self.put_probe(key, Condition::IfMatch(form.spell(&version))).await?.is_none() {
                continue;
            }
            let wrong_etag = form.spell(&Version(IMPOSSIBLE_ETAG.to_owned()));
            return match self.put_probe(key, Condition::IfMatch(wrong_etag)).await? {
                Some(_) => Err(Setback::Unfit("ignores If-Match")),
                None => Ok(form),
            };
        }
        match self.head(key).await? {
            Some(probe) if probe.version == version => Err(Setback::Unfit("refuses If-Match even with the right ETag")),
            _ => Err(Setback::Race),
        }
    }

    /// Returns the version of the probe object, which may have been there before.
    async fn create_probe(&self, key: &str) -> Result<Version, Setback> {
        let fault = "refuses If-None-Match even for a new key";
        match self.put_probe(key, Condition::IfNoneMatch).await {
            Ok(Some(version)) => Ok(version),
            Ok(None) => Ok(self.head(key).await?.ok_or(Setback::Unfit(fault))?.version),
            // The store may object to another header, such as the one for encryption. Then it also refuses this write.
            Err(Setback::Unfit(_)) => {
                self.put_whole(key, &Condition::None, CONTENT).await.map_err(self.failed("write in", ""))?;
                Err(Setback::Unfit(fault))
            }
            Err(setback) => Err(setback),
        }
    }

    /// Returns the new version, or `None` if the store says that the condition does not hold.
    async fn put_probe(&self, key: &str, condition: Condition) -> Result<Option<Version>, Setback> {
        match self.put_whole(key, &condition, CONTENT).await {
            Ok(version) => Ok(Some(version)),
            Err(Failure::Reply { status: 304 | 412, .. }) => Ok(None),
            Err(Failure::Reply { status: 409, .. }) => Err(Setback::Race),
            Err(failure) if failure.is_unsupported() || failure.is_malformed() => {
                Err(Setback::Unfit(match condition {
                    Condition::IfMatch(_) => "does not implement If-Match",
                    Condition::IfNoneMatch | Condition::None => "does not implement If-None-Match",
                }))
            }
            Err(failure) => Err(self.failed("write in", "")(failure).into()),
        }
    }
}

fn private_probe_prefix() -> String {
    format!("{PROBE_KEY}-")
}

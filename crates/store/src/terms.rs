//! Retention and encryption, kept in the archive. So a viewer or `compact` that has none of the
//! collector's settings neither expires what the collector would keep, nor rewrites it unencrypted.

use archive::note::{self, Note};
use archive::{ErrorKind, Expect, Storage, Version};
use serde::{Deserialize, Serialize};
use series::{Retention, Step};

use crate::Error;

const KEY: &str = "terms.json";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Terms {
    #[serde(rename = "days")]
    pub retention: Retention,
    /// Raw points before this may be gone, so the roll-ups there are never built again.
    pub sealed_before_ms: i64,
    pub kms_key: Option<String>,
}

impl Terms {
    /// The oldest time that is kept at `step`.
    pub fn horizon_ms(&self, step: Step, now_ms: i64) -> i64 {
        let by_age = self.retention.horizon_ms(step, now_ms);
        if step < Step::FiveMinutes { by_age.max(self.sealed_before_ms) } else { by_age }
    }

    pub async fn load(storage: &dyn Storage) -> Result<Self, Error> {
        Ok(Self::read(storage).await?.0)
    }

    /// For tables that have files. Their terms were written before those.
    pub async fn load_existing(storage: &dyn Storage) -> Result<Self, Error> {
        let (terms, version) = Self::read(storage).await?;
        version.map(|_| terms).ok_or_else(|| unusable(storage, "missing"))
    }

    /// Applies `change` to the stored terms, and writes them if they differ or are the first.
    pub async fn update(storage: &dyn Storage, change: impl Fn(Self) -> Self) -> Result<(), Error> {
        loop {
            let (stored, version) = Self::read(storage).await?;
            let changed = change(stored.clone());
            if changed == stored && version.is_some() {
                return Ok(());
            }
            let json = note::encode(&changed).map_err(|error| Error::table(KEY, &error))?;
            match storage.put(KEY, version.as_ref().map_or(Expect::Absent, Expect::Version), json.into()).await {
                Err(error) if error.kind == ErrorKind::Conflict => {}
                written => return Ok(written.map(drop)?),
            }
        }
    }

    async fn read(storage: &dyn Storage) -> Result<(Self, Option<Version>), Error> {
        let (object, bytes) = match storage.read(KEY, 0..u64::MAX).await {
            Err(error) if error.kind == ErrorKind::NotFound => return Ok((Self::default(), None)),
            read => read?,
        };
        match note::decode(&bytes, &storage.location().join(KEY))? {
            Note::Sound(terms) => Ok((terms, Some(object.version))),
            _ => Err(unusable(storage, "damaged")),
        }
    }
}

/// A guess could expire what was meant to be kept.
fn unusable(storage: &dyn Storage, state: &str) -> Error {
    let cause =
        format!("it is {state}, and says what may be deleted; restore it, or write it anew as formats.md shows");
    Error::Table { place: storage.location().join(KEY).to_string(), cause }
}

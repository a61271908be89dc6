//! Retention and encryption, kept in the archive. So a viewer or `compact` that has none of the
//! collector's settings neither expires what the collector would keep, nor rewrites it unencrypted.

use archive::note::Note;
use archive::{Storage, stored_note};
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
        Ok(Self::of(stored_note::read(storage, KEY).await?, storage)?.unwrap_or_default())
    }

    /// For tables that have files. Their terms were written before those.
    pub async fn load_existing(storage: &dyn Storage) -> Result<Self, Error> {
        Self::of(stored_note::read(storage, KEY).await?, storage)?.ok_or_else(|| unusable(storage, "missing"))
    }

    /// Applies `change` to the stored terms, and writes them if they differ or are the first.
    pub async fn update(storage: &dyn Storage, change: impl Fn(Self) -> Self) -> Result<(), Error> {
        stored_note::revise(storage, KEY, |note| Ok(change(Self::of(note, storage)?.unwrap_or_default()))).await
    }

    fn of(note: Note<Self>, storage: &dyn Storage) -> Result<Option<Self>, Error> {
        match note {
            Note::Sound(terms) => Ok(Some(terms)),
            Note::Missing => Ok(None),
            Note::Damaged => Err(unusable(storage, "damaged")),
        }
    }
}

/// A guess could expire what was meant to be kept.
fn unusable(storage: &dyn Storage, state: &str) -> Error {
    let cause =
        format!("it is {state}, and says what may be deleted; restore it, or write it anew as formats.md shows");
    Error::Table { place: storage.location().join(KEY).to_string(), cause }
}

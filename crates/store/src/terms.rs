//! Retention and encryption, kept in the archive. So a viewer or `compact` that has none of the
//! collector's settings neither expires what the collector would keep, nor rewrites it unencrypted.

use archive::note::Note;
use archive::{Storage, stored_note};
use futures::future::try_join;
use serde::{Deserialize, Serialize};
use series::{Retention, Step};

use crate::Error;

const KEY: &str = "terms.json";
/// Holds the kinds of retention that are off by default. It exists only once one of them has been set.
const OPTIONAL_KEY: &str = "retention.json";

/// Days, or `None` for ever.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct OptionalRetention {
    host: Option<u16>,
    logs: Option<u16>,
}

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
        Ok(Self::read(storage).await?.unwrap_or_default())
    }

    /// For tables that have files. Their terms were written before those.
    pub async fn load_existing(storage: &dyn Storage) -> Result<Self, Error> {
        Self::read(storage).await?.ok_or_else(|| unusable(storage, KEY, "missing"))
    }

    /// Applies `change` to the stored terms, and writes them if they differ or are the first.
    pub async fn update(storage: &dyn Storage, change: impl Fn(Self) -> Self) -> Result<(), Error> {
        let before = Self::load(storage).await?;
        let optional = OptionalRetention::of(change(before.clone()).retention);
        if optional != OptionalRetention::of(before.retention) {
            stored_note::revise(storage, OPTIONAL_KEY, |_| Ok::<_, Error>(optional)).await?;
        }
        stored_note::revise(storage, KEY, |note| Ok(change(sound(note, storage, KEY)?.unwrap_or_default()))).await
    }

    async fn read(storage: &dyn Storage) -> Result<Option<Self>, Error> {
        let both = try_join(stored_note::read(storage, KEY), stored_note::read(storage, OPTIONAL_KEY));
        let (terms, optional) = both.await?;
        let Some(mut terms) = sound::<Self>(terms, storage, KEY)? else { return Ok(None) };
        let optional: OptionalRetention = sound(optional, storage, OPTIONAL_KEY)?.unwrap_or_default();
        terms.retention.host = optional.host.unwrap_or(Retention::FOREVER);
        terms.retention.logs = optional.logs.unwrap_or(Retention::FOREVER);
        Ok(Some(terms))
    }
}

impl OptionalRetention {
    fn of(retention: Retention) -> Self {
        let limit = |days: u16| (days != Retention::FOREVER).then_some(days);
        Self { host: limit(retention.host), logs: limit(retention.logs) }
    }
}

fn sound<T>(note: Note<T>, storage: &dyn Storage, key: &str) -> Result<Option<T>, Error> {
    match note {
        Note::Sound(state) => Ok(Some(state)),
        Note::Missing => Ok(None),
        Note::Damaged => Err(unusable(storage, key, "damaged")),
    }
}

/// A guess could expire what was meant to be kept.
fn unusable(storage: &dyn Storage, key: &str, state: &str) -> Error {
    let cause =
        format!("it is {state}, and says what may be deleted; restore it, or write it anew as formats.md shows");
    Error::Table { place: storage.location().join(key).to_string(), cause }
}

//! A cluster's retention and encryption settings, which its collectors keep in the archive as `terms.json`.
//!
//! A viewer or `howdah compact` may run with none of the collector's flags. Because it reads these settings, it
//! neither expires what the collector would keep nor rewrites a file without its encryption.

use archive::layout::metrics::{RETENTION_FILE, SETTINGS_FILE};
use archive::state_file::Loaded;
use archive::{Error, ErrorKind, Storage, state_object};
use futures::future::try_join;
use serde::{Deserialize, Serialize};
use series::{Retention, Step};

/// The settings that are stored beside a cluster's metric tables.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArchiveSettings {
    /// How many days each kind of data is kept.
    #[serde(rename = "days")]
    pub retention: Retention,
    /// Raw points before this time may have expired, so the roll-ups before it are never built again.
    pub sealed_before_ms: i64,
    /// The KMS key that the tables were last opened with.
    pub kms_key: Option<String>,
}

/// The kinds of retention that `terms.json` lacks. They have a file of their own, `retention.json`, which exists only
/// once one has been set. Each field is a number of days, and `None` stands for its default.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct OptionalRetention {
    host: Option<u16>,
    logs: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    samples: Option<u16>,
}

impl ArchiveSettings {
    /// Reads the settings from the storage of a cluster's tables, or returns the defaults if there are none.
    pub async fn load(tables: &dyn Storage) -> Result<Self, Error> {
        Ok(Self::read(tables).await?.unwrap_or_default())
    }

    /// Reads the settings of tables that have files. Settings are written before any file, so it is an error if
    /// they are missing.
    pub async fn load_existing(tables: &dyn Storage) -> Result<Self, Error> {
        Self::read(tables).await?.ok_or_else(|| unusable(tables, SETTINGS_FILE, "missing"))
    }

    /// Applies `change` to the stored settings, and writes them if they differ or if there were none.
    pub async fn update(tables: &dyn Storage, change: impl Fn(Self) -> Self) -> Result<(), Error> {
        let before = Self::load(tables).await?;
        let optional = OptionalRetention::of(change(before.clone()).retention);
        if optional != OptionalRetention::of(before.retention) {
            state_object::update(tables, RETENTION_FILE, |_| Ok::<_, Error>(optional)).await?;
        }
        state_object::update(tables, SETTINGS_FILE, |note| {
            Ok(change(undamaged(note, tables, SETTINGS_FILE)?.unwrap_or_default()))
        })
        .await
    }

    /// The oldest time for which points are kept at `step`.
    pub fn horizon_ms(&self, step: Step, now_ms: i64) -> i64 {
        let by_age = self.retention.horizon_ms(step, now_ms);
        if step < Step::FiveMinutes { by_age.max(self.sealed_before_ms) } else { by_age }
    }

    async fn read(tables: &dyn Storage) -> Result<Option<Self>, Error> {
        let both = try_join(state_object::read(tables, SETTINGS_FILE), state_object::read(tables, RETENTION_FILE));
        let (settings, optional) = both.await?;
        let Some(mut settings) = undamaged::<Self>(settings, tables, SETTINGS_FILE)? else { return Ok(None) };
        let optional: OptionalRetention = undamaged(optional, tables, RETENTION_FILE)?.unwrap_or_default();
        settings.retention.host = optional.host.unwrap_or(Retention::FOREVER);
        settings.retention.logs = optional.logs.unwrap_or(Retention::FOREVER);
        settings.retention.samples = optional.samples.unwrap_or(Retention::default().samples);
        Ok(Some(settings))
    }
}

impl OptionalRetention {
    fn of(retention: Retention) -> Self {
        let limit = |days: u16| (days != Retention::FOREVER).then_some(days);
        let samples = Some(retention.samples).filter(|days| *days != Retention::default().samples);
        Self { host: limit(retention.host), logs: limit(retention.logs), samples }
    }
}

/// A damaged file is an error, because falling back on the defaults could expire data that was meant to be kept.
fn undamaged<T>(note: Loaded<T>, tables: &dyn Storage, key: &str) -> Result<Option<T>, Error> {
    match note {
        Loaded::Valid(content) => Ok(Some(content)),
        Loaded::Missing => Ok(None),
        Loaded::Damaged => Err(unusable(tables, key, "damaged")),
    }
}

fn unusable(tables: &dyn Storage, key: &str, state: &str) -> Error {
    let place = tables.location().join(key);
    let remedy = "restore it, or write it anew as formats.md shows";
    let message = format!("cannot use {place}: it is {state}, and says what may be deleted; {remedy}");
    Error::new(ErrorKind::Refused, message)
}

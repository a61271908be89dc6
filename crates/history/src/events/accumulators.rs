//! The accumulators of a task or a stage. They are most of a log's bytes, and few are kept.

use std::fmt;

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::Redacted;

#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct Accumulators {
    /// Those that the application has made.
    pub own: Vec<Accumulator>,
    /// A task's share of each metric of a SQL plan, by the metric's id.
    #[serde(skip)]
    pub sql: Vec<(u64, i64)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Accumulator {
    pub id: u64,
    pub name: Option<Redacted>,
    pub update: Option<Redacted>,
    pub value: Option<Redacted>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Logged<'a> {
    #[serde(rename = "ID")]
    id: u64,
    #[serde(borrow)]
    name: Option<&'a RawValue>,
    update: Option<&'a RawValue>,
    value: Option<&'a RawValue>,
    #[serde(default)]
    internal: bool,
    metadata: Option<&'a RawValue>,
}

struct Sorter;

impl<'de> Deserialize<'de> for Accumulators {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            return from.deserialize_seq(Sorter);
        }
        Ok(Self { own: Vec::deserialize(from)?, sql: Vec::new() })
    }
}

impl<'de> Visitor<'de> for Sorter {
    type Value = Accumulators;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("accumulators")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Accumulators, A::Error> {
        let text = |raw: &RawValue| serde_json::from_str(raw.get()).unwrap_or_else(|_| Redacted::new(raw.to_string()));
        let mut kept = Accumulators::default();
        while let Some(Logged { id, name, update, value, internal, metadata }) = list.next_element()? {
            if metadata.is_some_and(|metadata| metadata.get() == r#""sql""#) {
                kept.sql.extend(update.and_then(|update| Some((id, update.get().trim_matches('"').parse().ok()?))));
            } else if !internal {
                kept.own.push(Accumulator {
                    id,
                    name: name.map(text),
                    update: update.map(text),
                    value: value.map(text),
                });
            }
        }
        Ok(kept)
    }
}

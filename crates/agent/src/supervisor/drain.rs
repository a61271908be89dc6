//! The result of a drain, which is the last effort to deliver everything before the process stops.

use bytesize::ByteSize;
use shipper::{Condition, Health};

use crate::text::count;

/// The most logs of one source that a report names.
const MAX_LISTED_LOGS: usize = 100;

pub struct DrainReport {
    /// True if everything was delivered.
    pub is_complete: bool,
    /// One line for the operator about each thing that was not.
    pub leftovers: Vec<String>,
}

impl DrainReport {
    pub fn complete() -> Self {
        Self { is_complete: true, leftovers: Vec::new() }
    }

    /// Describes what a mirror has left unshipped, from its last report.
    pub fn of_mirror(health: &Health) -> Self {
        let source = &health.source;
        let mut leftovers = Vec::from_iter(match &health.condition {
            Condition::Failing(cause) => Some(cause.clone()),
            Condition::Unlisted => Some(format!("time ran out before {source} was listed")),
            Condition::Off => Some(format!("shipping is switched off, so {source} was left as it is")),
            Condition::Shipping | Condition::Empty | Condition::Missing => None,
        });
        for log in health.behind.iter().take(MAX_LISTED_LOGS) {
            let amount = if log.bytes > 0 { format!(" ({} or more)", ByteSize(log.bytes)) } else { String::new() };
            leftovers.push(format!("not shipped: {}{amount}: {}", log.path, log.reason));
        }
        if health.behind.len() > MAX_LISTED_LOGS {
            let unlisted = count(health.behind.len() - MAX_LISTED_LOGS, "more log");
            leftovers.push(format!("not shipped: {unlisted} of {source}"));
        }
        leftovers.extend(health.losses.iter().map(ToString::to_string));
        Self { is_complete: health.is_complete(), leftovers }
    }

    pub(super) fn failed(leftover: String) -> Self {
        Self { is_complete: false, leftovers: vec![leftover] }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.is_complete &= other.is_complete;
        self.leftovers.extend(other.leftovers);
    }
}

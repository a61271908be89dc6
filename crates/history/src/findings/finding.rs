//! What a rule returns, and the arithmetic that the rules share.

use std::ops::Range;

/// One likely cause of an application's slowness.
#[derive(Debug, Clone)]
pub struct Finding {
    /// The rule's name, such as `Skew`.
    pub kind: &'static str,
    /// The part of the application that the finding is about.
    pub subject: Subject,
    /// The measurements that show it, in sentences.
    pub evidence: String,
    /// What the user could try.
    pub advice: &'static str,
    /// When it happened, in Unix milliseconds.
    pub time_ms: Range<i64>,
    /// A rough estimate of the time that it cost the application. It only orders the findings, and is never shown.
    pub(super) cost_ms: i64,
}

/// The part of an application that a [`Finding`] is about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Subject {
    /// The application as a whole.
    Application,
    /// Its executors.
    Executors,
    /// The stage with this id and attempt.
    Stage((i32, i32)),
    /// The host with this name, as the log spells it.
    Host(String),
}

pub(super) fn length_ms(time_ms: &Range<i64>) -> i64 {
    time_ms.end.saturating_sub(time_ms.start)
}

/// Divides `part` by `whole`. A `whole` below 1 counts as 1, so the result is always finite.
pub(super) fn ratio(part: i64, whole: i64) -> f64 {
    part as f64 / whole.max(1) as f64
}

//! The result of `verify` and `doctor`, which is one line for each check.

use std::fmt::Display;

/// Counts the results of checks. A check may take half a minute, so each line is handed on as soon as it is known.
pub struct Checklist {
    passed: usize,
    failed: usize,
    on_line: fn(LineKind, &str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LineKind {
    Passed,
    Failed,
    /// Something was not checked, or is for the reader to judge. It does not count as passed.
    Note,
    /// More about the line before.
    Detail,
}

impl Checklist {
    pub fn new(on_line: fn(LineKind, &str)) -> Self {
        Self { passed: 0, failed: 0, on_line }
    }

    pub fn has_failures(&self) -> bool {
        self.failed > 0
    }

    /// Whether no check has either passed or failed.
    pub(super) fn is_empty(&self) -> bool {
        self.passed + self.failed == 0
    }

    pub(super) fn pass(&mut self, line: &str) {
        self.passed += 1;
        (self.on_line)(LineKind::Passed, line);
    }

    pub(super) fn fail(&mut self, line: &str) {
        self.failed += 1;
        (self.on_line)(LineKind::Failed, line);
    }

    pub(super) fn note(&self, line: &str) {
        (self.on_line)(LineKind::Note, line);
    }

    pub(super) fn detail(&self, line: &str) {
        (self.on_line)(LineKind::Detail, line);
    }

    /// Adds a line about `topic`, which passes with the text of `outcome` or fails with its error.
    pub(super) fn record(&mut self, topic: &str, outcome: Result<String, impl Display>) {
        match outcome {
            Ok(text) => self.pass(&format!("{topic}: {text}")),
            Err(error) => self.fail(&format!("{topic}: {error}")),
        }
    }

    /// Adds a failure about `topic` if a group of checks could not be completed.
    pub(super) fn fail_on_error(&mut self, topic: &str, outcome: Result<(), impl Display>) {
        if let Err(error) = outcome {
            self.fail(&format!("{topic}: {error}"));
        }
    }
}

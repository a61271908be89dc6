//! Output and exit codes that several commands share.

use std::process::ExitCode;

use agent::DrainReport;
use agent::checks::LineKind;

use crate::terminal::{complain, say};

pub fn exit_code(is_success: bool) -> ExitCode {
    if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Prints one line of `verify` or `doctor`.
pub fn print_check(kind: LineKind, line: &str) {
    let label = match kind {
        LineKind::Passed => "ok",
        LineKind::Failed => "FAILED",
        LineKind::Note => "note",
        LineKind::Detail => "",
    };
    say(&format!("{label:<8}{line}"));
}

/// Prints what a drain has left undelivered. Returns whether the drain was complete.
pub fn report_drain(report: &DrainReport) -> bool {
    for leftover in &report.leftovers {
        complain(leftover);
    }
    report.is_complete
}

//! Ending the process, and the exit codes that all commands share.

use std::io::Write;
use std::process::ExitCode;

/// The code for a misuse of flags.
pub const USAGE_ERROR: u8 = 2;
/// Nagios reads 1 and 2 as verdicts, so `status` exits with "unknown" when it cannot give one.
pub const NAGIOS_UNKNOWN: u8 = 3;
/// `explain --fail-on` has found such a verdict. A scheduler can tell this from an error, which is 1.
#[cfg(feature = "server")]
pub const BAD_VERDICT: u8 = 3;
/// The code with which Rust ends a program whose main thread panics.
pub const PANIC: u8 = 101;

/// Ends the process without running the exit handlers of C libraries.
///
/// howdah does not wait for its other threads, because one of them may hang in a read for good. They may therefore
/// still be inside GSSAPI, and MIT Kerberos aborts the process if its exit handler destroys a mutex that they use.
/// Returning from `main` and `std::process::exit` both run those handlers, so every way out must come through here.
///
/// Only standard output needs a flush. Standard error and the log file have no buffer.
#[expect(unsafe_code, reason = "the standard library cannot exit without the handlers")]
pub fn immediately(code: ExitCode) -> ! {
    std::io::stdout().flush().ok();
    // An `ExitCode` does not reveal its number, but it can be compared.
    let number = (0..=u8::MAX).find(|number| ExitCode::from(*number) == code).unwrap_or(1);
    // SAFETY: `_exit` takes a number, and does not return.
    unsafe { libc::_exit(number.into()) }
}

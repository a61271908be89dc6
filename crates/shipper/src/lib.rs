//! Mirrors growing logs into an archive, so that every archived log is a true prefix of its source.
//!
//! A [`Mirror`] lists its source, lets a pure [`Layout`] order the work, and sends new bytes with
//! conditional writes. The destination is the truth; the ledger is its cache and audit trail.

mod backlog;
mod emr;
mod fingerprint;
mod framing;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod health;
mod lanes;
mod layout;
mod ledger;
mod losses;
mod mirror;
mod plan;
mod records;
mod rotation;
mod sample;
mod site;
mod source;
mod survey;
mod tail;
mod transfer;
mod unshipped;
mod verify;

#[cfg(test)]
mod tests;

pub use emr::{AppInfo, Controller};
pub use health::{Behind, Condition, Health, Reason};
pub use lanes::{Throttle, Traffic};
pub use ledger::{LedgerView, Transfer};
pub use mirror::{Mirror, Route};
pub use plan::Slowdown;
pub use sample::{read_a_sample, try_listing};
pub use source::{OpenFiles, Origin};
pub use verify::{Depth, Verdict, verify};

//! Repairs the files that a read has found damaged. Only rows that exist nowhere else are lost.
//!
//! | Damaged file | Repair |
//! |---|---|
//! | waits in the outbox | `outbox.rs` encodes it again from the WAL |
//! | is a local copy | the data model publishes a new manifest, which downloads it again |
//! | is in the archive | `quarantine.rs` keeps a copy, records the loss, and puts its intact rows in its place |

mod outbox;
mod quarantine;

pub(crate) use outbox::rebuild_damaged_batches;
pub(crate) use quarantine::Quarantined;

//! What all steps of one round of compaction have in common.

use std::sync::Arc;

use control::CompactOptions;

use super::schedule::Trigger;
use crate::points::db::{Db, Writer};
use crate::points::manifest::PointsManifest;

pub(crate) struct Round<'a> {
    pub db: &'a Db,
    pub writer: &'a Writer,
    pub options: &'a CompactOptions,
    pub trigger: Trigger,
    /// What this machine's clock says.
    pub now_ms: i64,
    /// The time by which data expires. It is before `now_ms` if the clock is not trusted.
    pub expiry_ms: i64,
    /// Is false for a day after the clock has jumped ahead.
    pub may_delete: bool,
    /// Whether the round includes the vacuum and the other steps that have to list the archive.
    pub vacuums: bool,
}

impl Round<'_> {
    /// The current manifest, which includes the commits of the steps so far.
    pub(super) fn manifest(&self) -> Arc<PointsManifest> {
        self.db.shared.manifest()
    }
}

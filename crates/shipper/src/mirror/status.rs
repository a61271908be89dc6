//! What the last listing showed about the source. It goes into the mirror's reports, and changes of it are logged.

use std::time::SystemTime;

use super::scan::ScanResult;
use super::scheduler::CycleKind;
use crate::health::{Condition, Health};
use crate::layout::Phase;
use crate::route::Route;

/// The fields mean the same as those of [`Health`].
pub(super) struct SourceStatus {
    pub condition: Condition,
    pub listed_at: SystemTime,
    pub notices: Vec<String>,
    pub unheld_files: usize,
    pub live_logs: Option<usize>,
}

impl SourceStatus {
    pub fn new(now: SystemTime) -> Self {
        Self { condition: Condition::Unlisted, listed_at: now, notices: Vec::new(), unheld_files: 0, live_logs: None }
    }

    /// Stores what a listing that began at `now` has found, and logs the warnings that are new.
    pub fn update(&mut self, scanned: &ScanResult, route: &Route, kind: CycleKind, now: SystemTime) {
        let ScanResult { listing, plan, .. } = scanned;
        let condition = match scanned {
            ScanResult { is_missing: true, .. } => Condition::Missing,
            ScanResult { is_empty: true, .. } => Condition::Empty,
            _ => Condition::Shipping,
        };
        self.set_condition(condition, route, kind);
        self.listed_at = now;

        let live_logs = plan.units.iter().filter(|unit| unit.uploads().any(|upload| upload.phase == Phase::Live));
        self.live_logs = listing.problems.is_empty().then(|| live_logs.count());

        if self.unheld_files == 0
            && let Some(notice) = Health::unheld_notice(listing.unheld.len())
        {
            tracing::warn!("{notice}");
        }
        self.unheld_files = listing.unheld.len();

        let notices = [&plan.notices[..], &listing.notices].concat();
        for notice in notices.iter().filter(|notice| !self.notices.contains(notice)) {
            tracing::warn!("{notice}");
        }
        self.notices = notices;
    }

    /// Logs a change of the condition, except in a final cycle, whose outcome the caller prints.
    pub fn set_condition(&mut self, condition: Condition, route: &Route, kind: CycleKind) {
        let has_changed = std::mem::discriminant(&condition) != std::mem::discriminant(&self.condition);
        if has_changed && kind != CycleKind::Final {
            let Route { origin, destination } = route;
            match &condition {
                Condition::Shipping => tracing::info!("shipping {origin} to {destination}"),
                Condition::Empty => tracing::info!("waiting for files in {origin}"),
                Condition::Missing => tracing::info!("waiting for {origin} to appear"),
                Condition::Unlisted => {}
                Condition::Off => tracing::info!("shipping of {origin} is switched off"),
                Condition::Failing(cause) => tracing::warn!("{cause}"),
            }
        }
        self.condition = condition;
    }
}

//! Keeps new names out once they would fill their share of the memory. Known series always pass.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use series::{Point, Report, SeriesHeader, Treatment};

use super::{Catalog, NAME_SIZE};
use crate::Store;
use crate::stages::Shared;

/// No entry of a post is shorter.
const SHORTEST_ENTRY_LEN: usize = 64;

/// Decides on the names of one post. Keep it until the post is appended.
pub struct CardinalityGuard {
    shared: Arc<Shared>,
    /// The most that the post can add.
    reserved: usize,
    /// All posts under way would fit even if each name were new, so none is looked up.
    is_wide_open: bool,
}

impl Store {
    /// For a post of so many bytes.
    pub fn door(&self, body_len: usize) -> CardinalityGuard {
        let (shared, reserved) = (self.shared.clone(), body_len / SHORTEST_ENTRY_LEN * 2 * NAME_SIZE);
        let all_reserved = shared.reserved_for_names.fetch_add(reserved, Ordering::Relaxed) + reserved;
        let is_wide_open = shared.read_catalog().size() + all_reserved <= shared.budget.names_size() / 4;
        CardinalityGuard { shared, reserved, is_wide_open }
    }

    /// How full the room for metrics' names is, from 0 to 1.
    pub fn names_used(&self) -> f64 {
        self.shared.read_catalog().metrics_size as f64 / self.shared.budget.names_size() as f64
    }
}

impl CardinalityGuard {
    /// Whether this series, with a point at `time_ms`, may be stored.
    pub fn admits(&self, heading: &SeriesHeader, time_ms: i64) -> bool {
        if self.is_wide_open {
            return true;
        }
        let (report, room) = (heading.with(vec![Point { time_ms, value: 0.0 }]), self.shared.budget.names_size());
        let verdict = self.shared.read_catalog().verdict(&report, room);
        verdict.unwrap_or_else(|| {
            self.shared.write_catalog().observe(&report);
            true
        })
    }
}

impl Drop for CardinalityGuard {
    fn drop(&mut self) {
        self.shared.reserved_for_names.fetch_sub(self.reserved, Ordering::Relaxed);
    }
}

impl Catalog {
    /// `None` if it brings a name that there is room for. Hosts have a room of their own, so that a
    /// flood of metrics keeps no new node out.
    fn verdict(&self, Report { series, details }: &Report, room: usize) -> Option<bool> {
        let is_new_metric = !self.directory.metrics.contains_key(&series.metric);
        let is_new_host = details.treatment != Treatment::Filtered && !self.has_host(series);
        if is_new_metric && self.metrics_size >= room || is_new_host && self.hosts_size >= room / 4 {
            return Some(false);
        }
        (!is_new_metric && !is_new_host).then_some(true)
    }

    fn size(&self) -> usize {
        self.metrics_size + self.hosts_size
    }
}

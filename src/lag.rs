//! How far this host's log shipping is behind, as metrics of the host.

use std::path::PathBuf;

use series::Name;
use shipper::{Health, LedgerView};

/// Reads the ledgers of a data directory, as `status` does.
pub struct ShippingLag(pub PathBuf);

impl ShippingLag {
    /// How many samples of the host go by for each of these.
    pub const RARER: u32 = 6;
}

impl monitor::Sampler for ShippingLag {
    fn sample(&mut self) -> Vec<(Name, f64)> {
        let running = LedgerView::all(&self.0).into_iter().flatten().filter(|ledger| ledger.is_running);
        let reports: Vec<Health> = running.filter_map(|ledger| ledger.health().ok()?).collect();
        let Some(lag) = reports.iter().map(|health| health.lag(chrono::Utc::now())).max() else { return Vec::new() };
        let behind: usize = reports.iter().map(|health| health.behind_count).sum();
        vec![("logs_lag_seconds".into(), lag.as_secs() as f64), ("logs_behind".into(), behind as f64)]
    }
}

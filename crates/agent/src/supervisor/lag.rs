//! Reports how far this host's log shipping is behind, as two metrics of the host.

use std::path::PathBuf;

use clock::Clock;
use series::Name;
use shipper::{Health, LedgerView};

/// Reads the ledgers of a data directory, as `status` does.
pub struct LagSampler {
    pub data_dir: PathBuf,
    pub clock: Clock,
}

impl monitor::Sampler for LagSampler {
    fn sample(&mut self) -> Vec<(Name, f64)> {
        let running = LedgerView::all(&self.data_dir).into_iter().flatten().filter(|ledger| ledger.is_running);
        let reports: Vec<Health> = running.filter_map(|ledger| ledger.health().ok()?).collect();
        let now = self.clock.now();
        let Some(lag) = reports.iter().map(|health| health.lag(now)).max() else { return Vec::new() };
        let behind: usize = reports.iter().map(|health| health.behind_count).sum();
        vec![("logs_lag_seconds".into(), lag.as_secs() as f64), ("logs_behind".into(), behind as f64)]
    }
}

//! The counts that an import reports.

use series::Metric;

/// What was copied of one table, or in one pass over new points.
#[derive(Debug, Default)]
pub struct ImportStats {
    /// The number of metrics that AMS lists.
    pub metrics: usize,
    /// The number of metrics that have been asked for so far, whether they came or failed.
    pub finished_metrics: usize,
    /// The number of metrics that an earlier run had copied, so that only their new rows were asked for.
    pub resumed_metrics: usize,
    /// The number of series that had rows.
    pub series: usize,
    /// The number of raw points or rolled-up rows.
    pub rows: usize,
    /// The start of the oldest row.
    pub first_ms: Option<i64>,
    /// The number of rows that were dropped because they are past the archive's retention. AMS may hold more of them.
    pub too_old_rows: usize,
    /// The number of values that were null, NaN or infinite.
    pub empty_values: usize,
    /// One line for each metric that did not come whole, with the cause.
    pub failures: Vec<String>,
}

impl ImportStats {
    pub(crate) fn add_failure(&mut self, metric: &Metric, cause: &str) {
        self.failures.push(format!("{} of {}: {cause}", metric.name, metric.app));
    }
}

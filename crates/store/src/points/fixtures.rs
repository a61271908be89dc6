//! Builds input for tests.

use series::{Details, Metric, Point, Report, Series};

/// A report of the metric `name` of the app "app".
pub(crate) fn report(name: &str, host: &str, points: &[(i64, f64)]) -> Report {
    let points = points.iter().map(|&(time_ms, value)| Point { time_ms, value }).collect();
    Report {
        series: Series { metric: Metric::new("app", name), host: host.into(), points },
        details: Details::default(),
    }
}

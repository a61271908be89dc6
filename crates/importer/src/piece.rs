//! Cutting what is wanted into requests whose answers AMS has no reason to cut. Pure: no I/O.

use std::ops::Range;

use series::Name;

use crate::Precision;
use crate::inventory::Listed;

/// Asked about more, the AMS of Ambari 2.5 and 2.6 silently answers for the 20 with the highest values.
const MAX_HOSTS: usize = 20;
pub(crate) const FUNCTIONS: [&str; 4] = ["avg", "sum", "min", "max"];

/// Every row of some series in a stretch of time.
#[derive(Clone)]
pub(crate) struct Piece<'a> {
    pub precision: Precision,
    /// Of one app and instance, and never empty.
    pub metrics: &'a [Listed],
    /// Empty for the cluster.
    pub hosts: &'a [Name],
    /// Whole steps.
    pub time_ms: Range<i64>,
}

impl Piece<'_> {
    /// As AMS estimates them.
    pub fn rows(&self) -> usize {
        self.steps() * self.metrics.len() * self.hosts.len().max(1)
    }

    /// It leaves room, so that an answer near the limit stands out.
    pub fn fits(&self, limit: usize) -> bool {
        self.rows() <= (limit * 4 / 5).max(1) && self.hosts.len() <= MAX_HOSTS
    }

    /// `None` for one step of one series.
    pub fn halves(&self) -> Option<[Self; 2]> {
        if self.metrics.len() > 1 && self.hosts.len() <= MAX_HOSTS {
            return Some(halves(self.metrics).map(|metrics| Self { metrics, ..self.clone() }));
        }
        if self.hosts.len() > 1 {
            return Some(halves(self.hosts).map(|hosts| Self { hosts, ..self.clone() }));
        }
        let Range { start, end } = self.time_ms;
        let middle = self.precision.row_step().floor(start.midpoint(end));
        (middle > start).then(|| [start..middle, middle..end].map(|time_ms| Self { time_ms, ..self.clone() }))
    }

    /// With its precision named, AMS refuses what is too large, and picks no coarser table.
    pub fn parameters(&self) -> Vec<(&'static str, String)> {
        let names =
            self.metrics.iter().map(|listed| listed.pattern().unwrap_or_else(|| listed.metric.name.to_string()));
        let names: Vec<String> = if self.precision.is_raw() {
            names.collect()
        } else {
            names.flat_map(|name| FUNCTIONS.map(|function| format!("{name}._{function}"))).collect()
        };
        // A rolled-up row is stamped at its end, or just before.
        let shift_ms = i64::from(!self.precision.is_raw());
        let metric = &self.metrics[0].metric;
        let mut parameters = vec![
            ("metricNames", names.join(",")),
            ("appId", metric.app.to_string()),
            ("instanceId", metric.instance.to_string()),
            ("hostname", self.hosts.join(",")),
            ("startTime", (self.time_ms.start + shift_ms).to_string()),
            ("endTime", (self.time_ms.end + shift_ms).to_string()),
            ("precision", self.precision.parameter.to_owned()),
            // Each stored row of points is then an entry, and can be counted.
            ("grouped", (!self.precision.is_raw()).to_string()),
        ];
        parameters.retain(|(_, value)| !value.is_empty());
        parameters
    }

    fn steps(&self) -> usize {
        ((self.time_ms.end - self.time_ms.start) / self.precision.row_step().ms()).try_into().unwrap_or(0)
    }
}

fn halves<T>(items: &[T]) -> [&[T]; 2] {
    items.split_at(items.len() / 2).into()
}

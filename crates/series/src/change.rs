//! Rates and differences.

use crate::Point;

/// How a value has changed since the one before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// For each second.
    Rate,
    /// In all.
    Diff,
}

impl Change {
    /// The changes of points in time order, each at the later time. `previous` is the point before
    /// them, and becomes their last. A decrease is taken for a counter's reset, and yields nothing.
    pub fn apply(self, previous: &mut Option<Point>, points: &[Point]) -> Vec<Point> {
        let change = |point: &Point| {
            let before = previous.replace(*point)?;
            let seconds = match self {
                Self::Rate => (point.time_ms - before.time_ms) as f64 / 1000.0,
                Self::Diff => 1.0,
            };
            (point.value >= before.value).then(|| Point { value: (point.value - before.value) / seconds, ..*point })
        };
        points.iter().filter_map(change).collect()
    }
}

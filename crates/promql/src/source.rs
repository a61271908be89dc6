//! Where a query gets its series.

use std::ops::Range;

use samples::{LabelledSeries, Selector};

use crate::error::Error;

/// Takes one series, whose samples are in time order with each time once.
pub type Visitor<'a> = &'a mut dyn FnMut(LabelledSeries) -> Result<(), Error>;

/// Passes some of the selected series to a visitor. The parts of one selection run on a thread each.
pub type Part<'a> = Box<dyn FnOnce(Visitor) -> Result<(), Error> + Send + 'a>;

pub trait Source: Sync {
    /// Selects the series that have samples in `time_ms`, stale markers included. Each is in exactly one part.
    ///
    /// The source may hold `max_bytes` until all parts have run.
    fn select(&self, selector: &Selector, time_ms: Range<i64>, max_bytes: usize) -> Result<Vec<Part<'_>>, Error>;
}

//! The value of a vector expression at all steps.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use indexmap::map::Entry;
use samples::{Labels, Sample};

use crate::error::{Error, Result};
use crate::limits::{Charge, Limits};
use crate::steps::Steps;

/// Stands in [`Series::values`] for a step at which the series has no value. No result is ever a stale marker.
pub(crate) const ABSENT: f64 = Sample::STALE;
/// Roughly the bytes that a series takes beside its values and the text of its labels.
const SERIES_SIZE: usize = 160;

pub(crate) fn is_present(value: f64) -> bool {
    value.to_bits() != ABSENT.to_bits()
}

/// One series of a result.
#[derive(Debug, Clone)]
pub struct Series {
    pub labels: Labels,
    /// One value for each step.
    pub(crate) values: Vec<f64>,
    /// Whether the metric's name is to be removed. That happens only at the end of the query, so until then the name
    /// still tells series apart.
    pub(crate) drops_name: bool,
}

/// Series with different labels, in the order in which they first came.
pub(crate) struct Vector<'a> {
    series: IndexMap<Labels, (Vec<f64>, bool), RandomState>,
    charge: Charge<'a>,
}

impl Series {
    /// Iterates over the steps at which the series has a value.
    pub fn present(&self) -> impl Iterator<Item = (usize, f64)> {
        self.values.iter().copied().enumerate().filter(|(_, value)| is_present(*value))
    }

    pub fn samples(&self, steps: Steps) -> impl Iterator<Item = Sample> {
        self.present().map(move |(step, value)| Sample { time_ms: steps.time_ms(step), value })
    }

    /// Replaces each value by what `change` makes of it and its step. `None` removes it.
    #[inline]
    pub(crate) fn update(&mut self, mut change: impl FnMut(usize, f64) -> Option<f64>) {
        for (step, value) in self.values.iter_mut().enumerate().filter(|(_, value)| is_present(**value)) {
            *value = change(step, *value).unwrap_or(ABSENT);
        }
    }
}

pub(crate) fn series_size(labels: &Labels, values_size: usize) -> usize {
    SERIES_SIZE + labels.json.len() + values_size
}

impl<'a> Vector<'a> {
    pub fn new(limits: &'a Limits<'a>) -> Self {
        Self { series: IndexMap::default(), charge: limits.no_charge() }
    }

    /// Adds a series, unless it has no value. Series with equal labels become one, if they share no step.
    pub fn push(&mut self, series: Series) -> Result<()> {
        if series.present().next().is_none() {
            return Ok(());
        }
        let Series { labels, values, drops_name } = series;
        match self.series.entry(labels) {
            Entry::Vacant(entry) => {
                self.charge.add(series_size(entry.key(), size_of_val(&*values)))?;
                entry.insert((values, drops_name));
            }
            Entry::Occupied(mut entry) => {
                for (known, value) in entry.get_mut().0.iter_mut().zip(values).filter(|(_, value)| is_present(*value)) {
                    if is_present(std::mem::replace(known, value)) {
                        return Err(Error::Execution("vector cannot contain metrics with the same labelset".into()));
                    }
                }
            }
        }
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Labels, &[f64])> {
        self.series.iter().map(|(labels, (values, _))| (labels, &**values))
    }

    pub fn sort_by_first_value(&mut self, order: impl Fn(f64, f64) -> std::cmp::Ordering) {
        self.series.sort_by(|_, (a, _), _, (b, _)| order(a[0], b[0]));
    }

    /// Yields the series, and gives back the memory of each as it goes.
    pub fn drain(self) -> impl Iterator<Item = Series> {
        let Self { series, mut charge } = self;
        series.into_iter().map(move |(labels, (values, drops_name))| {
            charge.release(series_size(&labels, size_of_val(&*values)));
            Series { labels, values, drops_name }
        })
    }

    /// Returns the series, whose memory counts for as long as the charge is kept.
    pub fn into_list(self) -> (Vec<Series>, Charge<'a>) {
        let series =
            self.series.into_iter().map(|(labels, (values, drops_name))| Series { labels, values, drops_name });
        (series.collect(), self.charge)
    }
}

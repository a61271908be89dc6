//! Many sorted sources as one, in memory that does not grow with their length.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::ops::Range;

use series::{Metric, Name, Series};

use super::Row;
use super::cursor::{Fetched, FileCursor};
use crate::Error;

/// A position in series that are in order.
pub(super) trait Cursor<R> {
    /// Those of the next series.
    fn names(&self) -> Option<[&str; 4]>;
    /// Adds the next series to `rows`, and moves on.
    fn take(&mut self, rows: &mut Vec<R>) -> Result<(), Error>;
}

/// Yields each series once and whole, in the order of their names. It blocks.
pub(crate) struct Merge<R> {
    cursors: Vec<Box<dyn Cursor<R>>>,
    time_ms: Range<i64>,
    /// Those of the last series, of which the next shares most.
    names: [Name; 4],
    /// The cursors that are at that series.
    foremost: Vec<usize>,
}

impl<R: Row> Merge<R> {
    /// Each list of `in_memory` is in order. With the oldest file first, rows seldom need sorting.
    pub fn new(files: Vec<Fetched>, in_memory: Vec<Vec<Series<R>>>, time_ms: Range<i64>) -> Result<Self, Error> {
        let mut cursors: Vec<Box<dyn Cursor<R>>> = Vec::new();
        for file in files {
            cursors.push(Box::new(VecDeque::from(file.presence::<R>()?)));
            cursors.push(Box::new(FileCursor::new(file)?));
        }
        cursors.extend(in_memory.into_iter().map(|series| Box::new(VecDeque::from(series)) as Box<_>));
        cursors.retain(|cursor| cursor.names().is_some());
        Ok(Self { cursors, time_ms, names: Default::default(), foremost: Vec::new() })
    }

    /// The next series that has rows in the range.
    pub fn next(&mut self) -> Result<Option<Series<R>>, Error> {
        // Most sources hold most series, so a heap would only add comparisons.
        loop {
            let mut least = None;
            for (index, names) in
                self.cursors.iter().enumerate().filter_map(|(index, cursor)| Some((index, cursor.names()?)))
            {
                match least.map_or(Ordering::Less, |least| names.cmp(&least)) {
                    Ordering::Less => {
                        least = Some(names);
                        self.foremost.clear();
                    }
                    Ordering::Equal => {}
                    Ordering::Greater => continue,
                }
                self.foremost.push(index);
            }
            let Some(least) = least else { return Ok(None) };
            for (kept, name) in self.names.iter_mut().zip(least).filter(|(kept, name)| ***kept != **name) {
                *kept = name.into();
            }
            let mut points = Vec::new();
            self.foremost.iter().try_for_each(|index| self.cursors[*index].take(&mut points))?;
            points.retain(|row| self.time_ms.contains(&row.time_ms()));
            if !points.is_empty() {
                R::tidy(&mut points);
                let [app, name, instance, host] = self.names.clone();
                return Ok(Some(Series { metric: Metric { app, name, instance }, host, points }));
            }
        }
    }
}

impl<R> Cursor<R> for VecDeque<Series<R>> {
    fn names(&self) -> Option<[&str; 4]> {
        self.front().map(Series::names)
    }

    fn take(&mut self, rows: &mut Vec<R>) -> Result<(), Error> {
        rows.extend(self.pop_front().into_iter().flat_map(|series| series.points));
        Ok(())
    }
}

//! Many sorted sources as one, in memory that does not grow with their length.

use std::collections::VecDeque;
use std::ops::Range;

use series::{Metric, Name, Series};

use super::Row;
use super::cursor::{Fetched, FileCursor};
use crate::Error;

/// A position in series that are in order. One series may come in several pieces.
pub(super) trait Cursor<R> {
    /// Those of the next piece.
    fn names(&self) -> Option<[&str; 4]>;
    /// Adds the next piece to `rows`, and moves on.
    fn take(&mut self, rows: &mut Vec<R>) -> Result<(), Error>;
}

/// Yields each series once and whole, in the order of their names. It blocks.
pub(crate) struct Merge<R> {
    cursors: Vec<Box<dyn Cursor<R>>>,
    time_ms: Range<i64>,
    /// Those of the last series, of which the next shares most.
    names: [Name; 4],
}

impl<R: Row> Merge<R> {
    /// Each list of `in_memory` is in order.
    pub fn new(files: Vec<Fetched>, in_memory: Vec<Vec<Series<R>>>, time_ms: Range<i64>) -> Result<Self, Error> {
        let mut cursors: Vec<Box<dyn Cursor<R>>> = Vec::new();
        cursors.extend(in_memory.into_iter().map(|series| Box::new(VecDeque::from(series)) as Box<_>));
        for file in files {
            cursors.push(Box::new(VecDeque::from(file.presence::<R>()?)));
            cursors.push(Box::new(FileCursor::new(file)?));
        }
        Ok(Self { cursors, time_ms, names: Default::default() })
    }

    /// The next series that has rows in the range.
    pub fn next(&mut self) -> Result<Option<Series<R>>, Error> {
        // Most sources hold most series, so a heap would only add comparisons.
        loop {
            self.cursors.retain(|cursor| cursor.names().is_some());
            let Some(least) = self.cursors.iter().filter_map(|cursor| cursor.names()).min() else { return Ok(None) };
            for (kept, name) in self.names.iter_mut().zip(least).filter(|(kept, name)| ***kept != **name) {
                *kept = name.into();
            }
            let (names, mut points) = (self.names.each_ref().map(|name| &**name), Vec::new());
            for cursor in &mut self.cursors {
                while cursor.names() == Some(names) {
                    cursor.take(&mut points)?;
                }
            }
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

//! Merges sorted files and lists into one stream of series. Queries and compaction both read through this.
//!
//! It holds one row group of each file at a time, so its memory does not grow with the files' length.

use std::cmp::Ordering;
use std::ops::Range;

use series::Name;

use super::cursor::{Cursor, FileCursor, ListCursor};
use super::open_file::OpenFile;
use super::schema::{Key, Row, SeriesOf};
use crate::error::Error;

const MAX_EXPECTED_ROWS: usize = 16 * 1024;

/// Yields each series once, with the rows of all sources, in the order of the keys. It blocks on the storage.
pub(crate) struct Merge<R: Row> {
    cursors: Vec<Box<dyn Cursor<R>>>,
    time_ms: Range<i64>,
    /// The key of the current series. The next one shares most of its values, and reuses their allocations.
    key: Vec<Name>,
    /// The indices of the cursors that are at the current series.
    at_key: Vec<usize>,
    /// The rows of the last series. The next one mostly has as many, and is then allocated once.
    last_len: usize,
}

impl<R: Row> Merge<R> {
    /// Each list in `in_memory` must be in the order of its keys. If the oldest source comes first, the rows of a
    /// series seldom need sorting.
    pub fn new(
        files: Vec<OpenFile<R::Key>>,
        in_memory: Vec<Vec<SeriesOf<R>>>,
        time_ms: Range<i64>,
    ) -> Result<Self, Error> {
        let mut cursors: Vec<Box<dyn Cursor<R>>> = Vec::new();
        for file in files {
            cursors.push(Box::new(ListCursor(file.summary_series::<R>()?.into())));
            cursors.push(Box::new(FileCursor::new(file)?));
        }
        for list in in_memory {
            cursors.push(Box::new(ListCursor(list.into())));
        }
        cursors.retain(|cursor| cursor.key().is_some());
        Ok(Self {
            cursors,
            time_ms,
            key: vec![Name::default(); R::Key::COLUMNS.len()],
            at_key: Vec::new(),
            last_len: 0,
        })
    }

    /// Returns the next series that has rows in the merge's range of time.
    pub fn next(&mut self) -> Result<Option<SeriesOf<R>>, Error> {
        while self.find_smallest_key() {
            let mut rows = Vec::with_capacity(self.last_len);
            for index in &self.at_key {
                self.cursors[*index].take(Some(&mut rows))?;
            }
            self.last_len = rows.len().min(MAX_EXPECTED_ROWS);
            R::sort_and_dedup(&mut rows);
            rows.truncate(rows.partition_point(|row| row.time_ms() < self.time_ms.end));
            rows.drain(..rows.partition_point(|row| row.time_ms() < self.time_ms.start));
            if !rows.is_empty() {
                return Ok(Some(R::Key::series(&self.key, rows)));
            }
        }
        Ok(None)
    }

    /// Returns the next series without reading its rows, whatever their times are.
    pub fn next_key(&mut self) -> Result<Option<SeriesOf<R>>, Error> {
        if !self.find_smallest_key() {
            return Ok(None);
        }
        self.at_key.iter().try_for_each(|index| self.cursors[*index].take(None))?;
        Ok(Some(R::Key::series(&self.key, Vec::new())))
    }

    /// Passes every remaining series to `visit`, and stops at its first error.
    pub fn try_for_each(mut self, mut visit: impl FnMut(SeriesOf<R>) -> Result<(), Error>) -> Result<(), Error> {
        while let Some(series) = self.next()? {
            visit(series)?;
        }
        Ok(())
    }

    /// Sets `key` and `at_key`, or returns false if all cursors are at their end.
    ///
    /// This scans all cursors. Most sources have most series, so a heap would only add comparisons.
    fn find_smallest_key(&mut self) -> bool {
        let mut smallest: Option<<R::Key as Key>::Array<&str>> = None;
        for (index, cursor) in self.cursors.iter().enumerate() {
            let Some(key) = cursor.key() else { continue };
            match smallest.as_ref().map_or(Ordering::Less, |smallest| key.as_ref().cmp(smallest.as_ref())) {
                Ordering::Less => {
                    smallest = Some(key);
                    self.at_key.clear();
                }
                Ordering::Equal => {}
                Ordering::Greater => continue,
            }
            self.at_key.push(index);
        }
        let Some(smallest) = smallest else { return false };
        for (kept, &value) in self.key.iter_mut().zip(smallest.as_ref()) {
            if **kept != *value {
                *kept = value.into();
            }
        }
        true
    }
}

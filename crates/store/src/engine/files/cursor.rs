//! Cursors step through the series of one sorted source, which is a file or a list in memory.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parquet::errors::ParquetError;

use super::open_file::OpenFile;
use super::row_group::{Position, RowGroup, ValueReader};
use super::schema::{Columns, Key, Row, SeriesOf, foreign_file};
use crate::error::Error;

/// Values are decoded and cached in blocks of this many rows.
const BLOCK_ROWS: usize = 2048;

/// A position in a source whose series are in the order of their keys.
pub(super) trait Cursor<R: Row> {
    /// The key of the next series, or `None` at the end.
    fn key(&self) -> Option<<R::Key as Key>::Array<&str>>;

    /// Appends the rows of the next series to `rows`, and moves on to the one after it. Without `rows`, they are not read.
    fn take(&mut self, rows: Option<&mut Vec<R>>) -> Result<(), Error>;
}

pub(super) struct ListCursor<R: Row>(pub VecDeque<SeriesOf<R>>);

impl<R: Row> Cursor<R> for ListCursor<R> {
    fn key(&self) -> Option<<R::Key as Key>::Array<&str>> {
        let key = R::Key::key_of::<R>(self.0.front()?);
        Some(R::Key::array(|column| &**key.as_ref()[column]))
    }

    fn take(&mut self, rows: Option<&mut Vec<R>>) -> Result<(), Error> {
        if let Some((series, rows)) = self.0.pop_front().zip(rows) {
            rows.extend_from_slice(R::Key::rows_of(&series));
        }
        Ok(())
    }
}

/// Steps through the wanted series of a file, with one row group in memory at a time. It blocks on the storage.
pub(super) struct FileCursor<K: Key> {
    file: OpenFile<K>,
    /// `None` at the end of the file.
    current: Option<GroupCursor>,
    rows_read: usize,
}

/// The position of the next wanted series in its row group.
struct GroupCursor {
    group_index: usize,
    group: Arc<RowGroup>,
    at: Position,
    /// The block that was used last, with its first row. The next series usually starts in it.
    block: Option<(usize, Arc<Columns>)>,
    /// Is created when the first block is missing from the cache.
    values: Option<ValueReader>,
}

impl<K: Key> FileCursor<K> {
    pub fn new(mut file: OpenFile<K>) -> Result<Self, Error> {
        Ok(Self { current: GroupCursor::in_next_group(&mut file)?, file, rows_read: 0 })
    }
}

impl<R: Row> Cursor<R> for FileCursor<R::Key> {
    fn key(&self) -> Option<<R::Key as Key>::Array<&str>> {
        self.current.as_ref().map(GroupCursor::key::<R::Key>)
    }

    fn take(&mut self, mut rows: Option<&mut Vec<R>>) -> Result<(), Error> {
        while let Some(current) = &mut self.current {
            if let Some(rows) = &mut rows {
                self.rows_read += current.group.rows(current.at).len();
                current.read_series(&self.file, rows).map_err(|error| self.file.file.failed(&error))?;
            }
            if let Some(next) = current.group.next_match::<R::Key>(current.at, &self.file.filter) {
                current.at = next;
                break;
            }
            let next = GroupCursor::in_next_group(&mut self.file)?;
            let series_continues =
                next.as_ref().is_some_and(|next| next.key::<R::Key>().as_ref() == current.key::<R::Key>().as_ref());
            self.current = next;
            if !series_continues {
                break;
            }
        }
        Ok(())
    }
}

impl<K: Key> Drop for FileCursor<K> {
    fn drop(&mut self) {
        self.file.reader.stats.rows.fetch_add(self.rows_read, Ordering::Relaxed);
    }
}

impl GroupCursor {
    /// Moves to the file's next row group that has a wanted series.
    fn in_next_group<K: Key>(file: &mut OpenFile<K>) -> Result<Option<Self>, Error> {
        while let Some((group_index, group)) = file.next_group()? {
            if let Some(at) = group.first_match::<K>(&file.filter) {
                return Ok(Some(Self { group_index, group, at, block: None, values: None }));
            }
        }
        Ok(None)
    }

    fn key<K: Key>(&self) -> K::Array<&str> {
        self.group.key::<K>(self.at)
    }

    fn read_series<R: Row>(&mut self, file: &OpenFile<R::Key>, rows: &mut Vec<R>) -> Result<(), ParquetError> {
        let Range { mut start, end } = self.group.rows(self.at);
        while start < end {
            let block_start = start - start % BLOCK_ROWS;
            let block = match self.block.take().filter(|(first_row, _)| *first_row == block_start) {
                Some((_, block)) => block,
                None => self.load_block::<R>(block_start, file)?,
            };
            let within_block = start - block_start..BLOCK_ROWS.min(end - block_start);
            start += within_block.len();
            R::decode(&block, within_block, rows).ok_or_else(foreign_file)?;
            self.block = Some((block_start, block));
        }
        Ok(())
    }

    fn load_block<R: Row>(&mut self, first_row: usize, file: &OpenFile<R::Key>) -> Result<Arc<Columns>, ParquetError> {
        let cache = &file.reader.cache.blocks;
        let cache_key = (file.file.id, self.group_index, first_row);
        if let Some(block) = cache.get(&cache_key) {
            return Ok(block);
        }
        let values = match &mut self.values {
            Some(values) => values,
            none => none.insert(self.group.value_reader(file.group_metadata(self.group_index))?),
        };
        let end_row = self.group.row_count().min(first_row + BLOCK_ROWS);
        let block = Arc::new(R::prepare(values.read(first_row..end_row)?));
        if file.reader.fills_cache {
            cache.insert(cache_key, block.clone());
        }
        Ok(block)
    }
}

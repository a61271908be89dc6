//! Reading one file from series to series, a row group at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use series::{LAST_TIME_MS, Series, Step};
use tokio::runtime::Handle;

use super::group::{Group, Position, RowReader, Window};
use super::merge::Cursor;
use super::presence::{FOOTER_KEY, Presence};
use super::row::Columns;
use super::sums::{Footer, span};
use super::{FileCache, Filter, Row, SeriesFile, foreign};
use crate::Error;

/// Values are decoded, and cached, this many rows at a time.
const BLOCK_ROWS: usize = 2048;

/// A file whose footer and first wanted row group are in memory, so that many can be fetched at once.
pub(crate) struct Fetched {
    file: Arc<SeriesFile>,
    footer: Arc<Footer>,
    filter: Filter,
    groups: VecDeque<usize>,
    first_group: Option<Arc<Group>>,
    cache: Arc<FileCache>,
    /// With row groups and values. A footer is always kept.
    fills_cache: bool,
    effort: Arc<QueryStats>,
}

/// How much some reads have had to look at.
#[derive(Debug, Default)]
pub struct QueryStats {
    /// Parquet files that were opened.
    pub files: AtomicUsize,
    /// Rows whose values were decoded.
    pub rows: AtomicUsize,
}

/// Blocks, on the archive too.
pub(super) struct FileCursor {
    fetched: Fetched,
    /// `None` at the end.
    place: Option<Place>,
    rows_read: usize,
}

/// The next wanted series.
struct Place {
    index: usize,
    group: Arc<Group>,
    at: Position,
    /// The last block that was used, and its first row.
    block: Option<(usize, Arc<Columns>)>,
    /// Made when a block is not in the cache.
    reader: Option<RowReader>,
}

impl Fetched {
    pub async fn new<R: Row>(
        file: Arc<SeriesFile>,
        filter: Filter,
        cache: Arc<FileCache>,
        fills_cache: bool,
        effort: Arc<QueryStats>,
    ) -> Result<Self, Error> {
        effort.files.fetch_add(1, Ordering::Relaxed);
        let footer = match cache.footers.get(&file.id) {
            Some(footer) => footer,
            None => {
                let footer = Arc::new(Box::pin(file.read_footer::<R>()).await?);
                cache.footers.insert(file.id, footer.clone());
                footer
            }
        };
        let groups = footer.metadata.row_groups().iter().enumerate();
        let groups = groups.filter(|(_, group)| may_hold(group, &filter)).map(|(index, _)| index).collect();
        let mut fetched = Self { file, footer, filter, groups, first_group: None, cache, fills_cache, effort };
        if let Some(index) = fetched.groups.front() {
            fetched.first_group = Some(fetched.fetch(*index).await?);
        }
        Ok(fetched)
    }

    /// The row groups that are sound, of a file that is at hand.
    pub(super) fn sound_part(file: Arc<SeriesFile>, footer: Footer) -> Self {
        let (groups, filter) = (footer.sound_groups().collect(), Filter::all(0..LAST_TIME_MS));
        let (footer, cache, effort) = (Arc::new(footer), Arc::new(FileCache::new(0)), Arc::default());
        Self { file, footer, filter, groups, first_group: None, cache, fills_cache: false, effort }
    }

    /// The wanted series that the footer holds.
    pub(super) fn presence<R: Row>(&self) -> Result<Vec<Series<R>>, Error> {
        let pairs = self.footer.metadata.file_metadata().key_value_metadata().into_iter().flatten();
        let text = pairs.filter(|pair| pair.key == FOOTER_KEY).find_map(|pair| pair.value.as_ref());
        // Another program's file need not be sorted.
        let (text, last_ms) = text.zip(self.file.last_ms()).ok_or_else(|| self.file.failed(&foreign()))?;
        let Some(row) = R::PRESENT_AT.filter(|_| self.filter.may_want_presence(None)) else { return Ok(Vec::new()) };
        let presence: Presence = serde_json::from_str(text).map_err(|error| self.file.failed(&error))?;
        Ok(presence.series(Step::Hour.floor(last_ms), &self.filter, row))
    }

    async fn fetch(&self, index: usize) -> Result<Arc<Group>, Error> {
        if let Some(group) = self.cache.groups.get(&(self.file.id, index)) {
            return Ok(group);
        }
        let range = span(self.metadata(index));
        let bytes = match self.footer.group_at_hand(index) {
            // A part would keep all of the file in memory.
            Some(bytes) => Bytes::copy_from_slice(&bytes),
            None => self.file.read(range.clone()).await?,
        };
        if !self.footer.vouches_for(index, &bytes) {
            // It may hold the damaged bytes, and a sound copy of the file has the same id.
            self.cache.forget(self.file.id);
            return Err(self.file.damaged());
        }
        let window = Window { start: range.start, bytes };
        let group = Arc::new(Group::new(window, self.metadata(index)).map_err(|error| self.file.failed(&error))?);
        if self.fills_cache {
            self.cache.groups.insert((self.file.id, index), group.clone());
        }
        Ok(group)
    }

    fn metadata(&self, index: usize) -> &RowGroupMetaData {
        self.footer.metadata.row_group(index)
    }

    /// In the next group that has a wanted series.
    fn next_place(&mut self) -> Result<Option<Place>, Error> {
        while let Some(index) = self.groups.pop_front() {
            let group = self.first_group.take().map_or_else(|| Handle::current().block_on(self.fetch(index)), Ok)?;
            if let Some(at) = group.first_wanted(0, &self.filter) {
                return Ok(Some(Place { index, group, at, block: None, reader: None }));
            }
        }
        Ok(None)
    }
}

impl Place {
    fn read<R: Row>(&mut self, fetched: &Fetched, rows: &mut Vec<R>) -> Result<(), ParquetError> {
        let Range { mut start, end } = self.group.rows(self.at);
        while start < end {
            let first = start - start % BLOCK_ROWS;
            let block = match self.block.take().filter(|(kept, _)| *kept == first) {
                Some((_, block)) => block,
                None => self.block_from(first, fetched)?,
            };
            let wanted = start - first..BLOCK_ROWS.min(end - first);
            start += wanted.len();
            R::decode(&block, wanted, rows).ok_or_else(foreign)?;
            self.block = Some((first, block));
        }
        Ok(())
    }

    fn block_from(&mut self, first: usize, fetched: &Fetched) -> Result<Arc<Columns>, ParquetError> {
        let key = (fetched.file.id, self.index, first);
        if let Some(block) = fetched.cache.blocks.get(&key) {
            return Ok(block);
        }
        let reader = self.reader.take().map_or_else(|| self.group.reader(fetched.metadata(self.index)), Ok)?;
        let block = Arc::new(self.reader.insert(reader).read(first..self.group.row_count().min(first + BLOCK_ROWS))?);
        if fetched.fills_cache {
            fetched.cache.blocks.insert(key, block.clone());
        }
        Ok(block)
    }
}

impl FileCursor {
    pub fn new(mut fetched: Fetched) -> Result<Self, Error> {
        Ok(Self { place: fetched.next_place()?, fetched, rows_read: 0 })
    }
}

impl<R: Row> Cursor<R> for FileCursor {
    fn names(&self) -> Option<[&str; 4]> {
        self.place.as_ref().map(|place| place.group.names(place.at))
    }

    fn take(&mut self, rows: &mut Vec<R>) -> Result<(), Error> {
        while let Some(place) = &mut self.place {
            self.rows_read += place.group.rows(place.at).len();
            place.read(&self.fetched, rows).map_err(|error| self.fetched.file.failed(&error))?;
            if let Some(next) = place.group.next_wanted(place.at, &self.fetched.filter) {
                place.at = next;
                break;
            }
            // The series may go on in the next group.
            let next = self.fetched.next_place()?;
            let goes_on = next.as_ref().is_some_and(|next| next.group.names(next.at) == place.group.names(place.at));
            self.place = next;
            if !goes_on {
                break;
            }
        }
        Ok(())
    }
}

impl Drop for FileCursor {
    fn drop(&mut self) {
        self.fetched.effort.rows.fetch_add(self.rows_read, Ordering::Relaxed);
    }
}

fn may_hold(group: &RowGroupMetaData, filter: &Filter) -> bool {
    let [apps, names, _, hosts] = [0, 1, 2, 3].map(|column| {
        let stats = group.columns().get(column)?.statistics()?;
        stats.min_bytes_opt().zip(stats.max_bytes_opt())
    });
    filter.may_want_rows(apps, names, hosts)
}

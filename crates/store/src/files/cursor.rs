//! Reading one file from series to series, a row group at a time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use series::{Series, Step};
use tokio::runtime::Handle;

use super::group::{Group, RowReader, Window, foreign};
use super::merge::Cursor;
use super::presence::{FOOTER_KEY, Presence};
use super::series_file::Footer;
use super::{FileCache, Filter, Row, SeriesFile};
use crate::Error;

/// A file whose footer and first wanted row group are in memory, so that many can be fetched at once.
pub(crate) struct Fetched {
    file: Arc<SeriesFile>,
    footer: Arc<Footer>,
    filter: Filter,
    groups: VecDeque<usize>,
    first_group: Option<Arc<Group>>,
    cache: Arc<FileCache>,
    effort: Arc<Effort>,
}

/// How much some reads have had to look at.
#[derive(Debug, Default)]
pub struct Effort {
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
    group: Arc<Group>,
    reader: RowReader,
    run: usize,
}

impl Fetched {
    pub async fn new<R: Row>(
        file: Arc<SeriesFile>,
        filter: Filter,
        cache: Arc<FileCache>,
        effort: Arc<Effort>,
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
        let groups = footer.metadata.metadata().row_groups().iter().enumerate();
        let groups = groups.filter(|(_, group)| may_hold(group, &filter)).map(|(index, _)| index).collect();
        let mut fetched = Self { file, footer, filter, groups, first_group: None, cache, effort };
        if let Some(index) = fetched.groups.front() {
            fetched.first_group = Some(fetched.fetch(*index).await?);
        }
        Ok(fetched)
    }

    /// The wanted series that the footer holds.
    pub(super) fn presence<R: Row>(&self) -> Result<Vec<Series<R>>, Error> {
        let pairs = self.footer.metadata.metadata().file_metadata().key_value_metadata().into_iter().flatten();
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
        let chunks = || self.metadata(index).columns().iter().map(ColumnChunkMetaData::byte_range);
        let start = chunks().map(|(start, _)| start).min().unwrap_or(0);
        let range = start..chunks().map(|(start, len)| start + len).max().unwrap_or(0);
        let window = match self.footer.whole_file.clone() {
            Some(bytes) => Window { start: 0, bytes },
            None => Window { start, bytes: self.file.read(range).await? },
        };
        let group =
            Arc::new(Group::new(window, &self.footer.metadata, index).map_err(|error| self.file.failed(&error))?);
        // A read of all metrics is a merge or a scan, and would only push out what dashboards ask for.
        if !self.filter.wants_all_metrics() {
            self.cache.groups.insert((self.file.id, index), group.clone());
        }
        Ok(group)
    }

    fn metadata(&self, index: usize) -> &RowGroupMetaData {
        self.footer.metadata.metadata().row_group(index)
    }

    /// In the next group that has a wanted series.
    fn next_place(&mut self) -> Result<Option<Place>, Error> {
        while let Some(index) = self.groups.pop_front() {
            let group = self.first_group.take().map_or_else(|| Handle::current().block_on(self.fetch(index)), Ok)?;
            if let Some(run) = group.next_wanted(0, &self.filter) {
                let reader = group.reader(self.metadata(index)).map_err(|error| self.file.failed(&error))?;
                return Ok(Some(Place { group, reader, run }));
            }
        }
        Ok(None)
    }
}

impl FileCursor {
    pub fn new(mut fetched: Fetched) -> Result<Self, Error> {
        Ok(Self { place: fetched.next_place()?, fetched, rows_read: 0 })
    }
}

impl<R: Row> Cursor<R> for FileCursor {
    fn names(&self) -> Option<[&str; 4]> {
        self.place.as_ref().map(|place| place.group.names(place.run))
    }

    fn take(&mut self, rows: &mut Vec<R>) -> Result<(), Error> {
        let Some(Place { group, reader, run }) = &mut self.place else { return Ok(()) };
        self.rows_read += group.rows(*run).len();
        reader.read(group.rows(*run), rows).map_err(|error| self.fetched.file.failed(&error))?;
        match group.next_wanted(*run + 1, &self.fetched.filter) {
            Some(next) => *run = next,
            None => self.place = self.fetched.next_place()?,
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

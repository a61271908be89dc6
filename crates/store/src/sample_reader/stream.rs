//! Streams whole series out of the files of many hours, within a limit on memory.

use std::collections::BTreeMap;

use samples::LabelledSeries;
use series::Name;

use crate::engine::files::{FileReader, Files, Key, KeyFilter, Merge, Row, SeriesOf};
use crate::engine::query::{merge_files, open_files};
use crate::error::Error;

/// Roughly the bytes of memory that a gathered series takes without its rows and its names.
const SERIES_SIZE: usize = 200;

/// Passes some of the selected series to a visitor, each once and with its samples in time order. It blocks.
///
/// A visitor that wants no more returns [`Error::Abandoned`].
pub type SamplePart = Box<dyn FnOnce(&mut dyn FnMut(LabelledSeries) -> Result<(), Error>) -> Result<(), Error> + Send>;

/// The files and the lists in memory that may have the series of one filter.
pub(super) struct Sources<R: Row> {
    pub reader: FileReader,
    /// Oldest first.
    pub files: Files,
    /// Each is in key order.
    pub lists: Vec<Vec<SeriesOf<R>>>,
    pub filter: <R::Key as Key>::Filter,
    pub max_bytes: usize,
}

impl<R: Row> Sources<R> {
    /// Opens all files at once if they fit. Otherwise the wanted rows of the older ones are gathered first. This blocks.
    pub fn merge(self) -> Result<Merge<R>, Error> {
        let Self { reader, mut files, mut lists, filter, max_bytes } = self;
        let mut gathered = BTreeMap::<Vec<Name>, Vec<R>>::new();
        let mut gathered_bytes = 0;
        while let Some(count) = first_that_fit(&files, max_bytes / 2) {
            merge_files::<R>(&reader, files.drain(..count).collect(), &filter)?.try_for_each(|series| {
                let key: Vec<Name> = R::Key::key_of::<R>(&series).as_ref().iter().map(|&name| name.clone()).collect();
                let key_size = SERIES_SIZE + key.iter().map(|name| name.len()).sum::<usize>();
                let rows = gathered.entry(key).or_default();
                let capacity = rows.capacity();
                rows.extend_from_slice(R::Key::rows_of(&series));
                gathered_bytes +=
                    (rows.capacity() - capacity) * size_of::<R>() + if capacity == 0 { key_size } else { 0 };
                if gathered_bytes > max_bytes / 2 { Err(Error::AnswerTooLarge(max_bytes)) } else { Ok(()) }
            })?;
        }
        lists.push(gathered.into_iter().map(|(key, rows)| R::Key::series(&key, rows)).collect());
        let files = tokio::runtime::Handle::current().block_on(open_files::<R>(&reader, files, &filter))?;
        Merge::new(files, lists, filter.time_ms().clone())
    }
}

/// How many of the first files can be open within `max_bytes`, which is at least one. `None` means all of them.
fn first_that_fit(files: &Files, max_bytes: usize) -> Option<usize> {
    let mut bytes = 0;
    let count = files.iter().position(|file| {
        bytes += file.open_size();
        bytes > max_bytes
    });
    count.map(|count| count.max(1)).filter(|count| *count < files.len())
}

//! A small data model that has nothing to do with AMS, taken through the whole engine.
//!
//! Its two tables have different keys and share one WAL: `sales` is keyed by a shop and an item, and `visitors` by a
//! shop alone.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use archive::faults::{Fault, Faulty};
use archive::{Access, Location, Storage};
use clock::Clock;
use delta::{DataFile, Mode, Root, Table};
use incidents::IncidentLog;
use serde::{Deserialize, Serialize};
use series::Name;
use tokio::task::block_in_place;

use super::batch::TableFiles;
use super::buffer::WriteBuffer;
use super::compaction::{Job, is_merged, merge_hour};
use super::files::{
    Bounds, ColumnType, Columns, FileCache, FileReader, Files, FooterSummary, HOUR_MS, Key, KeyFilter, Row, SeriesFile,
    SeriesOf, arrow_schema, column, hour_of, slices_of,
};
use super::flush::{BatchBuilder, Destination, Persist};
use super::head::Head;
use super::ingester::Ingester;
use super::losses::{Loss, Losses};
use super::manifest::{Manifest, committed_files};
use super::query::merge_files;
use super::repair::{Quarantined, rebuild_damaged_batches};
use super::wal::{Applier, Record, SealedSegments, SegmentId};
use crate::data_dir::DataDir;
use crate::error::Error;

/// The key of `sales` if `N` is 2, and of `visitors` if it is 1.
struct ShopKey<const N: usize>;

impl<const N: usize> Key for ShopKey<N> {
    const COLUMNS: &[&str] = ["shop", "item"].split_at(N).0;
    const STATS_COLUMNS: &[&str] = &["shop"];

    type Array<T> = [T; N];
    type Series<R: Row> = ([Name; N], Vec<R>);
    type Filter = ExactKey;

    fn array<T>(element: impl FnMut(usize) -> T) -> [T; N] {
        std::array::from_fn(element)
    }

    fn series<R: Row>(key: &[Name], rows: Vec<R>) -> Self::Series<R> {
        (Self::array(|column| key[column].clone()), rows)
    }

    fn key_of<R: Row>(series: &Self::Series<R>) -> [&Name; N] {
        series.0.each_ref()
    }

    fn rows_of<R: Row>(series: &Self::Series<R>) -> &[R] {
        &series.1
    }
}

/// Wants the series with this key, or all series if the key is empty.
#[derive(Clone)]
struct ExactKey {
    key: Vec<&'static str>,
    time_ms: Range<i64>,
}

impl ExactKey {
    fn prefix(&self) -> Option<&[&'static str]> {
        self.key.split_last().map(|(_, prefix)| prefix)
    }
}

impl KeyFilter for ExactKey {
    fn all(time_ms: Range<i64>) -> Self {
        Self { key: Vec::new(), time_ms }
    }

    fn time_ms(&self) -> &Range<i64> {
        &self.time_ms
    }

    fn may_match_file<'a>(&self, _: i64, _: i64, bounds: impl Fn(usize) -> Bounds<'a>) -> bool {
        self.may_match_row_group(bounds)
    }

    fn may_match_row_group<'a>(&self, bounds: impl Fn(usize) -> Bounds<'a>) -> bool {
        let mut values = self.key.iter().enumerate();
        values.all(|(column, value)| bounds(column).is_none_or(|(min, max)| (min..=max).contains(&value.as_bytes())))
    }

    fn matches_prefix(&self, prefix: &[&str]) -> bool {
        self.prefix().is_none_or(|wanted| wanted == prefix)
    }

    fn next_prefix<'a>(&'a self, prefix: &[&str]) -> Option<impl AsRef<[&'a str]>> {
        let wanted: &'a [&'a str] = self.prefix()?;
        (wanted > prefix).then_some(wanted)
    }

    fn matches_last(&self, value: &str) -> bool {
        self.key.last().is_none_or(|wanted| *wanted == value)
    }

    fn next_last(&self, value: &str) -> Option<&str> {
        self.key.last().copied().filter(|wanted| *wanted > value)
    }
}

/// A row of the table whose key has `N` columns.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Count<const N: usize> {
    time_ms: i64,
    count: i64,
}

type Sale = Count<2>;
type Visit = Count<1>;

impl<const N: usize> Row for Count<N> {
    type Key = ShopKey<N>;
    type Summary = NoSummary<Self>;

    const TABLE: &'static str = if N == 2 { "sales" } else { "visitors" };
    const COLUMNS: &[(&str, ColumnType)] = &[("time", ColumnType::Time), ("count", ColumnType::Count)];
    /// Tiny, so that series span row groups.
    const ROW_GROUP_LEN: usize = 4;

    fn time_ms(&self) -> i64 {
        self.time_ms
    }

    fn encode(rows: &[Self]) -> Columns {
        Columns { longs: vec![column(rows, |row| row.time_ms * 1000), column(rows, |row| row.count)], doubles: vec![] }
    }

    fn decode(columns: &Columns, wanted: Range<usize>, rows: &mut Vec<Self>) -> Option<()> {
        let [times, counts] = slices_of(&columns.longs, &wanted)?;
        rows.extend(times.iter().zip(counts).map(|(time, &count)| Self { time_ms: time / 1000, count }));
        Some(())
    }

    fn sort_and_dedup(rows: &mut Vec<Self>) {
        rows.sort_by_key(|row| row.time_ms);
        rows.dedup_by_key(|row| row.time_ms);
    }
}

struct NoSummary<R>(PhantomData<R>);

impl<R> Default for NoSummary<R> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<R: Row> FooterSummary<R> for NoSummary<R> {
    const FOOTER_KEY: &str = "shops";

    fn add(&mut self, _: &[&Name], _: &[R]) {}

    fn encode(&self) -> String {
        String::new()
    }

    fn decode(_: &str, _: i64, _: &<R::Key as Key>::Filter) -> serde_json::Result<Vec<SeriesOf<R>>> {
        Ok(Vec::new())
    }

    fn is_derived(_: &SeriesOf<R>) -> bool {
        false
    }
}

#[derive(Serialize, Deserialize)]
enum ShopRecord {
    Sale([Name; 2], Sale),
    Visit([Name; 1], Visit),
}

impl Record for ShopRecord {
    fn is_consistent(&self) -> bool {
        true
    }

    fn newest_ms(&self) -> Option<i64> {
        None
    }
}

/// Tests append the rows of a series in time order, so this head does not sort them.
#[derive(Default)]
struct ShopHead {
    sales: BTreeMap<[Name; 2], Vec<Sale>>,
    visitors: BTreeMap<[Name; 1], Vec<Visit>>,
}

impl Head for ShopHead {
    type Record = ShopRecord;
    type Inserted = ();

    fn insert(&mut self, record: ShopRecord) {
        match record {
            ShopRecord::Sale(key, row) => self.sales.entry(key).or_default().push(row),
            ShopRecord::Visit(key, row) => self.visitors.entry(key).or_default().push(row),
        }
    }

    fn size(&self) -> usize {
        self.sales.len() + self.visitors.len()
    }
}

impl Persist for ShopHead {
    fn persist(&self, batch: &mut BatchBuilder) -> Result<(), Error> {
        batch.add_series(|writer| self.sales.iter().try_for_each(|(key, rows)| writer.push(&key.each_ref(), rows)))?;
        batch.add_series(|writer| self.visitors.iter().try_for_each(|(key, rows)| writer.push(&key.each_ref(), rows)))
    }
}

#[derive(Default)]
struct ShopManifest {
    by_table: BTreeMap<&'static str, Files>,
    version: u64,
}

impl Manifest for ShopManifest {
    fn version(&self) -> u64 {
        self.version
    }

    fn files(&self) -> impl Iterator<Item = &Arc<SeriesFile>> {
        self.by_table.values().flatten()
    }
}

type Buffer = Arc<WriteBuffer<ShopHead, ShopManifest>>;

impl Applier<ShopRecord> for Buffer {
    fn apply(&self, record: ShopRecord) {
        self.write().heads.active.insert(record);
    }

    fn end_group(&self) {
        self.request_flush_if_full();
    }

    fn seal(&self, sealed: SealedSegments) {
        self.write().heads.freeze(sealed);
    }
}

struct ShopTables {
    sales: Table,
    visitors: Table,
    buffer: Buffer,
}

impl Destination for ShopTables {
    async fn refresh(&mut self) -> Result<(), Error> {
        self.sales.refresh().await?;
        self.visitors.refresh().await?;
        let by_table = BTreeMap::from([
            (Sale::TABLE, committed_files::<Sale>(&self.sales)?),
            (Visit::TABLE, committed_files::<Visit>(&self.visitors)?),
        ]);
        self.buffer.write().manifest = Arc::new(ShopManifest { by_table, version: self.sales.version().unwrap() });
        Ok(())
    }

    fn table(&mut self, name: &str) -> &mut Table {
        if name == Sale::TABLE { &mut self.sales } else { &mut self.visitors }
    }

    fn late_rows(&self, _: &TableFiles, _: SegmentId) -> Option<Loss> {
        None
    }
}

/// A store of this model. Dropping it is a crash.
struct Shops {
    ingester: Ingester<ShopHead, ShopManifest>,
    tables: ShopTables,
    archive: Arc<Faulty>,
    incidents: IncidentLog,
    _data_dir: DataDir,
}

fn local(path: &Path) -> Arc<dyn Storage> {
    Access::default().storage(&Location::Local(path.to_owned())).unwrap()
}

fn reader() -> FileReader {
    FileReader::bulk(Arc::new(FileCache::new(0)))
}

impl Shops {
    async fn open(dir: &Path) -> Self {
        let clock = Clock::system();
        let archive = Arc::new(Faulty::new(local(&dir.join("archive"))));
        let root = Root { storage: archive.clone(), mode: Mode::ReadWrite, clock: clock.clone() };
        let buffer = Buffer::new(WriteBuffer::new(1000));
        let mut tables = ShopTables {
            sales: Table::open(&root, Sale::TABLE, &arrow_schema::<Sale>(), &["hour"]).await.unwrap(),
            visitors: Table::open(&root, Visit::TABLE, &arrow_schema::<Visit>(), &["hour"]).await.unwrap(),
            buffer: buffer.clone(),
        };
        tables.refresh().await.unwrap();

        let data_dir = DataDir::lock(&dir.join("data")).unwrap();
        std::fs::create_dir_all(data_dir.wal_dir()).unwrap();
        let incidents = IncidentLog::new(local(&dir.join("incidents")));
        let losses = Losses::open(&data_dir.wal_dir(), incidents.clone(), clock.clone()).unwrap();
        let ingester = Ingester::start(&data_dir, buffer.clone(), buffer, losses, u64::MAX, clock).await.unwrap();
        Self { ingester, tables, archive, incidents, _data_dir: data_dir }
    }

    /// Appends a sale and a visit, both of which count 1.
    async fn sell(&self, shop: &str, item: &str, time_ms: i64) {
        self.ingester.append(ShopRecord::Sale([shop.into(), item.into()], Count { time_ms, count: 1 })).await.unwrap();
        self.ingester.append(ShopRecord::Visit([shop.into()], Count { time_ms, count: 1 })).await.unwrap();
    }

    async fn flush(&mut self) -> Result<(), Error> {
        self.ingester.seal_and_persist().await?;
        self.ingester.commit(&mut self.tables).await
    }

    fn committed<R: Row>(&self) -> Files {
        self.ingester.buffer.manifest().by_table[R::TABLE].clone()
    }

    /// Merges the files in the archive and in the outbox, and spells each series as its key and its times.
    fn query<const N: usize>(&self, key: &[&'static str]) -> Result<Vec<String>, Error> {
        let mut files = self.committed::<Count<N>>();
        for batch in &self.ingester.buffer.read().persisted {
            files.extend(batch.files_of(Count::<N>::TABLE).map(|hour| hour.file.clone()));
        }
        let filter = ExactKey { key: key.to_vec(), time_ms: 0..2 * HOUR_MS };
        let mut found = Vec::new();
        block_in_place(|| {
            merge_files::<Count<N>>(&reader(), files, &filter)?.try_for_each(|(key, rows)| {
                found.push(format!("{} {:?}", key.join("/"), column(&rows, Row::time_ms)));
                Ok(())
            })
        })?;
        Ok(found)
    }

    /// The number of rows in each table, including repeats.
    fn row_counts(&self) -> [usize; 2] {
        [&self.tables.sales, &self.tables.visitors]
            .map(|table| table.files().unwrap().iter().map(DataFile::row_count).sum())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn two_tables_with_other_keys_share_the_wal_the_flush_and_the_merge() {
    let dir = tempfile::tempdir().unwrap();
    let mut shops = Shops::open(dir.path()).await;
    for (time_ms, (shop, item)) in (0..).zip([("b", "tea"), ("a", "tea"), ("b", "jam"), ("c", "tea"), ("b", "tea")]) {
        shops.sell(shop, item, time_ms).await;
    }
    shops.flush().await.unwrap();

    // These are only in the WAL when the process dies. One is a repeat, and one lies in the next hour.
    for time_ms in [4, 5, HOUR_MS] {
        shops.sell("b", "tea", time_ms).await;
    }
    drop(shops);
    let mut shops = Shops::open(dir.path()).await;
    let sales = ["a/tea [1]", "b/jam [2]", "b/tea [0, 4, 5, 3600000]", "c/tea [3]"];
    let check_answers = |shops: &Shops| {
        assert_eq!(shops.query::<2>(&[]).unwrap(), sales);
        assert_eq!(shops.query::<2>(&["b", "tea"]).unwrap(), [sales[2]]);
        assert_eq!(shops.query::<2>(&["c", "tea"]).unwrap(), [sales[3]]);
        assert!(shops.query::<2>(&["a", "jam"]).unwrap().is_empty());
        assert_eq!(shops.query::<1>(&["b"]).unwrap(), ["b [0, 2, 4, 5, 3600000]"]);
    };
    check_answers(&shops);
    assert_eq!(shops.row_counts(), [5, 5]);

    // Two files are uploaded, and then the commit to `sales` lands but reports an error.
    shops.archive.fail_change(2, Fault::LandAndFail);
    shops.flush().await.unwrap_err();
    shops.tables.refresh().await.unwrap();
    assert_eq!(shops.row_counts(), [8, 5]);
    shops.flush().await.unwrap();
    assert_eq!(shops.row_counts(), [8, 8]);
    assert!(!control::data_dir::has_unflushed_points(&dir.path().join("data")).unwrap());
    check_answers(&shops);

    let first_hour = |shops: &Shops| -> Files {
        shops.committed::<Sale>().into_iter().filter(|file| hour_of(&file.listed) == Some(0)).collect()
    };
    let inputs = first_hour(&shops);
    assert!(!is_merged(&inputs));
    let listed: Vec<DataFile> = inputs.iter().map(|file| file.listed.clone()).collect();
    let merge = |job: &Job| merge_hour::<Sale>(job, 0, inputs, |_| false);
    let merged = Job::run(reader(), shops.tables.sales.directory.clone(), merge).await.unwrap();
    assert!(shops.tables.sales.replace_files(&listed, &merged).await.unwrap());
    shops.tables.refresh().await.unwrap();
    assert!(is_merged(&first_hour(&shops)));
    assert_eq!(shops.row_counts(), [7, 8]);
    check_answers(&shops);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_file_of_another_table_is_rebuilt_from_the_wal_or_salvaged() {
    let flip_first_row_group = |file: &SeriesFile| {
        let Location::Local(path) = file.location() else { panic!("the file is not on disk") };
        let mut bytes = std::fs::read(&path).unwrap();
        bytes[20] ^= 1;
        std::fs::write(path, bytes).unwrap();
    };
    let dir = tempfile::tempdir().unwrap();
    let mut shops = Shops::open(dir.path()).await;
    for time_ms in 0..6 {
        shops.sell("a", "tea", time_ms).await;
    }

    shops.ingester.seal_and_persist().await.unwrap();
    flip_first_row_group(shops.ingester.buffer.read().persisted_files().next().unwrap());
    assert!(matches!(shops.flush().await, Err(Error::Damaged { .. })));
    rebuild_damaged_batches(&shops.ingester).await.unwrap();
    shops.flush().await.unwrap();
    assert_eq!(shops.query::<2>(&[]).unwrap(), ["a/tea [0, 1, 2, 3, 4, 5]"]);

    let file = &shops.committed::<Sale>()[0];
    flip_first_row_group(file);
    assert!(matches!(shops.query::<2>(&[]), Err(Error::Damaged { .. })));
    let table = &mut shops.tables.sales;
    let quarantined = Quarantined::copy_if_damaged(&table.directory, &file.listed).await.unwrap().unwrap();
    quarantined.salvage_into::<Sale>(table, file, &shops.ingester.losses).await.unwrap();
    shops.tables.refresh().await.unwrap();
    assert_eq!(shops.query::<2>(&[]).unwrap(), ["a/tea [4, 5]"]);
    assert!(shops.incidents.open_incidents().await.unwrap()[0].summary.contains("4 of its rows are lost"));
}

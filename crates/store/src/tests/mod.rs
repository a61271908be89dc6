mod damage;
mod losses;
mod names;
mod upkeep;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use archive::faults::{Fault, Faulty};
use archive::{Access, Location, Storage};
use incidents::IncidentLog;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use series::{Container, Details, HasUuid, Metric, Point, Report, RetentionOverride, Selection, Series, SeriesIndex};
use tempfile::TempDir;

use crate::upkeep::Tending;
use crate::{Cluster, CompactOptions, CompactionStats, Error, MemoryLimits, Store};

const HOUR_MS: i64 = 3_600_000;
const DAY_MS: i64 = 24 * HOUR_MS;

pub(crate) fn report(name: &str, host: &str, points: &[(i64, f64)]) -> Report {
    let points = points.iter().map(|&(time_ms, value)| Point { time_ms, value }).collect();
    Report {
        series: Series { metric: Metric::new("app", name), host: host.into(), points },
        details: Details::default(),
    }
}

struct Rig {
    dir: TempDir,
    archive: Arc<Faulty>,
    incidents: Arc<Faulty>,
}

impl Rig {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let faulty = |name| Arc::new(Faulty::new(local(&dir.path().join(name))));
        Self { archive: faulty("archive"), incidents: faulty("incidents"), dir }
    }

    fn data(&self, node: &str) -> PathBuf {
        self.dir.path().join(node)
    }

    /// Dropping the store is a crash: nothing is flushed.
    async fn open(&self, node: &str) -> Store {
        self.open_on(node, self.archive.clone()).await.unwrap()
    }

    async fn open_on(&self, node: &str, archive: Arc<dyn Storage>) -> Result<Store, Error> {
        let cluster = Cluster {
            folder: local(&self.data("cluster")),
            tables: archive,
            incidents: IncidentLog::new(self.incidents.clone()),
        };
        Store::open(
            Store::lock(&self.data(node))?,
            cluster,
            RetentionOverride::default(),
            None,
            MemoryLimits::default(),
        )
        .await
    }

    /// The summaries of the open incidents.
    async fn losses(&self) -> Vec<String> {
        let incidents = IncidentLog::new(self.incidents.clone()).open_incidents().await.unwrap();
        incidents.into_iter().map(|incident| incident.summary).collect()
    }

    /// The rows that an outside reader of the table sees, repeats included.
    async fn table_rows(&self) -> u64 {
        let table = self.open("counter").await.tables.into_inner().points;
        let stats = table
            .files()
            .unwrap()
            .into_iter()
            .map(|file| serde_json::from_str::<serde_json::Value>(&file.stats.unwrap()));
        stats.map(|stats| stats.unwrap()["numRecords"].as_u64().unwrap()).sum()
    }
}

impl Store {
    /// A round of upkeep at a time that the test has chosen, and therefore confirms.
    async fn tend(&self, tending: Tending, now_ms: i64) -> Result<CompactionStats, Error> {
        let options = CompactOptions { trust_clock: true, ..CompactOptions::default() };
        self.round_of_upkeep(tending, &options, now_ms, true).await
    }

    /// In the order of their ids.
    async fn containers(&self, memory: usize, now_ms: i64) -> Result<Vec<Container>, Error> {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(10_000);
        self.scan_containers(memory, now_ms, &sender).await?;
        let mut reports: Vec<Container> = std::iter::from_fn(|| receiver.try_recv().ok()).flatten().collect();
        reports.sort_by_key(|report| report.id.clone());
        Ok(reports)
    }
}

fn local(path: &Path) -> Arc<dyn Storage> {
    Access::default().storage(&Location::Local(path.to_owned())).unwrap()
}

fn selection(name: &str, host: &str, time_ms: Range<i64>) -> Selection {
    Selection::raw([Metric::new("app", name)].into(), [host.into()].into(), time_ms)
}

async fn points(store: &Store, name: &str, host: &str, time_ms: Range<i64>) -> Vec<(i64, f64)> {
    let found = store.select(selection(name, host, time_ms), 0).await.unwrap();
    found.iter().flat_map(|series| &series.points).map(|point| (point.time_ms, point.value)).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn answers_equal_a_plain_model_through_flushes_faults_and_crashes() {
    const STEP_MS: i64 = 600_000;
    for seed in 0..3 {
        let (rig, mut random) = (Rig::new(), StdRng::seed_from_u64(seed));
        let mut store = rig.open("node").await;
        let mut model = BTreeMap::<(&str, &str, i64), f64>::new();
        for step in 0..60 {
            let (name, host) = (["a", "b"][random.random_range(0..2)], ["x", "y"][random.random_range(0..2)]);
            match random.random_range(0..10) {
                0 => {
                    drop(store);
                    store = rig.open("node").await;
                }
                1 => store.flush().await.unwrap(),
                2 | 3 => {
                    let fault = [Fault::Refuse, Fault::LandAndFail][random.random_range(0..2)];
                    rig.archive.fail_change(random.random_range(0..5), fault);
                    store.flush().await.ok();
                    rig.archive.heal();
                }
                _ => {
                    let new: Vec<_> = (0..3)
                        .map(|_| (random.random_range(0..20) * STEP_MS, random.random_range(-9.0..9.0)))
                        .collect();
                    store.append(vec![report(name, host, &new)]).await.unwrap();
                    for (time, value) in new {
                        model.entry((name, host, time)).and_modify(|kept| *kept = kept.max(value)).or_insert(value);
                    }
                }
            }
            let range = random.random_range(0..8) * STEP_MS..random.random_range(8..21) * STEP_MS;
            let expected =
                model.range((name, host, range.start)..(name, host, range.end)).map(|(key, value)| (key.2, *value));
            assert_eq!(
                points(&store, name, host, range).await,
                expected.collect::<Vec<_>>(),
                "seed {seed}, step {step}"
            );
        }
        store.flush().await.unwrap();
        assert!(!Store::has_unflushed_points(&rig.data("node")).unwrap());
        let viewer = rig.open("laptop").await;
        assert_eq!(viewer.directory(SeriesIndex::clone), store.directory(SeriesIndex::clone));
        assert_eq!(points(&viewer, "a", "x", 0..i64::MAX).await, points(&store, "a", "x", 0..i64::MAX).await);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_that_lands_but_reports_an_error_is_not_made_twice() {
    for is_restarted in [false, true] {
        let rig = Rig::new();
        let mut store = rig.open("node").await;
        store.append(vec![report("m", "h", &[(1, 1.0)])]).await.unwrap();
        store.flush().await.unwrap();
        store.append(vec![report("m", "h", &[(2, 1.0)])]).await.unwrap();
        // The data file is the first change, and the commit the second.
        rig.archive.fail_change(1, Fault::LandAndFail);
        assert!(store.flush().await.is_err());
        assert_eq!(rig.table_rows().await, 2);
        if is_restarted {
            drop(store);
            store = rig.open("node").await;
        }
        store.flush().await.unwrap();
        assert_eq!(rig.table_rows().await, 2);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn names_with_one_uuid_stay_apart_across_collectors() {
    let rig = Rig::new();
    let (first, second) = (rig.open("first").await, rig.open("second").await);
    let [ab_c, a_bc] = [Metric::new("c", "ab"), Metric::new("bc", "a")];
    for (store, metric, host) in [(&second, &a_bc, "node113897.example.com"), (&first, &ab_c, "node19317.example.com")]
    {
        let mut report = report("", host, &[(1, 1.0)]);
        report.series.metric = metric.clone();
        store.append(vec![report]).await.unwrap();
    }
    first.flush().await.unwrap();
    second.flush().await.unwrap();
    first.flush().await.unwrap();

    let uuids =
        |store: &Store| store.directory(|names| names.metrics.values().map(|entry| entry.uuid).collect::<Vec<_>>());
    let choices: Vec<_> = ab_c.uuid_choices().take(2).collect();
    for store in [&first, &second, &rig.open("laptop").await] {
        assert_eq!(uuids(store), [choices[1], choices[0]]);
        let hosts = store.directory(|names| names.hosts.values().map(|host| host.uuid).collect::<Vec<_>>());
        assert!(hosts.len() == 2 && hosts[0] != hosts[1]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_latest_details_reach_the_archive() {
    let rig = Rig::new();
    let store = rig.open("node").await;
    for (kind, units) in [(Some("GAUGE"), Some("ms")), (Some("COUNTER"), None)] {
        let details = Details { kind: kind.map(Into::into), units: units.map(Into::into), ..Details::default() };
        store.append(vec![Report { details, ..report("m", "h", &[(7, 1.0)]) }]).await.unwrap();
        store.flush().await.unwrap();
    }
    let entry = rig.open("laptop").await.directory(|names| names.metrics[&Metric::new("app", "m")].clone());
    assert_eq!(
        (entry.details.kind.as_deref(), entry.details.units.as_deref(), entry.start_ms),
        (Some("COUNTER"), Some("ms"), 7)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_file_is_read_in_parts_and_a_large_answer_is_an_error() {
    let rig = Rig::new();
    let store = rig.open("node").await;
    let mut random = StdRng::seed_from_u64(0);
    let values: Vec<Vec<(i64, f64)>> =
        (0..3).map(|_| (0..70_000).map(|time| (time, random.random())).collect()).collect();
    store
        .append(["a", "b", "c"].iter().zip(&values).map(|(name, values)| report(name, "h", values)).collect::<Vec<_>>())
        .await
        .unwrap();
    store.flush().await.unwrap();
    assert_eq!(points(&store, "b", "h", 0..i64::MAX).await, values[1]);
    let limited = Selection { max_points: 69_999, ..selection("c", "h", 0..i64::MAX) };
    assert!(matches!(store.select(limited, 0).await, Err(Error::TooManyPoints(69_999))));
}

#[tokio::test(flavor = "multi_thread")]
async fn unflushed_points_never_go_to_another_archive() {
    let rig = Rig::new();
    rig.open("node").await.append(vec![report("m", "h", &[(1, 1.0)])]).await.unwrap();
    let other = local(&rig.data("other"));
    assert!(matches!(rig.open_on("node", other.clone()).await, Err(Error::OtherArchive { .. })));
    rig.open("node").await.flush().await.unwrap();
    assert!(rig.open_on("node", other).await.unwrap().directory(|names| names.metrics.is_empty()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_of_an_older_format_opens_and_one_of_a_newer_or_unknown_format_is_refused() {
    for (format, refusal) in [("0", None), ("2", Some("from a newer howdah")), ("x", Some("not one of howdah's"))] {
        let rig = Rig::new();
        let store = rig.open("node").await;
        store.append(vec![report("m", "h", &[(1, 1.0)])]).await.unwrap();
        store.flush().await.unwrap();
        drop(store);
        let first_commit = rig.data("archive/points/_delta_log/00000000000000000000.json");
        std::fs::remove_dir_all(rig.data("archive/points/_log_copies")).unwrap();
        let text = std::fs::read_to_string(&first_commit).unwrap();
        let edited = text.replace(r#""howdah.format":"1""#, &format!(r#""howdah.format":"{format}""#));
        assert_ne!(edited, text);
        std::fs::write(first_commit, edited).unwrap();

        let opened = rig.open_on("node", rig.archive.clone()).await;
        if let Some(refusal) = refusal {
            assert!(opened.is_err_and(|error| error.to_string().contains(refusal)), "{format}");
            assert!(!rig.data("archive/points/_log_copies").exists());
        } else {
            assert_eq!(points(&opened.unwrap(), "m", "h", 0..DAY_MS).await, [(1, 1.0)]);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_column_that_has_bounds_in_the_log_has_a_count_of_nulls() {
    let rig = Rig::new();
    let store = rig.open("node").await;
    store.append(vec![report("m", "h", &[(1, 1.0)])]).await.unwrap();
    store.flush().await.unwrap();
    store.tend(Tending::Everything, 2 * DAY_MS).await.unwrap();
    let archived = store.shared.read().archived.clone();
    assert!(archived.files().count() > 2);
    for file in archived.files() {
        let stats: serde_json::Value = serde_json::from_str(file.listed.stats.as_ref().unwrap()).unwrap();
        let columns = stats["minValues"].as_object().unwrap().keys();
        assert_eq!(stats["nullCount"], columns.map(|column| (column.clone(), 0)).collect::<serde_json::Value>());
    }
}

//! Merges, roll-ups, expiry and vacuums under faults, races and a clock that the test moves.

use std::sync::atomic::Ordering;

use archive::Storage;
use archive::faults::Fault;
use control::CompactionStats;
use delta::records;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use series::{Container, Metric, Scope, Selection, Series, Statistic, Step};

use super::rig::{DAY_MS, HOUR_MS, Rig, compact_at, containers};
use crate::Store;
use crate::points::compaction::Trigger;
use crate::points::container_row::ContainerRow;
use crate::points::fixtures::report;

const LATER_MS: i64 = 3 * DAY_MS;

/// Queries the test's metrics at each step, for hosts and for the cluster.
async fn answers(store: &Store, now_ms: i64) -> Vec<Vec<Series>> {
    let mut all = Vec::new();
    let hosts = Scope::Hosts(["x".into(), "y".into()].into());
    for (scope, finest) in [(hosts, Step::Raw), (Scope::Cluster("".into()), Step::Slice)] {
        for step in [finest, Step::FiveMinutes, Step::Hour, Step::Day] {
            let metrics = [Metric::new("app", "m"), Metric::new("HOST", "m")].into();
            let selection = Selection::raw(metrics, [].into(), 0..LATER_MS);
            let selection = Selection { scope: scope.clone(), step, statistic: Statistic::Sum, ..selection };
            all.push(store.querier().select(selection, now_ms).await.unwrap());
        }
    }
    all
}

/// Makes two flushes, with points on both sides of a midnight.
async fn fill(store: &Store) {
    for (host, offset_ms) in [("x", 1), ("y", 40_000)] {
        let points = [DAY_MS - 90_000, DAY_MS].map(|time| (time + offset_ms, 0.1 + time as f64));
        let mut of_host = report("m", host, &points);
        of_host.series.metric.app = "HOST".into();
        store.appender().append(vec![report("m", host, &points), of_host]).await.unwrap();
        store.appender().flush().await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fault_in_any_step_alters_no_answer_and_the_next_round_finishes() {
    // These writes of a round are the trusted time, an upload, the commits of a merge, of an hour's and of a day's
    // roll-ups, the seal, and the commits of two removals.
    let changes = [0, 1, 3, 6, 18, 25, 26, 27];
    for (change, fault) in
        changes.into_iter().flat_map(|change| [(change, Fault::Refuse), (change, Fault::LandAndFail)])
    {
        let rig = Rig::new();
        let now_ms = 16 * DAY_MS;
        let store = rig.open("node").await;
        fill(&store).await;
        let expected = answers(&store, now_ms).await;
        rig.archive.fail_change(change, fault);
        compact_at(&store, Trigger::Operator, now_ms).await.ok();
        assert_eq!(answers(&store, now_ms).await, expected, "{fault:?} at {change}");

        compact_at(&store, Trigger::Operator, now_ms).await.unwrap();
        assert_eq!(answers(&rig.open("laptop").await, now_ms).await, expected, "{fault:?} at {change}");
        assert_eq!(
            (rig.table_rows().await, rig.archive.fired.load(Ordering::Relaxed)),
            (4, 1),
            "{fault:?} at {change}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn collectors_may_compact_at_once_and_a_late_point_is_never_missing() {
    let rig = Rig::new();
    let first = rig.open("first").await;
    let second = rig.open("second").await;
    let uncompacted = Rig::new();
    let plain = uncompacted.open("node").await;
    tokio::join!(fill(&first), fill(&plain));
    let (a, b) =
        tokio::join!(compact_at(&first, Trigger::Operator, LATER_MS), compact_at(&second, Trigger::Operator, LATER_MS));
    let a = a.unwrap();
    let b = b.unwrap();
    assert_eq!(
        [a.merged_files + b.merged_files, a.rolled_hours + b.rolled_hours, a.rolled_days + b.rolled_days],
        [4, 2, 2]
    );

    // This late point changes how the gap in the hour before is filled.
    for store in [&second, &plain] {
        store.appender().append(vec![report("m", "x", &[(DAY_MS + 2, 5.0)])]).await.unwrap();
    }
    let expected = answers(&plain, LATER_MS).await;
    assert_eq!(answers(&second, LATER_MS).await, expected);
    second.appender().flush().await.unwrap();
    first.appender().flush().await.unwrap();
    assert_eq!((answers(&first, LATER_MS).await, first.backlog(LATER_MS).unrolled_hours), (expected.clone(), 2));
    assert_eq!(compact_at(&first, Trigger::Operator, LATER_MS).await.unwrap().rolled_hours, 2);
    assert_eq!(answers(&first, LATER_MS).await, expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_level_expires_in_its_time_and_a_hosts_raw_points_stay() {
    let rig = Rig::new();
    let store = rig.open("node").await;
    fill(&store).await;
    for (days, series) in [
        (14, [4, 4, 4, 4, 2, 2, 2, 2]),
        (15, [4, 4, 4, 4, 2, 2, 2, 2]),
        (16, [2, 4, 4, 4, 0, 2, 2, 2]),
        (92, [2, 0, 4, 4, 0, 0, 2, 2]),
        (367, [2, 0, 0, 4, 0, 0, 0, 2]),
        (732, [2, 0, 0, 0, 0, 0, 0, 0]),
    ] {
        let before = answers(&store, days * DAY_MS).await;
        let stats = compact_at(&store, Trigger::Operator, days * DAY_MS).await.unwrap();
        assert_eq!(answers(&store, days * DAY_MS).await, before, "day {days}");
        assert_eq!(
            (before.iter().map(Vec::len).collect::<Vec<_>>(), stats.expired_files > 0),
            (series.into(), days > 14)
        );
    }
    assert!(store.db.shared.manifest().rollups.is_empty() && rig.table_rows().await == 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn periodic_compaction_waits_for_quiet_and_vacuums_what_no_reader_needs() {
    let rig = Rig::new();
    let store = rig.open("node").await;
    let now_ms = rig.clock.now_ms();
    for step in 0..101 {
        store
            .appender()
            .append(vec![report(&format!("m{}", step.min(40)), "x", &[(now_ms - 2 * HOUR_MS, f64::from(step))])])
            .await
            .unwrap();
        store.appender().flush().await.unwrap();
    }
    let count = async |dir: String| rig.archive.list(&dir, "").await.unwrap().len();
    rig.archive
        .put("points/hour=2000-01-01T00/orphan.parquet", archive::Expect::Absent, "a crash left it".into())
        .await
        .unwrap();
    assert_eq!(compact_at(&store, Trigger::Timer, now_ms).await.unwrap(), CompactionStats::default());

    let stats = compact_at(&store, Trigger::Timer, now_ms + HOUR_MS).await.unwrap();
    assert_eq!((stats.merged_files, stats.rolled_hours, stats.deleted_files), (101, 1, 0));
    compact_at(&store, Trigger::Timer, now_ms + 2 * DAY_MS).await.unwrap();
    for (table, most) in [("points", 1), ("metadata", 11)] {
        let [log, copies] = [count(format!("{table}/_delta_log")).await, count(format!("{table}/_log_copies")).await];
        assert!((1..=most).contains(&(count(table.to_owned()).await - log - copies)), "{table}");
        assert!(log < 12 && copies < 12, "{table}");
    }

    let viewer = rig.open("laptop").await;
    let latest =
        Selection { time_ms: None, ..Selection::raw([Metric::new("app", "m40")].into(), ["x".into()].into(), 0..0) };
    assert_eq!(viewer.querier().select(latest, now_ms).await.unwrap()[0].points[0].value.to_string(), "100");
    assert_eq!((viewer.querier().with_index(|names| names.metrics.len()), rig.table_rows().await), (41, 41));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_scan_yields_each_containers_last_report_once_however_little_memory_it_has() {
    let mut random = StdRng::seed_from_u64(0);
    let rig = Rig::new();
    let store = rig.open("node").await;
    let mut all = Vec::new();
    for round in 0..8 {
        // A batch spans hours, so a file may hold an older report than a file of an earlier hour does.
        let end_ms = DAY_MS + random.random_range(1..6) * HOUR_MS;
        let report = |_| Container {
            id: format!("c{}", random.random_range(0..60)).into(),
            application: "a".into(),
            host: None,
            received_ms: random.random_range(end_ms - 3 * HOUR_MS..end_ms),
            figures: [Some(round); 15],
        };
        let reports: Vec<Container> = (0..20).map(report).collect();
        all.extend(reports.clone());
        store.appender().append_containers(reports).await.unwrap();
        if round < 7 {
            store.appender().flush().await.unwrap();
        }
    }
    Container::keep_last(&mut all);
    for now_ms in [0, 91 * DAY_MS] {
        all.retain(|report| report.received_ms >= now_ms - 90 * DAY_MS);
        for memory in [usize::MAX, 5000] {
            assert_eq!(containers(&store, memory, now_ms).await.unwrap(), all, "{memory} bytes at {now_ms}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_containers_last_report_is_kept_until_it_expires() {
    let rig = Rig::new();
    let store = rig.open("node").await;
    let report = |received_ms, figure| Container {
        id: "c".into(),
        application: "a".into(),
        host: None,
        received_ms,
        figures: [figure; 15],
    };
    for report in [report(2, None), report(1, Some(7))] {
        store.appender().append_containers(vec![report]).await.unwrap();
        store.appender().flush().await.unwrap();
    }
    compact_at(&store, Trigger::Timer, DAY_MS).await.unwrap();
    let table = store.db.tables.lock().await.containers.clone();
    let [file] = &table.files().unwrap()[..] else { panic!("not one file") };
    let (_, bytes) = rig.archive.read(&table.directory.key_of(file), 0..u64::MAX).await.unwrap();
    assert_eq!(ContainerRow::into_reports(records::decode(bytes).unwrap()), [report(2, None)]);
    assert_eq!(compact_at(&store, Trigger::Timer, 91 * DAY_MS).await.unwrap().expired_files, 1);
}

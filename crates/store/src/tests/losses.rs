//! A loss becomes one incident, whatever fails between noticing it and recording it.

use archive::faults::Fault;
use control::data_dir::has_unflushed_points;

use super::rig::{DAY_MS, Rig, compact_at, flip, parquet_in, points, selection};
use crate::Error;
use crate::points::compaction::Trigger;
use crate::points::fixtures::report;

#[tokio::test(flavor = "multi_thread")]
async fn a_loss_in_the_wal_outlives_a_crash_and_fails_each_flush_until_it_is_recorded() {
    let rig = Rig::new();
    let store = rig.open("node").await;
    for time_ms in [1, 2] {
        store.appender().append(vec![report("m", "h", &[(time_ms, 1.0)])]).await.unwrap();
    }
    drop(store);
    flip(&rig.data("node/wal/000000000001.wal"), 50);
    rig.block_incidents(true);

    let store = rig.open("node").await;
    assert!(matches!(store.appender().flush().await, Err(Error::UnrecordedLoss { .. })));
    assert!(matches!(store.close().await, Err(Error::UnrecordedLoss { .. })));
    // The intact point is not held up, so the damaged segment is gone.
    assert_eq!(rig.table_rows().await, 1);
    assert!(!rig.data("node/wal/000000000001.wal").exists());
    assert!(has_unflushed_points(&rig.data("node")).unwrap());
    drop(store);

    let store = rig.open("node").await;
    let unrecorded = store.backlog(0).losses;
    assert!(matches!(&unrecorded[..], [loss] if loss.contains("posts are lost")), "{unrecorded:?}");
    rig.block_incidents(false);
    store.appender().flush().await.unwrap();
    assert_eq!(rig.losses().await, unrecorded);
    assert!(store.backlog(0).losses.is_empty() && !has_unflushed_points(&rig.data("node")).unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_segment_that_is_gone_is_one_loss_however_often_it_is_met() {
    let rig = Rig::new();
    rig.open("node").await.appender().append(vec![report("m", "h", &[(1, 1.0)])]).await.unwrap();
    std::fs::remove_file(rig.data("node/wal/000000000001.wal")).unwrap();
    drop(rig.open("node").await);
    rig.open("node").await.appender().flush().await.unwrap();
    assert_eq!(rig.losses().await.len(), 1);
    assert!(!has_unflushed_points(&rig.data("node")).unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_file_stays_in_its_table_until_its_loss_is_recorded() {
    let rig = Rig::new();
    let store = rig.open("node").await;
    store.appender().append(vec![report("m", "h", &[(1, 1.0)])]).await.unwrap();
    store.appender().flush().await.unwrap();
    flip(&parquet_in(&rig.data("archive/points"))[0], 20);

    rig.incidents.fail_change(0, Fault::Refuse);
    let refusal = rig.open("temporary").await.querier().select(selection("m", "h", 0..DAY_MS), 0).await;
    assert!(matches!(refusal, Err(Error::UnrecordedLoss { .. })));
    assert_eq!(rig.table_rows().await, 1);

    assert_eq!(points(&rig.open("other").await, "m", "h", 0..DAY_MS).await, []);
    rig.open("temporary").await.appender().flush().await.unwrap();
    assert_eq!(rig.losses().await.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn points_whose_day_expired_while_they_waited_are_a_loss() {
    let rig = Rig::new();
    rig.open("stopped").await.appender().append(vec![report("m", "h", &[(1, 1.0), (2, 1.0)])]).await.unwrap();
    let store = rig.open("node").await;
    store.appender().append(vec![report("m", "h", &[(3, 1.0)])]).await.unwrap();
    store.appender().flush().await.unwrap();
    compact_at(&store, Trigger::Operator, 20 * DAY_MS).await.unwrap();
    assert!(rig.losses().await.is_empty());

    rig.open("stopped").await.appender().flush().await.unwrap();
    assert!(rig.losses().await[0].starts_with("2 points from before 1970-01-02"));
}

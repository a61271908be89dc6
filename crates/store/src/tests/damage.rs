//! Flipped and missing bytes in every kind of file: points, roll-ups, containers, names, Delta logs and local copies.

use std::time::Duration;

use archive::faults::Fault;
use series::{Container, Scope, Selection, SeriesIndex, Step};

use super::rig::{DAY_MS, HOUR_MS, Rig, compact_at, containers, flip, parquet_in, points, selection};
use crate::points::compaction::Trigger;
use crate::points::fixtures::report;
use crate::{Error, Store};

/// A series of this many points is longer than a row group, so it lies mostly in groups of its own.
const LONG: i64 = 140_000;

fn ramp(len: i64) -> Vec<(i64, f64)> {
    (0..len).map(|time| (time, time as f64)).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flipped_byte_costs_its_row_group_and_a_cut_its_file_and_both_are_named() {
    let rig = Rig::new();
    let store = rig.open("node").await;
    store
        .appender()
        .append(vec![report("a", "h", &ramp(LONG)), report("z", "h", &ramp(LONG)), report("a", "h", &[(HOUR_MS, 1.0)])])
        .await
        .unwrap();
    store.appender().flush().await.unwrap();
    flip(&parquet_in(&rig.data("archive/points/hour=1970-01-01T00"))[0], 20);
    std::fs::write(&parquet_in(&rig.data("archive/points/hour=1970-01-01T01"))[0], "PAR1").unwrap();

    let viewer = rig.open_read_only().await;
    let refusal = viewer.querier().select(selection("a", "h", 0..1), 0).await.unwrap_err();
    assert!(
        matches!(refusal, Error::Damaged { .. }) && refusal.to_string().contains("from 1970-01-01 00:00:00"),
        "{refusal}"
    );

    let store = rig.open("other").await;
    let left = points(&store, "a", "h", 0..DAY_MS).await;
    assert!(!left.is_empty() && left.len() < LONG as usize && ramp(LONG).ends_with(&left));
    assert_eq!(points(&store, "z", "h", 0..DAY_MS).await, ramp(LONG));
    let losses = rig.losses().await.join("\n");
    assert!(losses.contains(&format!("{} of its rows", LONG as usize - left.len())), "{losses}");
    assert!(losses.contains("1 of its rows are lost, from 1970-01-01 01:00:00"), "{losses}");
    assert_eq!(parquet_in(&rig.data("archive/damaged")).len(), 2);
    compact_at(&store, Trigger::Operator, DAY_MS).await.unwrap();
    assert_eq!(points(&rig.open("laptop").await, "a", "h", 0..DAY_MS).await, left);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_file_is_an_error_until_an_empty_one_gives_up_its_rows() {
    let rig = Rig::new();
    let store = rig.open("node").await;
    store.appender().append(vec![report("m", "h", &[(1, 1.0), (HOUR_MS, 2.0)])]).await.unwrap();
    store.appender().flush().await.unwrap();
    let file = &parquet_in(&rig.data("archive/points/hour=1970-01-01T00"))[0];
    std::fs::remove_file(file).unwrap();
    let store = rig.open("other").await;
    let refusal = store.querier().select(selection("m", "h", 0..DAY_MS), 0).await.unwrap_err();
    assert!(refusal.to_string().contains("put an empty file there"), "{refusal}");
    std::fs::write(file, "").unwrap();
    assert_eq!(points(&store, "m", "h", 0..DAY_MS).await, [(HOUR_MS, 2.0)]);
    assert!(rig.losses().await[0].contains("1 of its rows are lost"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_file_of_containers_costs_its_own_reports_whether_a_query_or_a_merge_meets_it() {
    let report = |id: &str| Container {
        id: id.into(),
        application: "a".into(),
        host: None,
        received_ms: 1,
        figures: [Some(7); 15],
    };
    for is_merged_first in [false, true] {
        let rig = Rig::new();
        let store = rig.open("node").await;
        for id in ["lost", "kept"] {
            store.appender().append_containers(vec![report(id)]).await.unwrap();
            store.appender().flush().await.unwrap();
            if id == "lost" {
                flip(&parquet_in(&rig.data("archive/containers"))[0], 20);
            }
        }
        let viewer = rig.open_read_only().await;
        assert!(matches!(containers(&viewer, usize::MAX, 0).await, Err(Error::Damaged { .. })));

        if is_merged_first {
            assert_eq!(compact_at(&store, Trigger::Operator, DAY_MS).await.unwrap().merged_files, 1);
        }
        for reader in [&store, &viewer] {
            assert_eq!(containers(reader, usize::MAX, 0).await.unwrap(), [report("kept")]);
        }
        let [loss] = &rig.losses().await[..] else { panic!("not one loss") };
        assert!(loss.contains("from the hour 1970-01-01T00 UTC"), "{loss}");
        assert_eq!(parquet_in(&rig.data("archive/damaged")).len(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn damage_to_what_is_derived_or_still_in_the_wal_costs_nothing() {
    let rig = Rig::new();
    let store = rig.open("node").await;
    store.appender().append(vec![report("m", "h", &ramp(9))]).await.unwrap();
    rig.archive.fail_change(0, Fault::Refuse);
    store.appender().flush().await.unwrap_err();
    flip(&parquet_in(&rig.data("node/outbox"))[0], 20);
    store.appender().flush().await.unwrap();
    compact_at(&store, Trigger::Operator, 2 * DAY_MS).await.unwrap();

    let answers = async |store: &Store| {
        let mut all = Vec::new();
        for (scope, step) in [Scope::Hosts(["h".into()].into()), Scope::Cluster("".into())]
            .into_iter()
            .flat_map(|scope| [Step::FiveMinutes, Step::Day].map(|step| (scope.clone(), step)))
        {
            all.push(
                store
                    .querier()
                    .select(Selection { scope, step, ..selection("m", "h", 0..DAY_MS) }, 2 * DAY_MS)
                    .await
                    .unwrap(),
            );
        }
        (all, points(store, "m", "h", 0..DAY_MS).await, store.querier().with_index(SeriesIndex::clone))
    };
    let expected = answers(&store).await;
    assert_eq!(expected.1, ramp(9));
    for table in ["rollups", "metadata", "hosts"] {
        parquet_in(&rig.data("archive").join(table)).iter().for_each(|file| flip(file, 20));
        let store = rig.open(table).await;
        assert_eq!(answers(&store).await, expected, "{table}");
        compact_at(&store, Trigger::Operator, 2 * DAY_MS).await.unwrap();
        assert_eq!((answers(&store).await, rig.losses().await), (expected.clone(), Vec::new()), "{table}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn names_that_are_damaged_under_a_running_store_are_written_again_and_never_by_a_read_only_store() {
    let rig = Rig::new();
    let store = rig.open("node").await;
    let names = rig.data("archive/metadata");
    // With this many files, the table of names is merged, which reads the damaged file again.
    for number in 0..40 {
        store.appender().append(vec![report(&format!("m{number}"), "h", &ramp(1))]).await.unwrap();
        store.appender().flush().await.unwrap();
        if number == 0 {
            flip(&parquet_in(&names)[0], 20);
            let viewer = rig.open_read_only().await;
            viewer.refresh().await.unwrap();
            assert_eq!((viewer.querier().with_index(|names| names.metrics.len()), parquet_in(&names).len()), (1, 1));
        }
    }
    // With no points left to look in, only the table can know them.
    parquet_in(&rig.data("archive/points")).iter().for_each(|file| std::fs::write(file, "").unwrap());
    assert_eq!(
        rig.open("laptop").await.querier().with_index(SeriesIndex::clone),
        store.querier().with_index(SeriesIndex::clone)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn damage_to_any_file_of_a_log_or_to_its_copy_costs_nothing_and_a_read_only_store_writes_nothing() {
    let rig = Rig::new();
    let sent = ramp(11);
    let store = rig.open("node").await;
    for point in &sent {
        store.appender().append(vec![report("m", "h", &[*point])]).await.unwrap();
        store.appender().flush().await.unwrap();
    }
    drop(store);
    let harms: [fn(&mut Vec<u8>); 4] = [
        Vec::clear,
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes[20] ^= 1,
        // This leaves a commit well-formed.
        |bytes| bytes.iter_mut().filter(|byte| **byte == b'7').for_each(|byte| *byte = b'6'),
    ];
    for name in ["00000000000000000009.checkpoint.parquet", "00000000000000000010.json", "00000000000000000011.json"] {
        let files = [format!("_delta_log/{name}"), format!("_log_copies/1/{name}.copy")];
        for (file, harm) in files.iter().flat_map(|file| harms.map(|harm| (file, harm))) {
            let path = rig.data("archive/points").join(file);
            let sound = std::fs::read(&path).unwrap();
            let mut damaged = sound.clone();
            harm(&mut damaged);
            std::fs::write(&path, &damaged).unwrap();
            let viewer = rig.open_read_only().await;
            assert_eq!(points(&viewer, "m", "h", 0..DAY_MS).await, sent, "{file}");
            assert!(std::fs::read(&path).unwrap() == damaged, "{file}");
            assert_eq!(points(&rig.open("node").await, "m", "h", 0..DAY_MS).await, sent, "{file}");
            assert!(std::fs::read(&path).unwrap() == sound, "{file} with {} bytes", damaged.len());
        }
    }
    let last = rig.data("archive/points/_delta_log/00000000000000000011.json");
    std::fs::remove_file(&last).unwrap();
    std::fs::write(rig.data("archive/points/_delta_log/_last_checkpoint"), r#"{"version":19,"size":1}"#).unwrap();
    assert_eq!(points(&rig.open("node").await, "m", "h", 0..DAY_MS).await, sent);
    assert!(last.exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cached_merge_changes_no_answer_even_if_it_and_the_copies_are_damaged() {
    let rig = Rig::new();
    let hour_ms = Step::Hour.floor(rig.clock.now_ms());
    let store = rig.open("node").await;
    let sent: Vec<_> = (0..20).map(|flush| (hour_ms + flush, flush as f64)).collect();
    let trial = async {
        for (count, point) in (1..).zip(&sent) {
            store.appender().append(vec![report("m", "h", &[*point, sent[0]])]).await.unwrap();
            store.appender().flush().await.unwrap();
            assert_eq!(points(&store, "m", "h", 0..i64::MAX).await, sent[..count]);
        }
        let mut files = store.db.shared.manifest().hours[&hour_ms].clone();
        while files.len() > 9 {
            tokio::time::sleep(Duration::from_millis(10)).await;
            store.db.shared.merge_cache.substitute(&mut files);
        }
        parquet_in(&rig.data("node/outbox")).iter().for_each(|file| std::fs::write(file, "torn").unwrap());
        files.iter().for_each(|file| store.db.shared.limits.cache.evict_footer(file.id));
        assert_eq!(points(&store, "m", "h", 0..i64::MAX).await, sent);
    };
    tokio::select! {
        () = trial => {}
        never = store.run() => match never {},
    }
}

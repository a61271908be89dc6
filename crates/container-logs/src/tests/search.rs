//! Tests the search for an application's logs in a cluster's folder.

use std::fmt::Write;

use archive::{Access, Location};
use tempfile::TempDir;

use super::*;
use crate::{AggregatedLogs, Fault, ShippedLogs, mentions_application};

/// Creates a cluster's folder with an empty file at each key.
fn folder_with(keys: &[&str]) -> (TempDir, Location) {
    let dir = tempfile::tempdir().unwrap();
    for key in keys {
        let path = dir.path().join(key.replace("APP", &application(12).to_string()));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, "").unwrap();
    }
    let location = Location::Local(dir.path().to_owned());
    (dir, location)
}

#[tokio::test]
async fn what_hadoop_wrote_is_found_and_read() {
    let aggregated = AggregatedLogs::new(&Access::default(), &Location::Local(testdata().to_owned()));
    for (number, cycles) in [(1, 1), (2, 1), (3, 1), (4, 2), (5, 2), (6, 2), (8, 1), (10007, 1)] {
        let found = aggregated.files_of(application(number), None).await;
        let listing = Listing::of(&found.files, None).await;
        assert!(found.problems.is_empty() && listing.problems.is_empty(), "{:?}", listing.problems);

        let mut texts = Vec::new();
        for same_log in listing.logs.chunk_by(|a, b| a.name == b.name) {
            let mut text = Vec::new();
            for log in same_log {
                let (part, error) = read(log).await;
                assert!(error.is_none() && part.len() as u64 == log.size() && log.host == "worker1.example.com");
                text.extend(part);
            }
            texts.push((same_log[0].container, same_log[0].name.as_str(), String::from_utf8(text).unwrap()));
        }
        let expected = [1, 2].into_iter().flat_map(|own| {
            let mut stderr = String::new();
            let mut syslog = String::new();
            for cycle in 1..=cycles {
                writeln!(stderr, "container {own} failed in cycle {cycle}").unwrap();
                (0..100).for_each(|line| writeln!(syslog, "line {line} of container {own}").unwrap());
            }
            [("stderr", stderr), ("stdout", String::new()), ("syslog", syslog)]
                .map(|(name, text)| (container(number, own), name, text))
        });
        assert_eq!(texts, expected.collect::<Vec<_>>(), "application {number}");
    }
}

#[tokio::test]
async fn every_layout_is_searched_and_only_files_of_logs_are_taken() {
    let (_dir, cluster) = folder_with(&[
        "yarnlogs/etl/APP/no_suffix_8041",
        "yarnlogs/etl/application_1700000000000_0013/other_8041",
        "yarnlogs/etl/bucket-logs-tfile/0012/APP/bucketed_8041_1700000000001",
        "yarnlogs/etl/bucket-logs-tfile/0012/APP/bucketed_8041.tmp",
        "yarnlogs/etl/bucket-logs-tfile/0012/application_1700000000000_10012/other_8041",
        "yarnlogs/etl/own-suffix/APP/10.0.0.7_45454",
        "yarnlogs/etl/own-suffix/APP/10.0.0.7_45454-checksum",
        "yarnlogs/etl/own-suffix/APP/.10.0.0.7_45454.crc",
        "yarnlogs/etl/own-suffix/APP/APP.har/part-0",
        "yarnlogs/etl/own-suffix/APP0/other_8041",
        "yarnlogs/alice/logs/application_1700000000000_0013/other_8041",
        "yarnlogs/.howdah/replaced/APP/other_8041",
    ]);
    let aggregated = AggregatedLogs::new(&Access::default(), &cluster);
    for likely_user in [None, Some("etl"), Some("alice"), Some("../..")] {
        let found = aggregated.files_of(application(12), likely_user).await;
        let hosts: Vec<&str> = found.files.iter().map(NodeFile::host).collect();
        assert_eq!(hosts, ["10.0.0.7", "bucketed", "bucketed", "no_suffix"]);
        assert!(found.files[2].is_unfinished());
    }
    assert!(aggregated.files_of(application(14), None).await.files.is_empty());
    let key = format!("etl/{}/no_suffix_8041", application(12));
    assert!(aggregated.file(&key).await.unwrap().is_some());
    assert!(aggregated.file(&format!("../yarnlogs/{key}")).await.unwrap().is_none());
}

#[tokio::test]
async fn logs_that_exist_only_in_a_hadoop_archive_are_named() {
    let (_dir, cluster) =
        folder_with(&["yarnlogs/etl/logs/APP/APP.har/part-0", "yarnlogs/etl/logs/APP/APP.har/_index"]);
    let found = AggregatedLogs::new(&Access::default(), &cluster).files_of(application(12), None).await;
    let listing = Listing::of(&found.files, None).await;
    assert!(matches!(listing.problems[..], [Error { fault: Fault::HadoopArchive, .. }]));
}

#[tokio::test]
async fn a_shipped_log_has_its_container_and_its_name_on_the_node() {
    let (_dir, cluster) = folder_with(&[
        "logs/h1/containers/APP/container_1700000000000_0012_01_000001/stderr.20260101T000000Z",
        "logs/h1/containers/APP/container_1700000000000_0012_01_000001/stderr.20260101T000000Z-2",
        "logs/h1/containers/APP/container_1700000000000_0120_01_000001/stderr.20260101T000000Z",
        "logs/h1/hadoop-yarn/nodemanager.log.20260101T000000Z",
        "logs/h2/container_logs/container_1700000000000_0012_01_000002/gc.log.1.20260101T000000Z",
    ]);
    let logs = ShippedLogs::new(&Access::default(), &cluster).unwrap().logs_of(application(12)).await.unwrap();
    let found: Vec<_> = logs.iter().map(|log| (log.host.as_str(), log.container, log.name.as_str())).collect();
    let stderr = ("h1", container(12, 1), "stderr");
    assert_eq!(found, [stderr, stderr, ("h2", container(12, 2), "gc.log.1")]);

    assert!(mentions_application("h/application_1_1000/stderr", "application_1_1000"));
    assert!(!mentions_application("h/application_1_10000/stderr", "application_1_1000"));
}

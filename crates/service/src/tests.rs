//! Tests of a whole recorder on a temporary archive, under a manual clock.

use std::time::Duration;

use archive::{Access, Location};
use chrono::DateTime;
use clock::Clock;
use control::peer::Member;
use series::{HOST_APP, Metric, Point, RetentionOverride, Series};
use tempfile::TempDir;

use crate::queries::sql_limits;
use crate::{DataDir, Error, MemoryLimits, MetricTables, Recording, Service, ServiceConfig};

const START_MS: i64 = 1_800_000_000_000;

async fn recorder(dir: &TempDir) -> (Service, Clock) {
    let clock = Clock::manual(DateTime::from_timestamp_millis(START_MS).unwrap());
    let access = Access { clock: clock.clone(), ..Access::default() };
    let archive = Location::Local(dir.path().join("archive"));
    let tables = MetricTables::locate(access.clone(), &archive.join("etl")).await.unwrap();
    let recording = Recording {
        cluster: "etl".into(),
        tables: tables.check_writable().await.unwrap(),
        data_dir: DataDir::lock(&dir.path().join("data")).unwrap(),
        retention: RetentionOverride::default(),
        member: Member { name: "n1".into(), url: "http://127.0.0.1:0".into(), token: "unused".into() },
    };
    let limits = MemoryLimits::new(1 << 30, u64::MAX);
    let config = ServiceConfig {
        archive,
        reads_archive: true,
        access,
        data_dir: None,
        history_dirs: Vec::new(),
        rules: ams::Rules::default(),
        sql_limits: sql_limits(None, None, &limits),
        limits,
        promql_time_limit: crate::prometheus::DEFAULT_TIME_LIMIT,
        notifier: None,
        prometheus_rules: crate::prometheus::RuleManager::default(),
        serves_raw_logs: false,
        shows_logs: false,
        own_host: "n1".into(),
    };
    (Service::open_recorder(config, recording).await.unwrap(), clock)
}

fn sample(host: &str, metric: &str, value: f64) -> Series {
    let points = vec![Point { time_ms: START_MS, value }];
    Series { metric: Metric::new(HOST_APP, metric), host: host.into(), points }
}

#[tokio::test(flavor = "multi_thread")]
async fn own_samples_are_counted_and_summarized_by_host() {
    let dir = TempDir::new().unwrap();
    let (service, clock) = recorder(&dir).await;
    let collector = service.collector().unwrap();
    let samples = [sample("n1", "cpu_idle", 75.0), sample("n2", "logs_lag_seconds", 9.0)];
    assert_eq!(collector.ingester.write_series(&samples).await.unwrap().count, 0);
    assert_eq!(collector.report().intake.accepted_points, 2);

    // A query waits until the background work has looked for other collectors.
    let service = std::sync::Arc::new(service);
    let _background = service.start();
    // Once the cluster has stopped reporting, the default period ends at its last point.
    clock.advance(Duration::from_hours(1));
    let metrics = service.metrics("etl").await.unwrap().unwrap();
    assert_eq!(metrics.default_end_ms(), START_MS + 1);
    let summaries = metrics.host_summaries(metrics.default_end_ms()).await.unwrap();
    let shown: Vec<_> = summaries.iter().map(|each| (&*each.host, each.cpu_percent, each.shipping_lag_s)).collect();
    assert_eq!(shown, [("n2", None, Some(9.0)), ("n1", Some(25.0), None)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sample_that_has_outlived_the_retention_is_refused() {
    let dir = TempDir::new().unwrap();
    let (service, clock) = recorder(&dir).await;
    let collector = service.collector().unwrap();
    clock.advance(Duration::from_hours(24 * (u64::from(collector.retention().raw) + 2)));
    let rejections = collector.ingester.write_series(&[sample("n1", "cpu_idle", 75.0)]).await.unwrap();
    assert!(rejections.listed[0].to_string().contains("older than the retention"), "{rejections:?}");
    let intake = collector.report().intake;
    assert_eq!((intake.accepted_points, intake.refused_points), (0, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn each_refusal_has_its_kind() {
    let dir = TempDir::new().unwrap();
    let (service, _) = recorder(&dir).await;
    let collector = service.collector().unwrap();
    assert!(matches!(collector.ingester.post_metrics(b"{").await, Err(Error::BadRequest(_))));
    assert_eq!(collector.report().intake.refused_requests, 1);
    assert!(matches!(service.metrics("other").await, Err(Error::NotFound(_))));
    assert!(matches!(
        service.raw_log("etl", &crate::logs::LogPlace::Shipped { key: "n1/syslog".into() }).await,
        Err(Error::Forbidden(_))
    ));
}

//! What earlier versions have stored opens whole, and what later ones store is refused untouched.

#![cfg(target_os = "linux")]

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xtask::formats::{POINTS, START_MS, TASKS};
use xtask::{Howdah, checkout, http, wait_for};

use crate::suite::{files_in, history};

/// Each was written once by `cargo xtask formats`, and must never change.
const KEPT: &str = "tests/cli/testdata/formats";

/// For each version from 1 on, the samples of the host that wait in the agent's spool. The second adds a heartbeat.
const SPOOLED_POINTS: [i64; 2] = [74, 75];
const ROLL_UPS: [&str; 7] = [
    "RECORD_MINUTE",
    "RECORD_HOURLY",
    "RECORD_DAILY",
    "AGGREGATE",
    "AGGREGATE_MINUTE",
    "AGGREGATE_HOURLY",
    "AGGREGATE_DAILY",
];

fn copy_of(dir: &Path) -> Result<Howdah> {
    let howdah = xtask::formats::machine(env!("CARGO_BIN_EXE_howdah").as_ref())?;
    files_in(dir)?.iter().try_for_each(|(name, bytes)| howdah.write(name, bytes))?;
    Ok(howdah)
}

#[test]
fn every_kept_archive_and_data_directory_opens_whole() -> Result<()> {
    let versions: Vec<_> = checkout(KEPT).read_dir()?.collect::<Result<_, _>>()?;
    assert!(!versions.is_empty());
    for version in versions {
        let howdah = copy_of(&version.path())?;
        let value = |query: &str| anyhow::Ok(howdah.rows("", &format!("SELECT {query}"))?[0]["v"].take());
        let check_points = |count: i64| {
            let total = json!((count * (count - 1) / 2) as f64);
            assert_eq!(value("sum(value) AS v FROM points WHERE metric = 'kept'")?, total);
            for table in ["RECORD_MINUTE", "RECORD_HOURLY", "RECORD_DAILY"] {
                assert_eq!(
                    value(&format!("sum(METRIC_SUM) AS v FROM METRIC_{table}_UUID WHERE METRIC_NAME = 'kept'"))?,
                    total
                );
            }
            anyhow::Ok(())
        };
        check_points(POINTS - 1)?;
        assert_eq!(history(&howdah, "app-1")?, [("new".to_owned(), 22_830)]);
        assert!(howdah.run("apps")?.contains("of YARN") && howdah.status()?["sources"][0]["objects"] == 1);

        let started_ms = crate::now_ms();
        let mut up = howdah.serve("up --send-interval 100ms")?;
        wait_for("the spool", || Ok(files_in(&howdah.path("data/spool"))?.is_empty()))?;
        let jobs = http::get(&format!("{}/api/v1/applications/app-1/jobs", up.url), &[xtask::Howdah::BEARER])?;
        assert_eq!(jobs.json()?[0]["numCompletedTasks"], TASKS);
        howdah.run("compact")?;
        assert!(up.daemon.stop()?.success() && !up.daemon.output().contains("WARN"), "{}", up.daemon.output());
        check_points(POINTS)?;
        let number: usize = version.file_name().to_string_lossy().parse()?;
        let spooled =
            format!("count(*) AS v FROM points WHERE app = 'HOST' AND time < to_timestamp_millis({started_ms})");
        for (query, expected) in [
            (&*spooled, json!(SPOOLED_POINTS[number - 1])),
            ("count(*) AS v FROM CONTAINER_METRICS", json!(2)),
            ("min(START_TIME) AS v FROM METRICS_METADATA_UUID WHERE TYPE = 'COUNTER'", json!(START_MS)),
            ("sum(METRIC_SUM) AS v FROM METRIC_RECORD_DAILY_UUID WHERE METRIC_NAME = 'imported'", json!(5.0)),
        ] {
            assert_eq!(value(query)?, expected, "{query}");
        }
        assert_eq!(files_in(&howdah.path("archive/c/sparklogs"))?, files_in(&howdah.path("logs"))?);
    }
    Ok(())
}

/// The rows of a query as CSV, with a space between them.
fn ask(howdah: &Howdah, query: &str) -> Result<String> {
    let outcome = Howdah::finish(howdah.command("sql --format csv").arg(format!("SELECT {query}")))?;
    anyhow::ensure!(outcome.code == Some(0), "{query}: {outcome:?}");
    Ok(outcome.stdout.lines().skip(1).collect::<Vec<_>>().join(" "))
}

#[test]
fn version_1_gives_back_every_value_and_id_before_and_after_upkeep() -> Result<()> {
    let howdah = copy_of(&checkout(KEPT).join("1"))?;
    let check = |points: i64, containers: &str| {
        let kept: Vec<String> =
            (0..points).map(|number| format!("{},{number}.0", START_MS + number * 600_000)).collect();
        let of_kept = "SERVER_TIME, METRIC_SUM FROM METRIC_RECORD_UUID WHERE METRIC_NAME = 'kept' ORDER BY 1";
        let names = "METRIC_NAME, UUID, TYPE, START_TIME FROM METRICS_METADATA_UUID WHERE TYPE IS NOT NULL AND APP_ID = 'app' ORDER BY 1";
        for (query, expected) in [
            (of_kept, &*kept.join(" ")),
            ("time, value FROM points WHERE metric = 'imported'", "2026-12-29T07:43:21.850Z,5.0"),
            (
                names,
                "imported,DCF268E4845205BCA37D92F4423E081A,COUNTER,1798502400000 \
                 kept,03F75E684D0D3E9E66E3EE5230D9B378,COUNTER,1767308400000",
            ),
            ("HOSTNAME, UUID FROM HOSTED_APPS_METADATA_UUID", "node1.example.com,3AD6372A"),
            ("CONTAINER_ID, HOSTNAME, EXIT_CODE FROM CONTAINER_METRICS ORDER BY 1", containers),
        ] {
            assert_eq!(ask(&howdah, query)?, expected, "{query}");
        }
        for table in ROLL_UPS {
            let query = format!("METRIC_SUM, METRIC_MAX FROM METRIC_{table}_UUID WHERE METRIC_NAME = 'imported'");
            assert_eq!(ask(&howdah, &query)?, "5.0,5.0", "{table}");
        }
        anyhow::Ok(())
    };
    check(POINTS - 1, "container_1_0001_01_000000,h,0")?;

    // The last point and the last container are in the WAL of a killed server, whose heartbeat is still there.
    let mut server = howdah.serve("serve")?;
    assert!(howdah.run("compact")?.contains("expired 0 files"));
    assert!(server.daemon.stop()?.success());
    check(POINTS, "container_1_0001_01_000000,h,0 container_1_0001_01_000013,h,13")?;
    let archive = files_in(&howdah.path("archive/c"))?;
    assert_eq!(
        archive.keys().find(|key| key.starts_with("incidents/") || key.starts_with("metrics/collectors/")),
        None
    );
    Ok(())
}

#[test]
fn the_roll_ups_of_version_1_answer_without_their_points() -> Result<()> {
    let howdah = copy_of(&checkout(KEPT).join("1"))?;
    std::fs::remove_dir_all(howdah.path("archive/c/metrics/points/hour=2026-01-01T23"))?;
    for table in ROLL_UPS {
        let query = format!(
            "sum(METRIC_SUM), min(METRIC_MIN), max(METRIC_MAX) FROM METRIC_{table}_UUID \
             WHERE METRIC_NAME = 'kept' AND SERVER_TIME < {}",
            START_MS + 3_600_000
        );
        // The first six points are 0 to 5. A cluster's row has the mean of its slices.
        let sum = if matches!(table, "AGGREGATE_HOURLY" | "AGGREGATE_DAILY") { "2.5" } else { "15.0" };
        assert_eq!(ask(&howdah, &query)?, format!("{sum},0.0,5.0"), "{table}");
    }
    Ok(())
}

#[test]
fn an_import_keeps_the_progress_that_version_1_noted() -> Result<()> {
    let howdah = copy_of(&checkout(KEPT).join("1"))?;
    // Another howdah plays an AMS with no metrics, so only the old note can know these ranges.
    let source = crate::suite::machine()?;
    let ams = source.serve("serve")?;
    let note = |address: &str| howdah.path(format!("archive/c/metrics/imports/{}.json", address.replace(':', "-")));
    let path = note(ams.url.trim_start_matches("http://"));
    std::fs::rename(note("127.0.0.1:33205"), &path)?;
    let imported = howdah.attempt(&format!("import-ams {} --rate 10000", ams.url))?;
    assert!(imported.code == Some(0) && !imported.stderr.contains("damaged"), "{imported:?}");
    let progress: Value = serde_json::from_slice(&std::fs::read(path)?)?;
    assert_eq!(progress["state"]["host days"]["app\timported\t"]["end"], 1_798_588_800_000_i64);
    Ok(())
}

#[test]
fn a_newer_format_is_refused_by_name_and_left_untouched() -> Result<()> {
    type Raise = fn(&mut Vec<u8>);
    let of_json: Raise = |bytes| *bytes = json!({"format": 99, "more": true}).to_string().into();
    let of_wal: Raise = |bytes| {
        bytes[8] = 3;
        let checksum = crc_fast::crc32_iscsi(&bytes[..28]).to_le_bytes();
        bytes[28..32].copy_from_slice(&checksum);
    };
    let of_table: Raise =
        |bytes| *bytes = String::from_utf8_lossy(bytes).replace(r#"format":"1""#, r#"format":"2""#).into();
    let cases: [(&str, Raise, &str); 10] = [
        ("data/agent.json", of_json, "up"),
        ("data/sampler.json", of_json, "up"),
        ("data/server.json", of_json, "up"),
        ("data/wal/archive.json", of_json, "up"),
        (".wal", of_wal, "up"),
        (
            ".spool",
            |bytes| bytes.splice(8.., *b"\x02\0\0\0another frame").for_each(drop),
            "agent --collector 127.0.0.1:1",
        ),
        (".sqlite", |bytes| (bytes[63], bytes[71]) = (9, 9), "agent"),
        ("metrics/terms.json", of_json, "up"),
        ("hosts/_delta_log/00000000000000000000.json", of_table, "up --retention raw=2d"),
        ("yarn/application_1_0000.json", of_json, "apps"),
    ];
    for (end, raise, command) in cases {
        let howdah = copy_of(&checkout(KEPT).join("1"))?;
        let (name, mut bytes) =
            files_in(&howdah.path(""))?.into_iter().find(|(name, _)| name.ends_with(end)).context(end)?;
        raise(&mut bytes);
        // With its copies in place, an edit of the Delta log would count as damage.
        std::fs::remove_dir_all(howdah.path("archive/c/metrics/hosts/_log_copies"))?;
        howdah.write(&name, &bytes)?;
        let archive = files_in(&howdah.path("archive"))?;
        let outcome = howdah.attempt(command)?;
        assert!(outcome.code == Some(1) && outcome.stderr.contains("newer howdah"), "{name}: {outcome:?}");
        assert!(std::fs::read(howdah.path(&name))? == bytes && files_in(&howdah.path("archive"))? == archive, "{name}");
    }
    Ok(())
}

#[test]
fn damaged_terms_or_a_damaged_log_are_restored_and_with_no_copy_stop_all_and_expire_nothing() -> Result<()> {
    let commit = "00000000000000000001.json";
    for (name, copy, sound, damaged) in [
        ("terms.json", "copies/terms.json", r#""raw":36525"#, r#""raw":16525"#),
        ("terms.json", "copies/terms.json", "}}", ""),
        (&format!("hosts/_delta_log/{commit}"), &format!("hosts/_log_copies/1/{commit}.copy"), "}}", ""),
    ] {
        let howdah = copy_of(&checkout(KEPT).join("1"))?;
        let [file, copy, aside] =
            [name, copy, &format!("damaged/{name}")].map(|name| howdah.path(format!("archive/c/metrics/{name}")));
        let text = std::fs::read_to_string(&file)?;
        std::fs::write(&file, text.replace(sound, damaged))?;
        std::fs::rename(&copy, howdah.path("copy"))?;
        let archive = files_in(&howdah.path("archive"))?;
        for command in ["serve", "compact"] {
            howdah.refuses(command, &["is damaged", "restore it"])?;
        }
        assert!(files_in(&howdah.path("archive"))? == archive, "{name}");

        std::fs::rename(howdah.path("copy"), &copy)?;
        let said = howdah.serve("serve")?.daemon.output();
        assert!(said.contains(&format!("{name} is damaged")) && said.contains("days kept: raw 36525"), "{said}");
        assert!(std::fs::read_to_string(&file)? == text && aside.exists(), "{name}");
    }
    Ok(())
}

#[test]
fn missing_terms_are_not_guessed_and_those_of_the_docs_take_their_place() -> Result<()> {
    let howdah = copy_of(&checkout(KEPT).join("1"))?;
    let name = "archive/c/metrics/terms.json";
    std::fs::remove_file(howdah.path(name))?;
    std::fs::remove_dir_all(howdah.path("archive/c/metrics/copies"))?;
    howdah.refuses("compact", &["terms.json: it is missing"])?;
    let example = include_str!("../../docs/formats.md").lines().find(|line| line.contains(r#""sealed_before_ms":"#));
    howdah.write(name, example.context("no example")?)?;
    assert!(howdah.serve("serve")?.daemon.output().contains("days kept: raw 14"));
    Ok(())
}

#[test]
fn the_kept_data_has_a_version_in_every_file_of_json() -> Result<()> {
    let files = files_in(&checkout(KEPT).join("1"))?;
    let own: Vec<_> = files
        .iter()
        .filter(|(name, _)| name.contains(".json") && !name.contains("_delta_log") && !name.contains("/1/"))
        .collect();
    assert!(own.len() >= 8);
    for (name, bytes) in own {
        assert_eq!(serde_json::from_slice::<Value>(bytes)?["format"], 1, "{name}");
    }
    Ok(())
}

//! Secrets in the commands' output and in howdah's log, and in what older versions have stored.

use anyhow::Result;
use serde_json::{Value, json};
use xtask::{Howdah, checkout, wait_for};

use super::yarn_record;
use crate::suite::{files_in, machine};

#[test]
fn apps_masks_its_table_and_its_json_and_finds_no_secret() -> Result<()> {
    let howdah = machine()?;
    let diagnostics =
        "login failed at pg://me:hunter2@db\n-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----";
    let record = json!({
        "id": "application_1_0001",
        "name": "load --password hunter2",
        "diagnostics": diagnostics,
        "applicationTags": "{\"api_key\": \"hunter2\"}",
        "timeouts": { "clientToken": "hunter2" },
        "startedTime": 7,
    });
    howdah.write("data/archive/local/yarn/application_1_0000.json", yarn_record(&record))?;

    let table = howdah.run("apps")?;
    assert!(table.contains("login failed at pg://me:*********(redacted)@db") && !table.contains("hunter2"), "{table}");
    let json = howdah.run("apps --json")?;
    let shown: Value = serde_json::from_str(&json)?;
    assert_eq!(shown[0]["application"]["name"], "load --password *********(redacted)");
    assert!(shown[0]["application"]["startedTime"] == 7 && !json.contains("hunter2"), "{json}");
    assert_eq!(howdah.run("apps --json hunter2")?.trim(), "[]");
    Ok(())
}

#[test]
fn errors_are_masked_on_the_terminal_and_in_the_log_file() -> Result<()> {
    let howdah = machine()?;
    howdah.refuses("serve --log-file log --history password=hunter2", &["password=*********(redacted)"])?;
    let log = std::fs::read_to_string(howdah.path("log"))?;
    assert!(log.contains("password=*********(redacted)") && !log.contains("hunter2"), "{log}");
    Ok(())
}

#[test]
fn the_log_level_sets_how_much_of_every_crates_lines_is_logged() -> Result<()> {
    for (flag, has_warning, has_info) in
        [("--log-level error", false, false), ("--log-level warn", true, false), ("", true, true)]
    {
        let howdah = machine()?;
        // The `history` crate warns that it cannot delete this, because it is no directory.
        howdah.write("data/history/1", "")?;
        let output = howdah.serve(&format!("serve {flag}"))?.daemon.output();
        assert_eq!(output.contains("WARN cannot delete"), has_warning, "{output}");
        assert_eq!(output.contains("INFO recording metrics"), has_info, "{output}");
    }
    Ok(())
}

/// A machine with what the first release stored, where each catalog gives the application another name than its log.
fn machine_with_old_catalogs() -> Result<Howdah> {
    let howdah = xtask::formats::machine(env!("CARGO_BIN_EXE_howdah").as_ref())?;
    let mut changed = 0;
    for (name, mut bytes) in files_in(&checkout("tests/cli/testdata/formats/1"))? {
        if name.contains("apps/1/") || name.ends_with(".catalog") {
            let catalog = String::from_utf8(zstd::decode_all(&bytes[..])?)?;
            changed += catalog.matches(r#""name":"kept""#).count();
            bytes = zstd::encode_all(catalog.replace(r#""name":"kept""#, r#""name":"hunter2""#).as_bytes(), 1)?;
        }
        howdah.write(&name, bytes)?;
    }
    assert!(changed > 0);
    howdah.write("data/history/1/0123.index", "hunter2")?;
    howdah.write("archive/c/apps/99/sparklogs.json.zst", "of a newer howdah")?;
    Ok(howdah)
}

#[test]
fn a_server_deletes_older_catalogs_and_indexes_and_rebuilds_them() -> Result<()> {
    let howdah = machine_with_old_catalogs()?;
    let _server = howdah.serve("serve")?;
    let stored = || anyhow::Ok(files_in(&howdah.path("archive/c/apps"))?.into_keys().collect::<Vec<_>>());
    wait_for("new catalogs", || Ok(stored()? == ["4/sparklogs.json.zst", "4/yarn.json.zst", "99/sparklogs.json.zst"]))?;
    assert!(!howdah.path("data/history/1").exists());
    Ok(())
}

#[test]
fn a_viewer_neither_uses_nor_deletes_the_archives_older_catalogs() -> Result<()> {
    let howdah = machine_with_old_catalogs()?;
    let before = files_in(&howdah.path("archive"))?;
    let viewer = howdah.serve("serve --read-only")?;
    let listed = xtask::http::get(&format!("{}/api/v1/applications", viewer.url), &[Howdah::BEARER])?.json()?;
    assert_eq!(listed[0]["name"], "kept");
    assert!(files_in(&howdah.path("archive"))? == before && !howdah.path("data/history/1").exists());
    Ok(())
}

#[test]
fn compact_deletes_the_older_catalogs_of_a_cluster_that_has_no_server() -> Result<()> {
    let howdah = machine_with_old_catalogs()?;
    howdah.run("compact --all-clusters")?;
    let stored: Vec<_> = files_in(&howdah.path("archive/c/apps"))?.into_keys().collect();
    assert_eq!(stored, ["99/sparklogs.json.zst"]);
    Ok(())
}

//! What the history API and the tables give. The end-to-end tests compare the API's fields with Spark's.

use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::Result;
use serde_json::json;
use xtask::{Howdah, http, wait_for};

use super::{HOUR_MS, LOGS, Site, log};
use crate::suite::files_in;

#[test]
fn a_log_is_found_as_it_arrives_and_followed_as_it_grows() -> Result<()> {
    let site = Site::start("--history more/")?;
    assert_eq!(site.get("/api/v1/applications/app-1/jobs")?.status, 404);
    let mut live = log("app-1", 0, 3);
    site.howdah.write("more/app-1.inprogress", &live.text)?;
    assert_eq!(site.api("/app-1/jobs")?[0]["numCompletedTasks"], 3);
    site.page("/", &["name of app-1", "<span>running"])?;

    live.run_job(4, &json!({}));
    let whole = live.end();
    // The shipped copy lags behind the source.
    site.add("app-1.inprogress", &whole[..2000])?;
    site.howdah.write("more/app-1", whole)?;
    std::fs::remove_file(site.howdah.path("more/app-1.inprogress"))?;
    assert_eq!(site.api("/app-1/jobs/")?[0]["numCompletedTasks"], 4);
    assert_eq!(
        (site.ids("")?, &site.api("/app-1")?["attempts"][0]["completed"]),
        (vec!["app-1".to_owned()], &json!(true))
    );
    // Spark's cleaner deletes the source once it has been shipped.
    std::fs::rename(site.howdah.path("more/app-1"), site.howdah.path(LOGS).join("app-1"))?;
    assert_eq!(site.api("/app-1/jobs")?[0]["numCompletedTasks"], 4);
    assert_eq!(http::get(&format!("{}/api/v1/applications", site.server.url), &[])?.status, 401);
    site.howdah.refuses("serve --data other --history typo", &["--history directory", "typo"])
}

#[test]
fn filters_apply_before_the_limit_and_attempts_have_their_own_answers() -> Result<()> {
    let site = Site::start("")?;
    site.add("new", log("new", 1, 1).end())?;
    site.add("open.inprogress", log("open", 100, 1).text)?;
    for (attempt, hours_ago) in [("1", 51), ("2", 50)] {
        let text = log("old", hours_ago, attempt.parse()?).end();
        site.add(
            &format!("old_{attempt}"),
            text.replace(r#""App ID""#, &format!(r#""App Attempt ID":"{attempt}","App ID""#)),
        )?;
    }
    let yesterday = chrono::DateTime::from_timestamp_millis(crate::now_ms() - 24 * HOUR_MS)
        .unwrap_or_default()
        .format("%FT%T%.3fGMT");
    for (query, expected) in [
        (String::new(), "new old open"),
        ("status=running&limit=1".into(), "open"),
        (format!("status=Completed&maxDate={yesterday}&limit=1"), "old"),
        (format!("minEndDate={yesterday}"), "new open"),
        (format!("maxEndDate={yesterday}"), "old"),
    ] {
        assert_eq!(site.ids(&format!("?{query}"))?.join(" "), expected, "{query}");
    }
    assert_eq!(site.api("/old")?["attempts"][1], site.api("/old/1")?);
    for (attempt, tasks) in [("/1", 1), ("/2", 2), ("", 2)] {
        assert_eq!(
            site.api(&format!("/old{attempt}/stages/0/0"))?["tasks"].as_object().map(serde_json::Map::len),
            Some(tasks)
        );
    }
    site.page("/clusters/local/applications/old?attempt=1", &["Other attempt", "old/stages?attempt=1"])?;
    for (path, status) in [
        ("?limit=x", 400),
        ("?status=done", 400),
        ("/old/3/jobs", 404),
        ("/old/stages/9", 404),
        ("/old/stages/0/0/taskSummary?quantiles=2", 400),
    ] {
        assert_eq!(site.get(&format!("/api/v1/applications{path}"))?.status, status, "{path}");
    }
    for (path, status, text) in [
        ("?minDate=soon", 400, "Couldn't parse date: soon"),
        ("/gone", 404, "unknown app: gone"),
        ("/gone/1", 404, "unknown app gone, attempt 1"),
        ("/gone/jobs", 404, "no such app: gone"),
        ("/old/3/jobs", 404, "no such app: old/3"),
        ("/old/1/threads?executorId=1", 503, "Thread dumps not available through the history server."),
        ("/old/allmiscellaneousprocess", 200, "[]"),
    ] {
        let reply = site.get(&format!("/api/v1/applications{path}"))?;
        assert_eq!((reply.status, &*reply.text), (status, text));
    }
    Ok(())
}

#[test]
fn a_link_to_the_history_server_leads_to_the_same_view_through_the_sign_in() -> Result<()> {
    let site = Site::start("")?;
    site.add("client", log("client", 1, 1).end())?;
    for attempt in ["1", "2"] {
        let text = log("app", 5 - attempt.parse::<i64>()?, 1).end();
        let named = format!(r#""App Attempt ID":"{attempt}","App ID""#);
        site.add(&format!("app_{attempt}"), text.replace(r#""App ID""#, &named))?;
    }
    for (link, view) in [
        ("app", "app"),
        ("app/1", "app?attempt=1"),
        ("app/jobs/", "app/jobs"),
        ("app/1/jobs/job/?id=0", "app/stages?attempt=1&job=0"),
        ("app/2/stages/stage/?id=0&attempt=0", "app/stages/0/0?attempt=2"),
        ("app/1/SQL/", "app/sql?attempt=1"),
        ("app/executors/threadDump/?executorId=1", "app/executors"),
        ("app/storage/rdd/?id=1", "app/storage"),
        ("app/connect/", "app"),
        // YARN names an attempt also where the log has none.
        ("client/1/environment/", "client/environment"),
    ] {
        let reply = site.get(&format!("/history/{link}"))?;
        let target = format!("/clusters/local/applications/{view}");
        assert_eq!((reply.status, reply.headers["location"].to_str()?), (302, &*target));
        site.page(&target, &["name of"])?;
    }
    assert_eq!(site.get("/history/")?.headers["location"], "/");
    for link in ["gone", "gone/1/jobs/", "app/3"] {
        assert_eq!(site.get(&format!("/history/{link}"))?.status, 404, "{link}");
    }

    let link = "/history/app/1/SQL/execution/?id=7";
    let url = format!("{}{link}", site.server.url);
    assert_eq!(http::get(&url, &[])?.status, 401);
    let form = [("Content-Type", "application/x-www-form-urlencoded")];
    let signed_in = http::send("POST", &url, &form, format!("token={}", Howdah::TOKEN).as_bytes())?;
    assert_eq!(signed_in.headers["location"], link);
    let cookie = signed_in.headers["set-cookie"].to_str()?.split(';').next().unwrap_or_default();
    let location = &http::get(&url, &[("Cookie", cookie)])?.headers["location"];
    assert_eq!(location, "/clusters/local/applications/app/sql/7?attempt=1");
    Ok(())
}

#[test]
fn clients_that_stop_reading_a_long_reply_hold_up_nobody() -> Result<()> {
    let site = Site::start("")?;
    let mut log = log("app-1", 1, 200);
    // Each task's JSON repeats this link, so the reply has 20 MB and fits into no socket's buffers.
    let links = json!({ "stderr": "http://worker1/".to_owned() + &"logs/".repeat(20_000) });
    let info = json!({ "Host": "worker1", "Total Cores": 1, "Log Urls": links });
    log.add("ExecutorAdded", json!({ "Timestamp": log.now_ms, "Executor ID": "1", "Executor Info": info }));
    site.add("app-1", log.end())?;
    let mut stalled = Vec::new();
    for _ in 0..4 {
        let mut client = TcpStream::connect(site.server.url.trim_start_matches("http://"))?;
        let (name, token) = Howdah::BEARER;
        let head = format!("Host: localhost\r\n{name}: {token}\r\nConnection: close");
        write!(client, "GET /api/v1/applications/app-1/stages/0/0 HTTP/1.1\r\n{head}\r\n\r\n")?;
        client.read_exact(&mut [0; 1000])?;
        stalled.push(client);
    }
    assert_eq!(site.api("/app-1/stages/0/0/taskList?length=30")?[29]["taskId"], 29);
    site.page("/clusters/local/applications/app-1/stages/0/0", &["Tasks that succeeded"])?;
    let mut rest = String::new();
    stalled[0].read_to_string(&mut rest)?;
    assert!(rest.matches("taskLocality").count() > 190 && rest.ends_with("\r\n0\r\n\r\n"));
    Ok(())
}

#[test]
fn raw_logs_are_given_out_only_when_that_is_switched_on() -> Result<()> {
    let site = Site::start("")?;
    let text = log("application_1_0001", 1, 1).end();
    site.add("application_1_0001", &text)?;
    site.howdah.write("data/archive/local/logs/worker1.example.com/application_1_0001/stderr.1", "<b>oops")?;
    site.howdah.write("data/archive/local/logs/worker1.example.com/application_1_0002/stderr.1", "other")?;
    let zip = "/api/v1/applications/application_1_0001/logs";
    let file = "/clusters/local/logs/worker1.example.com/application_1_0001/stderr.1";
    let tab = "/clusters/local/applications/application_1_0001/logs";
    assert!(!site.page(tab, &["application_1_0001/stderr.1", "--raw-logs"])?.contains("application_1_0002"));
    assert_eq!([site.get(zip)?.status, site.get(file)?.status], [403, 404]);

    let site = site.restart("serve --raw-logs")?;
    site.page(tab, &[file, zip])?;
    let zipped = site.get(zip)?;
    let shown = site.get(file)?;
    assert!(zipped.bytes.starts_with(b"PK") && zipped.text.contains(&text));
    assert_eq!((&*shown.text, shown.headers["content-type"].to_str()?), ("<b>oops", "text/plain; charset=utf-8"));
    for outside in [
        "/clusters/local/logs/..%2Fmetrics%2Fterms.json",
        "/clusters/local%2F..%2Flocal/logs/worker1.example.com/application_1_0001/stderr.1",
    ] {
        assert_eq!(site.get(outside)?.status, 404, "{outside}");
    }
    Ok(())
}

#[test]
fn a_lost_or_damaged_index_is_made_again() -> Result<()> {
    let mut site = Site::start("")?;
    site.add("app-1", log("app-1", 1, 50).end())?;
    let stage = site.api("/app-1/stages/0/0")?;
    let cache = site.howdah.path("data/history/4");
    let damages: [fn(&mut Vec<u8>); 3] = [|_| {}, |bytes| bytes[100] ^= 1, Vec::clear];
    for damage in damages {
        wait_for("the index", || {
            Ok(files_in(&cache)?.keys().any(|name| name.ends_with("index") && !name.starts_with('.')))
        })?;
        for dir in [cache.clone(), site.howdah.path("data/archive/local/apps")] {
            for (name, mut bytes) in files_in(&dir)?.into_iter().filter(|(_, bytes)| bytes.len() > 100) {
                damage(&mut bytes);
                std::fs::write(dir.join(name), bytes)?;
            }
        }
        site = site.restart("serve")?;
        assert_eq!(site.api("/app-1/stages/0/0")?, stage);
    }
    std::fs::remove_dir_all(&cache)?;
    let site = site.restart("serve")?;
    assert_eq!(site.api("/app-1/stages/0/0")?, stage);
    // A longer copy with the same beginning is a repaired log, and must not be read as one that has grown.
    let whole = std::fs::read_to_string(site.howdah.path(LOGS).join("app-1"))?;
    for (text, jobs) in [(whole.replace("JobStart", "Other"), 0), (whole, 1)] {
        site.add("app-1", text)?;
        assert_eq!(site.api("/app-1/jobs")?.as_array().map(Vec::len), Some(jobs));
    }
    // Another run takes its place.
    site.add("app-1", log("app-1", 2, 60).end())?;
    assert_eq!(site.api("/app-1/stages/0/0")?["numCompleteTasks"], 60);
    Ok(())
}

#[test]
fn a_viewer_shows_all_clusters_and_changes_nothing() -> Result<()> {
    let site = Site::start("")?;
    for (cluster, id) in [("a", "same"), ("b", "same"), ("b", "only")] {
        site.howdah.write(&format!("gone/{cluster}/sparklogs/{id}"), log(id, 30, 2).end())?;
    }
    let before = files_in(&site.howdah.path("gone"))?;
    let site = site.restart("serve --read-only --archive gone")?;
    assert_eq!(site.ids("")?.len(), 3);
    assert!(site.get("/api/v1/applications/same/jobs")?.text.contains("with --cluster or ?cluster="));
    assert_eq!(site.api("/same/jobs?cluster=a")?[0]["status"], site.api("/only/jobs")?[0]["status"]);
    site.page("/clusters/b/applications/only", &["has recorded no metrics", "count at job.py:1"])?;
    assert!(!site.page("/applications?cluster=a", &["name of same"])?.contains("name of only"));
    for flags in [format!("--server {}", site.server.url), "--archive gone".into()] {
        assert_eq!(
            site.howdah.rows(&format!("{flags} --cluster b"), "SELECT count(*) AS n FROM tasks")?,
            json!([{ "n": 4 }])
        );
        site.howdah.refuses(&format!("sql {flags} !tables"), &["several clusters", "--cluster"])?;
    }
    assert!(files_in(&site.howdah.path("gone"))? == before);
    Ok(())
}

#[test]
fn the_examples_of_the_manual_join_tasks_with_points() -> Result<()> {
    let site = Site::start("")?;
    let mut log = log("application_1700000000000_0001", 1, 200);
    let middle_ms = log.now_ms - 10_000;
    log.run_job(2, &json!({}));
    site.add("a", log.end())?;
    site.howdah.write(&format!("{LOGS}/notes.txt"), "this is no log")?;
    let points =
        crate::series("HOST", "cpu_user", &[(middle_ms, 70.0), (middle_ms + 1000, 90.0), (middle_ms - HOUR_MS, 1.0)]);
    http::post(&site.server.metrics_url(), &points.replace(xtask::Howdah::HOST, "Worker1.Example.COM"))?.json()?;
    let mut examples = include_str!("../../../docs/applications.md")
        .split("```sql")
        .skip(1)
        .filter_map(|rest| rest.split("```").next());
    assert_eq!(
        site.howdah.rows("", examples.next().unwrap_or_default())?,
        json!([{ "stage": 0, "host": "Worker1.Example.COM", "cpu": 80.0 }])
    );
    let counts = "SELECT (SELECT count(*) FROM applications WHERE status = 'finished') AS a, (SELECT sum(succeeded_tasks) FROM jobs) AS j, \
        (SELECT sum(run_ms) FROM stages) AS s, (SELECT sum(run_ms) FROM tasks) AS t, (SELECT sum(run_ms) FROM executors) AS e, \
        (SELECT count(*) FROM tasks WHERE application IN ('x', 'y')) AS none";
    assert_eq!(
        site.howdah.rows("", counts)?,
        json!([{ "a": 1, "j": 202, "s": 30137, "t": 30137, "e": 30137, "none": 0 }])
    );
    assert!(
        xtask::Howdah::finish(site.howdah.command("sql").arg(counts))?
            .stderr
            .contains("notes.txt: it begins with neither")
    );
    Ok(())
}

//! `serve --notify`, against a webhook that can be made to fail.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::{Value, json};
use xtask::wait_for;

use super::run::{Run, task};
use super::{HOUR_MS, Site, yarn_record};

#[derive(Default)]
struct Webhook {
    is_down: bool,
    refused: usize,
    taken: Vec<Value>,
}

fn answer(stream: &TcpStream, webhook: &Mutex<Webhook>) -> Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let len = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let body = serde_json::from_reader(reader.take(len.unwrap_or(0)))?;
    let mut webhook = webhook.lock();
    if webhook.is_down {
        webhook.refused += 1;
    } else {
        webhook.taken.push(body);
    }
    let status = if webhook.is_down { 503 } else { 200 };
    Ok(write!({ stream }, "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")?)
}

fn add_run(site: &Site, id: &str, name: &str, hours_ago: i64, task: Value) -> Result<()> {
    let mut run = Run::start(id, name, crate::now_ms() - hours_ago * HOUR_MS, 1, &json!({}));
    run.job(&[task]);
    site.add(id, run.log.end())
}

#[test]
fn each_bad_run_is_posted_once_despite_an_outage_and_a_restart_and_a_backlog_is_not() -> Result<()> {
    let (listener, webhook) = (TcpListener::bind("127.0.0.1:0")?, Arc::<Mutex<Webhook>>::default());
    let serve = format!("serve --notify http://{}/hunter3 --public-url https://example.com/h/", listener.local_addr()?);
    let shared = webhook.clone();
    std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(answer(&stream, &shared))));
    let failing = || json!({ "ms": 5, "error": "java.lang.ArithmeticException: password=hunter4" });
    let count = || webhook.lock().taken.len();

    let site = Site::start("")?;
    (0..20).try_for_each(|number| add_run(&site, &format!("old-{number}"), "old", 2, failing()))?;
    (0..5).try_for_each(|number| add_run(&site, &format!("usual-{number}"), "nightly", 30 + number, task(10_000)))?;
    let site = site.restart(&serve)?;
    wait_for("the first look", || Ok(site.howdah.path("data/notify.json").exists()))?;
    add_run(&site, "late", "old", 48, failing())?;
    add_run(&site, "fine", "nightly", 2, task(10_000))?;
    add_run(&site, "slow", "nightly", 1, task(90_000))?;
    wait_for("the slow run", || Ok(count() == 1))?;
    wait_for("its record", || {
        Ok(std::fs::read_to_string(site.howdah.path("data/notify.json"))?.contains(r#""waiting":[]"#))
    })?;

    webhook.lock().is_down = true;
    add_run(&site, "broken", "<!channel>", 1, failing())?;
    wait_for("a second attempt", || Ok(webhook.lock().refused >= 2))?;
    let status = site.howdah.attempt("status")?.stdout;
    assert!(
        status.contains("--notify") && !format!("{status}{}", site.server.daemon.output()).contains("hunter3"),
        "{status}"
    );
    let Site { server, howdah } = site;
    drop(server);
    webhook.lock().is_down = false;
    let site = Site { server: howdah.serve(&serve)?, howdah };
    wait_for("the failed run", || Ok(count() == 2))?;

    webhook.lock().is_down = true;
    (0..12).try_for_each(|number| add_run(&site, &format!("many-{number}"), "many", 1, failing()))?;
    wait_for("all of them", || {
        Ok(std::fs::read_to_string(site.howdah.path("data/notify.json"))?.matches("local/many-").count() == 12)
    })?;
    webhook.lock().is_down = false;
    wait_for("the digest", || Ok(count() >= 3))?;

    let dead = Run::start("dead", "other", crate::now_ms() - 2 * HOUR_MS, 1, &json!({}));
    site.add("dead.inprogress", dead.log.text)?;
    wait_for("the run that has died", || Ok(count() == 4))?;
    let late = "application_1700000000000_0001";
    add_run(&site, late, "clean", 1, task(5))?;
    wait_for("the clean log", || Ok(std::fs::read_to_string(site.howdah.path("data/notify.json"))?.contains(late)))?;
    let report =
        json!({ "id": late, "state": "FINISHED", "finalStatus": "FAILED", "startedTime": crate::now_ms() - HOUR_MS });
    site.howdah.write("data/archive/local/yarn/application_1700000000000_0.json", yarn_record(&report))?;
    wait_for("YARN's verdict", || Ok(count() == 5))?;

    let taken = webhook.lock().taken.clone();
    let facts: Vec<_> = taken.iter().map(|post| json!([post["application"], post["verdict"], post["count"]])).collect();
    assert_eq!(
        json!(facts),
        json!([
            ["slow", "slower", null],
            ["broken", "failed", null],
            [null, null, 12],
            ["dead", "no_baseline", null],
            [late, "failed", null]
        ])
    );
    let text = taken[1]["text"].as_str().unwrap_or_default();
    assert!(text.starts_with("&lt;!channel&gt; ") && text.contains("ArithmeticException"), "{text}");
    assert!(text.ends_with("\nhttps://example.com/h/clusters/local/applications/broken"), "{text}");
    assert!(!json!(taken).to_string().contains("hunter4"));
    Ok(())
}

//! What an acknowledgement means, and what a refusal tells the sender.

use anyhow::Result;
use samples::Sample;
use samples::remote_write::Writer;
use serde_json::{Value, json};
use xtask::prometheus::{Api, WRITE_HEADERS};
use xtask::{Signal, files_in, http};

use super::{at, labelled, machine, write};
use crate::now_ms;

const DAY_MS: i64 = 86_400_000;

#[test]
fn every_value_keeps_its_meaning_through_a_kill_a_flush_and_a_merge() -> Result<()> {
    let howdah = machine()?;
    let start_ms = (now_ms() / 3_600_000 - 30 * 24) * 3_600_000;
    let values = [0.1 + 0.2, -0.0, f64::NAN, f64::INFINITY, 1e300, 1234.5, Sample::STALE];
    let samples: Vec<_> = (0..).map(|second| start_ms + second * 1000).zip(values).collect();
    let check = |api: &Api| {
        let raw = at(api, "odd[1m]", start_ms + 7000)?;
        let texts: Vec<&Value> = raw[0]["values"].as_array().into_iter().flatten().map(|point| &point[1]).collect();
        assert_eq!(texts, ["0.30000000000000004", "-0", "NaN", "+Inf", "1e+300", "1234.5"]);
        assert_eq!(raw[0]["metric"], json!({ "__name__": "odd", "path": "a\"b\n" }));
        assert_eq!(at(api, "odd", start_ms + 5999)?[0]["value"][1], "1234.5");
        assert_eq!(at(api, "odd", start_ms + 6000)?, json!([]));
        anyhow::Ok(())
    };
    let mut server = howdah.serve("serve")?;
    write(&server.prometheus(), &[labelled("odd", &[("path", "a\"b\n")], &samples[..5])]);
    http::post(&format!("{}/-/flush", server.url), "")?.json()?;
    write(&server.prometheus(), &[labelled("odd", &[("path", "a\"b\n")], &samples[3..])]);
    check(&server.prometheus())?;
    server.daemon.signal(Signal::KILL)?;
    server.daemon.wait()?;

    let mut server = howdah.serve("serve")?;
    check(&server.prometheus())?;
    assert!(howdah.run("compact")?.contains("merged 2 files"));
    assert!(server.daemon.stop()?.success());
    check(&howdah.serve("serve --read-only")?.prometheus())?;
    let query = "SELECT label(labels, 'path') AS path, count(*) AS n, count(value) AS known FROM samples WHERE metric = 'odd' GROUP BY 1";
    assert_eq!(howdah.rows("", query)?, json!([{ "path": "a\"b\n", "n": 7, "known": 6 }]));

    howdah.serve("serve --retention samples=7d")?.daemon.stop()?;
    assert!(howdah.run("compact")?.contains("expired 1 file"));
    let reply = howdah.serve("serve")?.prometheus().get("query", &[("query", "odd[40d]")])?.json()?;
    assert!(reply["data"]["result"] == json!([]) && reply["warnings"].to_string().contains("retention"), "{reply}");
    Ok(())
}

#[test]
fn a_sender_is_told_to_drop_only_what_can_never_be_stored() -> Result<()> {
    let howdah = machine()?;
    let mut server = howdah.serve("serve --memory 200MB")?;
    let (api, now_ms) = (server.prometheus(), now_ms());
    let mixed = [
        labelled("a", &[], &[(now_ms, 1.0), (now_ms + 2 * DAY_MS, 2.0), (5, 3.0)]),
        labelled("", &[("x", "y")], &[(now_ms, 4.0)]),
    ];
    let reply = api.write(&mixed)?;
    assert_eq!((reply.status, reply.headers["x-prometheus-remote-write-samples-written"].to_str()?), (400, "1"));
    assert!(reply.text.contains("3 refused") && reply.text.contains("future"), "{}", reply.text);

    let good = Writer::request_of(&mixed[..1]).body;
    let cases: [(&[_], &[u8], u16); 4] = [
        (&WRITE_HEADERS, &good[..good.len() - 3], 400),
        (&WRITE_HEADERS, &vec![0; 20_000_000], 400),
        (&[("Content-Type", "application/json")], &good, 415),
        (&[("Content-Type", "application/x-protobuf;proto=io.prometheus.write.v2.Request")], &good, 400),
    ];
    for (headers, body, status) in cases {
        assert_eq!(http::send("POST", &api.write_url(), headers, body)?.status, status, "{headers:?}");
    }

    // The replay must not bring back what was refused.
    server.daemon.signal(Signal::KILL)?;
    server.daemon.wait()?;
    let server = howdah.serve("serve --wal-limit 1")?;
    assert_eq!(howdah.rows("", "SELECT sum(value) AS total FROM samples")?, json!([{ "total": 1.0 }]));
    assert_eq!(server.prometheus().write(&[labelled("a", &[], &[(now_ms, 1.0)])])?.status, 503);
    Ok(())
}

#[test]
fn version_2_is_taken_with_its_metadata() -> Result<()> {
    let howdah = machine()?;
    let server = howdah.serve("serve --retention samples=forever")?;
    // Four symbols, and a series with the labels 1 and 2, the value 2 at 100 ms, and a counter's help in symbol 3.
    let message = b"\x22\x00\x22\x08__name__\x22\x02up\x22\x03Why\x2a\x17\x0a\x02\x01\x02\x12\x0b\x09\0\0\0\0\0\0\0\x40\x10\x64\x2a\x04\x08\x01\x18\x03";
    let headers =
        [("Content-Type", "application/x-protobuf;proto=io.prometheus.write.v2.Request"), ("Content-Encoding", "zstd")];
    let api = server.prometheus();
    let reply = http::send("POST", &api.write_url(), &headers, &zstd::encode_all(&message[..], 1)?)?;
    assert_eq!((reply.status, reply.headers["x-prometheus-remote-write-samples-written"].to_str()?), (204, "1"));
    assert_eq!(at(&api, "up[1s]", 100)?[0]["values"], json!([[0.1, "2"]]));
    assert_eq!(api.data("metadata", &[])?, json!({ "up": [{ "type": "counter", "help": "Why", "unit": "" }] }));
    Ok(())
}

#[test]
fn a_flood_is_refused_and_named_while_known_series_go_on() -> Result<()> {
    let howdah = machine()?;
    let server = howdah.serve("serve --memory 200MB")?;
    let (api, now_ms) = (server.prometheus(), now_ms());
    write(&api, &[labelled("up", &[("job", "node")], &[(now_ms, 1.0)])]);
    let mut statuses = (0..100).map(|round| {
        let one = |index| {
            labelled("requests", &[("path", "/"), ("user_id", &format!("{round}-{index:0300}"))], &[(now_ms, 1.0)])
        };
        api.write(&(0..2000).map(one).collect::<Vec<_>>()).map_or(0, |reply| reply.status)
    });
    assert_eq!(statuses.find(|status| *status != 204), Some(400));
    write(&api, &[labelled("up", &[("job", "node")], &[(now_ms + 1, 2.0)])]);
    assert_eq!(api.values("up")?, [2.0]);
    assert!(
        http::post(&server.metrics_url(), &crate::series("app", "new", &[(now_ms, 1.0)]))?.json()?["errors"]
            == json!([])
    );
    let status = howdah.attempt("status")?.stdout;
    assert!(
        status.contains("WARNING") && status.contains("metric requests") && status.contains("label user_id"),
        "{status}"
    );
    Ok(())
}

#[test]
fn a_query_sees_what_another_collector_has_acknowledged() -> Result<()> {
    let howdah = machine()?;
    let start = |name| howdah.serve(&format!("serve --archive archive --cluster prod --data {name}"));
    let (first, mut second) = (start("first")?, start("second")?);
    let now_ms = now_ms();
    write(&first.prometheus(), &[labelled("a", &[], &[(now_ms - 2, 1.0)])]);
    write(&second.prometheus(), &[labelled("a", &[], &[(now_ms - 1, 2.0)])]);
    xtask::wait_for("both samples", || Ok(first.prometheus().values("sum_over_time(a[1h])")? == [3.0]))?;
    http::post(&format!("{}/-/flush", second.url), "")?.json()?;
    write(&second.prometheus(), &[labelled("a", &[], &[(now_ms, 4.0)])]);
    assert_eq!(first.prometheus().values("sum_over_time(a[1h])")?, [7.0]);
    second.daemon.signal(Signal::KILL)?;
    second.daemon.wait()?;
    let reply = first.prometheus().get("query", &[("query", "a")])?;
    assert!(reply.status == 503 && reply.text.contains("does not answer"), "{}", reply.text);
    Ok(())
}

#[test]
fn a_damaged_file_is_set_aside_and_reported() -> Result<()> {
    let howdah = machine()?;
    let mut server = howdah.serve("serve")?;
    let time_ms = now_ms() - DAY_MS;
    for (metric, time_ms) in [("lost", time_ms - DAY_MS), ("kept", time_ms)] {
        write(&server.prometheus(), &[labelled(metric, &[], &[(time_ms, 1.0)])]);
    }
    server.daemon.stop()?;
    let table = "data/archive/local/metrics/samples";
    let files = files_in(&howdah.path(table))?;
    let (path, bytes) = files.iter().find(|(path, _)| path.starts_with("hour=")).expect("two hours have a file");
    howdah.write(&format!("{table}/{path}"), [&bytes[..10], &[!bytes[10]], &bytes[11..]].concat())?;
    let server = howdah.serve("serve")?;
    assert_eq!(server.prometheus().values(r#"count(last_over_time({__name__=~"lost|kept"}[3d]))"#)?, [1.0]);
    assert!(howdah.run("accept")?.contains("1 of its rows are lost"));
    Ok(())
}

//! An acknowledged point survives a crash, and an agent keeps its points while its collector is unreachable.

use anyhow::Result;
use serde_json::json;
use xtask::{Howdah, free_port, http, wait_for};

use crate::suite::{files_in, machine};
use crate::{now_ms, series};

#[test]
fn acknowledged_points_survive_a_kill_and_reach_the_archive_at_a_clean_stop() -> Result<()> {
    let howdah = machine()?;
    let serve = "serve --archive kept --cluster c";
    let start_ms = now_ms() - 5000;
    for points in [[(start_ms, 1.0), (start_ms + 1, 5.0)], [(start_ms + 1, 2.0), (start_ms + 2, 3.0)]] {
        // Dropping the server kills it.
        http::post(&howdah.serve(serve)?.metrics_url(), &series("a", "m", &points))?.json()?;
    }
    let expected: Vec<_> = (start_ms..).zip([1.0, 5.0, 3.0, 4.0]).collect();
    let mut server = howdah.serve(serve)?;
    http::post(&server.metrics_url(), &series("a", "m", &expected[3..]))?.json()?;
    assert_eq!(server.points("a", "m")?, expected);
    assert!(server.daemon.stop()?.success());

    std::fs::remove_dir_all(howdah.path("data"))?;
    assert_eq!(howdah.serve(serve)?.points("a", "m")?, expected);
    Ok(())
}

#[test]
fn a_wal_that_has_lost_acknowledged_posts_says_so_and_one_that_a_crash_has_cut_does_not() -> Result<()> {
    type Harm = fn(&mut Vec<u8>);
    let cases: [(Harm, usize); 5] = [
        (|bytes| bytes.extend(bytes[32..50].to_vec()), 2),
        (|bytes| bytes.truncate(bytes.len() - 1), 1),
        (|bytes| bytes.truncate(32), 0),
        (|bytes| bytes.truncate(20), 0),
        (|bytes| bytes.fill(0), 0),
    ];
    for (harm, left) in cases {
        let howdah = machine()?;
        let segment = "data/wal/000000000001.wal";
        let server = howdah.serve("serve")?;
        for age_ms in [2000, 1000] {
            http::post(&server.metrics_url(), &series("a", "m", &[(now_ms() - age_ms, 1.0)]))?.json()?;
        }
        drop(server);
        let mut bytes = std::fs::read(howdah.path(segment))?;
        harm(&mut bytes);
        howdah.write(segment, bytes)?;

        let server = howdah.serve("serve")?;
        assert_eq!(server.points("a", "m")?.len(), left);
        let incidents = files_in(&howdah.path("data/archive/local"))?;
        let mut incidents = incidents.iter().filter(|(name, _)| name.starts_with("incidents/open/"));
        let is_recorded = incidents.any(|(_, bytes)| String::from_utf8_lossy(bytes).contains("posts are lost, from"));
        assert_eq!(is_recorded, left < 2);
    }
    Ok(())
}

#[test]
fn a_loss_that_compact_meets_fails_it_and_a_damaged_heartbeat_counts_as_a_silent_collector() -> Result<()> {
    let howdah = machine()?;
    http::post(&howdah.serve("serve")?.metrics_url(), &series("a", "m", &[(now_ms(), 1.0)]))?.json()?;
    howdah.write("data/wal/000000000001.wal", "")?;
    let compacted = howdah.attempt("compact")?;
    assert!(compacted.code == Some(1) && compacted.stderr.contains("is compacted, but"), "{compacted:?}");

    howdah.write("data/archive/local/metrics/collectors/other.json", "")?;
    let _server = howdah.serve("serve")?;
    let verdict = howdah.attempt("verify")?.stdout;
    assert!(verdict.contains("other.json does not answer"), "{verdict}");
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn an_agent_waits_for_its_collector_and_passes_over_a_dead_one() -> Result<()> {
    let howdah = machine()?;
    let [dead, port] = [free_port()?, free_port()?];
    let collectors = format!("127.0.0.1:{dead},http://127.0.0.1:{port}/");
    let mut agent =
        howdah.start(&format!("agent --sample-interval 50ms --send-interval 50ms --collector {collectors}"))?;
    agent.wait_for("a warning", |agent| Ok(agent.output().contains("does not answer")))?;
    let outage_ms = now_ms();

    let server = howdah.serve(&format!("serve --listen 127.0.0.1:{port}"))?;
    wait_for("samples", || Ok(server.points("HOST", "cpu_idle")?.len() > 3))?;
    assert!(agent.stop()?.success());
    assert!(server.points("HOST", "load_one")?[0].0 <= outage_ms);
    let kib: f64 = std::fs::read_to_string("/proc/meminfo")?.split_whitespace().nth(1).unwrap_or_default().parse()?;
    assert!(server.points("HOST", "mem_total")?.iter().all(|(_, total)| total.total_cmp(&kib).is_eq()));
    assert_eq!(http::get(&format!("{}/hosts", server.metrics_url()), &[])?.json()?, json!({Howdah::HOST: ["HOST"]}));
    Ok(())
}

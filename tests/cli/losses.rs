//! Lost points and dead collectors are incidents in the archive, and no answer quietly lacks their points.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use archive::{Access, Location};
use incidents::{Incident, IncidentLog, Kind};
use serde_json::json;
use tempfile::TempDir;
use xtask::{Howdah, Running, http, wait_for};

use crate::suite::machine;
use crate::{now_ms, series};

const DAY_MS: i64 = 86_400_000;

/// An archive that several machines share.
struct Archive(TempDir);

impl Archive {
    fn new() -> Result<Self> {
        Ok(Self(tempfile::tempdir()?))
    }

    fn machine(&self, name: &str) -> Result<Howdah> {
        let mut howdah = machine()?;
        howdah.set("HOWDAH_ARCHIVE", self.0.path());
        howdah.set_all([("HOWDAH_CLUSTER", "c"), ("HOWDAH_HOSTNAME", name), ("HOWDAH_TOKEN", Howdah::TOKEN)]);
        Ok(howdah)
    }

    fn log(&self) -> Result<IncidentLog> {
        Ok(IncidentLog::of_cluster(&Location::Local(self.0.path().join("c")), &Access::default())?)
    }

    fn incidents(&self) -> Result<Vec<Incident>> {
        Ok(tokio::runtime::Runtime::new()?.block_on(self.log()?.open_incidents())?)
    }

    /// Waits until exactly one incident is open, and it is of this kind.
    fn await_incident(&self, kind: Kind) -> Result<Incident> {
        wait_for("an incident", || Ok(matches!(&self.incidents()?[..], [only] if only.kind == kind)))?;
        Ok(self.incidents()?.remove(0))
    }

    fn accept(&self, incident: &Incident) -> Result<()> {
        Ok(tokio::runtime::Runtime::new()?.block_on(self.log()?.accept(incident))?)
    }

    fn heartbeats(&self) -> Result<Vec<std::path::PathBuf>> {
        self.0.path().join("c/metrics/collectors").read_dir()?.map(|entry| Ok(entry?.path())).collect()
    }
}

fn post(server: &Running, metric: &str) -> Result<()> {
    http::post(&server.metrics_url(), &series("a", metric, &[(now_ms(), 1.0)]))?.json().map(drop)
}

fn flush(server: &Running) -> Result<http::Reply> {
    http::post(&format!("{}/-/flush", server.url), "")
}

/// Asks for the day that ends at `end_ms`.
fn ask(server: &Running, metric: &str, end_ms: i64) -> Result<http::Reply> {
    let range = format!("startTime={}&endTime={end_ms}", end_ms - DAY_MS);
    http::get(&format!("{}?metricNames={metric}&appId=a&hostname={}&{range}", server.metrics_url(), Howdah::HOST), &[])
}

fn backdate(file: &Path, age: Duration) -> Result<()> {
    Ok(File::options().write(true).open(file)?.set_modified(SystemTime::now() - age)?)
}

#[test]
fn a_loss_outlives_restarts_and_its_data_directory_until_it_is_accepted() -> Result<()> {
    let archive = Archive::new()?;
    let howdah = archive.machine("one")?;
    post(&howdah.serve("serve")?, "m")?;
    howdah.write("data/wal/000000000001.wal", "")?;
    for _ in 0..2 {
        assert!(howdah.serve("serve")?.daemon.stop()?.success());
    }
    std::fs::remove_dir_all(howdah.path("data"))?;
    assert!(howdah.serve("serve")?.daemon.stop()?.success());
    let loss = archive.await_incident(Kind::LostPoints)?;
    assert!(loss.summary.contains("posts are lost"), "{loss}");
    let said = archive.machine("laptop")?.attempt("sql !tables")?;
    assert!(said.code == Some(0) && said.stderr.contains("posts are lost"), "{said:?}");

    archive.accept(&loss)?;
    post(&howdah.serve("serve")?, "m")?;
    assert_eq!(archive.incidents()?, []);
    // The same damage to a segment of the same name is another loss.
    howdah.write("data/wal/000000000001.wal", "")?;
    drop(howdah.serve("serve")?);
    assert_ne!(archive.await_incident(Kind::LostPoints)?.id, loss.id);
    Ok(())
}

#[test]
fn a_dead_collector_fails_flushes_and_queries_however_old_it_is_until_it_returns() -> Result<()> {
    let archive = Archive::new()?;
    let [one, two] = [archive.machine("one")?, archive.machine("two")?];
    let dying = two.serve("serve")?;
    post(&dying, "unheard")?;
    drop(dying);
    backdate(&archive.heartbeats()?[0], Duration::from_hours(72))?;

    let server = one.serve("serve")?;
    post(&server, "known")?;
    let death = archive.await_incident(Kind::DeadCollector)?;
    let way_out = format!("howdah accept {}", death.id);
    let latest = http::get(&format!("{}?metricNames=known&appId=a", server.metrics_url()), &[])?;
    let now_ms = now_ms();
    for reply in [flush(&server)?, ask(&server, "known", now_ms)?, ask(&server, "unheard", now_ms)?, latest] {
        let names_both = reply.text.contains("the collector two at") && reply.text.contains(&way_out);
        assert!(reply.status == 503 && names_both, "{}", reply.text);
    }
    for table in ["points", "METRIC_AGGREGATE_DAILY_UUID", "CONTAINER_METRICS"] {
        let Err(refusal) = one.rows("", &format!("SELECT count(*) FROM {table}")) else { bail!("{table} answers") };
        assert!(refusal.to_string().contains(&way_out), "{refusal}");
    }
    let page = http::get(&format!("{}/metrics", server.url), &[Howdah::BEARER])?;
    assert_eq!(page.status, 200);

    // It took points of up to 14 days' age until three days ago.
    assert_eq!(ask(&server, "known", now_ms - 16 * DAY_MS)?.status, 503);
    assert_eq!(ask(&server, "known", now_ms - 21 * DAY_MS)?.status, 200);
    let old = "SELECT count(*) AS n FROM points WHERE time < now() - INTERVAL '21 days'";
    assert_eq!(one.rows("", old)?, json!([{ "n": 0 }]));
    let viewed = Howdah::finish(archive.machine("laptop")?.command("sql").arg("SELECT count(*) FROM points"))?;
    assert!(viewed.code == Some(0) && viewed.stderr.contains("notice: the collector two at"), "{viewed:?}");

    let _returned = two.serve("serve")?;
    assert_eq!(server.points("a", "unheard")?.len(), 1);
    wait_for("the incident to be resolved", || Ok(archive.incidents()?.is_empty()))?;
    assert_eq!(flush(&server)?.status, 200);
    Ok(())
}

#[test]
fn a_running_server_drops_a_collector_whose_death_is_accepted_and_misses_none_that_stopped_cleanly() -> Result<()> {
    let archive = Archive::new()?;
    let [one, two, three] = [archive.machine("one")?, archive.machine("two")?, archive.machine("three")?];
    let server = one.serve("serve")?;
    let mut leaving = three.serve("serve")?;
    post(&leaving, "kept")?;
    assert!(leaving.daemon.stop()?.success());
    assert_eq!(server.points("a", "kept")?.len(), 1);

    let dying = two.serve("serve")?;
    wait_for("the second collector", || Ok(server.daemon.output().contains("the collector two at")))?;
    drop(dying);
    wait_for("its death", || Ok(archive.incidents()?.iter().any(|death| death.summary.contains("collector two"))))?;
    archive.accept(&archive.await_incident(Kind::DeadCollector)?)?;
    wait_for("its heartbeat to go", || Ok(archive.heartbeats()?.len() == 1))?;
    assert_eq!(server.points("a", "kept")?.len(), 1);
    assert_eq!(flush(&server)?.status, 200);
    assert_eq!(archive.incidents()?, []);
    Ok(())
}

#[test]
fn a_killed_collector_is_mended_only_by_its_own_wal() -> Result<()> {
    let archive = Archive::new()?;
    let mut howdah = archive.machine("old-name")?;
    post(&howdah.serve("serve")?, "m")?;
    howdah.set("HOWDAH_HOSTNAME", "new-name");
    let renamed = howdah.serve("serve")?;
    assert_eq!((flush(&renamed)?.status, archive.heartbeats()?.len()), (200, 1));
    drop(renamed);
    howdah.run("compact")?;
    assert!(archive.heartbeats()?.is_empty() && archive.incidents()?.is_empty());

    post(&howdah.serve("serve")?, "m")?;
    std::fs::remove_dir_all(howdah.path("data"))?;
    let _server = howdah.serve("serve")?;
    let loss = archive.await_incident(Kind::LostPoints)?;
    assert!(loss.summary.contains("came back without its WAL"), "{loss}");
    Ok(())
}

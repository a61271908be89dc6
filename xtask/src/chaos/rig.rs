//! What every trial works on: one `howdah up`, its archive, its source of logs and the auditor.

use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::Plan;
use super::auditor::{Logs, POINTS, Points, Post};
use crate::proxy::HttpProxy;
use crate::{HdfsClient, Howdah, Minio, Running, Tools, files_in, http, wait_for};

const TOKEN: &str = Howdah::TOKEN;
const SENDERS: usize = 4;
/// How many times to wait for howdah to catch up. Together the waits are long enough for HDFS to free a lease.
const RECOVERY_ROUNDS: usize = 3;

pub(super) enum Archive {
    Disk(PathBuf),
    S3(Minio),
    /// The archive is in HDFS, and so is the source of logs.
    Hdfs(HdfsClient),
}

pub(super) struct Rig {
    pub server: Option<Running>,
    pub howdah: Howdah,
    pub random: StdRng,
    pub points: Points,
    pub logs: Logs,
    pub archive: Archive,
    tools: Tools,
}

impl Rig {
    /// The archive is `archive` in the data directory, unless another is set before the start.
    pub fn new(plan: &Plan) -> Result<Self> {
        let mut howdah = Howdah::new(plan.binary)?;
        howdah.set_all([
            ("HOWDAH_TOKEN", TOKEN),
            ("HOWDAH_CLUSTER", "c"),
            ("HOWDAH_SPARK_LOGS", "logs"),
            ("HOWDAH_YTS_LOGS", "none"),
        ]);
        howdah.set_all([("HOWDAH_INTERVAL", "100ms"), ("HOWDAH_JMX", "none")]);
        std::fs::create_dir(howdah.path("logs"))?;
        let archive = Archive::Disk(howdah.path("data/archive"));
        let random = StdRng::seed_from_u64(plan.seed);
        Ok(Self {
            server: None,
            howdah,
            random,
            points: Points::new(plan.seed),
            logs: Logs::default(),
            archive,
            tools: plan.tools.clone(),
        })
    }

    /// Makes a rig whose archive is in MinIO, behind the proxy that is returned with it.
    pub fn on_s3(plan: &Plan) -> Result<(Self, HttpProxy)> {
        let mut rig = Self::new(plan)?;
        let minio = Minio::start(plan.tools)?;
        let proxy = HttpProxy::start(minio.port)?;
        rig.howdah.set_all(minio.environment());
        rig.howdah.set_all([("AWS_ENDPOINT_URL", &proxy.url), ("HOWDAH_ARCHIVE", &Minio::url(""))]);
        rig.archive = Archive::S3(minio);
        Ok((rig, proxy))
    }

    /// Starts `howdah up` with these flags, after killing the one that runs.
    pub fn start(&mut self, flags: &str) -> Result<()> {
        self.server = None;
        self.server = Some(self.howdah.serve(&format!("up {flags}"))?);
        Ok(())
    }

    pub fn server(&self) -> Result<&Running> {
        self.server.as_ref().context("it is not running")
    }

    /// Sends `count` posts, each of which must be acknowledged.
    pub fn post(&self, count: usize) -> Result<()> {
        let url = self.server()?.metrics_url();
        (0..count).try_for_each(|_| self.points.post(&url, 5)).map_err(|reply| anyhow!("a post got {reply}"))
    }

    /// Runs `fault` while several senders post, whatever they are answered.
    pub fn under_load<T>(&self, pause: Duration, fault: impl FnOnce() -> Result<T>) -> Result<T> {
        let url = self.server()?.metrics_url();
        let points = &self.points;
        let is_over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            for _ in 0..SENDERS {
                scope.spawn(|| {
                    while !is_over.load(Ordering::Relaxed) {
                        points.post(&url, 5).ok();
                        std::thread::sleep(pause);
                    }
                });
            }
            let outcome = fault();
            is_over.store(true, Ordering::Relaxed);
            outcome
        })
    }

    /// Grows the open event log. Sometimes it becomes large enough for a multipart append, and sometimes it ends.
    pub fn write_log(&mut self) -> Result<()> {
        let tasks = if self.logs.count % 8 == 1 && self.logs.written.values().all(|log| log.len() < 5 << 20) {
            2500
        } else {
            8
        };
        let ends = self.random.random_ratio(1, 6);
        let (name, bytes) = self.logs.grow(tasks, ends);
        let open = format!("logs/{name}.inprogress");
        let closed = format!("logs/{name}");
        if let Archive::Hdfs(client) = &mut self.archive {
            client.write_with_retries(&format!("/{open}"), &bytes)?;
            return if ends {
                client.call("rename", &[&format!("/{open}"), &format!("/{closed}")]).map(drop)
            } else {
                Ok(())
            };
        }
        std::fs::File::options().create(true).append(true).open(self.howdah.path(&open))?.write_all(&bytes)?;
        ends.then(|| std::fs::rename(self.howdah.path(open), self.howdah.path(closed))).transpose()?;
        Ok(())
    }

    pub fn get(&self, path: &str) -> Result<http::Reply> {
        http::get(&format!("{}{path}", self.server()?.url), &[("Authorization", &format!("Bearer {TOKEN}"))])
    }

    pub fn flush(&self) -> Result<()> {
        http::post(&format!("{}/-/flush", self.server()?.url), "{}")?.json().map(drop)
    }

    /// The acknowledged posts that the running server lacks.
    pub fn take_lost(&self) -> Result<Vec<Post>> {
        self.points.take_lost(&self.howdah.rows(&format!("--server {}", self.server()?.url), POINTS)?)
    }

    pub fn check_points(&self) -> Result<()> {
        let lost = self.take_lost()?;
        ensure!(lost.is_empty(), "{} acknowledged posts are lost, such as {:?}", lost.len(), lost[0]);
        Ok(())
    }

    /// Returns whether every byte of the logs is in the archive.
    /// No shipper may be renaming a log meanwhile, or the check could miss it under both names.
    pub fn check_logs(&mut self) -> Result<bool> {
        let objects = match &mut self.archive {
            Archive::Disk(root) => files_in(&root.join("c/sparklogs")),
            Archive::S3(minio) => minio.objects(&self.tools, "c/sparklogs/"),
            Archive::Hdfs(client) => files_in(client.download("/archive/c/sparklogs")?.path()),
        };
        self.logs.check(&objects?)
    }

    /// Ends a trial. howdah must catch up by itself, and then another machine must find each point once, in the
    /// raw points and in the roll-ups.
    pub fn settle(mut self, what: &str) -> Result<String> {
        let url = self.server()?.metrics_url();
        let has_recovered = |rig: &Self| {
            let sources = rig.howdah.status()?["sources"].take();
            Ok(rig.flush().is_ok()
                && sources.as_array().is_some_and(|all| all.iter().all(|source| source["status"] == "OK")))
        };
        (0..RECOVERY_ROUNDS).find_map(|_| wait_for("its recovery", || has_recovered(&self)).ok()).with_context(
            || {
                format!(
                    "it does not recover: {:?}\n{}",
                    self.howdah.attempt("status"),
                    self.server().map(|up| up.daemon.output()).unwrap_or_default()
                )
            },
        )?;
        self.check_points()?;
        self.points.repeat_unanswered(&url).map_err(|reply| anyhow!("a repeated post got {reply}"))?;
        self.howdah.run("compact")?;
        let mut server = self.server.take().context("it is not running")?;
        ensure!(server.daemon.stop()?.success(), "{}", server.daemon.output());
        ensure!(self.check_logs()?, "the archive lacks the end of a log");

        if let Archive::Disk(root) = &self.archive {
            self.howdah.set("HOWDAH_ARCHIVE", root);
        }
        self.howdah.set("HOWDAH_DATA", "laptop");
        ensure!(
            self.points.take_lost(&self.howdah.rows("", POINTS)?)?.is_empty(),
            "the archive lacks acknowledged points"
        );
        let count = self.points.acknowledged_len();
        for table in ["MINUTE", "HOURLY", "DAILY"] {
            let found = self.totals(table, "chaos")?;
            ensure!(
                found == json!([{"n": count, "total": self.points.total()}]),
                "{table} counts {found}, of {count} points"
            );
        }
        let bytes: usize = self.logs.written.values().map(Vec::len).sum();
        Ok(format!("{what}; {count} points and {bytes} bytes are whole"))
    }

    /// The count and the sum of an app's points, by a table of roll-ups.
    pub fn totals(&self, table: &str, app: &str) -> Result<Value> {
        let from = format!("METRIC_RECORD_{table}_UUID WHERE APP_ID = '{app}'");
        self.howdah.rows("", &format!("SELECT sum(METRIC_COUNT) AS n, sum(METRIC_SUM) AS total FROM {from}"))
    }
}

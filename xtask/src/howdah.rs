//! howdah's binary, in an environment that holds only what a test puts there.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use crate::{Daemon, http};

/// One machine: a home directory, which is also where commands run, and an environment.
pub struct Howdah {
    binary: PathBuf,
    environment: BTreeMap<String, OsString>,
    /// Words that go before the binary, such as those of a program that limits it.
    pub wrapper: Vec<String>,
    starts: AtomicU32,
    home: TempDir,
}

/// A command that has ended.
#[derive(Debug)]
pub struct Outcome {
    /// The exit code, or `None` if a signal ended the command.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A running server.
pub struct Running {
    pub daemon: Daemon,
    /// Such as `http://127.0.0.1:6188`.
    pub url: String,
}

impl Howdah {
    /// The name that the machine reports under.
    pub const HOST: &str = "node1.example.com";
    /// A value for `HOWDAH_TOKEN` that is strong enough for a server to start.
    pub const TOKEN: &str = "hunter2-is-the-token-of-all-tests";
    /// The header that presents [`Self::TOKEN`].
    pub const BEARER: (&str, &str) = ("Authorization", "Bearer hunter2-is-the-token-of-all-tests");

    /// Makes a machine whose data directory is `data` in its home, and whose server takes any free port.
    pub fn new(binary: impl Into<PathBuf>) -> Result<Self> {
        let home = tempfile::tempdir()?;
        let root = home.path().to_owned();
        let mut howdah = Self {
            binary: binary.into(),
            environment: BTreeMap::new(),
            wrapper: Vec::new(),
            starts: AtomicU32::new(0),
            home,
        };
        howdah.set_all([
            ("HOME", &root),
            ("HADOOP_CONF_DIR", &root),
            ("SPARK_CONF_DIR", &root),
            ("HOWDAH_EMR_ROOT", &root),
            ("HOWDAH_SYSTEM_ROOT", &root),
        ]);
        howdah.set_all([
            ("AWS_EC2_METADATA_DISABLED", "true"),
            // The clients of Google and Azure have no such switch, so their metadata services are a closed port here.
            ("GCE_METADATA_HOST", "127.0.0.1:1"),
            ("GCE_METADATA_IP", "127.0.0.1:1"),
            ("AZURE_MSI_ENDPOINT", "http://127.0.0.1:1"),
            ("HOWDAH_DATA", "data"),
            ("HOWDAH_HOSTNAME", Self::HOST),
            ("HOWDAH_LISTEN", "127.0.0.1:0"),
            ("HOWDAH_COLLECTOR", "none"),
        ]);
        Ok(howdah)
    }

    /// Sets an environment variable.
    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.environment.insert(name.to_owned(), value.as_ref().to_owned());
    }

    pub fn set_all(&mut self, variables: impl IntoIterator<Item = (&'static str, impl AsRef<OsStr>)>) {
        variables.into_iter().for_each(|(name, value)| self.set(name, value));
    }

    pub fn unset(&mut self, name: &str) {
        self.environment.remove(name);
    }

    /// A path in its home.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.home.path().join(relative)
    }

    /// Writes a file in its home, and the directories above it.
    pub fn write(&self, relative: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        std::fs::create_dir_all(self.path(relative).parent().context("no parent")?)?;
        Ok(std::fs::write(self.path(relative), bytes)?)
    }

    /// The command with these words, split at spaces.
    pub fn command(&self, words: &str) -> Command {
        let mut start = self.wrapper.iter().map(OsStr::new).chain([self.binary.as_os_str()]);
        let mut command = Command::new(start.next().unwrap_or_default());
        command
            .args(start)
            .args(words.split_whitespace())
            .env_clear()
            .envs(&self.environment)
            .current_dir(self.home.path());
        command
    }

    /// Runs a command to its end, whether it succeeds or fails.
    pub fn attempt(&self, words: &str) -> Result<Outcome> {
        Self::finish(&mut self.command(words))
    }

    /// The rows of `sql` with these flags.
    pub fn rows(&self, flags: &str, query: &str) -> Result<Value> {
        let outcome = Self::finish(self.command(&format!("sql --format json {flags}")).arg(query))?;
        ensure!(outcome.code == Some(0), "{query}: {outcome:?}");
        Ok(serde_json::from_str(&outcome.stdout)?)
    }

    /// Runs a command that [`Self::command`] has made, whether it succeeds or fails.
    pub fn finish(command: &mut Command) -> Result<Outcome> {
        let [stdout, stderr] = [NamedTempFile::new()?, NamedTempFile::new()?];
        let mut daemon = Daemon::spawn(command.stdout(stdout.reopen()?).stderr(stderr.reopen()?), stderr.path())?;
        Ok(Outcome { code: daemon.wait()?.code(), stdout: std::fs::read_to_string(stdout)?, stderr: daemon.output() })
    }

    /// Runs a command that must succeed, and returns its output.
    pub fn run(&self, words: &str) -> Result<String> {
        crate::run(&mut self.command(words))
    }

    /// Runs a command that must fail with one line that holds each of `expected`.
    pub fn refuses(&self, words: &str, expected: &[&str]) -> Result<()> {
        let outcome = self.attempt(words)?;
        let is_one_line = outcome.stderr.lines().count() == 1 && outcome.stderr.starts_with("howdah: ");
        let is_as_expected =
            is_one_line && outcome.code == Some(1) && expected.iter().all(|text| outcome.stderr.contains(text));
        ensure!(is_as_expected, "`{words}` should fail with one line that holds {expected:?}: {outcome:?}");
        Ok(())
    }

    /// The report of `status --json`, whatever its verdict.
    pub fn status(&self) -> Result<Value> {
        Ok(serde_json::from_str(&self.attempt("status --json")?.stdout)?)
    }

    /// Starts a command that runs until it is stopped.
    pub fn start(&self, words: &str) -> Result<Daemon> {
        Daemon::start(
            &mut self.command(words),
            &self.path(format!("output-{}", self.starts.fetch_add(1, Ordering::Relaxed))),
        )
    }

    /// Starts `up` or `serve`, and waits until it is ready.
    pub fn serve(&self, words: &str) -> Result<Running> {
        let mut daemon = self.start(words)?;
        let address =
            |daemon: &Daemon| Some(daemon.output().split_once("Open http://")?.1.split_once('/')?.0.to_owned());
        daemon.wait_for("the page's address", |daemon| Ok(address(daemon).is_some()))?;
        let url = format!("http://{}", address(&daemon).unwrap_or_default());
        ensure!(http::get(&format!("{url}/-/ready"), &[])?.status == 200, "it is not ready");
        Ok(Running { daemon, url })
    }
}

impl Running {
    /// The URL of `GET` and `POST /metrics`.
    pub fn metrics_url(&self) -> String {
        format!("{}/ws/v1/timeline/metrics", self.url)
    }

    pub fn prometheus(&self) -> crate::prometheus::Api {
        crate::prometheus::Api(format!("{}/prometheus", self.url))
    }

    /// The last hour's points of one series of [`Howdah::HOST`], as times and values.
    pub fn points(&self, app: &str, metric: &str) -> Result<Vec<(i64, f64)>> {
        let now = UNIX_EPOCH.elapsed()?.as_secs();
        let query = format!(
            "metricNames={metric}&appId={app}&hostname={}&startTime={}&endTime={}",
            Howdah::HOST,
            now - 3600,
            now + 60
        );
        let reply = http::get(&format!("{}?{query}", self.metrics_url()), &[Howdah::BEARER])?.json()?;
        let pairs = reply["metrics"][0]["metrics"].as_object().into_iter().flatten();
        pairs.map(|(time, value)| Ok((time.parse()?, value.as_f64().context("not a number")?))).collect()
    }
}

//! Child processes that end with their owner.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

/// How long a test waits for anything. It is generous, since it only bounds a test that is failing anyway.
const WAIT_TIMEOUT: Duration = Duration::from_secs(75);
/// These ports lie above the defaults of Hadoop's daemons, and below those that Linux assigns by itself.
const UNASSIGNED_PORTS: Range<u16> = 20_000..32_768;

/// Runs a command to its end and returns its output. An error holds all that it printed.
pub fn run(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output =
        command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {name}; is it installed?"))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    ensure!(output.status.success(), "{name} failed with {}:\n{stdout}{stderr}", output.status);
    Ok(stdout)
}

/// Whether this process has every right.
pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// A port of loopback that is free, and stays so until its daemon binds it. The kernel's own choice would not do:
/// it may give the same port twice, or give it to a connection meanwhile.
pub fn free_port() -> Result<u16> {
    static TRIED: AtomicUsize = AtomicUsize::new(0);
    // Processes that run side by side begin far apart.
    let first = std::process::id() as usize * 1009;
    (0..UNASSIGNED_PORTS.len())
        .filter_map(|_| UNASSIGNED_PORTS.clone().nth((first + TRIED.fetch_add(1, Relaxed)) % UNASSIGNED_PORTS.len()))
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .context("no port is free")
}

/// Polls until `is_so` returns true. `what` names the condition in the error.
pub fn wait_for(what: &str, mut is_so: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !is_so()? {
        ensure!(start.elapsed() < WAIT_TIMEOUT, "waited in vain for {what}");
        // The pause is short at first, so that a benchmark can time a start.
        std::thread::sleep((start.elapsed() / 20).clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
    Ok(())
}

/// A process whose output goes to a file. Dropping it is a `kill -9`.
pub struct Daemon {
    child: Child,
    log: PathBuf,
}

impl Daemon {
    /// Starts `command`, and appends its output to `log`.
    pub fn start(command: &mut Command, log: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(log)?;
        Self::spawn(command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file), log)
    }

    pub(crate) fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        let child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(Self { child, log: log.to_owned() })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that the process has printed so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Polls until `is_so` returns true, and fails early if the process ends.
    pub fn wait_for(&mut self, what: &str, mut is_so: impl FnMut(&Self) -> Result<bool>) -> Result<()> {
        let waited = wait_for(what, || match self.child.try_wait()? {
            Some(status) if !is_so(self)? => bail!("it ended with {status} before {what}"),
            _ => is_so(self),
        });
        waited.with_context(|| self.log_tail())
    }

    /// Waits until the process accepts connections on `port`.
    pub fn wait_for_port(&mut self, port: u16) -> Result<()> {
        self.wait_for(&format!("port {port}"), |_| Ok(TcpStream::connect(("127.0.0.1", port)).is_ok()))
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// Waits for the process to end by itself.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        wait_for("the process to end", || Ok(self.child.try_wait()?.is_some())).with_context(|| self.log_tail())?;
        Ok(self.child.wait()?)
    }

    /// Sends SIGTERM, and waits for the process to end.
    pub fn stop(&mut self) -> Result<ExitStatus> {
        if self.child.try_wait()?.is_none() {
            self.signal(Signal::TERM)?;
        }
        self.wait()
    }

    fn log_tail(&self) -> String {
        let output = self.output();
        let lines: Vec<&str> = output.lines().collect();
        format!("{} ends with:\n{}", self.log.display(), lines[lines.len().saturating_sub(40)..].join("\n"))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

/// A script that answers each line of JSON with one.
pub(crate) struct JsonScript {
    daemon: Daemon,
    replies: BufReader<ChildStdout>,
}

impl JsonScript {
    pub fn start(command: &mut Command, log: &Path) -> Result<Self> {
        let mut daemon =
            Daemon::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(log)?), log)?;
        let replies = BufReader::new(daemon.child.stdout.take().context("no output")?);
        Ok(Self { daemon, replies })
    }

    pub fn ask(&mut self, question: &Value) -> Result<Value> {
        writeln!(self.daemon.child.stdin.as_mut().context("no input")?, "{question}")?;
        self.listen()
    }

    pub fn listen(&mut self) -> Result<Value> {
        let mut line = String::new();
        self.replies.read_line(&mut line)?;
        serde_json::from_str(&line).with_context(|| self.daemon.log_tail())
    }

    /// Closes the script's input, and waits for it to exit with success.
    pub fn finish(mut self) -> Result<()> {
        drop(self.daemon.child.stdin.take());
        ensure!(self.daemon.wait()?.success(), self.daemon.log_tail());
        Ok(())
    }
}

//! VictoriaMetrics, the peer of the benchmarks of metrics.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::{Daemon, Tools, free_port, http};

/// A single node with its default settings, but for a retention of two months and no cache of results.
pub(crate) struct Victoria {
    pub daemon: Daemon,
    pub url: String,
    binary: PathBuf,
    dir: TempDir,
}

impl Victoria {
    /// Returns once it is ready.
    pub fn start(tools: &Tools) -> Result<Self> {
        let binary = tools.peer("victoria-metrics", "victoria-metrics")?;
        let dir = tempfile::tempdir()?;
        let (daemon, url) = launch(&binary, dir.path())?;
        Ok(Self { daemon, url, binary, dir })
    }

    /// Starts the server again on the same data. The process before it must have ended.
    pub fn start_again(&mut self) -> Result<()> {
        (self.daemon, self.url) = launch(&self.binary, self.dir.path())?;
        Ok(())
    }

    /// The sum of its own metrics whose lines begin with `start`.
    pub fn own_metric(&self, start: &str) -> Result<f64> {
        let page = http::get(&format!("{}/metrics", self.url), &[])?.text;
        let value = |line: &str| line.rsplit(' ').next()?.parse::<f64>().ok();
        let values = page.lines().filter(|line| line.starts_with(start)).filter_map(value);
        values.reduce(|a, b| a + b).with_context(|| format!("VictoriaMetrics has no metric {start}"))
    }
}

fn launch(binary: &Path, dir: &Path) -> Result<(Daemon, String)> {
    let address = format!("127.0.0.1:{}", free_port()?);
    let mut command = std::process::Command::new(binary);
    // It would otherwise answer a repeated query from its cache of results, and hide its newest samples.
    command.args(["-search.disableCache", "-search.latencyOffset=1ms"]);
    command.args(["-httpListenAddr", &address, "-retentionPeriod", "2", "-storageDataPath"]).arg(dir.join("data"));
    let mut daemon = Daemon::start(command.env_clear(), &dir.join("log"))?;
    let url = format!("http://{address}");
    daemon.wait_for("VictoriaMetrics", |_| {
        Ok(http::get(&format!("{url}/health"), &[]).is_ok_and(|reply| reply.status == 200))
    })?;
    Ok((daemon, url))
}

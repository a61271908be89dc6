//! Prometheus and the programs around it, and a client of the API that they share with howdah.

use std::process::Command;

use anyhow::Result;
use samples::LabelledSeries;
use samples::remote_write::Writer;
use serde_json::Value;
use tempfile::TempDir;

use crate::http::{self, Reply};
use crate::{Daemon, Howdah, Tools, free_port};

pub const WRITE_HEADERS: [(&str, &str); 2] =
    [("Content-Type", "application/x-protobuf"), ("Content-Encoding", "snappy")];

/// One of those programs, on loopback.
pub struct Server {
    pub daemon: Daemon,
    /// Such as `127.0.0.1:9090`.
    pub address: String,
    _dir: TempDir,
}

/// A Prometheus API, by the address before its `/api/v1`.
pub struct Api(pub String);

impl Server {
    /// It takes remote write too.
    pub fn prometheus(tools: &Tools, config: &str) -> Result<Self> {
        let flags =
            "--config.file=config.yml --storage.tsdb.path=data --web.enable-remote-write-receiver --web.listen-address";
        Self::start(tools, ("prometheus", "prometheus"), config, flags, "/-/ready")
    }

    pub fn vmagent(tools: &Tools, config: &str, write_url: &str) -> Result<Self> {
        let flags = format!(
            "-promscrape.config=config.yml -remoteWrite.url={write_url} -remoteWrite.tmpDataPath=data -httpListenAddr"
        );
        Self::start(tools, ("victoria-metrics", "vmagent"), config, &flags, "/health")
    }

    /// It keeps alerts, and notifies nobody.
    pub fn alertmanager(tools: &Tools) -> Result<Self> {
        let config = "{route: {receiver: nobody}, receivers: [{name: nobody}]}";
        let flags = "--config.file=config.yml --storage.path=data --cluster.listen-address= --web.listen-address";
        Self::start(tools, ("prometheus-alertmanager", "prometheus-alertmanager"), config, flags, "/-/ready")
    }

    pub fn node_exporter(tools: &Tools) -> Result<Self> {
        let flags = "--no-collector.systemd --no-collector.textfile --web.listen-address";
        Self::start(tools, ("prometheus-node-exporter", "prometheus-node-exporter"), "", flags, "/")
    }

    pub fn api(&self) -> Api {
        Api(format!("http://{}", self.address))
    }

    /// The last of `flags` takes the address to listen on.
    fn start(tools: &Tools, (package, program): (&str, &str), config: &str, flags: &str, probe: &str) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        std::fs::write(dir.path().join("config.yml"), config)?;
        let address = format!("127.0.0.1:{}", free_port()?);
        // Debian's Alertmanager looks for its templates in /usr/share, so each program sees its package's folder there.
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "/bin/sh", "-c", r#"mount --bind "$0" /usr/share && exec "$@""#]);
        command.arg(tools.debian(package)?.join("usr/share")).arg(tools.peer(package, program)?);
        command.args(format!("{flags}={address}").split(' ')).env_clear().current_dir(&dir);
        let mut daemon = Daemon::start(&mut command, &dir.path().join("log"))?;
        let is_ready =
            |_: &Daemon| Ok(http::get(&format!("http://{address}{probe}"), &[]).is_ok_and(|reply| reply.status == 200));
        daemon.wait_for(program, is_ready)?;
        Ok(Self { daemon, address, _dir: dir })
    }
}

impl Api {
    pub fn write_url(&self) -> String {
        format!("{}/api/v1/write", self.0)
    }

    pub fn write(&self, series: &[LabelledSeries]) -> Result<Reply> {
        http::send("POST", &self.write_url(), &WRITE_HEADERS, &Writer::request_of(series).body)
    }

    /// Gets a path below `/api/v1`, with the token of the tests.
    pub fn get(&self, path: &str, parameters: &[(&str, &str)]) -> Result<Reply> {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
        http::get(&format!("{}/api/v1/{path}?{query}", self.0), &[Howdah::BEARER])
    }

    /// The `data` of a reply that must be a success.
    pub fn data(&self, path: &str, parameters: &[(&str, &str)]) -> Result<Value> {
        Ok(self.get(path, parameters)?.json()?["data"].take())
    }

    /// The values of an instant query at the present time.
    pub fn values(&self, query: &str) -> Result<Vec<f64>> {
        let data = self.data("query", &[("query", query)])?;
        let series = data["result"].as_array().into_iter().flatten();
        series.map(|series| Ok(series["value"][1].as_str().unwrap_or_default().parse()?)).collect()
    }
}

/// Describes the first difference between the results of two range queries, if they differ by more than `tolerance`.
pub fn difference(ours: &Value, theirs: &Value, tolerance: f64) -> Option<String> {
    let [ours, theirs] = [ours, theirs].map(|data| {
        let mut series = data["result"].as_array().cloned().unwrap_or_default();
        series.sort_by_cached_key(|series| series["metric"].to_string());
        series
    });
    let shape = |all: &[Value]| -> Vec<_> {
        all.iter().map(|series| (series["metric"].to_string(), series["values"].as_array().map(Vec::len))).collect()
    };
    if shape(&ours) != shape(&theirs) {
        return Some(format!(
            "the series are {:.500} and not {:.500}",
            format!("{:?}", shape(&ours)),
            format!("{:?}", shape(&theirs))
        ));
    }
    let points = |all: &[Value]| -> Vec<Value> {
        all.iter().flat_map(|series| series["values"].as_array().cloned().unwrap_or_default()).collect()
    };
    let number = |point: &Value| point[1].as_str().and_then(|text| text.parse().ok()).unwrap_or(f64::NAN);
    let is_same = |(a, b): &(Value, Value)| {
        a[0] == b[0] && (a[1] == b[1] || (number(a) - number(b)).abs() <= tolerance * number(b).abs().max(1.0))
    };
    points(&ours)
        .into_iter()
        .zip(points(&theirs))
        .find(|pair| !is_same(pair))
        .map(|(a, b)| format!("a point is {a} and not {b}"))
}

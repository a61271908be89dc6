//! A stand-in for the part of Ambari's API that `howdah-ambari` uses.
//!
//! As in the real Ambari, a component counts as started while its pid files name live processes, and an order to reach
//! the state that it is already in does nothing.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use xtask::{Machine, Network};

/// The user `admin` with [`PASSWORD`], as HTTP encodes them.
const LOGIN: &str = "Basic YWRtaW46YSAiaGFyZCIgb25l";
pub const PASSWORD: &str = r#"a "hard" one"#;
pub const COLLECTOR: &str = "METRICS_COLLECTOR";
pub const MONITOR: &str = "METRICS_MONITOR";
pub const AGGREGATION: &str = "timeline.metrics.host.inmemory.aggregation";

pub struct Ambari<'a> {
    machine: &'a Machine,
    listener: TcpListener,
    pub in_maintenance: BTreeMap<String, bool>,
    pub refuses_maintenance: bool,
    /// The value of [`AGGREGATION`] in `ams-site`.
    pub aggregation: &'static str,
    /// How many requests were orders to change something.
    pub changes: usize,
    /// Runs between the next order to stop a component and its stop.
    pub before_stop: Option<Box<dyn FnOnce() -> Result<()> + 'a>>,
    /// Each alert's name, and whether it is enabled. Its index is its id.
    pub alerts: Vec<(&'static str, bool)>,
}

impl<'a> Ambari<'a> {
    /// The components are the units `METRICS_COLLECTOR` and `METRICS_MONITOR` of `machine`.
    pub fn start(machine: &'a Machine) -> Result<Self> {
        let listener = TcpListener::bind((Network::FIRST_ADDRESS, 8080))?;
        listener.set_nonblocking(true)?;
        let alerts = vec![
            ("ams_metrics_collector_process", true),
            ("ams_metrics_collector_hbase_master_process", true),
            ("ams_metrics_collector_hbase_master_cpu", false),
        ];
        let ambari = Self {
            machine,
            listener,
            in_maintenance: BTreeMap::new(),
            refuses_maintenance: false,
            aggregation: "false",
            changes: 0,
            before_stop: None,
            alerts,
        };
        [COLLECTOR, MONITOR].into_iter().try_for_each(|component| ambari.move_to(component, "STARTED"))?;
        Ok(ambari)
    }

    /// Runs `script` on the machine, and answers its requests until it ends.
    pub fn during(&mut self, script: &str) -> Result<xtask::Outcome> {
        let machine = self.machine;
        std::thread::scope(|scope| {
            let run = scope.spawn(|| machine.attempt(script));
            while !run.is_finished() {
                match self.listener.accept() {
                    Ok((client, _)) => self.serve(&client)?,
                    Err(_) => std::thread::sleep(std::time::Duration::from_millis(20)),
                }
            }
            run.join().ok().context("it panicked")?
        })
    }

    pub fn state(&self, component: &str) -> Result<&'static str> {
        let check = format!("for file in {}; do sudo kill -0 $(cat $file); done", pid_files(component));
        Ok(if self.machine.attempt(&check)?.code == Some(0) { "STARTED" } else { "INSTALLED" })
    }

    fn move_to(&self, component: &str, state: &str) -> Result<()> {
        if self.state(component)? != state {
            let files = pid_files(component);
            let pid = format!("systemctl show --value --property=MainPID {component}");
            self.machine.sh(&match state {
                "STARTED" => format!("sudo systemctl start {component}; for file in {files}; do {pid} | sudo install -D /dev/stdin $file; done"),
                _ => format!("sudo systemctl stop {component}; sudo rm {files}"),
            })?;
        }
        Ok(())
    }

    fn serve(&mut self, mut client: &TcpStream) -> Result<()> {
        let mut request = BufReader::new(client);
        let mut head = String::new();
        while request.read_line(&mut head)? > 2 {}
        let body_len = head.lines().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).unwrap_or(0);
        let body = std::io::read_to_string(request.take(body_len))?;
        ensure!(head.contains("X-Requested-By: "), "Ambari refuses a request without this header: {head}");
        self.changes += usize::from(!head.starts_with("GET "));
        let target = head.split(' ').nth(1).and_then(|target| target.strip_prefix("/api/v1/clusters/prod/"));
        let is_refused = !head.contains(LOGIN) || self.refuses_maintenance && body.contains("maintenance_state");
        let reply = match target.filter(|_| !is_refused) {
            Some(target) => {
                format!("200 OK\r\n\r\n{}", self.answer(target, &serde_json::from_str(&body).unwrap_or_default())?)
            }
            None => "403 Forbidden\r\n\r\n".to_owned(),
        };
        Ok(write!(client, "HTTP/1.0 {reply}")?)
    }

    /// AMS's user and directories differ from the defaults, and this host's configuration group overrides one directory.
    /// So the script passes only if it reads them from Ambari.
    fn configuration(&self, query: &str) -> Result<Value> {
        Ok(match query {
            "type=ams-env&tag=version1" => json!({
                "ambari_metrics_user": "metrics",
                "metrics_collector_pid_dir": "/run/ams/collector",
                "metrics_monitor_pid_dir": "/run/ams/of-other-hosts",
            }),
            "type=ams-env&tag=group%202" => json!({"metrics_monitor_pid_dir": " /run/ams/monitor "}),
            "type=ams-hbase-env&tag=version1" => json!({"hbase_pid_dir": "/run/ams/hbase/"}),
            "type=ams-site&tag=version1" => json!({
                "timeline.metrics.service.webapp.address": "0.0.0.0:6188",
                "timeline.metrics.cache.commit.interval": "1",
                AGGREGATION: self.aggregation,
                format!("{AGGREGATION}.port"): "61888",
            }),
            _ => anyhow::bail!("Ambari has no configuration with {query}"),
        })
    }

    fn answer(&mut self, target: &str, body: &Value) -> Result<Value> {
        if target == "hosts/master.example.com?fields=Hosts/desired_configs" {
            let tags = json!({
                "ams-env": {"default": "version1", "overrides": {"2": "group 2"}},
                "ams-hbase-env": {"default": "version1"},
                "ams-site": {"default": "version1"},
            });
            return Ok(json!({"Hosts": {"desired_configs": tags}}));
        }
        if let Some(query) = target.strip_prefix("configurations?") {
            return Ok(json!({"items": [{"properties": self.configuration(query)?}]}));
        }
        if let Some(id) = target.strip_prefix("alert_definitions/") {
            self.alerts[id.parse::<usize>()?].1 = body["AlertDefinition/enabled"].as_bool().context("no change")?;
            return Ok(Value::Null);
        }
        if let Some(query) = target.strip_prefix("alert_definitions?AlertDefinition/name=") {
            let named = self.alerts.iter().enumerate().filter(|(_, (name, _))| query.starts_with(&format!("{name}&")));
            let items: Vec<_> =
                named.map(|(id, (_, enabled))| json!({"AlertDefinition": {"id": id, "enabled": enabled}})).collect();
            return Ok(json!({ "items": items }));
        }
        let component =
            target.strip_prefix("hosts/master.example.com/host_components/").and_then(|rest| rest.split('?').next());
        let component = component.with_context(|| format!("Ambari has no {target}"))?;
        let change = &body["Body"]["HostRoles"];
        self.before_stop.take_if(|_| change["state"] == "INSTALLED").map(|step| step()).transpose()?;
        change["state"].as_str().map(|state| self.move_to(component, state)).transpose()?;
        self.in_maintenance
            .extend(change["maintenance_state"].as_str().map(|state| (component.to_owned(), state == "ON")));
        Ok(json!({"HostRoles": {"state": self.state(component)?}}))
    }
}

fn pid_files(component: &str) -> &'static str {
    match component {
        COLLECTOR => "/run/ams/{collector/ambari-metrics-collector,hbase/hbase-metrics-master}.pid",
        _ => "/run/ams/monitor/ambari-metrics-monitor.pid",
    }
}

//! A stand-in for AMS that serves given rows. Like the real one, it refuses large queries and silently cuts long replies.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

/// A stored row. Its host is empty in a cluster's table.
#[derive(Clone)]
pub struct Row {
    pub app: &'static str,
    pub metric: &'static str,
    pub host: &'static str,
    /// Only tests of Ambari 2.6 use instances.
    pub instance: Option<&'static str>,
    pub precision: &'static str,
    pub time_ms: i64,
    /// A raw row holds each point's offset in time and value. Any other holds its mean, sum, minimum and maximum.
    pub values: Vec<(i64, Value)>,
}

#[derive(Default)]
pub struct State {
    pub rows: Vec<Row>,
    pub limit: usize,
    pub requests: usize,
    pub cut_answers: usize,
    /// A request that names this metric gets a 500.
    pub broken_metric: Option<&'static str>,
    /// After this many requests, connections are closed at once.
    pub lifetime: Option<usize>,
    /// If set, the stand-in behaves as in Ambari 2.5 and 2.6. It gives no UUIDs, lists a metric whose name starts with `filtered`
    /// only on request, and answers for at most 20 hosts.
    pub is_of_ambari_2_6: bool,
    /// If set, the stand-in stops listening at the next connection.
    pub is_stopped: bool,
}

pub struct StandIn {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl StandIn {
    /// Its thread ends with the test process.
    pub fn start(rows: Vec<Row>, limit: usize) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let state = Arc::new(Mutex::new(State { rows, limit, ..State::default() }));
        let url = format!("http://{}", listener.local_addr()?);
        let served = state.clone();
        std::thread::spawn(move || {
            let clients = listener.incoming().flatten().take_while(|_| !served.lock().is_stopped);
            clients.for_each(|client| drop(served.lock().serve(&client)));
        });
        Ok(Self { url, state })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}

impl State {
    fn serve(&mut self, mut client: &TcpStream) -> Result<()> {
        let head: Vec<String> =
            BufReader::new(client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        self.requests += 1;
        anyhow::ensure!(self.lifetime.is_none_or(|lifetime| self.requests <= lifetime), "it is gone");
        let url = url::Url::parse(&format!("http://ams{}", head[0].split(' ').nth(1).context("no path")?))?;
        let (status, body) = match url.path().trim_start_matches("/ws/v1/timeline/metrics") {
            "/metadata" => (200, self.metadata(url.query() == Some("query=all"))),
            "/hosts" => (200, self.hosts()),
            _ => self.query(&url.query_pairs().into_owned().collect())?,
        };
        let body = body.to_string();
        Ok(client.write_all(
            format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len())
                .as_bytes(),
        )?)
    }

    fn metadata(&self, wants_all: bool) -> Value {
        let mut by_app = BTreeMap::<_, BTreeMap<_, _>>::new();
        for Row { app, metric, .. } in &self.rows {
            if self.is_of_ambari_2_6 && metric.starts_with("filtered") && !wants_all {
                continue;
            }
            let has_id = !self.is_of_ambari_2_6 && !metric.starts_with("topology");
            let uuid = has_id.then_some("AAAAAAAAAAAAAAAAAAAAAQ==");
            by_app.entry(app).or_default().entry(metric).or_insert_with(
                || json!({ "metricname": metric, "uuid": uuid, "type": "GAUGE", "seriesStartTime": 1 }),
            );
        }
        by_app.into_iter().map(|(app, entries)| (*app, entries.into_values().collect::<Value>())).collect()
    }

    fn hosts(&self) -> Value {
        let mut hosts = BTreeMap::<_, std::collections::BTreeSet<_>>::new();
        for row in self.rows.iter().filter(|row| !row.host.is_empty()) {
            hosts.entry(row.host).or_default().insert(row.app);
        }
        json!(hosts)
    }

    /// Refuses a query whose estimate is above the limit, and cuts the rows of any other at the limit.
    /// The estimate assumes one raw row for each minute.
    fn query(&mut self, parameters: &BTreeMap<String, String>) -> Result<(u16, Value)> {
        let text = |name: &str| parameters.get(name).map_or("", String::as_str);
        let time_ms = text("startTime").parse::<i64>()?..text("endTime").parse()?;
        let precision = text("precision");
        let items: Vec<_> =
            text("metricNames").split(',').map(|item| item.split_once("._").unwrap_or((item, ""))).collect();
        let (mut names, hosts): (Vec<_>, Vec<_>) =
            (items.iter().map(|(name, _)| *name).collect(), text("hostname").split(',').collect());
        names.dedup();
        let step_s = match precision {
            "seconds" if hosts == [""] => 30,
            "seconds" => 60,
            "minutes" => 300,
            "hours" => 3600,
            _ => 86_400,
        };
        if usize::try_from((time_ms.end - time_ms.start) / 1000 / step_s)? * names.len() * hosts.len() > self.limit {
            return Ok((400, json!({ "exception": "PrecisionLimitExceededException" })));
        }
        if self.broken_metric.is_some_and(|broken| names.contains(&broken)) {
            return Ok((500, json!({ "exception": "WebApplicationException" })));
        }
        let hosts = if self.is_of_ambari_2_6 { &hosts[..hosts.len().min(20)] } else { &hosts };
        let is_asked = |row: &&Row| {
            time_ms.contains(&row.time_ms)
                && (row.precision, row.app) == (precision, text("appId"))
                && hosts.contains(&row.host)
                && names.iter().any(|name| is_like(row.metric, name))
        };
        let rows: Vec<&Row> = self.rows.iter().filter(is_asked).collect();
        self.cut_answers += usize::from(rows.len() > self.limit);
        let mut entries = BTreeMap::<_, Value>::new();
        for row in rows.into_iter().take(self.limit) {
            for (_, function) in items.iter().filter(|(name, _)| is_like(row.metric, name)) {
                let name =
                    if function.is_empty() { row.metric.to_owned() } else { format!("{}._{function}", row.metric) };
                let key = (name.clone(), row.host, row.instance, (text("grouped") == "false").then_some(row.time_ms));
                let host = Some(row.host).filter(|host| !host.is_empty());
                let entry = entries.entry(key).or_insert_with(
                    || json!({ "metricname": name, "appid": row.app, "hostname": host, "instanceid": row.instance }),
                );
                let figure = ["avg", "sum", "min", "max"].iter().position(|known| known == function);
                for (offset_ms, value) in figure.map_or(&row.values[..], |figure| &row.values[figure..=figure]) {
                    entry["metrics"][(row.time_ms + offset_ms).to_string()] = value.clone();
                }
            }
        }
        Ok((200, json!({ "metrics": entries.into_values().collect::<Value>() })))
    }
}

fn is_like(name: &str, pattern: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('%') else { return name == pattern };
    name.strip_prefix(start).is_some_and(|tail| (0..=tail.len()).any(|skipped| is_like(&tail[skipped..], rest)))
}

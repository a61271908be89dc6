//! One interface to both howdah and VictoriaMetrics.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::race::Race;
use super::recording::Track;
use crate::victoria::Victoria;
use crate::{Daemon, Howdah, Running, Signal, http};

pub(super) const PEERS: &[&str] = &["VictoriaMetrics"];
/// VictoriaMetrics keeps twelve digits of a value.
const TOLERANCE: f64 = 1e-9;
const SERVE: &str = "serve --retention raw=32d --sql-time-limit 10m --sql-memory-limit 4GB";

pub(super) enum Tsdb {
    Howdah(Howdah, Running),
    Victoria(Victoria),
}

/// The body of a post, either as Hadoop's sinks write it or as lines for `/api/v1/import`.
pub(super) struct Body {
    is_for_howdah: bool,
    bytes: Vec<u8>,
}

/// A connection that stays open. It costs less CPU than a whole HTTP client, and one thread can drive many of them.
pub(super) struct Connection {
    stream: BufReader<TcpStream>,
    head: String,
}

impl Tsdb {
    /// howdah is contender 0.
    pub fn start(race: &Race, contender: usize) -> Result<Self> {
        if contender == 0 {
            Self::on(Howdah::new(race.binary)?)
        } else {
            Ok(Self::Victoria(Victoria::start(race.tools)?))
        }
    }

    pub fn on(howdah: Howdah) -> Result<Self> {
        let server = howdah.serve(SERVE)?;
        Ok(Self::Howdah(howdah, server))
    }

    pub fn daemon(&self) -> &Daemon {
        match self {
            Self::Howdah(_, server) => &server.daemon,
            Self::Victoria(victoria) => &victoria.daemon,
        }
    }

    pub fn url(&self) -> &str {
        match self {
            Self::Howdah(_, server) => &server.url,
            Self::Victoria(victoria) => &victoria.url,
        }
    }

    pub fn stop(mut self) -> Result<()> {
        self.end(Signal::TERM)
    }

    fn end(&mut self, signal: Signal) -> Result<()> {
        let (Self::Howdah(_, Running { daemon, .. }) | Self::Victoria(Victoria { daemon, .. })) = self;
        daemon.signal(signal).and_then(|()| daemon.wait()).map(drop)
    }

    /// Returns the seconds from the new start until it is ready.
    pub fn kill_and_start(&mut self) -> Result<f64> {
        self.end(Signal::KILL)?;
        let start = Instant::now();
        match self {
            Self::Howdah(howdah, server) => *server = howdah.serve(SERVE)?,
            Self::Victoria(victoria) => victoria.start_again()?,
        }
        Ok(start.elapsed().as_secs_f64())
    }

    /// howdah commits to its archive, and VictoriaMetrics makes its points searchable.
    pub fn flush(&self) -> Result<()> {
        let path = if matches!(self, Self::Howdah(..)) { "-/flush" } else { "internal/force_flush" };
        let reply = http::post(&format!("{}/{path}", self.url()), "")?;
        ensure!(reply.status == 200, "the flush failed: {}", reply.text);
        Ok(())
    }

    /// Returns once all is merged, and in howdah rolled up.
    pub fn compact(&self) -> Result<()> {
        match self {
            Self::Howdah(howdah, _) => howdah.run("compact").map(drop),
            Self::Victoria(victoria) => {
                // VictoriaMetrics moves points from memory to disk within five seconds, and merges only what is on disk.
                self.flush()?;
                std::thread::sleep(Duration::from_secs(7));
                http::get(&format!("{}/internal/force_merge", victoria.url), &[])?;
                loop {
                    std::thread::sleep(Duration::from_millis(1100));
                    if victoria.own_metric("vm_active_force_merges")? + victoria.own_metric("vm_active_merges")? < 1.0 {
                        return Ok(());
                    }
                }
            }
        }
    }

    #[expect(clippy::cast_sign_loss, reason = "it is a count")]
    pub fn count(&self) -> Result<u64> {
        match self {
            Self::Howdah(howdah, _) => {
                let query = "SELECT count(*) FROM points";
                let text = crate::run(howdah.command("sql --format csv --sql-time-limit 10m").arg(query))?;
                Ok(text.lines().last().context("no count")?.parse()?)
            }
            Self::Victoria(victoria) => {
                // VictoriaMetrics caches its own metrics for a second.
                self.flush()?;
                std::thread::sleep(Duration::from_millis(1100));
                Ok(victoria.own_metric(r#"vm_rows{type="storage/"#)? as u64)
            }
        }
    }

    /// Fails unless the series has just these points between the first and the last of them.
    pub fn check<'a>(&self, track: &Track, host: &str, sent: impl Iterator<Item = (u64, &'a str)>) -> Result<()> {
        let sent = sent.map(|(time, value)| Ok((time, value.parse()?))).collect::<Result<Vec<(u64, f64)>>>()?;
        let (first_ms, last_ms) = sent.first().zip(sent.last()).map(|(a, b)| (a.0, b.0)).context("no points")?;
        let found: Vec<(u64, f64)> = match self {
            Self::Howdah(..) => {
                let range = format!("&precision=seconds&startTime={first_ms}&endTime={}", last_ms + 1);
                let reply = http::get(&format!("{}{}{range}", self.url(), ams_path(track, "", host)), &[])?.json()?;
                let pairs = reply["metrics"][0]["metrics"].as_object().into_iter().flatten();
                pairs.filter_map(|(time, value)| time.parse().ok().zip(value.as_f64())).collect()
            }
            Self::Victoria(_) => {
                let url = format!("{}/api/v1/export?match[]={}", self.url(), encoded(&selector(track, host)));
                let mut points = Vec::new();
                for line in http::get(&url, &[])?.text.lines() {
                    let line: Value = serde_json::from_str(line)?;
                    let [times, values] =
                        ["timestamps", "values"].map(|field| line[field].as_array().into_iter().flatten());
                    points.extend(times.zip(values).filter_map(|(time, value)| time.as_u64().zip(value.as_f64())));
                }
                points.retain(|(time, _)| (first_ms..=last_ms).contains(time));
                points.sort_by_key(|(time, _)| *time);
                points
            }
        };
        let [(found_times, found), (sent_times, sent)]: [(Vec<_>, Vec<_>); 2] =
            [found, sent].map(|points| points.into_iter().unzip());
        let is_exact = found == sent || matches!(self, Self::Victoria(_)) && agree(&found, &sent);
        ensure!(is_exact && found_times == sent_times, "{} of {host} comes back as {found:?}", track.metric);
        Ok(())
    }
}

/// Whether two lists of values differ by rounding alone.
pub(super) fn agree(ours: &[f64], theirs: &[f64]) -> bool {
    let largest = ours.iter().fold(0.0, |largest, value| value.abs().max(largest));
    ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() <= largest * TOLERANCE)
}

/// The path of an AMS query for a track. With no host it asks for the cluster.
pub(super) fn ams_path(Track { app, metric, .. }: &Track, suffix: &str, host: &str) -> String {
    format!("/ws/v1/timeline/metrics?metricNames={}{suffix}&appId={app}&hostname={}", encoded(metric), encoded(host))
}

/// The label selector of a track. With no host it selects all hosts.
pub(super) fn selector(Track { app, metric, .. }: &Track, host: &str) -> String {
    let host = if host.is_empty() { String::new() } else { format!(",host={host:?}") };
    format!("{{__name__={metric:?},app={app:?}{host}}}")
}

pub(super) fn encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

impl Body {
    pub fn new(tsdb: &Tsdb) -> Self {
        let is_for_howdah = matches!(tsdb, Tsdb::Howdah(..));
        Self { is_for_howdah, bytes: if is_for_howdah { br#"{"metrics":["#.to_vec() } else { Vec::new() } }
    }

    pub fn add<'a>(
        &mut self,
        Track { app, metric, .. }: &Track,
        host: &str,
        points: impl Iterator<Item = (u64, &'a str)>,
    ) {
        let (points, mut digits): (Vec<_>, _) = (points.collect(), itoa::Buffer::new());
        if self.is_for_howdah {
            self.write(&[
                r#"{"timestamp":0,"type":"GAUGE","metadata":{},"metricname":""#,
                metric,
                r#"","appid":""#,
                app,
            ]);
            let start = digits.format(points.first().map_or(0, |(time, _)| *time));
            self.write(&[r#"","hostname":""#, host, r#"","starttime":"#, start, r#","metrics":{"#]);
            points.iter().for_each(|(time, value)| self.write(&["\"", digits.format(*time), "\":", value, ","]));
            self.close("}},");
        } else {
            self.write(&[
                r#"{"metric":{"__name__":""#,
                metric,
                r#"","app":""#,
                app,
                r#"","host":""#,
                host,
                r#""},"values":["#,
            ]);
            points.iter().for_each(|(_, value)| self.write(&[value, ","]));
            self.close(r#"],"timestamps":["#);
            points.iter().for_each(|(time, _)| self.write(&[digits.format(*time), ","]));
            self.close("]}\n");
        }
    }

    pub fn finish(mut self) -> Vec<u8> {
        if self.is_for_howdah {
            self.close("]}");
        }
        self.bytes
    }

    fn write(&mut self, texts: &[&str]) {
        texts.iter().for_each(|text| self.bytes.extend_from_slice(text.as_bytes()));
    }

    /// Ends a list.
    fn close(&mut self, text: &str) {
        self.bytes.pop_if(|byte| *byte == b',');
        self.write(&[text]);
    }
}

impl Connection {
    pub fn open(tsdb: &Tsdb) -> Result<Self> {
        let address = tsdb.url().trim_start_matches("http://");
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true).and(stream.set_read_timeout(Some(Duration::from_mins(2))))?;
        let path = if matches!(tsdb, Tsdb::Howdah(..)) { "/ws/v1/timeline/metrics" } else { "/api/v1/import" };
        let head = format!("POST {path} HTTP/1.1\r\nHost: {address}\r\nContent-Type: application/json\r\n");
        Ok(Self { stream: BufReader::new(stream), head })
    }

    pub fn begin_post(&mut self, body: &[u8]) -> Result<()> {
        let head = format!("{}Content-Length: {}\r\n\r\n", self.head, body.len());
        Ok(self.stream.get_mut().write_all(&[head.as_bytes(), body].concat())?)
    }

    /// Waits for the reply, and fails unless all points were taken.
    pub fn end_post(&mut self) -> Result<()> {
        let mut head = String::new();
        let mut body = String::new();
        while self.stream.read_line(&mut head)? > 2 {}
        head.make_ascii_lowercase();
        let len = head.lines().find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
        (&mut self.stream).take(len.unwrap_or(0)).read_to_string(&mut body)?;
        ensure!(head.starts_with("http/1.1 204") || body == r#"{"errors":[]}"#, "a post failed: {head}{body:.300}");
        Ok(())
    }
}

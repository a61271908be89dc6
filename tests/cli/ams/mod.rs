//! The AMS API, on the real binary.

mod ambari_2;
mod clients;
mod endpoints;
mod intake;
mod model;
mod numbers;
mod site;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};
use xtask::{Howdah, Running, http};

use crate::suite::machine;

const DAY_MS: i64 = 86_400_000;

/// A running server. Tests give its times as seconds after a midnight that is a few days past.
struct Ams {
    server: Running,
    howdah: Howdah,
    command: String,
    zero_ms: i64,
}

impl Ams {
    fn start() -> Result<Self> {
        Self::on(machine()?, "serve")
    }

    /// Starts a server with an ams-site.xml. Each key of `settings` gets the prefix `timeline.metrics.`.
    fn with_site(settings: &[(&str, &str)]) -> Result<Self> {
        let howdah = machine()?;
        howdah.write("conf/ams-site.xml", site_xml(settings))?;
        Self::on(howdah, "serve --ams-site conf/ams-site.xml")
    }

    fn on(howdah: Howdah, command: &str) -> Result<Self> {
        let zero_ms = (crate::now_ms() / DAY_MS - 4) * DAY_MS;
        Ok(Self { server: howdah.serve(command)?, howdah, command: command.to_owned(), zero_ms })
    }

    fn kill_and_restart(self) -> Result<Self> {
        drop(self.server);
        Ok(Self { server: self.howdah.serve(&self.command)?, ..self })
    }

    /// `series` is an app, a metric, a host and perhaps an instance, with bars between them.
    fn entry(&self, series: &str, points: &[(f64, f64)]) -> Value {
        let time = |seconds: f64| (self.zero_ms + (seconds * 1000.0).round() as i64).to_string();
        let points: Map<_, _> = points.iter().map(|&(seconds, value)| (time(seconds), json!(value))).collect();
        let names = ["appid", "metricname", "hostname", "instanceid"].into_iter().zip(series.split('|'));
        names.map(|(field, name)| (field, json!(name))).chain([("metrics", points.into())]).collect()
    }

    /// `points` are like `0:10 20:30`.
    fn post(&self, series: &str, points: &str) -> Result<()> {
        let point =
            |text: &str| text.split_once(':').and_then(|(time, value)| time.parse().ok().zip(value.parse().ok()));
        let points: Option<Vec<_>> = points.split_whitespace().map(point).collect();
        let errors = self.post_entries(&[self.entry(series, &points.context("bad points")?)])?;
        ensure!(errors.is_empty(), "{errors:?}");
        Ok(())
    }

    /// Returns the reply's errors.
    fn post_entries(&self, entries: &[Value]) -> Result<Vec<Value>> {
        let reply = http::post(&self.server.metrics_url(), &json!({ "metrics": entries }).to_string())?.json()?;
        reply["errors"].as_array().cloned().context("no errors field")
    }

    /// `rest` follows `/metrics`.
    fn get(&self, rest: &str) -> Result<http::Reply> {
        http::get(&format!("{}{rest}", self.server.metrics_url()), &[])
    }

    fn range(&self, start: i64, end: i64) -> String {
        format!("startTime={}&endTime={}", self.zero_ms + start * 1000, self.zero_ms + end * 1000)
    }

    /// Each series of the answer as `name@host/instance 0:10 20:30`, with values rounded to three places.
    fn ask(&self, query: &str) -> Result<Vec<String>> {
        let reply = self.get(&format!("?metricNames={query}"))?.json()?;
        let line = |entry: &Value| {
            let names = [("", "metricname"), ("@", "hostname"), ("/", "instanceid")];
            let names = names.iter().filter_map(|(mark, field)| Some(format!("{mark}{}", entry[field].as_str()?)));
            let points = self.points_of(entry).into_iter();
            let points =
                points.map(|(ms, value)| format!(" {}:{}", ms as f64 / 1000.0, (value * 1000.0).round() / 1000.0));
            names.chain(points).collect()
        };
        Ok(reply["metrics"].as_array().context("no metrics")?.iter().map(line).collect())
    }

    /// The points of one series of a reply, with their times in milliseconds after that midnight.
    fn points_of(&self, entry: &Value) -> Vec<(i64, f64)> {
        let points = entry["metrics"].as_object().into_iter().flatten();
        points.filter_map(|(time, value)| Some((time.parse::<i64>().ok()? - self.zero_ms, value.as_f64()?))).collect()
    }

    /// Checks each query's answer while the points are in memory, and again from roll-ups after a restart.
    fn check(self, cases: &[(String, &[&str])]) -> Result<()> {
        let check = |ams: &Self| {
            for (query, expected) in cases {
                assert_eq!(ams.ask(query)?, *expected, "{query}");
            }
            Ok(())
        };
        check(&self)?;
        self.howdah.run("compact")?;
        check(&self.kill_and_restart()?)
    }
}

fn site_xml(settings: &[(&str, &str)]) -> String {
    let property = |(key, value): &(&str, &str)| {
        format!("<property><name>timeline.metrics.{key}</name><value>{value}</value></property>\r\n")
    };
    format!("<configuration>\r\n{}</configuration>", settings.iter().map(property).collect::<String>())
}

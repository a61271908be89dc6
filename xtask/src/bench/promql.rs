//! Remote write and PromQL beside VictoriaMetrics, on the series of `scrapes.rs`.

use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::far_bucket::FarBucket;
use super::figure::Figure;
use super::race::Race;
use super::scrapes::{Fleet, INTERVAL_MS, SCRAPES, Scrapes};
use super::{cpu_seconds, machine, now_ms, peak_mb};
use crate::prometheus::{Api, WRITE_HEADERS, difference};
use crate::victoria::Victoria;
use crate::{Daemon, Howdah, Minio, Running, Tools, files_in, http};

const PEERS: &[&str] = &["VictoriaMetrics"];
const HOUR_MS: i64 = 3_600_000;
const CONNECTIONS: usize = 4;
/// howdah flushes every 50 s.
const SCRAPES_PER_FLUSH: usize = 3;

/// Each panel's title and query. The last of each triple is the tolerance of its answer against the peer's, which does
/// not extrapolate a rate. Its `irate` is Prometheus's.
const PANELS: [(&str, &str, Option<f64>); 8] = [
    ("CPU by mode", "sum by (mode) (rate(node_cpu_seconds_total[5m]))", None),
    (
        "CPU of each host",
        r#"100 - 100 * avg by (instance) (irate(node_cpu_seconds_total{mode="idle"}[5m]))"#,
        Some(1e-6),
    ),
    ("memory of each host", "1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes", Some(1e-6)),
    (
        "one host's disks",
        r#"irate(node_disk_written_bytes_total{instance="ip-10-0-0-3.ec2.internal:9100"}[5m])"#,
        Some(1e-6),
    ),
    ("the five highest loads", "max(topk(5, node_load1))", Some(1e-6)),
    ("the highest heap", "max by (job) (max_over_time(jvm_metrics_mem_heap_used_m[10m]))", Some(1e-6)),
    ("all reads of the NameNodes", r#"sum(sum_over_time({__name__=~"rpcdetailed_get_.*_num_ops"}[1m]))"#, Some(1e-6)),
    ("all series of node_exporter", r#"count by (job) ({job="node"})"#, Some(0.0)),
];

enum Contender {
    Howdah(Howdah, Running),
    Victoria(Victoria),
}

impl Contender {
    fn start(race: &Race, number: usize) -> Result<Self> {
        if number > 0 {
            return Ok(Self::Victoria(Victoria::start(race.tools)?));
        }
        let howdah = machine(race.binary)?;
        let server = howdah.serve("serve")?;
        Ok(Self::Howdah(howdah, server))
    }

    fn api(&self) -> Api {
        match self {
            Self::Howdah(_, server) => server.prometheus(),
            Self::Victoria(victoria) => Api(victoria.url.clone()),
        }
    }

    fn daemon(&self) -> &Daemon {
        match self {
            Self::Howdah(_, server) => &server.daemon,
            Self::Victoria(victoria) => &victoria.daemon,
        }
    }

    fn flush(&self) -> Result<()> {
        match self {
            Self::Howdah(_, server) => http::post(&format!("{}/-/flush", server.url), "")?.json().map(drop),
            Self::Victoria(victoria) => http::get(&format!("{}/internal/force_flush", victoria.url), &[]).map(drop),
        }
    }

    /// Sends some scrapes without a pause, and flushes as often as the contender would while they came in real time.
    fn replay(&self, fleet: &Fleet, start_ms: i64, scrapes: Range<usize>) -> Result<()> {
        for scrape in scrapes {
            send(&self.api(), &fleet.requests(start_ms, scrape))?;
            if matches!(self, Self::Victoria(_)) || (scrape + 1) % SCRAPES_PER_FLUSH == 0 {
                self.flush()?;
            }
        }
        self.flush()
    }

    fn compact(&self) -> Result<()> {
        self.flush()?;
        match self {
            Self::Howdah(howdah, _) => howdah.run("compact").map(drop),
            Self::Victoria(victoria) => {
                http::get(&format!("{}/internal/force_merge", victoria.url), &[])?;
                // Its index shows new series only after a while.
                std::thread::sleep(std::time::Duration::from_secs(3));
                crate::wait_for("the merge", || Ok(victoria.own_metric("vm_active_force_merges")? == 0.0))
            }
        }
    }

    /// Fails unless the contender has this many samples of the hour before `end_ms`, counted over one metric.
    fn require_samples(&self, end_ms: i64, count: usize) -> Result<()> {
        let parameters = [("query", "sum(count_over_time(node_load1[1h]))"), ("time", &(end_ms / 1000).to_string())];
        let count = count.to_string();
        crate::wait_for("all samples", || Ok(self.api().data("query", &parameters)?["result"][0]["value"][1] == count))
    }
}

fn send(api: &Api, requests: &[Vec<u8>]) -> Result<()> {
    let send_share = |connection: usize| {
        let client = http::client();
        requests.iter().skip(connection).step_by(CONNECTIONS).try_for_each(|body| {
            let request = WRITE_HEADERS
                .iter()
                .fold(client.post(api.write_url()), |request, (name, value)| request.header(*name, *value));
            let mut reply = request.send(body)?;
            ensure!(reply.status() == 204, "a write gets {}: {}", reply.status(), reply.body_mut().read_to_string()?);
            Ok(())
        })
    };
    std::thread::scope(|scope| {
        let senders: Vec<_> = (0..CONNECTIONS).map(|connection| scope.spawn(move || send_share(connection))).collect();
        senders.into_iter().try_for_each(|sender| sender.join().unwrap_or_else(|_| bail!("a sender has panicked")))
    })
}

/// The start of the hour that began `hours` before this one.
fn hours_ago(hours: i64) -> Result<i64> {
    Ok((now_ms()?.cast_signed() / HOUR_MS - hours) * HOUR_MS)
}

fn hosts_for(series: usize, scrapes: &Scrapes) -> usize {
    series.div_ceil(scrapes.series_per_host())
}

/// Twenty minutes of 100,000 series. For howdah the merge at the end of the hour counts too.
pub(super) fn remote_write(race: &Race) -> Result<Vec<Figure>> {
    const ROUNDS_OF_SCRAPES: usize = 80;
    let scrapes = Scrapes::load(race.tools, race.binary)?;
    let hosts = hosts_for(100_000 * race.scale, &scrapes);
    let (fleet, start_ms) = (scrapes.fleet(0..hosts), hours_ago(2)?);
    let samples = (ROUNDS_OF_SCRAPES * hosts * scrapes.series_per_host()) as f64;
    let results = race.run(PEERS, race.long_rounds(), |number, _| {
        let contender = Contender::start(race, number)?;
        contender.replay(&fleet, start_ms, 0..ROUNDS_OF_SCRAPES)?;
        if number == 0 {
            contender.compact()?;
        }
        let seconds = cpu_seconds(contender.daemon())?;
        contender.require_samples(start_ms + HOUR_MS, ROUNDS_OF_SCRAPES * hosts)?;
        Ok([seconds / samples * 1e9])
    })?;
    Ok(vec![results.figure(0, "CPU for a sample, with flushes and merges", "ns").ahead_by(2.0)])
}

/// Two hours of 100,000 series, and panels that show the last 110 minutes at every scrape.
pub(super) fn dashboard(race: &Race) -> Result<Vec<Figure>> {
    let scrapes = Scrapes::load(race.tools, race.binary)?;
    let (fleet, start_ms) = (scrapes.fleet(0..hosts_for(100_000 * race.scale, &scrapes)), hours_ago(3)?);
    let contenders =
        (0..=usize::from(race.has_peers)).map(|number| Contender::start(race, number)).collect::<Result<Vec<_>>>()?;
    for scrape in 0..2 * SCRAPES {
        let requests = fleet.requests(start_ms, scrape);
        contenders.iter().try_for_each(|contender| send(&contender.api(), &requests))?;
    }
    contenders.iter().try_for_each(Contender::compact)?;
    let time_ms = start_ms + HOUR_MS / 6..start_ms + 2 * HOUR_MS;
    for (title, query, tolerance) in PANELS.into_iter().filter(|_| race.has_peers) {
        let [ours, theirs] = [0, 1].map(|number| {
            Ok::<Value, anyhow::Error>(
                range_query(&contenders[number].api(), query, &time_ms, INTERVAL_MS)?.json()?["data"].take(),
            )
        });
        let (ours, theirs) = (ours?, theirs?);
        ensure!(ours["result"][0].is_object(), "{title} is empty");
        if let Some(difference) = difference(&ours, &theirs, tolerance.unwrap_or(0.25)) {
            bail!("{title}: {difference}");
        }
    }
    // Grafana keeps its connections open.
    let client = http::client();
    let results = race.run(PEERS, 7, |number, _| {
        let mut times_ms = [0.0; PANELS.len() + 1];
        for (elapsed_ms, (_, query, _)) in times_ms.iter_mut().zip(PANELS) {
            let url = range_url(&contenders[number].api(), query, &time_ms, INTERVAL_MS);
            let start = Instant::now();
            let mut reply = client.get(url).header(Howdah::BEARER.0, Howdah::BEARER.1).call()?;
            ensure!(reply.status() == 200 && !reply.body_mut().read_to_vec()?.is_empty(), "{query} fails");
            *elapsed_ms = start.elapsed().as_secs_f64() * 1000.0;
        }
        times_ms[PANELS.len()] =
            (times_ms[..PANELS.len()].iter().map(|ms| ms.ln()).sum::<f64>() / PANELS.len() as f64).exp();
        Ok(times_ms)
    })?;
    let panels =
        PANELS.iter().enumerate().map(|(column, (title, ..))| results.figure(column, title, "ms").ahead_by(1.0));
    Ok(panels.chain([results.figure(PANELS.len(), "geometric mean", "ms").ahead_by(2.0)]).collect())
}

fn range_url(api: &Api, query: &str, time_ms: &Range<i64>, step_ms: i64) -> String {
    let [start, end, step] = [time_ms.start, time_ms.end, step_ms].map(|ms| ms / 1000);
    let query: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
    format!("{}/api/v1/query_range?query={query}&start={start}&end={end}&step={step}&nocache=1", api.0)
}

fn range_query(api: &Api, query: &str, time_ms: &Range<i64>, step_ms: i64) -> Result<http::Reply> {
    http::get(&range_url(api, query, time_ms, step_ms), &[Howdah::BEARER])
}

/// A million series. Then a tenth of them is replaced in each of three hours, which pass in minutes, so that neither
/// contender has the time to forget a series.
pub(super) fn active_series(race: &Race) -> Result<Vec<Figure>> {
    const SCRAPES_PER_HOUR: usize = 6;
    let scrapes = Scrapes::load(race.tools, race.binary)?;
    let hosts = hosts_for(1_000_000 * race.scale, &scrapes);
    let start_ms = hours_ago(5)?;
    let results = race.run(PEERS, 1, |number, _| {
        let contender = Contender::start(race, number)?;
        let mut peaks = Vec::new();
        for hour in 0..4 {
            let first = hour * hosts / 10;
            contender.replay(
                &scrapes.fleet(first..first + hosts),
                start_ms,
                hour * SCRAPES..hour * SCRAPES + SCRAPES_PER_HOUR,
            )?;
            peaks.push(peak_mb(contender.daemon())?);
        }
        contender.require_samples(start_ms + 4 * HOUR_MS, SCRAPES_PER_HOUR * hosts)?;
        Ok([peaks[0], peaks[3]])
    })?;
    let titles = ["peak memory with a million active series", "  with a tenth replaced three times"];
    Ok(titles
        .into_iter()
        .enumerate()
        .map(|(column, title)| results.figure(column, title, "MB").ahead_by(2.0))
        .collect())
}

/// The recording itself, with one host. Copies of it would compress better than real hosts do.
pub(super) fn disk(race: &Race) -> Result<Vec<Figure>> {
    let scrapes = Scrapes::load(race.tools, race.binary)?;
    let (fleet, start_ms) = (scrapes.fleet(0..1), hours_ago(2)?);
    let samples = (SCRAPES * scrapes.series_per_host()) as f64;
    let results = race.run(PEERS, 1, |number, _| {
        let contender = Contender::start(race, number)?;
        (0..SCRAPES).try_for_each(|scrape| send(&contender.api(), &fleet.requests(start_ms, scrape)))?;
        contender.compact()?;
        contender.require_samples(start_ms + HOUR_MS, SCRAPES)?;
        Ok(match &contender {
            Contender::Howdah(howdah, _) => {
                let files = files_in(&howdah.path("data/archive/local/metrics/samples"))?;
                let merged: usize =
                    files.iter().filter(|(path, _)| path.contains("/merged")).map(|(_, bytes)| bytes.len()).sum();
                [merged as f64 / samples; 2]
            }
            Contender::Victoria(victoria) => {
                let [data, index] = ["storage", "indexdb"]
                    .map(|kind| victoria.own_metric(&format!("vm_data_size_bytes{{type=\"{kind}")));
                let data = data?;
                [(data + index?) / samples, data / samples]
            }
        })
    })?;
    Ok(vec![
        results.figure(0, "disk for a sample, with its labels", "B").ahead_by(1.0),
        results.figure(1, "  without the peer's index", "B"),
    ])
}

/// A day of ten hosts. A viewer starts with nothing cached, and gets all panels at once, as from Grafana.
pub(super) fn dead_cluster(tools: &Tools, binary: &Path) -> Result<Vec<Figure>> {
    let bucket = FarBucket::open(tools, binary)?;
    // The archive is kept for later runs, so it has a fixed date and never expires.
    let start_ms = 1_767_225_600_000;
    bucket.fill_once("samples", |dir| {
        let howdah = machine(binary)?;
        let mut server =
            howdah.serve(&format!("serve --archive {} --cluster dead --retention samples=forever", dir.display()))?;
        let scrapes = Scrapes::load(tools, binary)?;
        let fleet = scrapes.fleet(0..10);
        (0..24 * SCRAPES).try_for_each(|scrape| send(&server.prometheus(), &fleet.requests(start_ms, scrape)))?;
        howdah.run("compact")?;
        server.daemon.stop().map(drop)
    })?;
    let mut costs = Vec::new();
    for _ in 0..3 {
        let howdah = bucket.machine()?;
        let show = || {
            let server =
                howdah.serve(&format!("serve --read-only --archive {} --cluster dead", Minio::url("samples")))?;
            let panel = |query| {
                let reply =
                    range_query(&server.prometheus(), query, &(start_ms..start_ms + 24 * HOUR_MS), 8 * INTERVAL_MS)?;
                ensure!(
                    reply.json()?["data"]["result"][0]["values"].as_array().is_some_and(|values| values.len() > 700),
                    "{query} lacks points"
                );
                Ok(())
            };
            std::thread::scope(|scope| {
                let panels = PANELS.map(|(_, query, _)| scope.spawn(move || panel(query)));
                panels.into_iter().try_for_each(|panel| panel.join().unwrap_or_else(|_| bail!("a panel has panicked")))
            })?;
            Ok((peak_mb(&server.daemon)?, ()))
        };
        costs.push(bucket.cost_of(show)?.0);
    }
    let [time, requests, memory] = FarBucket::figures("eight panels of a day, from the viewer's start", &costs);
    Ok(vec![time.under(2.0), requests, memory])
}

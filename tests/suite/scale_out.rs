//! Three collectors on one archive: one is killed under load, and then the archive goes away.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicI64, Ordering};

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};
use xtask::{Howdah, Running, free_port, http, wait_for};

const HOSTS: i64 = 6;
/// The number of points of each series. They are ten seconds apart, so they fill one hour and begin the next.
const STEPS: i64 = 400;
const HOUR_MS: i64 = 3_600_000;

struct Collectors {
    machines: Vec<Howdah>,
    urls: Vec<String>,
    zero_ms: i64,
}

/// `set_reachable` takes the archive away, and brings it back.
pub fn check_scale_out(
    machine: &dyn Fn() -> Result<Howdah>,
    archive: &str,
    set_reachable: &mut dyn FnMut(bool) -> Result<()>,
) -> Result<()> {
    let mut machines = Vec::new();
    let mut urls = Vec::new();
    for name in ["c1", "c2", "c3"] {
        let mut howdah = machine()?;
        let address = format!("127.0.0.1:{}", free_port()?);
        howdah.set_all([
            ("HOWDAH_ARCHIVE", archive),
            ("HOWDAH_CLUSTER", "shared"),
            ("HOWDAH_HOSTNAME", name),
            ("HOWDAH_LISTEN", &address),
        ]);
        machines.push(howdah);
        urls.push(format!("http://{address}"));
    }
    // An hour that has ended long enough ago to be rolled up, and is still recent.
    let all = Collectors {
        machines,
        urls,
        zero_ms: ((chrono::Utc::now().timestamp_millis() - 600_000) / HOUR_MS - 1) * HOUR_MS,
    };
    let mut servers: Vec<Running> = all.machines.iter().map(|machine| machine.serve("serve")).collect::<Result<_>>()?;
    all.await_live_nodes(&[0, 1, 2], &json!(["c1", "c2", "c3"]))?;

    // A name that only one of them has heard of, and that is not flushed.
    all.post(0, "fresh", 0, 0..1)?;
    assert_eq!(all.ask(2, "fresh&hostname=%")?[0]["hostname"], "h0");

    let progress = AtomicI64::new(0);
    std::thread::scope(|threads| {
        let all = &all;
        let progress = &progress;
        let senders: Vec<_> = (0..HOSTS).map(|host| threads.spawn(move || all.send(host, progress))).collect();
        let reach = |share: i64| {
            wait_for("the senders", || Ok(progress.load(Ordering::Relaxed) >= HOSTS * STEPS * share / 100))
        };
        reach(15)?;
        all.flush(1)?;
        reach(30)?;
        drop(servers.remove(1));
        all.await_live_nodes(&[0, 2], &json!(["c1", "c3"]))?;
        assert!(all.flush(0).is_err() && all.machines[0].attempt("status")?.stdout.contains("does not answer"));
        servers.push(all.machines[1].serve("serve")?);
        senders.into_iter().try_for_each(|sender| sender.join().map_err(|_| anyhow!("a sender panicked"))?)
    })?;
    all.await_live_nodes(&[0, 1, 2], &json!(["c1", "c2", "c3"]))?;
    all.check_answers()?;

    all.flush(0)?;
    assert!(!all.machines[2].run("compact")?.contains("rolled up 0 hours"));
    all.flush(0)?;
    all.check_answers()?;

    set_reachable(false)?;
    for collector in 0..3 {
        all.post(collector, "late", collector.try_into()?, 0..2)?;
    }
    all.check_answers()?;
    for collector in 0..3 {
        assert_eq!(
            all.machines[collector].rows("", "SELECT count(*) AS n FROM points WHERE metric = 'late'")?,
            json!([{ "n": 6 }])
        );
    }
    set_reachable(true)?;
    wait_for("the archive to be used again", || Ok(all.flush(0).is_ok()))?;

    assert!(servers[0].daemon.stop()?.success());
    all.await_live_nodes(&[1, 2], &json!(["c2", "c3"]))?;
    all.flush(1)?;
    let counts = machine()?
        .rows(&format!("--archive {archive}"), "SELECT metric, count(*) AS n FROM points GROUP BY 1 ORDER BY 1")?;
    assert_eq!(
        counts,
        json!([{ "metric": "fresh", "n": 1 }, { "metric": "late", "n": 6 }, { "metric": "load", "n": HOSTS * STEPS }])
    );
    Ok(())
}

impl Collectors {
    /// Posts as an agent does: to its own collector, or else to the next, until one acknowledges. Some posts go twice.
    fn send(&self, host: i64, progress: &AtomicI64) -> Result<()> {
        for step in (0..STEPS).step_by(4) {
            let mut turns = (0..30).map(|turn| (host.cast_unsigned() as usize + turn) % 3);
            for _ in 0..=u8::from(step % 40 == 0) {
                ensure!(
                    turns.any(|collector| self.post(collector, "load", host, step..step + 4).is_ok()),
                    "no collector answers"
                );
            }
            progress.fetch_add(4, Ordering::Relaxed);
            std::thread::sleep(std::time::Duration::from_millis(40));
        }
        Ok(())
    }

    fn post(&self, collector: usize, metric: &str, host: i64, steps: std::ops::Range<i64>) -> Result<()> {
        let points: Value =
            steps.map(|step| ((self.zero_ms + step * 10_000).to_string(), 1000 * host + step)).collect();
        let entry = json!({ "metricname": metric, "appid": "app", "hostname": format!("h{host}"), "metrics": points });
        let reply = http::post(
            &format!("{}/ws/v1/timeline/metrics", self.urls[collector]),
            &json!({ "metrics": [entry] }).to_string(),
        )?;
        ensure!(reply.json()? == json!({ "errors": [] }), "{}", reply.text);
        Ok(())
    }

    fn ask(&self, collector: usize, query: &str) -> Result<Value> {
        let range = format!("startTime={}&endTime={}", self.zero_ms, self.zero_ms + STEPS * 10_000);
        let url = format!("{}/ws/v1/timeline/metrics?appId=app&{range}&metricNames={query}", self.urls[collector]);
        Ok(http::get(&url, &[])?.json()?["metrics"].take())
    }

    /// Asks one collector to flush, which makes the others flush too.
    fn flush(&self, collector: usize) -> Result<()> {
        http::post(&format!("{}/-/flush", self.urls[collector]), "")?.json().map(drop)
    }

    fn await_live_nodes(&self, collectors: &[usize], expected: &Value) -> Result<()> {
        collectors.iter().try_for_each(|collector| {
            let url = format!("{}/ws/v1/timeline/metrics/livenodes", self.urls[*collector]);
            wait_for(&format!("{url} to be {expected}"), || Ok(http::get(&url, &[])?.json()? == *expected))
        })
    }

    fn check_answers(&self) -> Result<()> {
        let hour_end = (self.zero_ms + HOUR_MS - 1000).to_string();
        for collector in 0..3 {
            let raw = self.ask(collector, "load&hostname=%&precision=seconds")?;
            for host in 0..HOSTS {
                let points = raw[usize::try_from(host)?]["metrics"].as_object().into_iter().flatten();
                let values: BTreeSet<i64> = points.filter_map(|(_, value)| Some(value.as_f64()? as i64)).collect();
                assert_eq!(values, (1000 * host..1000 * host + STEPS).collect(), "h{host} at collector {collector}");
            }
            // The mean step of the hour is 179.5, and the hosts add 0 to 5,000.
            assert_eq!(
                self.ask(collector, "load._sum&precision=hours")?[0]["metrics"][&hour_end],
                15_000.0 + 6.0 * 179.5
            );
            let query = format!(
                "SELECT sum(METRIC_COUNT) AS n FROM METRIC_RECORD_HOURLY_UUID WHERE METRIC_NAME = 'load' AND SERVER_TIME >= {hour_end}"
            );
            assert_eq!(self.machines[collector].rows("", &query)?, json!([{ "n": HOSTS * STEPS }]));
        }
        Ok(())
    }
}

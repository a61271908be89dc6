//! Gives a real Prometheus and howdah the same samples, and compares their answers to generated queries.
//!
//! Debian has Prometheus 2, which includes the left edge of a range and treats a counter just above zero in another way.
//! So no sample lies on an edge here, and no counter starts low. The unit tests cover those two cases.

use anyhow::Result;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use samples::{LabelledSeries, Labels, METRIC_NAME, Sample};
use xtask::prometheus::{Server, difference};
use xtask::{Tools, http};

const QUERIES: usize = 1500;
const SCRAPES: i64 = 200;

struct Generator(StdRng);

impl Generator {
    /// Counters with resets, gauges with NaN, and buckets. All have gaps, and some end with a marker and come back.
    fn series(&mut self, start_ms: i64) -> Vec<LabelledSeries> {
        let mut all = Vec::new();
        for host in ["a", "b", "c"] {
            let kinds = [
                ("reads", "disk", "0"),
                ("reads", "disk", "1"),
                ("heat", "disk", "0"),
                ("heat", "disk", "1"),
                ("info", "rack", host),
            ];
            for (metric, label, value) in kinds.into_iter().chain(["1", "5", "+Inf"].map(|bound| ("wait", "le", bound)))
            {
                let mut count = self.0.random_range(1e6..2e6);
                let mut samples = Vec::new();
                for scrape in 0..SCRAPES {
                    count += self.0.random_range(0.0..50.0);
                    let value = match (self.0.random_range(0..100), metric) {
                        (0..5, _) => continue,
                        (5..7, _) => Sample::STALE,
                        (7, "reads") => count * 0.9,
                        (7, "heat") => f64::NAN,
                        (_, "heat" | "info") => self.0.random_range(-50.0..50.0),
                        _ => count,
                    };
                    samples.push(Sample { time_ms: start_ms + scrape * 15_000 + self.0.random_range(1..999), value });
                }
                all.push(LabelledSeries {
                    labels: Labels::checked(vec![(METRIC_NAME, metric), ("host", host), (label, value)])
                        .expect("valid"),
                    samples,
                });
            }
        }
        all
    }

    fn one_of(&mut self, words: &str) -> String {
        words
            .split(' ')
            .collect::<Vec<_>>()
            .choose(&mut self.0)
            .copied()
            .unwrap_or_default()
            .replace('~', " ")
            .replace('¬', "~")
    }

    fn selector(&mut self, metrics: &str) -> String {
        self.one_of(metrics) + &self.one_of(r#"~ ~ {host="a"} {host!="b"} {host=¬"a|c",disk!¬"0"} {rack=""}"#)
    }

    fn range(&mut self, metrics: &str) -> String {
        format!(
            "{}[{}]{}",
            self.selector(metrics),
            self.one_of("20s 1m 5m 17m"),
            self.one_of("~ ~ ~offset~3m ~offset~-1m ~@~end()")
        )
    }

    fn vector(&mut self, depth: u32) -> String {
        let inner = |generator: &mut Self| generator.vector(depth.saturating_sub(1));
        let grouping = self.one_of("~ by(host) by(disk,rack) without(disk) without(host)");
        match self.0.random_range(0..if depth == 0 { 4 } else { 14 }) {
            0 => self.selector("reads heat info") + &self.one_of("~ ~ ~offset~7m ~@~start()"),
            1 => format!("{}({})", self.one_of("rate increase irate resets"), self.range("reads")),
            2 => format!("{}({})", self.one_of("delta idelta deriv changes absent_over_time"), self.range("heat")),
            3 => format!(
                "{}_over_time({})",
                self.one_of("avg sum min max count last present stddev stdvar"),
                self.range("heat info")
            ),
            4 | 5 => format!("{} {grouping} ({})", self.one_of("sum avg min max count group"), inner(self)),
            6 => format!("{} {grouping} ({}, info)", self.one_of("topk bottomk quantile"), self.one_of("0.3 1 2")),
            7 => format!("{}({})", self.one_of("abs sgn sqrt atan timestamp absent -"), inner(self)),
            8 => format!(
                "({}) {} {}",
                inner(self),
                self.one_of("+ * / > <~bool !="),
                self.one_of("2.5 -7.1 time() scalar(info{host='a'})")
            ),
            9 | 10 => {
                let matching = self.one_of("~ ~ on(host) ignoring(disk) on()");
                format!("({}) {} {matching} ({})", inner(self), self.one_of("+ * and or unless"), inner(self))
            }
            11 => format!("({}) * on(host) group_left(rack) info", inner(self)),
            12 => format!("{}_over_time(({})[250s500ms:1m])", self.one_of("max count last"), inner(self)),
            _ => match self.0.random_range(0..4) {
                0 => format!("histogram_quantile({}, rate({}))", self.one_of("0.1 0.5 0.99"), self.range("wait")),
                1 => format!("predict_linear({}, 600)", self.range("heat").replace("@ end()", "")),
                2 => format!("clamp({}, -3, 20)", inner(self)),
                _ => format!(r#"label_replace({}, "row", "r$1", "host", "([ab])")"#, inner(self)),
            },
        }
    }
}

#[test]
fn generated_queries_get_the_answers_of_prometheus() -> Result<()> {
    let prometheus = Server::prometheus(&Tools::install()?, "scrape_configs: []")?;
    let howdah = super::machine()?;
    let server = howdah.serve("serve")?;
    // The samples cross the end of an hour.
    let start_s = chrono::Utc::now().timestamp() / 3600 * 3600 - 5400;
    let mut generator = Generator(StdRng::seed_from_u64(1));
    let series = generator.series(start_s * 1000);
    // In the end a part is merged, a part is flushed, and a part is in memory.
    for third in 0..3 {
        let of_third = |series: &LabelledSeries| {
            let samples = series
                .samples
                .iter()
                .filter(|sample| (sample.time_ms / 1000 - start_s) / 1000 == third)
                .copied()
                .collect();
            LabelledSeries { labels: series.labels.clone(), samples }
        };
        let part: Vec<_> = series.iter().map(of_third).collect();
        assert_eq!([server.prometheus().write(&part)?.status, prometheus.api().write(&part)?.status], [204; 2]);
        match third {
            0 => drop(howdah.run("compact")?),
            1 => drop(http::post(&format!("{}/-/flush", server.url), "")?.json()?),
            _ => {}
        }
    }

    let [start, end] = [start_s - 60, start_s + 3480].map(|time_s| time_s.to_string());
    let mut with_series = 0;
    for _ in 0..QUERIES {
        let query = generator.vector(2);
        let parameters = [("query", &*query), ("start", &start), ("end", &end), ("step", "60")];
        let (ours, theirs) =
            (server.prometheus().get("query_range", &parameters)?, prometheus.api().get("query_range", &parameters)?);
        // Prometheus drops a name early, and then refuses series that it can no longer tell apart.
        if theirs.text.contains("same labelset") {
            continue;
        }
        assert_eq!(ours.status, theirs.status, "{query}: {:.300} {:.300}", ours.text, theirs.text);
        if ours.status == 200 {
            let (ours, theirs) = (ours.json()?, theirs.json()?);
            assert_eq!(difference(&ours["data"], &theirs["data"], 1e-9), None, "{query}");
            with_series += usize::from(ours["data"]["result"][0].is_object());
        }
    }
    assert!(with_series > QUERIES / 2, "{with_series}");
    Ok(())
}

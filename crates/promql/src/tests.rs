//! Queries over a few series in memory. The end-to-end tests compare many more with a real Prometheus.

use std::ops::Range;

use samples::{LabelledSeries, Labels, Matcher, Sample, Selector};

use crate::{Answer, Error, Limits, Part, Query, Source, Steps};

const MINUTE_MS: i64 = 60_000;

/// Gives each series a part of its own, so that the results of several threads are merged.
struct InMemory(Vec<LabelledSeries>);

impl Source for InMemory {
    fn select(&self, selector: &Selector, time_ms: Range<i64>, _: usize) -> Result<Vec<Part<'_>>, Error> {
        let mut wanted = self.0.clone();
        wanted.retain(|series| {
            selector.matches_metric(&series.labels.metric) && selector.matches_json(&series.labels.json)
        });
        wanted.iter_mut().for_each(|series| series.samples.retain(|sample| time_ms.contains(&sample.time_ms)));
        Ok(wanted.into_iter().map(|series| Box::new(move |visit: crate::Visitor| visit(series)) as Part).collect())
    }
}

/// A series with one sample a minute from 1970.
fn series(metric: &str, pairs: &[(&str, &str)], values: impl IntoIterator<Item = f64>) -> LabelledSeries {
    let samples = (0..).zip(values).map(|(minute, value)| Sample { time_ms: minute * MINUTE_MS, value }).collect();
    LabelledSeries { labels: Labels::from_sorted(pairs.iter().copied()).with("__name__", metric), samples }
}

fn source() -> InMemory {
    InMemory(vec![
        series("reads", &[("disk", "a"), ("host", "x")], [60.0, 120.0, 180.0, 240.0, 300.0]),
        series("reads", &[("disk", "b"), ("host", "x")], [600.0, 720.0, 120.0, 240.0, 360.0]),
        series("reads", &[("disk", "a"), ("host", "y")], [5.0, 5.0, Sample::STALE]),
        series("info", &[("host", "x"), ("rack", "r1")], [1.0; 5]),
        series("odd", &[("kind", "nan")], [f64::NAN; 5]),
        series("odd", &[("kind", "two")], [2.0; 5]),
        series("wait_bucket", &[("le", "1")], [10.0; 5]),
        series("wait_bucket", &[("le", "3")], [30.0; 5]),
        series("wait_bucket", &[("le", "+Inf")], [40.0; 5]),
        series("long", &[], (0..6000).map(f64::from)),
    ])
}

fn run(query: &str, steps: Steps, extra: &[Matcher], max_bytes: usize) -> Result<String, Error> {
    let answer = Query::parse(query, steps)?.run(&source(), extra, &Limits::new(max_bytes, &|| false))?;
    let line = |labels: &Labels, samples: Vec<Sample>| {
        format!("{labels} {}", samples.iter().map(|sample| sample.value.to_string()).collect::<Vec<_>>().join(" "))
    };
    let lines: Vec<String> = match answer {
        Answer::Vector(all) => all.iter().map(|series| line(&series.labels, series.samples(steps).collect())).collect(),
        Answer::Matrix(all) => all.into_iter().map(|series| line(&series.labels, series.samples)).collect(),
        Answer::Scalar(value) => vec![value.to_string()],
        Answer::Text(text) => vec![text],
    };
    Ok(lines.join("; "))
}

fn at_four_minutes(query: &str) -> Result<String, Error> {
    run(query, Steps::instant(4 * MINUTE_MS), &[], 1 << 20)
}

#[test]
fn instant_queries_follow_prometheus_3() {
    let cases = [
        (r#"reads{disk="a"}"#, r#"reads{disk="a", host="x"} 300"#),
        (r#"reads{host="y"} offset 3m"#, r#"reads{disk="a", host="y"} 5"#),
        (r#"count_over_time(reads{host="y"}[10m])"#, r#"{disk="a", host="y"} 2"#),
        (r#"reads{disk="b"}[2m]"#, r#"reads{disk="b", host="x"} 240 360"#),
        (r#"reads{disk="b"}[1m * 2]"#, r#"reads{disk="b", host="x"} 240 360"#),
        ("rate(reads[3m])", r#"{disk="a", host="x"} 1; {disk="b", host="x"} 2"#),
        (r#"increase(reads{disk="b"}[4m])"#, r#"{disk="b", host="x"} 480"#),
        ("sum without (disk) (reads)", r#"{host="x"} 660"#),
        ("stdvar(reads)", "{} 900"),
        ("topk(1, reads)", r#"reads{disk="b", host="x"} 360"#),
        ("max(odd)", "{} 2"),
        ("avg(odd)", "{} NaN"),
        ("330 > reads", r#"reads{disk="a", host="x"} 300"#),
        (r#"reads{disk="a"} * on (host) group_left (rack) info"#, r#"{disk="a", host="x", rack="r1"} 300"#),
        (r#"reads unless ignoring (host) reads{disk="a"}"#, r#"reads{disk="b", host="x"} 360"#),
        ("histogram_quantile(0.5, wait_bucket)", "{} 2"),
        ("histogram_fraction(0, 2, wait_bucket)", "{} 0.5"),
        ("max_over_time(sum(reads)[4m:2m])", "{} 660"),
        ("timestamp(info @ 90)", r#"{host="x", rack="r1"} 60"#),
        (r#"absent(up{job="a",host=~"b"})"#, r#"{job="a"} 1"#),
        (r#"label_replace(info, "row", "${1}0", "rack", "r(.)")"#, r#"info{host="x", rack="r1", row="10"} 1"#),
        ("predict_linear(long[3m], 120)", "{} 6"),
        ("round(vector(-0.5)) + 2 ^ 3 ^ 2", "{} 512"),
        ("scalar(reads)", "NaN"),
        ("count_over_time(long[5000000000ms] offset -60)", "{} 6"),
        ("avg(reads * 4e305) / 4e305", "{} 330"),
    ];
    for (query, expected) in cases {
        assert_eq!(at_four_minutes(query).unwrap(), expected, "{query}");
    }
}

#[test]
fn what_has_no_answer_says_why() {
    let deep = format!("{}1", "-".repeat(3000));
    let cases = [
        ("info + on (host) reads", "found duplicate series"),
        ("reads + on (host) info", "many-to-one matching must be explicit"),
        (r#"label_replace(reads, "disk", "", "", "")"#, "same labelset"),
        ("mad_over_time(reads[5m])", "experimental"),
        ("topk(scalar(limitk(1, info)), reads)", "experimental"),
        ("reads[0s]", "duration"),
        ("reads[1e300]", "not a duration"),
        ("sum(", "parse error"),
        ("count_over_time(vector(1)[100y:1ms])", "limit on memory"),
        (&deep, "more than 2000 operators"),
    ];
    for (query, expected) in cases {
        let message = at_four_minutes(query).unwrap_err().to_string();
        assert!(message.contains(expected), "{query:.50}: {message}");
    }
}

#[test]
fn a_range_of_many_days_is_read_in_spans_and_gives_one_series() {
    let steps = Steps::range(60 * MINUTE_MS, 5999 * MINUTE_MS, 1000 * MINUTE_MS);
    assert_eq!(run("long", steps, &[], 1 << 20).unwrap(), "long{} 60 1060 2060 3060 4060 5060");
    assert_eq!(run("count(increase(long[10m]) == 10)", steps, &[], 1 << 20).unwrap(), "{} 1 1 1 1 1 1");
}

#[test]
fn extra_matchers_narrow_every_selector() {
    let extra = [Matcher::equal("disk", "b")];
    assert_eq!(
        run("sum(reads) + count(rate(reads[5m]))", Steps::instant(4 * MINUTE_MS), &extra, 1 << 20).unwrap(),
        "{} 361"
    );
}

#[test]
fn a_query_stops_at_its_limits() {
    let steps = Steps::range(0, 4 * MINUTE_MS, 100);
    assert!(matches!(run("reads", steps, &[], 50_000), Err(Error::Memory)));
    let late = Query::parse("reads", steps).unwrap().run(&source(), &[], &Limits::new(1 << 20, &|| true));
    assert!(matches!(late, Err(Error::Time)));
}

//! Remote write, PromQL and rules, through the real binary.

mod queries;
mod rules;
mod writes;

use anyhow::Result;
use samples::{LabelledSeries, Labels, METRIC_NAME, Sample};
use serde_json::Value;
use xtask::Howdah;
use xtask::prometheus::Api;

fn machine() -> Result<Howdah> {
    let mut howdah = crate::suite::machine()?;
    howdah.set("HOWDAH_TOKEN", Howdah::TOKEN);
    Ok(howdah)
}

fn labelled(metric: &str, pairs: &[(&str, &str)], samples: &[(i64, f64)]) -> LabelledSeries {
    let labels = pairs.iter().fold(Labels::default(), |labels, (name, value)| labels.with(name, value));
    let samples = samples.iter().map(|&(time_ms, value)| Sample { time_ms, value }).collect();
    LabelledSeries { labels: labels.with(METRIC_NAME, metric), samples }
}

#[track_caller]
fn write(api: &Api, series: &[LabelledSeries]) {
    let reply = api.write(series).expect("the server answers");
    assert_eq!(reply.status, 204, "{}", reply.text);
}

/// The result of an instant query.
fn at(api: &Api, query: &str, time_ms: i64) -> Result<Value> {
    Ok(api.data("query", &[("query", query), ("time", &(time_ms as f64 / 1000.0).to_string())])?["result"].take())
}

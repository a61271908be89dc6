//! From AMS's answers to points and buckets.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use series::{Bucket, LAST_TIME_MS, Metric, Name, Point, Series, fold_into};

use crate::inventory::Listed;
use crate::piece::{FUNCTIONS, Piece};

/// Stands for a cluster's slices where its total is no whole multiple of its mean.
const MANY_SLICES: i64 = 1 << 30;

#[derive(Deserialize)]
pub(crate) struct Reply {
    metrics: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    metricname: Name,
    hostname: Option<Name>,
    instanceid: Option<Name>,
    #[serde(default)]
    metrics: BTreeMap<i64, Value>,
}

/// What one answer has brought. A raw point is a bucket of one value.
#[derive(Default)]
pub(crate) struct Rows<'a> {
    pub series: Vec<(Series<Bucket>, &'a Listed)>,
    pub empty_values: usize,
}

impl Reply {
    /// How many rows AMS has read for it, which is what its limit counts.
    pub fn stored_rows(&self, piece: &Piece) -> usize {
        let points = || self.metrics.iter().map(|entry| entry.metrics.len()).sum::<usize>();
        if piece.precision.is_raw() { self.metrics.len() } else { points().div_ceil(FUNCTIONS.len()) }
    }

    /// A pattern brings other metrics too, which have their own turn.
    pub fn rows<'a>(self, piece: &Piece<'a>) -> Rows<'a> {
        let (is_raw, mut rows) = (piece.precision.is_raw(), Rows::default());
        let mut figures = BTreeMap::<(usize, Name, Name), BTreeMap<i64, [Option<f64>; 4]>>::new();
        for Entry { metricname, hostname, instanceid, metrics } in self.metrics {
            let (name, function) =
                metricname.rsplit_once("._").filter(|_| !is_raw).unwrap_or((&metricname, FUNCTIONS[0]));
            let index = piece.metrics.iter().position(|listed| *listed.metric.name == *name);
            let Some((index, function)) = index.zip(FUNCTIONS.iter().position(|known| *known == function)) else {
                continue;
            };
            let instance =
                instanceid.filter(|id| !id.is_empty()).unwrap_or_else(|| piece.metrics[index].metric.instance.clone());
            let host = hostname.filter(|_| !piece.hosts.is_empty()).unwrap_or_default();
            let by_time = figures.entry((index, instance, host)).or_default();
            for (time_ms, value) in metrics.into_iter().filter(|(time_ms, _)| (1..=LAST_TIME_MS).contains(time_ms)) {
                let value = value.as_f64().or_else(|| value.as_str()?.parse().ok()).filter(|value| value.is_finite());
                let kept = &mut by_time.entry(time_ms).or_default()[function];
                *kept = kept.iter().copied().chain(value).reduce(f64::max);
            }
        }
        for ((index, instance, host), by_time) in figures {
            let (listed, mut points) = (&piece.metrics[index], Vec::new());
            for (stamp_ms, figures) in by_time {
                let row = bucket(if is_raw { stamp_ms } else { stamp_ms - 1 }, figures, piece.hosts.is_empty());
                rows.empty_values += usize::from(row.is_none());
                fold_into(&mut points, row, piece.precision.level.step.ms());
            }
            rows.series.push((Series { metric: Metric { instance, ..listed.metric.clone() }, host, points }, listed));
        }
        rows
    }
}

/// The API gives no count, but the sum over the mean is one: of a cluster's hosts, of an event's points, and otherwise 1.
fn bucket(time_ms: i64, [mean, sum, min, max]: [Option<f64>; 4], is_cluster: bool) -> Option<Bucket> {
    let (mean, sum) = (mean?, sum.or(mean)?);
    let one = Bucket {
        min: min.unwrap_or(mean),
        max: max.unwrap_or(mean),
        slices: is_cluster.into(),
        ..Bucket::of(Point { time_ms, value: mean })
    };
    let count = sum / mean;
    Some(match () {
        () if !(0.5..1e9).contains(&count) => one,
        () if (count - count.round()).abs() < 1e-9 => Bucket { sum, count: count.round() as i64, ..one },
        () if is_cluster => Bucket {
            sum: sum * MANY_SLICES as f64,
            count: (count * MANY_SLICES as f64).round() as i64,
            slices: MANY_SLICES,
            ..one
        },
        () => one,
    })
}

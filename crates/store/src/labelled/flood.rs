//! Finds out where a flood of new series comes from.

use std::collections::{BTreeMap, BTreeSet};

use samples::Labels;
use series::Name;

/// The label at fault shows in this many of a metric's series.
const EXAMINED_SERIES: usize = 5000;

/// Names the metric that has the most series and its most varied label, or says that the names themselves are many.
pub(super) fn describe_flood(metrics: &BTreeMap<Name, BTreeMap<Name, u32>>) -> String {
    let full = "the memory for active series is full, so new ones are refused";
    let remedy = "drop those at the sender, or raise --memory";
    let Some((metric, series)) = metrics.iter().max_by_key(|(_, series)| series.len()) else {
        return format!("{full}; raise --memory");
    };
    if metrics.len() > series.len() {
        let example = metrics.keys().nth(metrics.len() / 2).unwrap_or(metric);
        return format!("{full}: there are {} names of metrics, such as {example:.200}; {remedy}", metrics.len());
    }
    let mut values = BTreeMap::<String, BTreeSet<String>>::new();
    for json in series.keys().step_by(series.len().div_ceil(EXAMINED_SERIES)) {
        for (label, value) in (Labels { metric: Name::default(), json: json.clone() }).pairs() {
            values.entry(label.into()).or_default().insert(value.into());
        }
    }
    let label = values.iter().max_by_key(|(_, values)| values.len()).map_or("", |(label, _)| label);
    format!("{full}: the metric {metric:.200} has {} series, most by the label {label:.100}; {remedy}", series.len())
}

//! Names the metrics of `HiveServer2`. It keeps them in Dropwizard, and renames them as it passes them to AMS's sink.

use series::Name;

use super::bean::{Bean, property};

const PREFIX: &str = "default.General";
/// The attributes of timers, meters and histograms, each with the suffix of its metric's name.
const STATISTICS: [(&str, &str); 15] = [
    ("Count", "count"),
    ("MeanRate", "mean_rate"),
    ("OneMinuteRate", "1min_rate"),
    ("FiveMinuteRate", "5min_rate"),
    ("FifteenMinuteRate", "15min_rate"),
    ("Min", "min"),
    ("Max", "max"),
    ("Mean", "mean"),
    ("StdDev", "stddev"),
    ("50thPercentile", "median"),
    ("75thPercentile", "75thpercentile"),
    ("95thPercentile", "95thpercentile"),
    ("98thPercentile", "98thpercentile"),
    ("99thPercentile", "99thpercentile"),
    ("999thPercentile", "999thpercentile"),
];
/// The attributes of the JVM's memory bean, each with Hive's name for it.
const AREAS: [(&str, &str); 2] = [("HeapMemoryUsage", "memory.heap"), ("NonHeapMemoryUsage", "memory.non-heap")];
const AMOUNTS: [&str; 4] = ["init", "used", "committed", "max"];

/// Returns the metrics in one bean of Hive's JMX reporter, except for those that [`memory`] returns.
pub(super) fn metrics(bean: &Bean) -> Vec<(Name, f64)> {
    let Some(name) = property(bean, "name").filter(|name| !is_memory_metric(name)) else { return Vec::new() };
    let metric = |attribute, name: String| Some((name.into(), bean.get(attribute)?.as_f64()?));
    if bean.contains_key("MeanRate") || bean.contains_key("Mean") {
        STATISTICS
            .iter()
            .filter_map(|(attribute, suffix)| metric(*attribute, format!("{PREFIX}.{name}_{suffix}")))
            .collect()
    } else {
        ["Value", "Count"].into_iter().filter_map(|attribute| metric(attribute, format!("{PREFIX}.{name}"))).collect()
    }
}

/// Returns the metrics of memory from the JVM's own bean. That exists even if Hive's metrics are off, as by default.
pub(super) fn memory(bean: &Bean) -> Vec<(Name, f64)> {
    let metric = |(attribute, area): (&str, &str), amount: &str| {
        Some((format!("{PREFIX}.{area}.{amount}").into(), bean.get(attribute)?.get(amount)?.as_f64()?))
    };
    AREAS.into_iter().flat_map(|area| AMOUNTS.map(|amount| metric(area, amount))).flatten().collect()
}

fn is_memory_metric(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(area, amount)| AREAS.iter().any(|(_, own)| *own == area) && AMOUNTS.contains(&amount))
}

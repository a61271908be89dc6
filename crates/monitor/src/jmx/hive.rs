//! `HiveServer2`'s metrics, which are Dropwizard's, under the names that they have on their way to AMS's sink.

use series::Name;

use super::beans::{Bean, property};

const PREFIX: &str = "default.General";
/// An attribute of a timer, a meter or a histogram, and the end of its name.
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
const AREAS: [(&str, &str); 2] = [("HeapMemoryUsage", "memory.heap"), ("NonHeapMemoryUsage", "memory.non-heap")];
const AMOUNTS: [&str; 4] = ["init", "used", "committed", "max"];

/// Of one bean of Hive's JMX reporter, unless [`memory`] gives it.
pub(super) fn metrics(bean: &Bean) -> Vec<(Name, f64)> {
    let Some(name) = property(bean, "name").filter(|name| !is_of_memory(name)) else { return Vec::new() };
    let figure = |attribute, name: String| Some((name.into(), bean.get(attribute)?.as_f64()?));
    if bean.contains_key("MeanRate") || bean.contains_key("Mean") {
        STATISTICS.iter().filter_map(|(attribute, end)| figure(*attribute, format!("{PREFIX}.{name}_{end}"))).collect()
    } else {
        ["Value", "Count"].into_iter().filter_map(|attribute| figure(attribute, format!("{PREFIX}.{name}"))).collect()
    }
}

/// Of the JVM's own bean, since Hive's metrics are off by default.
pub(super) fn memory(bean: &Bean) -> Vec<(Name, f64)> {
    let figure = |(attribute, area): (&str, &str), amount: &str| {
        Some((format!("{PREFIX}.{area}.{amount}").into(), bean.get(attribute)?.get(amount)?.as_f64()?))
    };
    AREAS.into_iter().flat_map(|area| AMOUNTS.map(|amount| figure(area, amount))).flatten().collect()
}

fn is_of_memory(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(area, amount)| AREAS.iter().any(|(_, own)| *own == area) && AMOUNTS.contains(&amount))
}

//! Records in which 30-second slices of an hour each host had points of each app.
//!
//! Each file of points has this in its footer. So counting live hosts, or finding the hosts of an app, does not have
//! to read all of the app's points. A merge presents it as the series of [`Metric::presence`].

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use series::{Metric, Name, Point, Series, Step};

use super::filter::Filter;

/// For each app, instance and host, one bit for each of the hour's 120 slices.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Presence(HashMap<Name, HashMap<Name, HashMap<Name, u128>>>);

impl Presence {
    /// The bits for some times, which must lie in one hour.
    pub fn slice_bits(times_ms: impl Iterator<Item = i64>) -> u128 {
        times_ms.fold(0, |bits, time_ms| bits | 1 << (time_ms % Step::Hour.ms() / Step::Slice.ms()))
    }

    /// Marks the host as present in these slices. A named instance also counts for the app as a whole.
    pub fn mark(&mut self, app: &Name, instance: &Name, host: &Name, slice_bits: u128) {
        let known = self.0.get(app).and_then(|instances| instances.get(instance)?.get(host));
        if known.is_some_and(|known| *known & slice_bits == slice_bits) {
            return;
        }
        let instances = self.0.entry(app.clone()).or_default();
        let whole_app = (!instance.is_empty()).then(Name::default);
        for instance in [instance.clone()].into_iter().chain(whole_app) {
            *instances.entry(instance).or_default().entry(host.clone()).or_default() |= slice_bits;
        }
    }

    /// The presence series that `filter` wants, in order. Each has the value 1 at the start of each marked slice.
    pub fn series(&self, hour_ms: i64, filter: &Filter) -> Vec<Series> {
        let point_at = |slice: u32| Point { time_ms: hour_ms + i64::from(slice) * Step::Slice.ms(), value: 1.0 };
        let mut all = Vec::new();
        for (app, instances) in self.0.iter().filter(|(app, _)| filter.wants_metric("", app)) {
            for (instance, hosts) in instances {
                for (host, bits) in hosts.iter().filter(|(host, _)| filter.wants_host(host)) {
                    let points = (0..u128::BITS).filter(|slice| bits >> slice & 1 == 1).map(point_at).collect();
                    all.push(Series { metric: Metric::presence(app, instance), host: host.clone(), points });
                }
            }
        }
        all.sort_unstable_by(|a, b| a.names().cmp(&b.names()));
        all
    }
}

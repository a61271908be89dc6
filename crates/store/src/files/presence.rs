//! When each host had points of each app. It is in a file's footer, so that counting live hosts
//! and finding an app's hosts need not read all of the app's points.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use series::{Metric, Name, Series, Step};

use super::Filter;

pub(super) const FOOTER_KEY: &str = "howdah.presence";

/// By app, instance and host: a bit for each slice of one hour.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Presence(HashMap<Name, HashMap<Name, HashMap<Name, u128>>>);

impl Presence {
    /// The bits of some times in one hour.
    pub fn slices(times_ms: impl Iterator<Item = i64>) -> u128 {
        times_ms.fold(0, |slices, time| slices | 1 << (time % Step::Hour.ms() / Step::Slice.ms()))
    }

    pub fn note(&mut self, app: &Name, instance: &Name, host: &Name, slices: u128) {
        let known = self.0.get(app).and_then(|instances| instances.get(instance)?.get(host));
        if known.is_some_and(|known| *known & slices == slices) {
            return;
        }
        let instances = self.0.entry(app.clone()).or_default();
        for instance in [instance.clone()].into_iter().chain((!instance.is_empty()).then(Name::default)) {
            *instances.entry(instance).or_default().entry(host.clone()).or_default() |= slices;
        }
    }

    /// The wanted series of [`Metric::presence`], in order.
    pub fn series<R>(&self, hour_ms: i64, filter: &Filter, row: fn(i64) -> R) -> Vec<Series<R>> {
        let mut all = Vec::new();
        for (app, instances) in self.0.iter().filter(|(app, _)| filter.wants_metric("", app)) {
            for (instance, hosts) in instances {
                all.extend(hosts.iter().filter(|(host, _)| filter.wants_host(host)).map(|(host, slices)| {
                    let set = (0..u128::BITS).filter(|slice| slices >> slice & 1 == 1);
                    let points = set.map(|slice| row(hour_ms + i64::from(slice) * Step::Slice.ms())).collect();
                    Series { metric: Metric::presence(app, instance), host: host.clone(), points }
                }));
            }
        }
        all.sort_unstable_by(|a, b| a.names().cmp(&b.names()));
        all
    }
}

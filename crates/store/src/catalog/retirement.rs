//! How names leave the catalog.
//!
//! First a name's id is committed to the table `retired`, so that no other name can get it. Then the name's rows are
//! removed from their table. Each process notices that when it next reads the table, and forgets the name unless it
//! has new points for it.

use std::collections::HashSet;

use series::{Metadata, Metric};

use super::rows::{HostRow, MetricRow, RetiredRow};
use super::usage::{HostApp, Names};
use super::{Catalog, size_of_host, size_of_metric};

impl Catalog {
    /// The names that are committed as they are here: all hosts, and the metrics that `is_wanted` picks.
    pub fn saved_names(&self, is_wanted: impl Fn(&Metric, &Metadata) -> bool) -> Names {
        let metrics = self.directory.metrics.iter().filter(|(metric, metadata)| is_wanted(metric, metadata));
        let metrics = metrics.map(|(metric, _)| metric).filter(|metric| !self.unsaved_metrics.contains(metric));
        let hosts = self.host_apps().filter(|host_app| !self.unsaved_hosts.contains(host_app));
        Names { metrics: metrics.cloned().collect(), hosts: hosts.collect() }
    }

    /// Has the ids of these names written to `retired` at the next save.
    pub(super) fn reserve_uuids(&mut self, names: &Names) {
        for metric in &names.metrics {
            let uuid = self.directory.metrics.get(metric).map(|metadata| metadata.uuid);
            let uuid = uuid.filter(|uuid| !self.metric_uuids.is_reserved(*uuid));
            self.unsaved_retired.extend(uuid.map(|uuid| RetiredRow::Metric(metric.clone(), uuid)));
        }
        for (host, _, _) in &names.hosts {
            let uuid = self.directory.hosts.get(host).map(|host| host.uuid);
            let uuid = uuid.filter(|uuid| !self.host_uuids.is_reserved(*uuid));
            self.unsaved_retired.extend(uuid.map(|uuid| RetiredRow::Host(host.clone(), uuid)));
        }
    }

    pub(super) fn load_retired_row(&mut self, row: &RetiredRow) {
        self.unsaved_retired.remove(row);
        match row {
            RetiredRow::Metric(metric, uuid) => {
                if let Some((displaced, uuid)) = self.metric_uuids.reserve(metric, *uuid) {
                    self.directory.metrics.entry(displaced).and_modify(|known| known.uuid = uuid);
                }
            }
            RetiredRow::Host(host, uuid) => {
                if let Some((displaced, uuid)) = self.host_uuids.reserve(host, *uuid) {
                    self.directory.hosts.entry(displaced).and_modify(|known| known.uuid = uuid);
                }
            }
        }
    }

    /// Notes the metrics that were committed and are not among `all_rows` of their table.
    pub(super) fn note_removed_metrics(&mut self, all_rows: &[MetricRow]) {
        let present: HashSet<&Metric> = all_rows.iter().map(|row| &row.metric).collect();
        // A name that has left and come back counts its revisions from 1 again, so they are all read anew.
        let committed = std::mem::take(&mut self.revisions).into_keys();
        let removed = committed.filter(|metric| !present.contains(metric) && !self.unsaved_metrics.contains(metric));
        self.removed.metrics.extend(removed);
    }

    /// The same for hosts.
    pub(super) fn note_removed_hosts(&mut self, all_rows: &[HostRow]) {
        let present: HashSet<HostApp> = all_rows.iter().map(HostRow::key).collect();
        let is_removed = |host_app: &HostApp| !present.contains(host_app) && !self.unsaved_hosts.contains(host_app);
        let removed: Vec<HostApp> = self.host_apps().filter(is_removed).collect();
        self.removed.hosts.extend(removed);
    }

    /// Forgets the removed names that are `unused`, and has the others saved again. Returns how many it forgot.
    pub(super) fn forget(&mut self, unused: &Names) -> usize {
        let Names { mut metrics, mut hosts } = std::mem::take(&mut self.removed);
        self.unsaved_metrics.extend(metrics.extract_if(|metric| !unused.metrics.contains(metric)));
        self.unsaved_hosts.extend(hosts.extract_if(|host_app| !unused.hosts.contains(host_app)));
        for metric in &metrics {
            self.metric_uuids.release(metric);
            self.directory.metrics.remove(metric);
        }
        for (name, app, instance) in &hosts {
            let Some(host) = self.directory.hosts.get_mut(name) else { continue };
            host.apps.remove(&(app.clone(), instance.clone()));
            if host.apps.is_empty() {
                self.directory.hosts.remove(name);
                self.host_uuids.release(name);
            }
        }
        // Other collectors count their place in the news, so an entry is emptied and not removed.
        for entry in &mut self.news {
            entry.take_if(|report| {
                metrics.contains(&report.series.metric) || hosts.contains(&super::host_app(&report.series))
            });
        }
        let sizes = self.directory.metrics.iter().map(|(metric, metadata)| size_of_metric(metric, &metadata.details));
        self.metrics_size = sizes.sum();
        self.hosts_size = self.host_apps().map(|(host, app, instance)| size_of_host(&host, &app, &instance)).sum();
        metrics.len() + hosts.len()
    }
}

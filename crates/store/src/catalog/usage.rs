//! Finding out which names still have data.

use std::collections::HashSet;
use std::sync::Arc;

use series::{LAST_TIME_MS, Metric, Name};

use super::relearn::each_series;
use crate::Error;
use crate::files::Filter;
use crate::holdings::Files;
use crate::layout::Level;
use crate::stages::Shared;

/// A host, and an app and instance that it has reported for.
pub(crate) type HostApp = (Name, Name, Name);

/// Some of the catalog's names.
#[derive(Clone, Default)]
pub(crate) struct Names {
    pub metrics: HashSet<Metric>,
    pub hosts: HashSet<HostApp>,
}

impl Names {
    pub fn len(&self) -> usize {
        self.metrics.len() + self.hosts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Removes the names that this collector has acknowledged points of, and has yet to commit. Blocks.
    pub fn remove_unflushed(&mut self, shared: &Arc<Shared>) -> Result<(), Error> {
        let packed: Files = {
            let stages = shared.read();
            for head in stages.heads() {
                self.metrics.retain(|metric| !head.has_metric(metric));
                head.host_apps().for_each(|host_app| _ = self.hosts.remove(&host_app));
            }
            stages.packed.iter().flat_map(|batch| &batch.parcels).map(|parcel| parcel.file.clone()).collect()
        };
        self.remove_found_in(shared, &packed, |_, _| true)
    }

    /// Removes the names that have rows in `files`. Only the rows whose app and host pass `counts` are considered.
    /// Blocks.
    pub fn remove_found_in(
        &mut self,
        shared: &Arc<Shared>,
        files: &Files,
        counts: impl Fn(&Name, &Name) -> bool,
    ) -> Result<(), Error> {
        let mut filter = self.filter();
        // A cluster's own roll-ups hold no name that its hosts' rows lack.
        for file in files.iter().filter(|file| Level::of(&file.listed).is_none_or(|level| !level.is_cluster)) {
            let len_before = self.len();
            if len_before == 0 {
                break;
            }
            // Imported rows need not come with a record of which hosts were present.
            let imported = Level::of_imported(&file.listed);
            let is_cluster = imported.is_some_and(|level| level.is_cluster);
            let needs_all_rows = imported.is_some() && !is_cluster && !self.hosts.is_empty();
            let all_rows = needs_all_rows.then(|| Filter::all(0..LAST_TIME_MS));
            each_series(shared, file, all_rows.as_ref().unwrap_or(&filter), |series| {
                let metric = &series.metric;
                let app = if metric.is_presence() { &metric.name } else { &metric.app };
                let host = if is_cluster { Name::default() } else { series.host.clone() };
                if counts(app, &host) {
                    self.metrics.remove(metric);
                    self.hosts.remove(&(host, app.clone(), metric.instance.clone()));
                }
            })?;
            if self.len() < len_before {
                filter = self.filter();
            }
        }
        Ok(())
    }

    /// Wants the metrics' own rows, and the short series that tell when hosts were present.
    fn filter(&self) -> Filter {
        let presence: Vec<Metric> =
            self.hosts.iter().map(|(_, app, instance)| Metric::presence(app, instance)).collect();
        Filter::new(self.metrics.iter().chain(&presence), None, 0..LAST_TIME_MS)
    }
}

impl Shared {
    /// Deals with the names that have left their tables, and returns how many were forgotten. A name is saved again
    /// instead if it has unflushed points here, or rows in `files` whose app and host pass `counts`.
    pub fn forget_removed_names(
        self: &Arc<Self>,
        files: &Files,
        counts: impl Fn(&Name, &Name) -> bool,
    ) -> Result<usize, Error> {
        let mut unused = self.read_catalog().removed.clone();
        if unused.is_empty() {
            return Ok(0);
        }
        tokio::task::block_in_place(|| {
            unused.remove_unflushed(self)?;
            unused.remove_found_in(self, files, counts)
        })?;
        Ok(self.write_catalog().forget(&unused))
    }
}
